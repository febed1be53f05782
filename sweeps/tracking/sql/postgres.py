"""A PostgreSQL database as an MLflow store."""

import io
import itertools
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from gdbase.credentials import redact
from gdbase.errors import InputError, ServiceError
from sweeps.tracking.mlflow_client import open_client, reporting
from sweeps.tracking.sql.database import Group

_SETTINGS = {
    "connect_timeout": "5",
    "tcp_user_timeout": "60000",  # milliseconds until a silent host counts as gone
    "keepalives_idle": "30",
    "client_encoding": "utf8",
    "application_name": "gdsweep",
}
_SERVER = re.compile(r"([^:]*)(?::(\d+))?")
_ESCAPES = str.maketrans({"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"})
# The tables that `search_path` finds, as MLflow's own statements do, but for those of extensions.
_COLUMNS = """
    SELECT relname, attname FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
    WHERE relkind IN ('r', 'p') AND attnum > 0 AND NOT attisdropped AND pg_table_is_visible(c.oid)
    AND relnamespace != 'pg_catalog'::regnamespace AND NOT EXISTS (
        SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND objid = c.oid
        AND deptype = 'e')
"""


class PostgresDatabase:
    longest_artifact_uri: int | None = 200
    folder: Path | None = None

    def __init__(self, uri: str) -> None:
        self._uri = uri

    def columns(self) -> dict[str, set[str]]:
        columns: dict[str, set[str]] = {}
        # The lock waits out another sweep that is half way through `create`.
        with self.connect() as connection, connection.transaction("schema"):
            for table, column in connection.query(_COLUMNS):
                columns.setdefault(table, set()).add(column)
        return columns

    def create(self, artifacts: str) -> None:
        with self.connect() as connection, connection.transaction("schema"):
            if not connection.query(_COLUMNS):
                with reporting(self._uri):
                    open_client(self._uri, empty=True).search_experiments()
                sql = "UPDATE experiments SET artifact_location = ? WHERE experiment_id = 0"
                connection.query(sql, [f"{artifacts}/0"])

    def tune(self) -> None:
        """PostgreSQL gathers its own statistics."""

    @contextmanager
    def connect(self) -> Iterator[PostgresConnection]:
        try:
            import psycopg2
        except ImportError:
            raise InputError(
                "PostgreSQL needs a driver. Install it with: pip install 'gdsweep[postgres]'"
            ) from None
        try:
            with closing(psycopg2.connect(**self._settings())) as raw:
                raw.autocommit = True
                yield PostgresConnection(raw.cursor())
        except psycopg2.Error as error:
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise ServiceError(
                redact(f"Can't use the store {self._uri} ({cause}). ")
                + "Check the address, user and password, and that PostgreSQL is running."
            ) from None

    def _settings(self) -> dict[str, str]:
        # Parsed here, because libpq quotes a URI that it can't parse, password included.
        parts = urlsplit(self._uri)
        given = {
            "user": parts.username,
            "password": parts.password,
            "host": parts.hostname,
            "port": parts.port,
            "dbname": parts.path.removeprefix("/"),
        }
        named = {name: unquote(str(value)) for name, value in given.items() if value}
        query = parse_qsl(parts.query)
        settings = _SETTINGS | named | dict(query)
        # SQLAlchemy's spelling of servers to try in turn: ?host=a:5432&host=b:5432
        servers = [_SERVER.fullmatch(value) for name, value in query if name == "host"]
        if len(servers) > 1 or any(server and server[2] for server in servers):
            settings["host"] = ",".join(server[1] for server in servers if server)
            settings["port"] = ",".join(server[2] or "" for server in servers if server)
        return settings


class PostgresConnection:
    def __init__(self, cursor: Any) -> None:
        self._cursor = cursor

    def query(self, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        self._cursor.execute(sql.replace("?", "%s"), values)
        return self._cursor.fetchall() if self._cursor.description else []

    def insert(self, table: str, columns: Sequence[str], groups: Iterable[Group]) -> None:
        text = io.StringIO()
        for shared, lists in groups:
            if lists[0]:
                start = "\t".join(itertools.chain.from_iterable(_cells([v]) for v in shared)) + "\t"
                rows = map("\t".join, zip(*map(_cells, lists), strict=True))
                text.write(start + f"\n{start}".join(rows) + "\n")
        text.seek(0)
        self._cursor.copy_expert(f"COPY {table} ({', '.join(columns)}) FROM STDIN", text, 1 << 20)

    @contextmanager
    def transaction(self, lock: str) -> Iterator[None]:
        # On failure nothing is sent: the connection closes, which rolls back.
        self.query("BEGIN ISOLATION LEVEL READ COMMITTED")
        self.query("SET LOCAL lock_timeout = '60s'")
        self.query("SELECT pg_advisory_xact_lock(?)", [zlib.crc32(f"gdsweep {lock}".encode())])
        yield
        self.query("COMMIT")


def _cells(column: Sequence[Any]) -> Iterable[str]:
    if isinstance(column[0], str):
        return [text.translate(_ESCAPES) for text in column]
    return map(str, column)
