"""Leaderboards with known scores, ranked by the real ranking."""

from itertools import product

import numpy as np

from sweeps.planning.settings import Replicate, Setting
from sweeps.planning.trials import Curve
from sweeps.results.ranking import Leaderboard, Metric, rank, score
from sweeps.results.uncertainty import compare
from sweeps.tracking.store import Stored

RMSE = Metric("val_rmse", higher_is_better=False)


def full_grid(**axes):
    return [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def board_of(points, scoring, *, seeds=1, folds=1, metric=RMSE, **fields):
    """`scoring(point, seed, fold)` gives a run's score, None if it diverged, or "missing"."""
    repeats = list(product(range(seeds), range(folds)))
    replicates = tuple(Replicate((("seed", seed),), fold) for seed, fold in repeats)
    entries = []
    for index, point in enumerate(points):
        values = {f"{index}-{seed}-{fold}": scoring(point, seed, fold) for seed, fold in repeats}
        stored = {
            key: Stored(key, "diverged", {})
            if value is None
            else Stored(key, "completed", {metric.name: value})
            for key, value in values.items()
            if value != "missing"
        }
        setting = Setting(str(index), {"epochs": 9} | point, frozenset(), replicates, (*values,))
        entries.append(score(setting, stored, metric))
    defaults = {
        "experiment": "trial",
        "method": "grid",
        "axes": tuple(dict.fromkeys(name for point in points for name in point)),
        "baseline": None,
        "progress": [],
        "notes": [],
        "test_scores": {},
    }
    ranked = rank(entries, metric)
    compare(ranked, metric, None)
    return Leaderboard(metric=metric, entries=ranked, **defaults | fields)


def curves_of(board, epochs=100):
    steps = np.arange(epochs + 1)
    runs = [run for entry in board.entries[:5] for run in entry.runs[:40] if run]
    loss = {run.run_id: Curve(steps, 1 / (1 + steps * (n + 1))) for n, run in enumerate(runs)}
    return {"loss": loss, "val_loss": loss}
