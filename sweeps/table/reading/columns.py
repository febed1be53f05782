"""Parsing a column's cells as numbers, dates or labels, and telling which of those it holds."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from gdbase.errors import InputError
from gdbase.wording import shown
from sweeps.table.reading import dates
from sweeps.table.reading.cells import Floats, Table, Text
from sweeps.table.reading.limits import MAX_MAGNITUDE
from sweeps.table.reading.notation import (
    SHORT_CODE,
    label_key,
    number_label,
    resembles_number,
    spelling,
    unmarked,
)

Kind = Literal["number", "date", "category"]
MISSING = -1  # the code of a missing label
_SAMPLE = 1_000  # distinct texts that decide a column's kind
_FEW = 12  # up to this many texts such as 1st, 2nd or 4wd are labels, not numbers with units


@dataclass(frozen=True)
class Column:
    """Numbers or seconds with NaN for missing, or indices into `labels` with MISSING."""

    name: str
    kind: Kind
    values: NDArray[Any]
    labels: tuple[str, ...] = ()
    match_case: bool = False
    date_order: str | None = None
    merged: tuple[tuple[str, str], ...] = ()  # (a rarer spelling, the label it was read as)

    def is_missing(self) -> NDArray[np.bool_]:
        return self.values == MISSING if self.kind == "category" else np.isnan(self.values)

    def keys(self) -> list[str]:
        return [label_key(label, self.match_case) for label in self.labels]


def kind_of(table: Table, name: str) -> Kind:
    """What most cells hold. Odd cells don't change the answer: parsing reports them."""
    cells = table.columns[name]
    if not isinstance(cells, Text):
        return "number"
    step = len(cells.distinct) // _SAMPLE + 1
    sample = {
        text: count
        for text, count in zip(cells.distinct[::step], cells.counts()[::step].tolist(), strict=True)
        if count and not table.notation.is_missing(text)
    }

    def mostly(test: Callable[[str], bool]) -> bool:
        counts = [count for text, count in sample.items() if test(text)]
        return 2 * len(counts) > len(sample) or 2 * sum(counts) > sum(sample.values())

    if not sample or mostly(lambda text: table.notation.number(text) is not None):
        return "number"
    if mostly(dates.resembles_date):
        return "date"
    if mostly(lambda text: resembles_number(unmarked(text)[1], units=len(sample) > _FEW)):
        return "number"
    return "category"


def as_numbers(table: Table, name: str) -> Column:
    cells = table.columns[name]
    if isinstance(cells, Text):
        values = _parsed(
            table, name, _without_mark(table, cells), table.notation.number, _not_a_number
        )
    else:
        values = cells
    if markers := table.notation.missing_numbers:
        values = np.where(np.isin(values, markers), np.nan, values)
    if np.fmax.reduce(values, initial=0) > MAX_MAGNITUDE or (
        np.fmin.reduce(values, initial=0) < -MAX_MAGNITUDE
    ):
        row = int(np.argmax(abs(values) > MAX_MAGNITUDE))
        raise InputError(
            f"{table.place(name, row)}: {values[row]} is beyond the limit of {MAX_MAGNITUDE}. "
            "Correct the cell, or empty it."
        )
    return Column(name, "number", values)


def _without_mark(table: Table, cells: Text) -> Text:
    """Drop a currency or percent sign that every value has. If only some do, they are refused."""
    usual, texts = "", []
    for text in cells.distinct:
        mark, digits = unmarked(text)
        if not table.notation.is_missing(text):
            usual = usual or mark
            if not mark or mark != usual:
                return cells
        texts.append(digits)
    return Text(cells.codes, texts)


def _not_a_number(text: str, row: int) -> str:
    if resembles_number(text) and any(mark in text.strip() for mark in ".,' \xa0\u202f"):
        return (
            "is not written like the other numbers, or could be read two ways. Correct it, or "
            'state the decimal mark with `decimal: ","` or `decimal: "."`.'
        )
    return (
        "is not a number. Correct the cell, or add it to `missing` if it means no value. "
        "If the column holds labels, list it under `categorical`; or `drop` it."
        + " If this row belongs to the header, set `skip_rows`."
        * (row == 0)
    )


def as_dates(table: Table, name: str, usual_order: str | None = None) -> Column:
    """`usual_order` applies where neither the user nor the dates say whether days come first."""
    cells = _as_text(table, name)
    order = table.notation.date_order or dates.evident_order(cells.distinct) or usual_order

    def complaint(text: str, row: int) -> str:
        if order is None and dates.needs_order(text):
            return "could start with the day or the month. Set `date_order` to dmy or mdy."
        return (
            "is not a date like the others. Write it as 2024-01-31, or add it to `missing`. "
            "If the column holds labels, list it under `categorical`."
        )

    values = _parsed(table, name, cells, lambda text: dates.seconds(text, order), complaint)
    return Column(name, "date", values, date_order=order)


def _parsed(
    table: Table,
    name: str,
    cells: Text,
    parse: Callable[[str], float | None],
    complaint: Callable[[str, int], str],
) -> Floats:
    values = np.array([parse(text) for text in cells.distinct], np.float64)  # None becomes NaN
    for code in np.flatnonzero(np.isnan(values)):
        text = cells.distinct[code]
        if not table.notation.is_missing(text):
            row = int(np.argmax(cells.codes == code))
            raise InputError(f"{table.place(name, row)}: {shown(text)} {complaint(text, row)}")
    return values[cells.codes]


def _as_text(table: Table, name: str) -> Text:
    cells = table.columns[name]
    if isinstance(cells, Text):
        return cells
    values, codes = np.unique(cells, return_inverse=True)
    texts = ["" if value != value else number_label(value) for value in values.tolist()]
    return Text(codes.astype(np.int32), texts)


def as_labels(table: Table, name: str, match_case: bool | None) -> Column:
    """Labels in sorted order, each under its commonest spelling.

    With `match_case` None, case is ignored, but short codes that differ in case are refused.
    """
    cells = _as_text(table, name)
    spellings: dict[str, list[str]] = {}
    keys: list[str | None] = [None] * len(cells.distinct)
    counts = cells.counts()
    for code in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist():
        text = cells.distinct[code]
        if not table.notation.is_missing(text):
            if "," in text and (number := table.notation.number(text)) is not None:
                text = number_label(number)
            keys[code] = key = label_key(text, bool(match_case))
            spellings.setdefault(key, []).append(spelling(text))
    merged = {rare: usual for usual, *rest in spellings.values() for rare in rest if rare != usual}
    for rare, usual in merged.items():
        if match_case is None and len(rare) <= SHORT_CODE and rare.lower() == usual.lower():
            raise InputError(
                f"{table.source}: column {shown(name)} has both {shown(usual)} and {shown(rare)}. "
                "Set `match_case: false` if they are one label, or `match_case: true` if two."
            )
    ordered = sorted(spellings, key=_sort_key)
    index: dict[str | None, int] = {key: code for code, key in enumerate(ordered)}
    codes = np.array([index.get(key, MISSING) for key in keys], np.int32)[cells.codes]
    labels = tuple(spellings[key][0] for key in ordered)
    return Column(name, "category", codes, labels, bool(match_case), merged=tuple(merged.items()))


def parse(table: Table, name: str, kind: Kind, match_case: bool | None = None) -> Column:
    if kind == "category":
        return as_labels(table, name, match_case)
    return as_numbers(table, name) if kind == "number" else as_dates(table, name)


def _sort_key(key: str) -> tuple[bool, int, str]:
    whole = key.removeprefix("-").isdecimal() and len(key) < 100
    return not whole, int(key) if whole else 0, key
