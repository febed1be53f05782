"""Reading a column of a later table so that it means what it meant in training."""

import math
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gdbase.errors import InputError
from gdbase.wording import shown
from sweeps.table.reading import dates
from sweeps.table.reading.cells import Floats, Table, Text
from sweeps.table.reading.columns import MISSING, Column, as_dates, as_numbers, as_text
from sweeps.table.reading.notation import (
    SHOWN_PERCENT,
    TRUTHS,
    label_key,
    number_label,
)

UNSEEN = -2  # the code of a label that no training row had
HOUR = 3_600
_CLEARLY = math.log(3)  # how much nearer to the training values one of two readings must be


class Seen(NamedTuple):
    """What the training table showed of a column of numbers or dates."""

    low: float
    high: float
    mark: str  # its currency or percent sign
    decimal: str
    offsets: tuple[float, ...]  # of its times from UTC, in seconds

    @classmethod
    def of(cls, column: Column, values: Floats) -> Seen:
        """`values` are those of the training rows, less the missing."""
        low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
        offsets = np.unique([] if column.offsets is None else column.offsets)
        known = tuple(offsets[~np.isnan(offsets)].tolist())
        return cls(low, high, column.mark.replace(SHOWN_PERCENT, "%"), column.decimal, known)


def numbers_like(seen: Seen | None, table: Table, name: str) -> Column:
    """`seen` is None for a model of format 1, which took a workbook's 5% as 0.05."""
    if seen is None:
        column = as_numbers(table, name)
        return _times(column, 0.01) if column.mark == SHOWN_PERCENT else column
    cells = table.columns[name]
    if isinstance(cells, Text) and seen.low >= 0 and seen.high <= 1:
        words = {text for text in cells.distinct if not table.notation.is_missing(text)}
        if all(text.strip().lower() in TRUTHS and not text.strip().isdecimal() for text in words):
            truths = [TRUTHS[t.strip().lower()] if t in words else np.nan for t in cells.distinct]
            return Column(name, "number", np.array(truths)[cells.codes])
    readings = [
        each
        for column in _by_decimal_mark(seen, table, name)
        for each in _by_unit(seen, table, column)
    ]
    return _nearest(seen, table, readings)


def _by_decimal_mark(seen: Seen, table: Table, name: str) -> list[Column]:
    """One reading, or two if only the training table could tell how 1.250 or 1,250 is meant."""
    if table.notation.settled or seen.decimal == ".":
        with suppress(InputError):
            return [as_numbers(table, name)]
    readings = []
    for mark in ".,":
        with suppress(InputError):
            notation = replace(table.notation, decimal=mark, thousands=True)
            readings.append(as_numbers(replace(table, notation=notation), name))
    if table.notation.settled:
        readings = [each for each in readings if each.decimal == table.notation.decimal] or readings
    return readings or [as_numbers(table, name)]


def _by_unit(seen: Seen, table: Table, column: Column) -> list[Column]:
    """One reading, or two if just one table has percent signs: the other may hold fractions."""
    mark = column.mark.replace(SHOWN_PERCENT, "%")
    if {mark, seen.mark} == {"", "%"}:
        return [column, _times(column, 0.01 if mark else 100)]
    comparable = len(mark) == len(seen.mark) or "%" in (mark, seen.mark)  # $ may well be USD
    if mark != seen.mark and comparable:
        raise InputError(
            f"{table.source}: column {shown(column.name)} is in {mark}, and the model was trained "
            f"on {seen.mark}. Convert it."
        )
    return [column]


def _times(column: Column, factor: float) -> Column:
    return replace(column, values=column.values * factor)


def _nearest(seen: Seen, table: Table, readings: list[Column]) -> Column:
    """The reading whose values are clearly the nearest in size to those of training."""
    first = readings[0]
    rows = np.flatnonzero(np.any([abs(each.values - first.values) > 0 for each in readings], 0))
    if not len(rows):
        return first
    largest = max(abs(seen.low), abs(seen.high)) or 1.0
    smallest = max(seen.low, -seen.high, 0)

    def distance(column: Column) -> float:
        size = float(np.quantile(abs(column.values[rows]), 0.9))
        return math.log(max(size / largest, smallest / size, 1))

    best, second, *_ = sorted(readings, key=distance)
    if distance(second) - distance(best) > _CLEARLY:
        return best
    row = int(rows[0])
    one, other = (f"{each.values[row]:.12g}{seen.mark}" for each in (best, second))
    remedy = "Write the column as the training table did, " + (
        "with percent signs." if seen.mark == "%" else "without percent signs."
    )
    if best.decimal != second.decimal:
        remedy = "Write it without thousands separators and, if it has decimals, with four or more."
        remedy += " With an exported model, `decimal` settles it too."
    raise InputError(f"{table.place(first.name, row)}: could mean {one} or {other}. {remedy}")


def dates_like(seen: Seen | None, order: str | None, table: Table, name: str) -> Column:
    """`seen` is None for a model of format 1, which took times in UTC and 68 as 2068."""
    if seen is None:
        stated = table.notation.date_order
        order = stated or dates.evident_order(as_text(table, name).distinct) or order
        notation = replace(table.notation, date_order=order, first_year=dates.POSIX_FIRST_YEAR)
        return as_dates(replace(table, notation=notation), name).in_utc()
    first, last = (np.datetime64(int(end), "s").item().year for end in (seen.low, seen.high))
    column = as_dates(table, name, order, range(first, last + 1))
    if column.offsets is None or not seen.offsets:
        return column
    # Another zone's time is turned into that of training. Summer time is no other zone.
    gaps = np.min([abs(column.offsets - offset) for offset in seen.offsets], axis=0)
    in_utc = (column.offsets == 0) | (seen.offsets == (0,))
    foreign = (gaps > HOUR) | ((gaps > 0) & in_utc)
    if len(seen.offsets) == 1:
        shifts = np.where(foreign, seen.offsets[0] - column.offsets, 0)
        return replace(column, values=column.values + shifts)
    if len(rows := np.flatnonzero(foreign & in_utc)):
        raise InputError(
            f"{table.place(name, int(rows[0]))}: is in UTC, and the model was trained on local "
            "times of several offsets. Write it as the local time."
        )
    return column


def codes_among(labels: tuple[str, ...], column: Column, truths: bool = False) -> NDArray[np.int32]:
    """For each row of a category column, its index in `labels`, or UNSEEN or MISSING.

    2116 stands for 02116 unless it could be another label too. With `truths`, 1 stands for yes.
    """
    same = {label: code for code, label in enumerate(labels)}
    code_of = _matcher(labels, column.match_case, truths)
    codes = [same[text] if text in same else code_of(text) for text in column.labels]
    return np.array([*codes, MISSING], np.int32)[column.values]


@lru_cache(maxsize=256)
def _matcher(labels: tuple[str, ...], case: bool, truths: bool) -> Callable[[str], int]:
    """Kept, as a blend and its folds match the same labels many times."""
    exact = {label_key(label, case, exact=True): code for code, label in enumerate(labels)}
    shared = twins(labels, case)
    loose = {label_key(text, case): code for code, text in enumerate(labels) if text not in shared}
    by_truth = {truth_of(label): code for code, label in enumerate(labels) if truths}
    rounded = not _too_long(labels)  # so training may have had any long IDs as floats

    def code_of(text: str) -> int:
        key = label_key(text, case)
        if rounded and key.isdecimal():
            key = number_label(float(key))
        fallback = loose.get(key, by_truth.get(truth_of(text), UNSEEN))
        return exact.get(label_key(text, case, exact=True), fallback)

    return code_of


def truth_of(label: str) -> float | None:
    return TRUTHS.get(label_key(label))


def twins(labels: tuple[str, ...], match_case: bool) -> set[str]:
    """The labels that differ from another in zeros alone."""
    keys = [label_key(label, match_case) for label in labels]
    counts = Counter(keys)
    return {label for label, key in zip(labels, keys, strict=True) if counts[key] > 1}


def lost_in_floats(labels: tuple[str, ...], match_case: bool) -> list[str]:
    """The labels that can't be told once some program has read them as numbers."""
    return sorted({*twins(labels, match_case), *_too_long(labels)})


def _too_long(labels: tuple[str, ...]) -> list[str]:
    """The whole numbers that a float would round."""
    whole = (label for label in labels if label.isdecimal())
    return [label for label in whole if number_label(float(label)) != label_key(label)]


def refuse_lost_labels(labels: tuple[str, ...], match_case: bool, table: Table, name: str) -> None:
    cells = table.columns[name]
    if isinstance(cells, Text) or table.written:
        return
    for label in lost_in_floats(labels, match_case):
        if len(rows := np.flatnonzero(cells == float(label_key(label)))):
            raise InputError(
                f"{table.place(name, int(rows[0]))}: is the number {number_label(cells[rows[0]])}, "
                f"which may have been {shown(label)} or another label. Give this column as text."
            )
