"""How each kind of column becomes inputs of a network, as fitted on training rows.

A feature `read`s its column from any table, takes `values` from that, and `write`s a block of
those values into `out`, which is (width, rows). The fields with defaults are those that a
model of format 1 lacks.
"""

from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from sweeps.table import matching
from sweeps.table.matching import HOUR, Seen
from sweeps.table.preparation import (
    PLAIN,
    Preparation,
    fit_ramps,
    median_and_spread,
    softly_limited,
    write_ramps,
)
from sweeps.table.reading.cells import Floats, Indices, Table
from sweeps.table.reading.columns import MISSING, Column, as_labels


def moments(values: Floats) -> tuple[float, float]:
    """The mean and standard deviation; 1 in place of a deviation that is only rounding."""
    mean = float(values.mean())
    deviations = values - mean
    deviation = float(np.sqrt(np.square(deviations, out=deviations).mean()))
    return mean, deviation if deviation > 1e-14 * abs(mean) else 1.0


@dataclass(frozen=True)
class Number:
    """(value - offset) / scale, a 0 or 1 for missing if any training row was, then any ramps."""

    kind: ClassVar[str] = "number"
    name: str
    fill: float  # stands in for a missing value
    offset: float
    scale: float
    indicator: bool
    _: KW_ONLY
    seen: Seen | None = None
    constant: bool = False  # so its weights learned nothing
    limited: bool = False  # whether the scaled value is softly limited
    edges: tuple[float, ...] = ()  # of the ramps
    means: tuple[float, ...] = ()  # of each ramp, which is subtracted from it

    @classmethod
    def fit(
        cls, column: Column, rows: Indices, standardize: bool, preparation: Preparation = PLAIN
    ) -> Number:
        values = column.values.take(rows)
        missing = np.isnan(values)
        if indicator := bool(missing.any()):
            values = values[~missing]
        mean, deviation = moments(values) if len(values) else (0.0, 1.0)
        offset, scale = (mean, deviation) if standardize else (0.0, 1.0)
        seen = Seen.of(column, values)
        limited = preparation.scaling == "robust"
        constant = (standardize or limited) and seen.low == seen.high
        if limited or preparation.bins:
            values = np.sort(values) if len(values) else np.zeros(1)
        if limited:
            offset, scale = median_and_spread(values)
        edges, means = fit_ramps(values, preparation.bins) if preparation.bins else ((), ())
        return Number(
            column.name,
            mean,
            offset,
            scale,
            indicator,
            seen=seen,
            constant=constant,
            limited=limited,
            edges=edges,
            means=means,
        )

    @property
    def width(self) -> int:
        return 1 + self.indicator + len(self.means)

    def read(self, table: Table, name: str) -> Column:
        return matching.numbers_like(self.seen, table, name)

    def values(self, column: Column) -> NDArray[Any]:
        return column.values

    def write(self, values: NDArray[Any], out: NDArray[Any]) -> None:
        missing = np.isnan(values)
        if self.constant and self.seen:
            values = np.full_like(values, self.seen.low)
        if missing.any():
            values = np.where(missing, self.fill, values)
        scaled = values - self.offset
        scaled /= self.scale
        out[0] = softly_limited(scaled) if self.limited else scaled
        if self.indicator:
            out[1] = missing
        if self.edges:
            ramps = out[1 + self.indicator :][: len(self.means)]
            write_ramps(values, self.edges, self.means, ramps)


@dataclass(frozen=True)
class Date(Number):
    """A standardised trend, as for a number; then the weekday, month and hour, one-hot."""

    kind: ClassVar[str] = "date"
    order: str | None
    weekdays: tuple[int, ...]  # those of the training rows; 0 is Monday
    months: tuple[int, ...]  # 1 is January
    hours: tuple[int, ...] = ()  # none if the training rows all have the same

    @classmethod
    def fit(
        cls, column: Column, rows: Indices, standardize: bool, preparation: Preparation = PLAIN
    ) -> Self:
        trend = Number.fit(column, rows, True, preparation)  # raw seconds would swamp any network
        weekdays, months, hours = (
            tuple(np.unique(part[part >= 0]).tolist()) for part in _calendar(column.values[rows])
        )
        hours = hours if len(hours) > 1 else ()
        return cls(
            **vars(trend), order=column.date_order, weekdays=weekdays, months=months, hours=hours
        )

    @property
    def width(self) -> int:
        return super().width + len(self.weekdays) + len(self.months) + len(self.hours)

    def read(self, table: Table, name: str) -> Column:
        return matching.dates_like(self.seen, self.order, table, name)

    def write(self, values: NDArray[Any], out: NDArray[Any]) -> None:
        super().write(values, out)
        start = super().width
        levels = self.weekdays, self.months, self.hours
        for known, part in zip(levels, _calendar(values), strict=True):
            out[start : start + len(known)] = np.equal.outer(known, part)
            start += len(known)


def _calendar(seconds: Floats) -> list[Indices]:
    """The weekday, month and hour of each moment, or -1 where it is missing."""
    missing = np.isnan(seconds)
    days, hours = np.divmod(np.floor(np.where(missing, 0, seconds) / HOUR).astype(np.int64), 24)
    months = days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)
    return [np.where(missing, -1, part) for part in ((days + 3) % 7, months % 12 + 1, hours)]


def has_hours(column: Column, rows: Indices) -> bool:
    hours = _calendar(column.values[rows])[2]
    return len(np.unique(hours[hours >= 0])) > 1


@dataclass(frozen=True)
class Category:
    """One-hot, then a 0 or 1 for missing if any training row was. An unseen label is all 0."""

    kind: ClassVar[str] = "category"
    name: str
    labels: tuple[str, ...]
    match_case: bool
    indicator: bool
    truths: bool = False  # whether the labels are a yes and a no, which have many spellings

    @classmethod
    def fit(
        cls, column: Column, rows: Indices, standardize: bool, preparation: Preparation
    ) -> Self:
        missing, *counts = np.bincount(column.values[rows] - MISSING).tolist()
        labels = tuple(column.labels[code] for code, count in enumerate(counts) if count)
        truths = len(column.labels) == 2 and {*map(matching.truth_of, labels)} == {0, 1}
        return cls(column.name, labels, column.match_case, missing > 0, truths)

    @property
    def width(self) -> int:
        return len(self.labels) + self.indicator

    def read(self, table: Table, name: str) -> Column:
        matching.refuse_lost_labels(self.labels, self.match_case, table, name)
        return as_labels(table, name, self.match_case, frozenset(self.labels))

    def values(self, column: Column) -> NDArray[Any]:
        return matching.codes_among(self.labels, column, self.truths)

    def write(self, values: NDArray[Any], out: NDArray[Any]) -> None:
        out[: len(self.labels)] = np.equal.outer(
            np.arange(len(self.labels), dtype=np.int32), values
        )
        if self.indicator:
            out[-1] = values == MISSING


Feature = Number | Date | Category
FEATURES: dict[str, type[Feature]] = {kind.kind: kind for kind in (Number, Date, Category)}
