"""A SQLite file as an MLflow store, without importing MLflow or SQLAlchemy."""

import functools
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import numpy as np

from gdbase.clock import now_ms
from gdbase.errors import InputError, ServiceError
from sweeps.tracking.sql.database import TABLES, Inserts, not_a_store
from sweeps.tracking.sql.template import empty_store

PREFIX = "sqlite:///"
BUSY_SECONDS = 20  # how long to wait for another process's lock: as long as MLflow does
_ROWS_PER_STATEMENT = 128  # a default curve fits one statement
_PAGE_BYTES = 16384  # fewer page splits than the default 4096
_CACHE_KIB = 65536  # holds a whole transaction, so readers are locked out only while it commits

# Unless told that many runs share a key, SQLite answers MLflow's "filter, and sort by a metric" in
# quadratic time. These are what ANALYZE finds in a large store; they suit a small one too.
_STATISTICS = [("runs", "sqlite_autoindex_runs_1", "100000 1")] + [
    row
    for table in ("tags", "params", "latest_metrics")
    for row in [
        (table, f"sqlite_autoindex_{table}_1", "1000000 100000 1"),
        (table, f"index_{table}_run_uuid", "1000000 10"),
    ]
]


def path_of(uri: str) -> Path:
    """Return the absolute path that a `sqlite:///` URI names."""
    name = unquote(uri.removeprefix(PREFIX).partition("?")[0])
    if not uri.startswith(PREFIX) or name in ("", ":memory:") or "\0" in name:
        raise InputError(
            f"{uri} names no file. Write sqlite:///mlflow.db, or sqlite:////folder/mlflow.db for "
            "an absolute path."
        )
    return Path(name).absolute()


def uri_of(path: Path) -> str:
    return PREFIX + str(path).replace("%", quote("%")).replace("?", quote("?"))


class SqliteDatabase:
    longest_artifact_uri: int | None = None
    writers = 1

    def __init__(self, path: Path) -> None:
        self._path = path
        self.folder: Path | None = path.parent

    def columns(self) -> dict[str, set[str]]:
        with self._reporting():
            if not self._path.exists():
                return {}
            if self._path.is_dir():
                raise not_a_store(uri_of(self._path))
        with self.connect() as connection:
            return {
                table: connection.columns(table) if table in TABLES else set()
                for table in connection.tables()
            }

    def create(self, artifacts: str) -> None:
        statements = empty_store()
        with self._reporting():
            self._path.parent.mkdir(parents=True, exist_ok=True)
        with self.connect("rwc") as connection:
            connection.query(f"PRAGMA page_size = {_PAGE_BYTES}")
            with connection.transaction("schema"):
                if connection.tables():
                    return
                for statement in statements:
                    connection.query(statement)
                now = now_ms()
                connection.query(
                    "UPDATE experiments SET artifact_location = ?, creation_time = ?, "
                    "last_update_time = ?",
                    (f"{artifacts}/0", now, now),
                )

    def tune(self) -> None:
        with self.connect() as connection, connection.transaction("schema"):
            if "sqlite_stat1" not in connection.tables():
                connection.query("ANALYZE sqlite_master")  # makes the table, and reads nothing
                connection.query("DROP TABLE IF EXISTS sqlite_stat4")  # some builds make this too
                for row in _STATISTICS:
                    connection.query("INSERT INTO sqlite_stat1 VALUES (?, ?, ?)", row)

    def shrink(self) -> None:
        with self.connect() as connection:
            connection.query("VACUUM")

    @contextmanager
    def connect(self, mode: str = "rw") -> Iterator[SqliteConnection]:
        # Readers open for writing too: one of them may have to roll back a killed writer's work.
        uri = f"{self._path.as_uri()}?mode={mode}"
        with (
            self._reporting(),
            closing(
                sqlite3.connect(uri, timeout=BUSY_SECONDS, isolation_level=None, uri=True)
            ) as raw,
        ):
            raw.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
            yield SqliteConnection(raw)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_NOTADB:
                raise not_a_store(uri_of(self._path)) from None
            raise ServiceError(
                f"Can't use the store {self._path}: {error}. Check the folder's permissions and "
                "free space, and that no other program holds the file locked."
            ) from error


class SqliteConnection:
    def __init__(self, raw: sqlite3.Connection) -> None:
        self._raw = raw

    def close(self) -> None:
        self._raw.close()

    def tables(self) -> list[str]:
        return [row[0] for row in self.query("SELECT name FROM sqlite_master WHERE type = 'table'")]

    def columns(self, table: str) -> set[str]:
        return {row[0] for row in self.query("SELECT name FROM pragma_table_info(?)", [table])}

    def query(self, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        return self._raw.execute(sql, values).fetchall()

    def insert(self, parts: Sequence[Sequence[Inserts]], ready: Callable[[], object]) -> None:
        for part in parts:
            for table in part:
                self._insert(table)
        ready()

    def _insert(self, table: Inserts) -> None:
        execute = self._raw.cursor().execute
        for shared, lists in table.groups:
            first, width = len(shared), len(lists)
            for start in range(0, len(lists[0]), _ROWS_PER_STATEMENT):
                rows = min(_ROWS_PER_STATEMENT, len(lists[0]) - start)
                values = [*shared, *[None] * (rows * width)]
                for column, entries in enumerate(lists, first):
                    some = entries[start : start + rows]
                    values[column::width] = some.tolist() if isinstance(some, np.ndarray) else some
                execute(_insert_statement(table.name, table.columns, first, rows), values)

    @contextmanager
    def transaction(self, lock: str) -> Iterator[None]:
        self._raw.execute("BEGIN IMMEDIATE")  # SQLite has one lock for all writers
        with self._raw:
            yield


@functools.lru_cache(maxsize=1024)
def _insert_statement(table: str, columns: tuple[str, ...], shared: int, rows: int) -> str:
    # Shared values are bound once, not once a row. OR FAIL spares SQLite a journal for undoing
    # the one statement; on failure the whole transaction is rolled back anyway.
    row = "(" + ",".join("?" * (len(columns) - shared)) + ")"
    return (
        f"INSERT OR FAIL INTO {table} ({', '.join(columns)}) "
        f"SELECT {'?, ' * shared}* FROM (VALUES {','.join([row] * rows)})"
    )
