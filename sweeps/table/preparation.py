"""The grid keys that choose how numbers become a network's inputs, and their arithmetic."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gdengine.config import Parameter
from sweeps.table.reading.cells import Floats

SOFT_LIMIT = 3.0
FARTHEST = 1e9  # a scaled value beyond it is at the soft limit, to the last bit


class Preparation(NamedTuple):
    scaling: str = "standard"
    bins: int = 0


PLAIN = Preparation()

PREPARATION_KEYS = {
    "scaling": Parameter(
        "Scale numbers by mean and deviation, or by median and quartiles with a soft limit at 3.",
        words=("standard", "robust"),
    ),
    "bins": Parameter(
        "Also give each number as ramps between this many quantiles; 0 for none.",
        int,
        low=0,
        high=256,
    ),
}


def median_and_spread(ordered: Floats) -> tuple[float, float]:
    """The spread is between the quartiles, or half the range if they are equal."""
    low, median, high = _quantiles(ordered, 4)[1:4].tolist()
    return median, high - low or float(ordered[-1] - ordered[0]) / 2 or 1.0


def softly_limited(scaled: Floats) -> Floats:
    scaled = scaled.clip(-FARTHEST, FARTHEST)
    return scaled / np.sqrt(1 + np.square(scaled / SOFT_LIMIT))


def fit_ramps(ordered: Floats, bins: int) -> tuple[tuple[float, ...], tuple[float, ...]]:
    """The edges of up to `bins` ramps, and each ramp's mean. One ramp would add nothing."""
    edges = np.unique(_quantiles(ordered, bins))
    if len(edges) < 3:
        return (), ()
    ends = ordered.searchsorted(edges)  # each ramp is 0 before its first end, and 1 from its second
    ramp = np.repeat(np.arange(len(edges) - 1), np.diff(ends))
    rising = (ordered[: ends[-1]] - edges[ramp]) / np.diff(edges)[ramp]
    means = (np.bincount(ramp, rising) + len(ordered) - ends[1:]) / len(ordered)
    return tuple(edges.tolist()), tuple(means.round(4).tolist())


def write_ramps(
    values: Floats, edges: tuple[float, ...], means: tuple[float, ...], out: NDArray[Any]
) -> None:
    """Fill `out`, (ramps, rows): each rises from 0 to 1 between two edges, less its mean."""
    steps = np.arange(len(edges), dtype=out.dtype)
    np.subtract(np.interp(values, edges, steps).astype(out.dtype), steps[:-1, None], out=out)
    out.clip(0, 1, out=out)
    out -= np.array(means, out.dtype)[:, None]


def _quantiles(ordered: Floats, parts: int) -> Floats:
    """The values that cut `ordered` into equal parts, with its least and its greatest."""
    return ordered[(np.arange(parts + 1) * (len(ordered) - 1) + parts // 2) // parts]
