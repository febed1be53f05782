"""A sweep's settings, runs and curves as pandas frames."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from sweeps.execution.curves import CURVE_FILE
from sweeps.grid.axes import HYPERPARAMETERS
from sweeps.planning.settings import show
from sweeps.planning.trials import Curve
from sweeps.report.tabulation import standing
from sweeps.results.ranking import Leaderboard
from sweeps.running.choice import Choice
from sweeps.running.damage import noticing
from sweeps.tracking.store import DATA_TAG, Store


def settings(board: Leaderboard) -> pd.DataFrame:
    rows = [
        {"rank": rank, **dict.fromkeys(board.axes), **standing(entry, board.metric)}
        | entry.setting.parameters()
        for rank, entry in enumerate(board.entries, 1)
    ]
    frame = _typed(rows).astype({"score": float, "standard_error": float})
    return frame.rename(columns={"score": board.metric.name})


def runs(choice: Choice, store: Store) -> pd.DataFrame:
    basis = choice.plan.space.basis
    names = [*basis.baseline, "epochs_run", "best_epoch"]
    stored = store.find({DATA_TAG: basis.fingerprint}, names)
    first = dict.fromkeys(["run_id", "rank", *choice.plan.swept, "fold", "outcome", *names])
    rows = []
    for rank, entry in enumerate(choice.ranked, 1):
        shared = first | {"rank": rank} | entry.setting.parameters()
        for key, (seeds, fold) in zip(entry.setting.keys, entry.setting.replicates, strict=True):
            if run := stored.get(key):
                own = {"run_id": run.run_id, "fold": fold, "outcome": run.outcome}
                rows.append(shared | own | dict(seeds) | run.metrics)
    kinds = dict.fromkeys(basis.baseline, "float64") | {"outcome": "category"}
    frame = _typed(rows) if rows else pd.DataFrame(columns=[*first])
    return frame.astype(kinds | {"epochs_run": "int64", "best_epoch": "Int64"})


def curves(choice: Choice, store: Store) -> pd.DataFrame:
    described = runs(choice, store)
    names = ["loss", "val_loss"] if choice.plan.space.basis.held_out else ["loss"]
    places = {run_id: place for place, run_id in enumerate(described["run_id"])}
    found = {name: store.curves([*places], name) for name in names}
    # A metric that skips epochs was thinned, and its run has them all in a file.
    thinned = {i for i, curve in found["loss"].items() if curve.steps[-1] >= len(curve.steps)}
    parts = [
        _from_metrics(found, {i: place for i, place in places.items() if i not in thinned}),
        _from_files(store, {i: place for i, place in places.items() if i in thinned}, names),
    ]
    losses = pd.concat([part for part in parts if len(part)] or parts, ignore_index=True)
    if 0 < len(thinned) < len(places):
        losses = losses.sort_values("place", kind="stable", ignore_index=True)
    labels = described[["run_id", "rank", *choice.plan.swept, "fold"]].astype(
        {"run_id": "category"}
    )
    return labels.take(losses.pop("place")).reset_index(drop=True).join(losses)


def _from_metrics(
    found: Mapping[str, Mapping[str, Curve]], places: Mapping[str, int]
) -> pd.DataFrame:
    none = Curve(np.empty(0, np.int64), np.empty(0))
    spans = [max(len(by_run.get(i, none).steps) for by_run in found.values()) for i in places]
    starts = np.cumsum([0, *spans])
    columns: dict[str, Any] = {
        "place": np.repeat(np.array([*places.values()], int), spans),
        "epoch": np.arange(starts[-1]) - np.repeat(starts[:-1], spans),
    }
    for name, by_run in found.items():
        columns[name] = np.full(starts[-1], np.nan)
        for run_id, start in zip(places, starts, strict=False):
            steps, values = by_run.get(run_id, none)
            columns[name][start + steps] = values
    return pd.DataFrame(columns)


def _from_files(store: Store, places: Mapping[str, int], names: list[str]) -> pd.DataFrame:
    bodies = []
    for run_id in places:
        with noticing(run_id):
            bodies.append(store.read_file(run_id, CURVE_FILE).partition(b"\n")[2])
    lengths = [body.count(b"\n") for body in bodies]
    text = b",".join(name.encode() for name in ["epoch", *names]) + b"\n" + b"".join(bodies)
    frame = pd.read_csv(io.BytesIO(text), engine="pyarrow")
    frame.insert(0, "place", np.repeat(np.array([*places.values()], int), lengths))
    return frame


def _typed(rows: Sequence[Mapping[str, Any]]) -> pd.DataFrame:
    """Numbers stay numbers, with gaps where a key has no effect. The rest become categories."""
    frame = pd.DataFrame(rows)
    for name in frame.columns.intersection([*HYPERPARAMETERS]):
        values = [row.get(name) for row in rows]
        kinds = set(map(type, values)) - {type(None)}
        if kinds in ({int}, {bool}):
            frame[name] = pd.array(values) if None in values else values
        elif kinds == {float} or (not kinds and HYPERPARAMETERS[name].kind):
            frame[name] = np.array(values, float)
        else:
            spelled = {value: None if value is None else show(value) for value in set(values)}
            frame[name] = pd.Categorical([spelled[value] for value in values])
    return frame
