"""Which rows train, which validate and which test.

Rows are lined up and the line is cut. Without `time`, a row's place in line comes from a seeded
hash of its position or group, spread evenly within its class. So the values of its inputs don't
move it, and appending rows moves only those near a cut.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gdbase.errors import InputError
from gdbase.wording import counted
from gdengine.kernels.scramble import mix
from sweeps.table.hashing import Hashes, text_hashes
from sweeps.table.reading.cells import Indices
from sweeps.table.roles import Roles
from sweeps.table.spec import DataSpec


@dataclass(frozen=True)
class Partition:
    """The rows in use, in table order or by time, and the part that each belongs to."""

    rows: Indices
    parts: Indices  # TEST, TRAINING, or the fold that validates on the row
    chained: bool  # whether a fold trains only on the folds before it

    TEST = -2
    TRAINING = -1

    def test(self) -> Indices:
        return self.rows[self.parts == self.TEST]

    def validation(self, fold: int | None) -> Indices:
        return self.rows[:0] if fold is None else self.rows[self.parts == fold]

    def training(self, fold: int | None) -> Indices:
        chosen = self.parts != self.TEST
        if fold is not None:
            chosen &= self.parts < fold if self.chained else self.parts != fold
        return self.rows[chosen]


class _Units(NamedTuple):
    """Sets of rows that stay together: single rows, groups, or the rows of one moment."""

    noun: str
    of_row: Indices
    sizes: Indices
    identities: Hashes | None  # None if they are in time order
    classes: Indices | None


def partition(spec: DataSpec, roles: Roles, rows: Indices, positions: Indices) -> Partition:
    """Split `rows`, whose `positions` count the table's rows that aren't blank."""
    if roles.time is not None:
        rows = rows[np.argsort(roles.time.values[rows], kind="stable")]
    units = _units(roles, rows, positions)
    chained = roles.time is not None
    pieces = spec.folds + chained if spec.folds else 1 + bool(spec.validation_share)
    needed = pieces + bool(spec.test)
    if len(units.sizes) < needed:
        raise InputError(
            f"This split needs at least {needed} {units.noun}s, and the table has "
            f"{counted(len(units.sizes), units.noun)}. Use fewer `folds`, or set `validation: 0`.",
            key=("data", "folds" if spec.folds else "validation"),
        )

    parts = np.full(len(units.sizes), Partition.TRAINING)
    if spec.test:
        line = _line_up(units, np.arange(len(parts)), f"test {spec.split_seed}")
        parts[line[: _cut(units.sizes[line], spec.test * len(rows), pieces)]] = Partition.TEST
    line = _line_up(units, np.flatnonzero(parts != Partition.TEST), f"folds {spec.split_seed}")
    if spec.folds:
        for fold in reversed(range(spec.folds)):
            sizes, later = units.sizes[line], fold + chained
            count = _cut(sizes, sizes.sum() / (later + 1), later)
            parts[line[:count]], line = fold, line[count:]
    elif spec.validation_share:
        parts[line[: _cut(units.sizes[line], spec.validation_share * len(rows), 1)]] = 0
    return Partition(rows, parts[units.of_row], chained)


def _units(roles: Roles, rows: Indices, positions: Indices) -> _Units:
    if roles.time is not None:
        _, of_row = np.unique(roles.time.values[rows], return_inverse=True)
        return _Units("distinct time", of_row, np.bincount(of_row), None, None)
    classes = roles.targets[0].values[rows] if roles.task == "classification" else None
    if roles.group is None:
        single = np.ones(len(rows), np.intp)
        return _Units("row", np.arange(len(rows)), single, positions.astype(np.uint64), classes)
    codes, first, of_row = np.unique(
        roles.group.values[rows], return_index=True, return_inverse=True
    )
    identities = text_hashes(roles.group.keys())[codes]
    if classes is not None:  # groups of mixed classes form a stratum of their own
        mixed = np.bincount(of_row, classes != classes[first][of_row]) > 0
        classes = np.where(mixed, -1, classes[first])
    return _Units("group", of_row, np.bincount(of_row), identities, classes)


def _line_up(units: _Units, members: Indices, seed: str) -> Indices:
    """`members` in the order in which they are held out."""
    if units.identities is None:
        return members[::-1]
    line = members[np.argsort(mix(mix(units.identities[members] + text_hashes([seed]))))]
    if units.classes is None:
        return line
    quantiles = np.empty(len(line))
    by_class = np.argsort(units.classes[line].astype(np.int16), kind="stable")
    for stratum in np.split(by_class, np.flatnonzero(np.diff(units.classes[line[by_class]])) + 1):
        sizes = units.sizes[line[stratum]]
        quantiles[stratum] = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    return line[np.argsort(quantiles, kind="stable")]


def _cut(sizes: Indices, rows: float, leave: int) -> int:
    """How many units from the front come nearest to `rows`: at least one, and `leave` stay."""
    count = int(np.searchsorted(np.cumsum(sizes) - sizes / 2, rows))
    return min(max(count, 1), len(sizes) - leave)
