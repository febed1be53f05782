"""Following a SQLite store's files when its folder has been moved or copied.

MLflow records absolute paths and nothing says where the file used to be, so a move is known by
its evidence: the folders of an experiment's runs lie near the file, and not where it has them.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sweeps.tracking.artifacts import local_folder, location_of
from sweeps.tracking.sql.database import Connection, Database
from sweeps.tracking.store import EXPERIMENT_TAGS, KEY_TAG, Destination

_LOCATIONS = {
    "experiments": ("artifact_location",),
    "runs": ("artifact_uri",),
    "logged_models": ("artifact_location",),
    "model_versions": ("source", "storage_location"),
}

type Moves = dict[Path, Path]  # where each recorded folder is now


def find_moves(connection: Connection, folder: Path, destination: Destination) -> Moves:
    """Compare the experiments' locations with what lies near `folder`, which holds the file."""
    root = local_folder(destination.artifacts or "") or folder / "mlruns"
    moves = {}
    for number, name, location in connection.query(
        "SELECT experiment_id, name, artifact_location FROM experiments"
    ):
        old = local_folder(location or "")
        if old is None or not old.is_absolute() or old.name != str(number):
            continue
        if old.parent.resolve() == root.resolve():
            continue
        near = (place / old.name for place in _places(old.parent, folder, root))
        new = next((each for each in near if _holds_runs(connection, each, number)), None)
        if new and new.resolve() != old.resolve():
            moves[old.parent] = new.parent
        elif (
            # It has no files anywhere, but its next ones must not go to where it came from.
            not (new or any(_names_in(old)))
            and (name, old.parent.name) == (destination.experiment, root.name)
            and _was_prepared(connection, number)
        ):
            moves[old] = root / old.name
    return moves


def moved(location: str, moves: Moves) -> str:
    """Return where a recorded location is now. What only the old place has stays there."""
    path = local_folder(location) if moves else None
    for old, new in moves.items():
        if path and path.is_relative_to(old):
            there = new / path.relative_to(old)
            if os.path.exists(there) or not os.path.exists(path):
                return location_of(there)
    return location


def record_moves(database: Database, destination: Destination) -> None:
    """Put the new locations in the store, for MLflow itself to find."""
    if database.folder is None or "experiments" not in database.columns():
        return
    with database.connect() as connection:
        if not (moves := find_moves(connection, database.folder, destination)):
            return
        with connection.transaction("experiments"):
            for table, column in _columns(connection):
                for row, old in connection.query(f"SELECT rowid, {column} FROM {table}"):
                    if old and (new := moved(old, moves)) != old:
                        sql = f"UPDATE {table} SET {column} = ? WHERE rowid = ?"
                        connection.query(sql, (new, row))


def _columns(connection: Connection) -> Iterator[tuple[str, str]]:
    for table, columns in _LOCATIONS.items():  # an older store lacks some
        for (column,) in connection.query("SELECT name FROM pragma_table_info(?)", [table]):
            if column in columns:
                yield table, column


def _places(old_root: Path, folder: Path, root: Path) -> Iterator[Path]:
    """Yield where an artifact root may have gone, likeliest first."""
    yield root
    for base in (folder, folder.parent):  # the file may have a folder of its own in the project
        for depth in range(1, len(old_root.parts)):
            yield base.joinpath(*old_root.parts[-depth:])


def _holds_runs(connection: Connection, folder: Path, experiment_id: int) -> bool:
    sql = (
        "SELECT 1 FROM runs JOIN tags USING (run_uuid) "
        "WHERE run_uuid = ? AND experiment_id = ? AND key = ?"
    )
    names = filter(str.isascii, _names_in(folder))
    return any(connection.query(sql, (name, experiment_id, KEY_TAG)) for name in names)


def _was_prepared(connection: Connection, experiment_id: int) -> bool:
    sql = "SELECT key, value FROM experiment_tags WHERE experiment_id = ?"
    return EXPERIMENT_TAGS.items() <= set(connection.query(sql, [experiment_id]))


def _names_in(folder: Path) -> Iterator[str]:
    with suppress(OSError), os.scandir(folder) as entries:
        yield from (entry.name for entry in entries)
