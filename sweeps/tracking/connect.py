"""Choosing the fastest way into the store that a tracking URI names."""

import functools
import os
import threading
from collections.abc import Sequence
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from gdbase.errors import DamagedError, InputError
from sweeps.tracking import entries
from sweeps.tracking.artifacts import local_folder, location_of
from sweeps.tracking.sql import sqlite
from sweeps.tracking.sql.bulk import BulkStore
from sweeps.tracking.sql.database import Database, unknown_columns
from sweeps.tracking.sql.moves import record_moves
from sweeps.tracking.store import Backend, Destination, Run, Store
from sweeps.tracking.watch import Watch

_EXPERIMENT_NAME_LENGTH = 256  # the width of MLflow's column


def open_store(uri: str, experiment: str, artifacts: str | None = None) -> Store:
    """Return the store. Nothing is reached or created until it is used."""
    if not experiment or entries.fitted(experiment, _EXPERIMENT_NAME_LENGTH) != experiment:
        raise InputError(
            f"An experiment's name is 1 to {_EXPERIMENT_NAME_LENGTH} characters of text. "
            "Choose another `name`.",
            key=("name",),
        )
    return _LazyStore(destination_of(uri, experiment, artifacts))


def destination_of(uri: str, experiment: str, artifacts: str | None) -> Destination:
    """Spell the URI one way and make paths absolute. Artifacts default to beside a SQLite file."""
    scheme, _, rest = uri.partition("://")
    if rest and scheme not in ("sqlite", "file"):
        _check_address(uri)
    if scheme == "sqlite":
        path = sqlite.path_of(uri)
        uri = sqlite.uri_of(path)
        artifacts = artifacts or str(path.parent / "mlruns")
    elif scheme in ("postgres", "postgresql"):
        uri = f"postgresql+psycopg2://{rest}"  # SQLAlchemy's default driver varies by version
    elif scheme in ("http", "https"):
        uri = uri.rstrip("/")
    elif not rest and not uri.startswith(("databricks", "file:")):
        raise InputError(
            f"{Destination(uri, experiment).uri!r} is not a tracking URI. Write "
            "sqlite:///mlflow.db for a file, http://host:5000 for a server, or "
            "postgresql://user@host/database."
        )
    if artifacts:
        folder = local_folder(artifacts)
        artifacts = location_of(Path(folder).absolute()) if folder else artifacts.rstrip("/")
    return Destination(uri, experiment, artifacts)


def _check_address(uri: str) -> None:
    # A driver that misreads a password quotes part of it as the host, so the URI isn't shown.
    try:
        parts = urlsplit(uri)
        sound = parts.port != 0 and uri.count("@") == parts.netloc.count("@") <= 1
    except ValueError:
        sound = False
    if not sound or any(character.isspace() for character in uri):
        raise InputError(
            "The tracking URI is malformed. Write scheme://user:password@host:port/path, with "
            "special characters in the password percent-encoded (%40 for @, %2F for /)."
        )


def database_of(destination: Destination) -> Database | None:
    """Return the database, if it is of a kind that the bulk writer speaks to."""
    uri = destination.secret_uri
    if uri.startswith(sqlite.PREFIX):
        return sqlite.SqliteDatabase(sqlite.path_of(uri))
    if uri.startswith("postgresql+psycopg2://"):
        from sweeps.tracking.sql.postgres import PostgresDatabase

        return PostgresDatabase(uri)
    return None


def _choose(destination: Destination) -> tuple[Backend, str]:
    """Return the way in and, if it is slower than it should be, a notice of why."""
    database = database_of(destination)
    notice = unknown_columns(database.columns(), destination.uri) if database else ""
    if not os.environ.get("MLFLOW_WORKSPACE"):  # only MLflow's client knows workspaces
        if database and database.folder and not notice:
            return BulkStore(destination, database), ""
        if database and not notice:
            from sweeps.tracking.sql.delegate import DelegatingStore

            return DelegatingStore(destination, database), ""
        if destination.uri.startswith(("http://", "https://")):
            from sweeps.tracking.routed import open_routed

            if routed := open_routed(destination):
                return routed, ""
    from sweeps.tracking.public import PublicStore

    if database:
        record_moves(database, destination)
    return PublicStore(destination), notice


class _LazyStore:
    """Looks at the store on first use. It checks what every way in needs checked, and passes on."""

    def __init__(self, destination: Destination) -> None:
        self.destination = destination
        self.uri = destination.uri
        is_file = destination.secret_uri.startswith(sqlite.PREFIX)
        self.folder = sqlite.path_of(destination.secret_uri).parent if is_file else None
        self.notice = ""
        self._chosen: Backend | None = None
        self._last_id: str | None = None
        self._choosing = threading.Lock()
        self._watch = Watch(destination.secret_uri)

    @property
    def _backend(self) -> Backend:
        with self._choosing:
            if self._chosen is None:
                self._chosen, self.notice = _choose(self.destination)
            return self._chosen

    @property
    def experiment_id(self) -> str | None:
        return self._chosen.experiment_id if self._chosen else self._last_id

    @property
    def fewest_runs(self) -> int:
        return self._chosen.fewest_runs if self._chosen else 1

    def __getattr__(self, name: str) -> Any:
        if name not in vars(Backend) or name.startswith("_"):
            raise AttributeError(name)
        return functools.partial(self._call, name)

    def _call(self, method: str, *arguments: Any) -> Any:
        return self._watch.call(lambda: getattr(self._backend, method)(*arguments))

    def write(self, runs: Sequence[Run]) -> list[str]:
        entries.check_runs(runs)
        return self._call("write", runs)

    def read_file(self, run_id: str, path: str) -> bytes:
        entries.check_name(path)
        content = self._call("fetch", [run_id], path)[0] if run_id.isalnum() else None
        if content is None:
            raise InputError(
                f"There is no run {run_id!r} in {self.uri}. `sweep best` lists the runs' ids."
            )
        if not content:
            raise DamagedError(
                f"Run {run_id} has no file {path}. A diverged or pruned run has no model; "
                "otherwise the file was emptied or removed, or its folder is not on this machine."
            )
        return content

    def read_files(self, run_ids: Sequence[str], path: str) -> list[bytes | None]:
        entries.check_name(path)
        return [content or None for content in self._call("fetch", run_ids, path)]

    def close(self) -> None:
        if self._chosen:
            self._last_id = self._chosen.experiment_id
        self._chosen = None  # its connections and its child process go with it
