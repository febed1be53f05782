"""Letting clients on other machines fetch files that a local sweep recorded by their path."""

from pathlib import Path
from typing import Any

from sqlalchemy import event, select
from sqlalchemy.orm.attributes import set_committed_value

from sweeps.tracking.artifacts import PROXIED, local_folder, location_of


def serve_by_proxy(root: Path, run: Any, version: Any) -> None:
    """Show paths under `root` as the server's own locations, and leave them paths in the store.

    `run` and `version` are MLflow's SQLAlchemy classes.
    """
    columns = {run: ("artifact_uri",), version: ("source", "storage_location")}
    roots = (root, root.resolve())

    def show(row: Any, *_: object) -> None:
        for column in columns[type(row)]:
            path = local_folder(vars(row).get(column) or "")
            for base in roots:
                if path and path.is_relative_to(base):
                    set_committed_value(row, column, f"{PROXIED}{path.relative_to(base)}")

    def keep_path(_: object, connection: Any, row: Any) -> None:
        recorded = connection.scalar(select(run.artifact_uri).where(run.run_uuid == row.run_id))
        for column in columns[version] if recorded and local_folder(recorded) else ():
            if (location := getattr(row, column) or "").startswith(PROXIED):
                setattr(row, column, location_of(root / location.removeprefix(PROXIED).lstrip("/")))

    for table in columns:
        event.listen(table, "load", show)
        event.listen(table, "refresh", show)
    event.listen(version, "before_insert", keep_path)
