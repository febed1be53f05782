"""Noticing input that is unlike what a model was trained on."""

from collections.abc import Iterator, Sequence

import numpy as np

from gdbase.wording import counted, shown
from sweeps.table.encoding import Encoding
from sweeps.table.features import Category, Date, Number
from sweeps.table.matching import UNSEEN
from sweeps.table.reading.columns import Column

_YEAR = 366 * 86_400
_FEW_ROWS = 20  # fewer may all be gaps by chance, where training had gaps too
_DEVIATIONS = 5  # stand in for the range, which format 1 doesn't record


def surprises(encoding: Encoding, columns: Sequence[Column]) -> Iterator[str]:
    """A warning for each column that is empty, has new labels, or is far out of range."""
    for feature, column in zip(encoding.features, columns, strict=True):
        name, rows = shown(feature.name), len(column.values)
        if rows >= (_FEW_ROWS if feature.indicator else 1) and column.is_missing().all():
            yield f"Column {name} is empty, so the model predicts without it. Check the export."
        elif isinstance(feature, Category):
            codes = column.values[feature.values(column) == UNSEEN]
            if len(codes) and feature.labels:
                new, known = shown(column.labels[codes[0]]), shown(feature.labels[0])
                yield (
                    f"Column {name}: {len(codes):,} of {counted(rows, 'row')} have a label that "
                    f"training never saw, such as {new}. The model ignores those; it knows labels "
                    f"like {known}."
                )
        elif len(far := _far_values(feature, column)):
            ends = (feature.seen.low, feature.seen.high) if feature.seen else (feature.fill,)
            usual = " to ".join(_spelled(feature, end) for end in ends)
            yield (
                f"Column {name}: {len(far):,} of {counted(rows, 'row')} are far outside what "
                f"training saw ({'' if feature.seen else 'around '}{usual}), such as "
                f"{_spelled(feature, far[0])}. Check its units; those answers are guesses."
            )


def _far_values(feature: Number, column: Column) -> np.ndarray:
    """Those beyond the training range by more than its width, or a tenth of its least."""
    values, reach = column.values, _DEVIATIONS * feature.scale
    if feature.seen:
        low, high = feature.seen.low, feature.seen.high
    elif feature.offset == feature.fill:  # standardised
        low, high = feature.fill - reach, feature.fill + reach
    else:
        return values[:0]
    if isinstance(feature, Date):
        margin = max(high - low, _YEAR)
        return values[(values < low - margin) | (values > high + margin)]
    floor = max(2 * low - high, low / 10 if low > high / 20 > 0 else -np.inf)
    return values[(values < floor) | (values > 2 * high - low)]


def _spelled(feature: Number, value: float) -> str:
    if isinstance(feature, Date):
        return str(np.datetime64(int(value), "s").astype("datetime64[D]"))
    return f"{value:.6g}"
