"""`sweep ui`: the stock MLflow server and UI, with the bulk routes, in this one process."""

import errno
import ipaddress
import logging
import os
import socket
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import uvicorn
from flask import Flask, Response, request

from gdbase.credentials import redact
from gdbase.errors import InputError, ServiceError
from sweeps.tracking.artifacts import PROXIED, ExperimentFiles
from sweeps.tracking.connect import database_of, destination_of
from sweeps.tracking.mlflow_client import NO_TELEMETRY, is_database, refuse_migration, reporting
from sweeps.tracking.server.internals import stock_app
from sweeps.tracking.server.routes import add_routes, limit_size
from sweeps.tracking.sql.database import Database, unknown_columns
from sweeps.tracking.sql.moves import record_moves
from sweeps.tracking.store import Destination

_SWITCHED_OFF = NO_TELEMETRY | {
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_SERVER_ENABLE_MCP": "false",
    "MLFLOW_ENABLE_WORKSPACES": "false",
}
_SHUTDOWN_SECONDS = 5


def serve(uri: str, artifacts: str | None, host: str, port: int, auth: bool) -> int:
    """Serve the store until SIGINT or SIGTERM, which is then raised again."""
    destination = destination_of(uri, "", artifacts)
    if not is_database(destination.secret_uri):
        raise InputError(
            f"{destination.uri} is not a database. If it is a server, open it in a browser; "
            "otherwise give --tracking-uri sqlite:///mlflow.db or postgresql://user@host/database."
        )
    if destination.artifacts is None:
        raise InputError(
            f"{destination.uri} holds no files. Give --artifacts, the folder for the runs' weights."
        )
    with _listen(host, port) as listener:
        database = _open(destination, destination.artifacts)
        with reporting(destination.secret_uri):
            app = _app(destination, database, auth)
        _keep_credentials_out_of_logs()
        _announce(destination, listener, auth)
        settings = uvicorn.Config(
            app,
            lifespan="off",  # MLflow's start-up tasks serve only its assistant and job runner
            log_config=None,
            access_log=False,
            timeout_graceful_shutdown=_SHUTDOWN_SECONDS,
        )
        uvicorn.Server(settings).run([listener])
    return 0


def _listen(host: str, port: int) -> socket.socket:
    """Take the port first: a taken one is reported at once, and early requests wait their turn."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise ServiceError(
                f"Port {port} is taken, perhaps by another `sweep ui`. Stop that program, or "
                "choose another --port."
            ) from None
        raise InputError(
            f"Can't listen on {host} port {port}: {error}. Check --host and --port."
        ) from None
    # Inherited by connections. Without it a small reply waits 40 ms for the client's ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _open(destination: Destination, artifacts: str) -> Database | None:
    """Create a missing store. Return its database if the bulk writer can write it."""
    database = database_of(destination)
    if database is None:
        return None
    columns = database.columns()
    if not columns:
        ExperimentFiles(artifacts).probe()
        database.create(PROXIED.rstrip("/"))
    if notice := unknown_columns(columns, destination.uri):
        print(notice, file=sys.stderr)
    with suppress(ServiceError):  # a store that can't be written can still be shown
        record_moves(database, destination)
    return None if notice else database


def _app(destination: Destination, database: Database | None, auth: bool) -> Any:
    os.environ.update(_SWITCHED_OFF)
    os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "WARNING")
    warnings.filterwarnings("ignore", "starlette.middleware.wsgi is deprecated")  # MLflow's to fix

    def extend(app: Flask) -> None:
        app.after_request(_add_script)
        if database:
            add_routes(app, destination, database)

    refuse_migration(destination.secret_uri)
    return limit_size(stock_app(destination.secret_uri, str(destination.artifacts), extend, auth))


def _add_script(response: Response) -> Response:
    if request.path == "/" and response.status_code == 200:
        response.direct_passthrough = False
        head = b"<head><script>%s</script>" % Path(__file__).with_name("visit.js").read_bytes()
        response.set_data(response.get_data().replace(b"<head>", head, 1))
    return response


class _RedactingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return redact(super().format(record))


def _keep_credentials_out_of_logs() -> None:
    logging.basicConfig()
    for handler in logging.getLogger().handlers + logging.getLogger("mlflow").handlers:
        handler.setFormatter(_RedactingFormatter("%(asctime)s %(levelname)s %(message)s"))
        # The UI tries a presigned download first, which MLflow logs as an error for any folder.
        handler.addFilter(lambda record: "Presigned download" not in record.getMessage())


def _announce(destination: Destination, listener: socket.socket, auth: bool) -> None:
    host, port = listener.getsockname()[:2]
    if not auth and not ipaddress.ip_address(host).is_loopback:
        print(
            f"Anyone who can reach port {port} can read, change and delete runs. Add --auth to "
            "ask for a password.",
            file=sys.stderr,
        )
    shown = f"[{host}]" if ":" in host else host
    print(f"Serving {destination.uri} at http://{shown}:{port} (Ctrl-C stops it)", flush=True)
