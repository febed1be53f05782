"""Importing and opening MLflow itself: without telemetry, long retries or migrations."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

from gdbase.credentials import redact
from gdbase.errors import InputError, ServiceError
from sweeps.tracking.sql.database import not_a_store
from sweeps.tracking.sql.template import table_names

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.store.artifact.artifact_repo import ArtifactRepository

NO_TELEMETRY = {"MLFLOW_DISABLE_TELEMETRY": "true"}  # set before MLflow is imported
_DATABASES = ("sqlite", "postgresql", "mysql", "mssql")
_DEFAULT_SETTINGS = {
    # MLflow would retry for minutes. The recorder does the retrying, with the runs safe on disk.
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "60",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_LOGGING_LEVEL": "ERROR",
}


def is_database(uri: str) -> bool:
    return uri.partition(":")[0].partition("+")[0] in _DATABASES and "://" in uri


def _configure() -> None:
    os.environ.update(NO_TELEMETRY)
    for name, value in _DEFAULT_SETTINGS.items():
        os.environ.setdefault(name, value)
    logging.getLogger("urllib3.connectionpool").setLevel(logging.ERROR)  # one line per retry


def open_client(uri: str, registry_uri: str | None = None, *, empty: bool = False) -> MlflowClient:
    """Return MLflow's client. A database that is, or is said to be, `empty` gets its tables."""
    _configure()
    from mlflow import MlflowClient

    for each in {uri, registry_uri or uri}:
        if is_database(each) and not empty:
            with reporting(each):
                refuse_migration(each)
    with reporting(uri):
        return MlflowClient(uri, registry_uri or uri)


def artifact_repository(location: str, tracking_uri: str | None) -> ArtifactRepository:
    _configure()
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    return get_artifact_repository(location, tracking_uri=tracking_uri)


def database_tables(uri: str) -> set[str]:
    """Return the names of a database's tables, without letting MLflow open it."""
    import sqlalchemy

    engine = sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool)
    return set(sqlalchemy.inspect(engine).get_table_names())


def refuse_migration(uri: str) -> None:
    """Refuse a database that MLflow would change on opening it: one that lacks a table."""
    tables = database_tables(uri)
    if tables and "runs" not in tables:
        raise not_a_store(redact(uri))
    if tables and not table_names() <= tables:
        raise ServiceError(
            f"{redact(uri)} was made by another MLflow than {version('mlflow')}, and opening "
            "it would migrate it, which can lock out an older server. Go through that server's "
            "URL, or back the database up and run `mlflow db upgrade`."
        )


@contextmanager
def reporting(uri: str) -> Iterator[None]:
    """Raise whatever MLflow, its drivers and its storage plugins raise as a `ServiceError`."""
    try:
        yield
    except InputError, ServiceError:
        raise
    except Exception as error:
        # No cause is chained: its text may hold the password.
        raise ServiceError(redact(f"MLflow failed on {uri} ({error})")[:1000]) from None


@contextmanager
def unless(error_code: str) -> Iterator[None]:
    """Leave the block quietly if MLflow raises this code, such as RESOURCE_DOES_NOT_EXIST."""
    from mlflow.exceptions import MlflowException

    try:
        yield
    except MlflowException as error:
        if error.error_code != error_code:
            raise


def pages(search: Callable[..., Any], *arguments: Any) -> Iterator[Any]:
    """Yield all that one of the client's searches finds."""
    token = None
    while True:
        page = search(*arguments, page_token=token)
        yield from page
        if not (token := page.token):
            return
