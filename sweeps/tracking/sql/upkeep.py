"""Changing runs that a database already has: growing curves, and giving disk back."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import batched
from pathlib import Path

from gdbase.clock import now_ms
from sweeps.tracking.sql.database import Connection
from sweeps.tracking.store import (
    DATA_TAG,
    KEY_TAG,
    KIND_TAG,
    PRUNED_TAG,
    ROW_BYTES,
    SOURCE_TAG,
    Listed,
    Run,
)

IDS_AT_ONCE = 500
_TAG = "(SELECT value FROM tags WHERE run_uuid = r.run_uuid AND key = ?)"
_ENTRIES = ("metrics", "latest_metrics", "params", "tags")


def extend_curves(connection: Connection, runs: Mapping[str, Run]) -> None:
    """Add to stand-ins, given by id, the points that lie past their last."""
    now = now_ms()
    for run_id, run in runs.items():
        sql = "SELECT key, step FROM latest_metrics WHERE run_uuid = ?"
        last = dict(connection.query(sql, [run_id]))
        for name, (steps, values) in run.curves.items():
            new = steps > last.get(name, steps[-1])
            points = [*zip(steps[new].tolist(), values[new].tolist(), strict=True)]
            if not points:
                continue
            connection.query(
                "INSERT INTO metrics (run_uuid, key, timestamp, is_nan, step, value) VALUES "
                + ",".join(["(?, ?, ?, FALSE, ?, ?)"] * len(points)),
                [cell for point in points for cell in (run_id, name, now, *point)],
            )
            connection.query(
                "UPDATE latest_metrics SET timestamp = ?, step = ?, value = ? "
                "WHERE run_uuid = ? AND key = ?",
                (now, *points[-1], run_id, name),
            )


def own_runs(
    connection: Connection, experiment_id: int, run_ids: Sequence[str], kinds: Sequence[str]
) -> list[str]:
    """Those of the runs that a sweep wrote in this experiment, as one of these kinds."""
    sql = (
        f"SELECT run_uuid, experiment_id, {_TAG}, {_TAG} FROM runs r "
        f"WHERE run_uuid IN ({_marks(run_ids)})"
    )
    rows = connection.query(sql, [KEY_TAG, KIND_TAG, *run_ids])
    return [row[0] for row in rows if row[1] == experiment_id and row[2] and row[3] in kinds]


def delete_runs(connection: Connection, run_ids: Sequence[str]) -> None:
    for table in (*_ENTRIES, "runs") if run_ids else ():
        connection.query(f"DELETE FROM {table} WHERE run_uuid IN ({_marks(run_ids)})", run_ids)


def strip_runs(connection: Connection, run_ids: Sequence[str]) -> None:
    """Tag runs as pruned and delete their metrics' history. The last values stay."""
    among = f"run_uuid IN ({_marks(run_ids)})"
    connection.query(
        f"INSERT INTO tags (run_uuid, key, value) SELECT run_uuid, ?, 'true' FROM runs "
        f"WHERE {among} ON CONFLICT DO NOTHING",
        [PRUNED_TAG, *run_ids],
    )
    connection.query(f"DELETE FROM metrics WHERE {among}", run_ids)


def pruned_runs(connection: Connection) -> set[str]:
    rows = connection.query("SELECT run_uuid FROM tags WHERE key = ?", [PRUNED_TAG])
    return {run_id for (run_id,) in rows}


def listed_runs(connection: Connection, experiment_id: int) -> list[Listed]:
    sql = (
        f"SELECT run_uuid, {_TAG}, {_TAG}, {_TAG}, COALESCE(end_time, start_time) FROM runs r "
        "WHERE experiment_id = ? AND lifecycle_stage = 'active'"
    )
    rows = connection.query(sql, [KIND_TAG, DATA_TAG, SOURCE_TAG, experiment_id])
    return [Listed(*row) for row in rows if None not in row]


def row_bytes(connection: Connection, run_ids: Sequence[str]) -> int:
    statements = (
        (f"SELECT COUNT(*) FROM {table} WHERE run_uuid IN ({_marks(some)})", some)
        for some in batched(run_ids, IDS_AT_ONCE, strict=False)
        for table in _ENTRIES
    )
    return ROW_BYTES * sum(connection.query(*each)[0][0] for each in statements)


def folder_bytes(folder: Path) -> int:
    """What the folder and all in it take of the disk."""
    total = 0
    for path in _paths(folder):
        with suppress(OSError):
            total += 512 * os.lstat(path).st_blocks
    return total


def _paths(folder: Path) -> Iterator[Path]:
    for parent, _, names in folder.walk():
        yield parent
        yield from (parent / name for name in names)


def _marks(values: Sequence[str]) -> str:
    return ",".join("?" * len(values))
