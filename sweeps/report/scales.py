"""Ranges of numbers, their ticks and their labels."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]

_MARGIN = 0.05
_LARGEST = 1e300  # beyond it, a range's width would overflow


def number(value: float, digits: int = 4) -> str:
    """Write a number briefly: 0.01234, 12,340 or 1.2e-7."""
    rounded = float(f"{value:.{digits}g}") + 0.0  # adding zero turns -0.0 into 0.0
    if 1_000 <= abs(rounded) < 1e7 and rounded.is_integer():
        return f"{value:,.0f}"
    mantissa, _, exponent = f"{rounded:.{digits}g}".partition("e")
    return f"{mantissa}e{int(exponent)}" if exponent else mantissa


@dataclass(frozen=True)
class Scale:
    """Maps values onto 0 to 1. On a log scale, `low` and `high` are exponents."""

    low: float
    high: float
    log: bool = False
    labels: tuple[tuple[float, str], ...] | None = None  # in place of numbered ticks

    @classmethod
    def around(cls, values: ArrayLike, log_past: float = math.inf) -> Scale:
        """Hold finite values with a margin; on a log scale if they span over `log_past` times."""
        array = np.clip(values, -_LARGEST, _LARGEST)
        low, high = float(array.min()), float(array.max())
        least = float(array[array > 0].min(initial=_LARGEST))
        if log := low >= 0 and high / log_past > least:
            low, high = math.log10(least), math.log10(high)
        if high - low <= max(1e-9 * abs(high), 1 / _LARGEST):
            return cls(low - max(abs(low) / 10, 1e-6), high + max(abs(high) / 10, 1e-6), log)
        margin = (high - low) * _MARGIN
        return cls(low - margin, high + margin, log)

    def share(self, values: ArrayLike) -> Floats:
        """Where values lie, from 0 to 1. Those outside are put at the nearer end."""
        array = np.asarray(values, np.float64)
        if self.log:
            array = np.log10(np.maximum(array, math.ulp(0)))
        return (np.clip(array, self.low, self.high) - self.low) / (self.high - self.low)

    def ticks(self) -> list[tuple[float, str]]:
        if self.labels is not None:
            return list(self.labels)
        if self.log:
            return [(value, number(value)) for value in self._log_ticks()]
        rough = (self.high - self.low) / 5.5
        power = 10.0 ** math.floor(math.log10(rough))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
        digits = 2 + math.ceil(math.log10(max(abs(self.low), abs(self.high)) / step))
        multiples = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        return [(n * step, number(n * step, max(digits, 3))) for n in multiples]

    def _log_ticks(self) -> list[float]:
        decades = self.high - self.low
        factors = (1,) if decades > 2.5 else (1, 2, 5) if decades > 1.2 else (1, 1.5, 2, 3, 5, 7)
        exponents = range(math.floor(self.low), math.ceil(self.high), math.ceil(decades / 6))
        return [
            factor * 10.0**exponent
            for exponent in exponents
            for factor in factors
            if self.low <= exponent + math.log10(factor) <= self.high and abs(exponent) < 308
        ]
