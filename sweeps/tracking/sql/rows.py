"""Runs as rows of MLflow's five run tables."""

from collections.abc import Iterator, Mapping

from sweeps.tracking.entries import NAME_LENGTH, fitted, params_of, status_of, tags_of
from sweeps.tracking.sql.database import Group, Inserts
from sweeps.tracking.store import LIVE, Run

_RUN_COLUMNS = (
    *("experiment_id", "lifecycle_stage", "source_type"),
    *("source_name", "entry_point_name", "source_version"),
    *("run_uuid", "name", "user_id", "status", "start_time", "end_time", "artifact_uri"),
)
_ENTRY_COLUMNS = ("run_uuid", "key", "value")
_VALUE_COLUMNS = ("run_uuid", "timestamp", "is_nan", "step", "key", "value")
_POINT_COLUMNS = ("run_uuid", "timestamp", "is_nan", "key", "step", "value")


def artifact_uri(location: str, run_id: str) -> str:
    return f"{location.rstrip('/')}/{run_id}/artifacts"


def tables_of(
    runs: Mapping[str, Run], experiment_id: int, location: str, first_timestamp: int
) -> list[Inserts]:
    """Return the rows of runs, given by ascending id, as MLflow's own API would have left them.

    The primary key of `metrics` starts with the key and the timestamp. Each run therefore gets
    its own millisecond, from `first_timestamp` on, which makes every index insert an append.
    """
    tags = {run_id: tags_of(run) for run_id, run in runs.items()}
    rows = [
        (
            run_id,
            tags[run_id]["mlflow.runName"],
            fitted(run.tags.get("mlflow.user", "unknown"), NAME_LENGTH),
            status_of(run),
            run.start_ms,
            None if run.kind == LIVE else run.end_ms,
            artifact_uri(location, run_id),
        )
        for run_id, run in runs.items()
    ]
    shared = (experiment_id, "active", "UNKNOWN", "", "", "")
    stamped = [
        ((run_id, timestamp, False), run)
        for timestamp, (run_id, run) in enumerate(runs.items(), first_timestamp)
    ]
    return [
        Inserts("runs", _RUN_COLUMNS, [Group(shared, list(zip(*rows, strict=True)))]),
        Inserts("tags", _ENTRY_COLUMNS, [_entries(*each) for each in tags.items()]),
        Inserts("params", _ENTRY_COLUMNS, [_entries(i, params_of(run)) for i, run in runs.items()]),
        Inserts("latest_metrics", _POINT_COLUMNS, [_latest(*each) for each in stamped]),
        Inserts("metrics", _POINT_COLUMNS, list(_curves(stamped))),
        Inserts("metrics", _VALUE_COLUMNS, [_values(*each) for each in stamped]),
    ]


def _entries(run_id: str, entries: Mapping[str, str]) -> Group:
    return Group((run_id,), (list(entries), list(entries.values())))


def _values(shared: tuple, run: Run) -> Group:
    return Group((*shared, 0), (list(run.metrics), list(map(float, run.metrics.values()))))


def _curves(stamped: list[tuple[tuple, Run]]) -> Iterator[Group]:
    for shared, run in stamped:
        for name, curve in run.curves.items():
            yield Group((*shared, name), curve)


def _latest(shared: tuple, run: Run) -> Group:
    last = {name: (0, float(value)) for name, value in run.metrics.items()}
    for name, (steps, values) in run.curves.items():
        if len(steps):
            last[name] = steps.item(-1), values.item(-1)
    return Group(shared, (list(last), *zip(*last.values(), strict=True)))
