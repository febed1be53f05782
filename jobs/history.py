"""The record of firings: a SQLite file in a folder beside the jobs file.

Schedulers that share a jobs file agree through it. Each due time is claimed in one transaction.
"""

import json
import sqlite3
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from dataclasses import asdict, replace
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from gdbase.errors import InputError, ServiceError
from jobs import locks
from jobs.firing import Cause, Firing, GridRun, Status

FORMAT_VERSION = 1

_SCHEMA = (
    """CREATE TABLE firings (id INTEGER PRIMARY KEY, job TEXT NOT NULL, due TEXT NOT NULL,
       cause TEXT NOT NULL, status TEXT NOT NULL, started TEXT, ended TEXT, note TEXT NOT NULL)""",
    "CREATE INDEX firings_by_job ON firings (job)",
    "CREATE INDEX firings_by_status ON firings (status)",
    "CREATE TABLE sweeps (firing INTEGER NOT NULL REFERENCES firings, sweep TEXT NOT NULL)",
    "CREATE INDEX sweeps_by_firing ON sweeps (firing)",
    "CREATE TABLE marks (job TEXT PRIMARY KEY, schedule TEXT NOT NULL, time TEXT NOT NULL)",
    f"PRAGMA user_version = {FORMAT_VERSION}",
)
_BUSY_SECONDS = 60


class Mark(NamedTuple):
    """Every due time of this schedule up to `time` has been dealt with."""

    schedule: str
    time: datetime


class History:
    """The history of one jobs file. Safe to share between threads and processes."""

    def __init__(self, jobs_file: Path) -> None:
        jobs_file = jobs_file.resolve()
        self.folder = jobs_file.with_name(f"{jobs_file.name}.history")
        self.file = self.folder / "history.db"

    def lock_path(self, job: str) -> Path:
        return self.folder / "locks" / f"{job}.lock"

    def log_folder(self, job: str) -> Path:
        return self.folder / "logs" / job

    def prune_logs(self, job: str, seconds: float) -> None:
        """Remove the job's logs that were last written longer ago than this, and nothing else."""
        for log in self.log_folder(job).glob("*-grid*-try*.log"):
            with suppress(OSError):
                if log.stat().st_mtime < time.time() - seconds:
                    log.unlink()

    def reading(self) -> AbstractContextManager[Tables]:
        """A consistent view. It creates nothing and needs no right to write."""
        with self._translating_errors():
            is_started = self.file.exists() and self.file.stat().st_size > 0
        return self._transaction(self.file if is_started else ":memory:", "BEGIN")

    def writing(self) -> AbstractContextManager[Tables]:
        """One transaction, during which nobody else writes."""
        with self._translating_errors():
            self.folder.mkdir(exist_ok=True)
        return self._transaction(self.file, "BEGIN IMMEDIATE")

    def firings(self, job: str | None = None, limit: int | None = None) -> list[Firing]:
        """The latest firings, oldest first. One whose scheduler died reads as interrupted."""
        with self.reading() as tables:
            return [self._as_it_stands(firing) for firing in tables.latest(job, limit)]

    def abandoned(self, tables: Tables) -> list[Firing]:
        """The firings stored as running that no process is running, marked as interrupted."""
        standing = map(self._as_it_stands, tables.running())
        return [firing for firing in standing if firing.status is Status.INTERRUPTED]

    def _as_it_stands(self, firing: Firing) -> Firing:
        # A firing's end is committed before its lock is released, and our open transaction holds
        # that commit back. So a free lock can only mean that the scheduler died.
        if firing.status is Status.RUNNING and not locks.is_held(self.lock_path(firing.job)):
            return firing.abandoned()
        return firing

    @contextmanager
    def _transaction(self, file: Path | str, begin: str) -> Iterator[Tables]:
        with (
            self._translating_errors(),
            closing(sqlite3.connect(file, timeout=_BUSY_SECONDS)) as database,
        ):
            database.row_factory = sqlite3.Row
            database.execute(begin)
            (version,) = database.execute("PRAGMA user_version").fetchone()
            if version > FORMAT_VERSION:
                raise InputError(
                    f"{file}: has format {version}, but this gdsweep reads only up to "
                    f"{FORMAT_VERSION}. Upgrade gdsweep."
                )
            for statement in () if version else _SCHEMA:
                database.execute(statement)
            yield Tables(database)
            database.execute("COMMIT")

    @contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            raise ServiceError(
                f"{self.folder}: the history can't be used: {error}. Check that the folder is "
                "writable and the disk has room, or move the folder away to start a new history."
            ) from None


class Tables:
    """The history's tables, within one transaction."""

    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database

    def mark(self, job: str) -> Mark | None:
        row = self._database.execute("SELECT * FROM marks WHERE job = ?", (job,)).fetchone()
        return row and Mark(row["schedule"], datetime.fromisoformat(row["time"]))

    def set_mark(self, job: str, mark: Mark) -> None:
        self._database.execute(
            "REPLACE INTO marks VALUES (?, ?, ?)", (job, mark.schedule, mark.time.isoformat())
        )

    def save(self, firing: Firing) -> Firing:
        """Store a firing in place of its earlier state, and return it with its id."""
        # If the history was replaced while this firing ran, its id may now be another's.
        stored = self._database.execute(
            "REPLACE INTO firings VALUES ("
            "(SELECT id FROM firings WHERE (id, job, due, cause) = (:id, :job, :due, :cause)), "
            ":job, :due, :cause, :status, :started, :ended, :note)",
            firing.as_json(),
        )
        number = stored.lastrowid
        self._database.execute("DELETE FROM sweeps WHERE firing = ?", (number,))
        self._database.executemany(
            "INSERT INTO sweeps VALUES (?, ?)",
            [(number, json.dumps(asdict(sweep))) for sweep in firing.sweeps],
        )
        return replace(firing, id=number)

    def latest(self, job: str | None, limit: int | None) -> list[Firing]:
        rows = self._database.execute(
            "SELECT * FROM firings WHERE :job IS NULL OR job = :job ORDER BY id DESC LIMIT :limit",
            {"job": job, "limit": limit or -1},
        )
        return [self._firing(row) for row in reversed(rows.fetchall())]

    def running(self) -> list[Firing]:
        rows = self._database.execute("SELECT * FROM firings WHERE status = ?", (Status.RUNNING,))
        return [self._firing(row) for row in rows.fetchall()]

    def job_names(self) -> list[str]:
        return [job for (job,) in self._database.execute("SELECT DISTINCT job FROM firings")]

    def last_finished(self, job: str, grid: str, count: int) -> list[GridRun]:
        """Return up to `count` of a grid's finished sweeps, the newest first."""
        rows = self._database.execute(
            "SELECT sweep FROM firings JOIN sweeps ON firing = id WHERE job = ? ORDER BY id DESC",
            (job,),
        )
        sweeps = (_sweep(text) for (text,) in rows)
        return list(islice((s for s in sweeps if s.grid == grid and s.status.finished), count))

    def _firing(self, row: sqlite3.Row) -> Firing:
        values: dict[str, Any] = dict(row)
        for name in ("due", "started", "ended"):
            values[name] = values[name] and datetime.fromisoformat(values[name])
        sweeps = self._database.execute(
            "SELECT sweep FROM sweeps WHERE firing = ? ORDER BY rowid", (row["id"],)
        )
        values.update(cause=Cause(row["cause"]), status=Status(row["status"]))
        return Firing(**values, sweeps=tuple(_sweep(text) for (text,) in sweeps))


def _sweep(text: str) -> GridRun:
    values = json.loads(text)
    return GridRun(**values | {"status": Status(values["status"])})
