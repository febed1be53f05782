"""How each kind of column becomes inputs of a network, as fitted on training rows.

A feature `read`s its column from any table, takes `values` from that, and `write`s a block of
those values into `out`, which is (width, rows).
"""

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from sweeps.table.reading.cells import Floats, Indices, Table
from sweeps.table.reading.columns import MISSING, Column, as_dates, as_labels, as_numbers
from sweeps.table.reading.notation import label_key

UNSEEN = -2  # the code of a label that no training row had
DAY = 86_400


def moments(values: Floats) -> tuple[float, float]:
    """The mean and standard deviation; 1 in place of a deviation that is only rounding."""
    mean = float(values.mean())
    deviations = values - mean
    deviation = float(np.sqrt(np.square(deviations, out=deviations).mean()))
    return mean, deviation if deviation > 1e-14 * abs(mean) else 1.0


def codes_among(labels: tuple[str, ...], column: Column) -> NDArray[np.int32]:
    """For each row of a category column, its index in `labels`, or UNSEEN or MISSING."""
    index = {label_key(label, column.match_case): code for code, label in enumerate(labels)}
    codes = [index.get(key, UNSEEN) for key in column.keys()]  # noqa: SIM118 (not a dict)
    return np.array([*codes, MISSING], np.int32)[column.values]


@dataclass(frozen=True)
class Number:
    """(value - offset) / scale, then a 0 or 1 for missing if any training row was."""

    kind: ClassVar[str] = "number"
    name: str
    fill: float  # stands in for a missing value
    offset: float
    scale: float
    indicator: bool

    @classmethod
    def fit(cls, column: Column, rows: Indices, standardize: bool) -> Number:
        values = column.values.take(rows)
        missing = np.isnan(values)
        if indicator := bool(missing.any()):
            values = values[~missing]
        mean, deviation = moments(values) if len(values) else (0.0, 1.0)
        offset, scale = (mean, deviation) if standardize else (0.0, 1.0)
        return Number(column.name, mean, offset, scale, indicator)

    @property
    def width(self) -> int:
        return 1 + self.indicator

    def read(self, table: Table, name: str) -> Column:
        return as_numbers(table, name)

    def values(self, column: Column) -> NDArray[Any]:
        return column.values

    def write(self, values: NDArray[Any], out: NDArray[Any]) -> None:
        missing = np.isnan(values)
        centred = values - self.offset
        centred[missing] = self.fill - self.offset
        np.divide(centred, self.scale, out=out[0], casting="same_kind")
        if self.indicator:
            out[1] = missing


@dataclass(frozen=True)
class Date(Number):
    """A standardised trend, as for a number; then the weekday and the month, one-hot."""

    kind: ClassVar[str] = "date"
    order: str | None
    weekdays: tuple[int, ...]  # those of the training rows; 0 is Monday
    months: tuple[int, ...]  # 1 is January

    @classmethod
    def fit(cls, column: Column, rows: Indices, standardize: bool) -> Self:
        trend = Number.fit(column, rows, standardize=True)  # raw seconds would swamp any network
        weekdays, months = (
            tuple(np.unique(part[part >= 0]).tolist()) for part in _calendar(column.values[rows])
        )
        return cls(**vars(trend), order=column.date_order, weekdays=weekdays, months=months)

    @property
    def width(self) -> int:
        return super().width + len(self.weekdays) + len(self.months)

    def read(self, table: Table, name: str) -> Column:
        return as_dates(table, name, self.order)

    def write(self, values: NDArray[Any], out: NDArray[Any]) -> None:
        super().write(values, out)
        weekdays, months = _calendar(values)
        start = super().width
        out[start : start + len(self.weekdays)] = np.equal.outer(self.weekdays, weekdays)
        out[start + len(self.weekdays) :] = np.equal.outer(self.months, months)


def _calendar(seconds: Floats) -> tuple[Indices, Indices]:
    """The weekday and month of each moment, or -1 where it is missing."""
    missing = np.isnan(seconds)
    days = np.floor(np.where(missing, 0, seconds) / DAY).astype(np.int64)
    months = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
    return np.where(missing, -1, (days + 3) % 7), np.where(missing, -1, months % 12 + 1)


@dataclass(frozen=True)
class Category:
    """One-hot, then a 0 or 1 for missing if any training row was. An unseen label is all 0."""

    kind: ClassVar[str] = "category"
    name: str
    labels: tuple[str, ...]
    match_case: bool
    indicator: bool

    @classmethod
    def fit(cls, column: Column, rows: Indices, standardize: bool) -> Self:
        missing, *counts = np.bincount(column.values[rows] - MISSING).tolist()
        labels = tuple(column.labels[code] for code, count in enumerate(counts) if count)
        return cls(column.name, labels, column.match_case, indicator=missing > 0)

    @property
    def width(self) -> int:
        return len(self.labels) + self.indicator

    def read(self, table: Table, name: str) -> Column:
        return as_labels(table, name, self.match_case)

    def values(self, column: Column) -> NDArray[Any]:
        return codes_among(self.labels, column)

    def write(self, values: NDArray[Any], out: NDArray[Any]) -> None:
        out[: len(self.labels)] = np.equal.outer(
            np.arange(len(self.labels), dtype=np.int32), values
        )
        if self.indicator:
            out[-1] = values == MISSING


Feature = Number | Date | Category
FEATURES: dict[str, type[Feature]] = {kind.kind: kind for kind in (Number, Date, Category)}
