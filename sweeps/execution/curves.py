"""What is stored of a run's loss curves."""

import csv
import functools
import io
from collections.abc import Mapping
from itertools import zip_longest

import numpy as np
from numpy.typing import NDArray

from sweeps.planning.trials import Curve

CURVE_FILE = "curve.csv"


def stored_curves(
    losses: Mapping[str, NDArray[np.float64]], points: int | None
) -> tuple[dict[str, Curve], dict[str, bytes]]:
    """Return a run's curves as metrics, and the file that keeps every epoch if they are thinned.

    `losses` has `loss` and perhaps `val_loss`, indexed by epoch.
    """
    if points is None or max(map(len, losses.values())) - 1 <= points:
        return {name: Curve(_steps(len(v), len(v)), v) for name, v in losses.items()}, {}
    return thinned(losses, points), {CURVE_FILE: _as_csv(losses)}


def thinned(losses: Mapping[str, NDArray[np.float64]], points: int) -> dict[str, Curve]:
    """Keep that many epochs, evenly spaced and ending with the last, plus step 0 and the best."""
    judge = losses.get("val_loss", losses["loss"])
    curves = {}
    for name, values in losses.items():
        steps = _steps(len(values), points + 1)
        if len(judge) and (best := judge.argmin()) < len(values) and best not in steps:
            steps = np.insert(steps, steps.searchsorted(best), best)
        curves[name] = Curve(steps, values[steps])
    return curves


@functools.lru_cache(maxsize=64)
def _steps(length: int, most: int) -> NDArray[np.int64]:
    if length <= most:
        return np.arange(length, dtype=np.int64)
    return np.arange(most, dtype=np.int64) * (length - 1) // (most - 1)


def _as_csv(losses: Mapping[str, NDArray[np.float64]]) -> bytes:
    rows = zip_longest(*(values.tolist() for values in losses.values()))
    file = io.StringIO()
    table = [("epoch", *losses), *((epoch, *row) for epoch, row in enumerate(rows))]
    csv.writer(file, lineterminator="\n").writerows(table)
    return file.getvalue().encode()
