"""Inputs that are mostly one-hot or bins, as short lists of what is not zero.

Piecewise-linear bins of a number form a staircase: neighbouring inputs, of which the first few are
at their highest, one is in between, and the rest are at their lowest. Measured from lowest to
highest, such a row reads 1, 1, 0.3, 0, 0. The differences between neighbours are 0, 0.7, 0.3, 0, 0,
and give the same sum when they multiply running totals of the weights. So a staircase costs two
entries however many bins it has.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

SHORTEST_STAIRCASE = 4  # inputs
ENTRY_COST = 3  # of an entry, in dense inputs
ROW_COST = 4  # entries that a row costs on top of its own
_BLOCK_CELLS = 2**16  # worked on at a time, so that they stay in the cache


class Stairs(NamedTuple):
    """For each input. One that is in no staircase has 0, 1 and 0."""

    low: Array
    height: Array
    joined: Array  # 1 if it continues the staircase of the input before it


def find_stairs(x: Array) -> Stairs | None:
    """Return the staircases among the columns of `x`, if it has any."""
    low, high = x.min(axis=0), x.max(axis=0)
    joined = (low < high)[1:] & (low < high)[:-1]
    for block in _blocks(x):
        joined &= ((block == high)[:, :-1] | (block == low)[:, 1:]).all(axis=0)
        if not joined.any():
            return None
    joined = np.append(False, joined)
    staircase = np.cumsum(~joined)
    inside = np.bincount(staircase)[staircase] >= SHORTEST_STAIRCASE
    if not inside.any():
        return None
    columns = np.where(inside, low, 0), np.where(inside, high - low, 1), joined & inside
    return Stairs(*(column.astype(x.dtype) for column in columns))


def pairs(x: Array, stairs: Stairs | None, most: int) -> Array | None:
    """Return (rows, entries, 2) pairs as the kernels read them, or None if a row has over `most`.

    A row begins with the bias, and is filled up with zeros.
    """
    found = []
    for block in _blocks(x):
        if stairs:
            block = (block - stairs.low) / stairs.height
            block[:, :-1] -= block[:, 1:] * stairs.joined[1:]
        places = np.flatnonzero(block != 0)
        starts = np.searchsorted(places, np.arange(len(block) + 1) * x.shape[1])
        counts = np.diff(starts)
        if counts.max() > most:
            return None
        found.append((counts, places, block.ravel()[places]))

    entries = 1 + max((counts.max() for counts, _, _ in found), default=0)
    table = np.zeros((len(x), entries, 2), x.dtype)
    indices, values = table.view(f"i{x.itemsize}")[:, :, 0], table[:, :, 1]
    # Zeros go to different rows of the weights, as additions to one would wait for each other.
    indices[...], values[:, 0], top = np.arange(entries), 1, 0
    for counts, places, numbers in found:
        rows = slice(top, top := top + len(counts))
        used = np.arange(entries - 1) < counts[:, None]
        indices[rows, 1:][used] = places % x.shape[1] + 1
        values[rows, 1:][used] = numbers
    return table


def _blocks(x: Array) -> Iterator[Array]:
    rows = max(_BLOCK_CELLS // x.shape[1], 1)
    return (x[first : first + rows] for first in range(0, len(x), rows))
