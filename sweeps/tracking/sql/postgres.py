"""A PostgreSQL database as an MLflow store."""

import io
import itertools
import re
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from gdbase.credentials import redact
from gdbase.errors import InputError, ServiceError
from sweeps.tracking.background import side_by_side
from sweeps.tracking.mlflow_client import open_client, reporting
from sweeps.tracking.sql.copying import copy_input
from sweeps.tracking.sql.database import Inserts

_SETTINGS = {
    "connect_timeout": "5",
    "tcp_user_timeout": "30000",  # milliseconds until a silent host counts as gone
    "keepalives_idle": "10",
    "keepalives_interval": "5",
    "client_encoding": "utf8",
    "application_name": "gdsweep",
}
_SERVER = re.compile(r"([^:]*)(?::(\d+))?")
# The server must not keep our lock for a client that is frozen or cut off.
_BEGIN = """
    BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL lock_timeout = '60s';
    SET LOCAL idle_in_transaction_session_timeout = '120s'; SET LOCAL tcp_user_timeout = '30s';
    SET LOCAL tcp_keepalives_idle = 10; SET LOCAL tcp_keepalives_interval = 5
"""
# The other rows refer only to the runs just inserted, and checking that row by row would take as
# long as storing them. It stays on for a role that may not, or if it would skip someone's trigger.
_SKIP_FOREIGN_KEYS = """
    DO $$ BEGIN
        IF NOT EXISTS (
            SELECT FROM pg_trigger WHERE NOT tgisinternal
            AND tgrelid = ANY ('{tags,params,metrics,latest_metrics}'::regclass[]))
        THEN SET LOCAL session_replication_role = replica; END IF;
    EXCEPTION WHEN insufficient_privilege THEN END $$
"""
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
    writers = 4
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

    def shrink(self) -> None:
        """PostgreSQL reuses the room by itself. VACUUM FULL would lock the whole team out."""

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
                yield PostgresConnection(raw.cursor(), self)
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
    def __init__(self, cursor: Any, database: PostgresDatabase) -> None:
        self._cursor = cursor
        self._database = database
        self._lock = 0

    def close(self) -> None:
        self._cursor.connection.close()

    def query(self, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        self._cursor.execute(sql.replace("?", "%s"), values)
        return self._cursor.fetchall() if self._cursor.description else []

    def insert(self, parts: Sequence[Sequence[Inserts]], ready: Callable[[], object]) -> None:
        """Give each part but the first a helper: a connection, and so a server process, more."""
        with ExitStack() as stack:
            helpers = []
            with suppress(ServiceError):  # the role may be allowed fewer connections
                for _ in parts[1:]:
                    helpers.append(stack.enter_context(self._database.connect()))
            for helper in helpers:
                helper.query(f"{_BEGIN}; SELECT pg_advisory_xact_lock_shared(1, ?)", [self._lock])
            writers = [self, *helpers]
            count = len(writers)
            side_by_side(lambda n: writers[n]._copy(parts[n::count]), range(count), count)
            ready()
            self.query("SELECT")  # we still have the lock, so its next holder awaits the helpers
            side_by_side(lambda helper: helper.query("COMMIT"), helpers, len(helpers))

    def _copy(self, parts: Sequence[Sequence[Inserts]]) -> None:
        for table in itertools.chain(*parts):
            form, content = copy_input(table.groups)
            sql = f"COPY {table.name} ({', '.join(table.columns)}) FROM STDIN (FORMAT {form})"
            self._cursor.copy_expert(sql, io.BytesIO(content), 1 << 20)
            if table.name == "runs":
                self.query(_SKIP_FOREIGN_KEYS)

    @contextmanager
    def transaction(self, lock: str) -> Iterator[None]:
        # On failure nothing is sent: the connection closes, which rolls back.
        key = zlib.crc32(f"gdsweep {lock}".encode())
        self._lock = key >> 1
        self.query(f"{_BEGIN}; SELECT pg_advisory_xact_lock(?)", [key])
        # The helpers of a writer that lost its connection may still be committing.
        sql = "SELECT pg_advisory_lock(1, ?); SELECT pg_advisory_unlock(1, ?)"
        self.query(sql, [self._lock] * 2)
        yield
        self.query("COMMIT")
