"""Reading a registry by SQL, which spares a command the seconds of importing MLflow."""

from collections import defaultdict
from typing import NamedTuple

from sweeps.tracking.sql.database import Database

_TABLES = {"model_versions", "model_version_tags", "registered_model_aliases"}


class VersionRow(NamedTuple):
    """The fields of MLflow's `ModelVersion` that we read."""

    name: str
    version: int
    run_id: str | None
    source: str | None
    tags: dict[str, str]
    aliases: list[str]


def read_versions(database: Database) -> list[VersionRow] | None:
    """Return every version, or None if the database has tables but not these."""
    columns = database.columns()
    if not columns.keys() >= _TABLES:
        return None if columns else []
    ours = "workspace = 'default'" if "workspace" in columns["experiments"] else "1 = 1"
    tags: dict[tuple[str, int], dict[str, str]] = defaultdict(dict)
    aliases = defaultdict(list)
    with database.connect() as connection:
        sql = f"SELECT name, version, {{}} FROM {{}} WHERE {ours}"
        for *which, key, value in connection.query(sql.format("key, value", "model_version_tags")):
            tags[*which][key] = value
        for *which, alias in connection.query(sql.format("alias", "registered_model_aliases")):
            aliases[*which].append(alias)
        rows = connection.query(sql.format("run_id, source, current_stage", "model_versions"))
    return [
        VersionRow(name, number, run_id, source, tags[name, number], aliases[name, number])
        for name, number, run_id, source, stage in rows
        if stage != "Deleted_Internal"
    ]
