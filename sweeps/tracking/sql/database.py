"""What the bulk writer needs from a SQL database, and the MLflow columns it relies on."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from gdbase.errors import InputError

# MLflow's schema revision moves monthly, while these columns have stood for years.
TABLES = {
    "runs": "run_uuid name source_type source_name entry_point_name user_id status start_time "
    "end_time source_version lifecycle_stage artifact_uri experiment_id deleted_time",
    "params": "key value run_uuid",
    "tags": "key value run_uuid",
    "metrics": "key value timestamp run_uuid step is_nan",
    "latest_metrics": "key value timestamp run_uuid step is_nan",
    "experiments": "experiment_id name artifact_location lifecycle_stage creation_time "
    "last_update_time",
    "experiment_tags": "key value experiment_id",
}


class Group(NamedTuple):
    """Rows of one table that agree in their first columns."""

    shared: Sequence[Any]  # a value for each of those columns
    lists: Sequence[Any]  # for each other column, a list or array with a value per row


class Inserts(NamedTuple):
    name: str
    columns: tuple[str, ...]
    groups: list[Group]


class Connection(Protocol):
    def query(self, sql: str, values: Sequence[Any] = ()) -> list[Any]:
        """Run one statement, with `?` for each value, and return its rows."""

    def insert(self, parts: Sequence[Sequence[Inserts]], ready: Callable[[], object]) -> None:
        """Within a transaction, insert rows as fast as can be, and commit none until `ready` ends.

        Each part starts with `runs`, and is stored whole or not at all. Some may be committed
        before the transaction is, but never after its lock has passed to another.
        """

    def transaction(self, lock: str) -> AbstractContextManager[None]:
        """Commit on success. No two transactions with the same `lock` overlap."""

    def close(self) -> None: ...


class Database(Protocol):
    """A database whose failures are raised as `ServiceError` or `InputError`."""

    longest_artifact_uri: int | None
    writers: int  # how many parts it can insert at once
    folder: Path | None  # of a database that is a file

    def columns(self) -> dict[str, set[str]]:
        """Return the columns by table: none for a database that is empty or not there yet.

        Tables other than `TABLES` may be listed without their columns.
        """

    def create(self, artifacts: str) -> None:
        """Give an empty database MLflow's tables. Leave any other as it is.

        MLflow's own "Default" experiment will keep its files under `artifacts`.
        """

    def tune(self) -> None:
        """Ready the database for searches over very many runs, leaving its schema as it is."""

    def shrink(self) -> None:
        """Give the room of deleted rows back, as far as that is safe beside other users."""

    def connect(self) -> AbstractContextManager[Connection]: ...


def unknown_columns(columns: Mapping[str, set[str]], uri: str) -> str:
    """Say which columns keep the bulk writer out, if any. Refuse a database that isn't MLflow's."""
    if columns and not {"experiments", "runs", "params", "metrics"} <= columns.keys():
        raise not_a_store(uri)
    odd = [
        f"{table}.{column}"
        for table, names in TABLES.items()
        for column in sorted(columns.get(table, set()) ^ set(names.split()))
        if columns and (table, column) != ("experiments", "workspace")
    ]
    return (
        (
            f"{uri} differs from the stores that gdsweep writes in bulk ({', '.join(odd[:3])}), so "
            "MLflow's client stores the runs, about 80 times slower. A newer gdsweep may know it."
        )
        if odd
        else ""
    )


def not_a_store(uri: str) -> InputError:
    return InputError(
        f"{uri} is not an MLflow store, so it was left untouched. Choose a new file or an empty "
        "database with --tracking-uri."
    )
