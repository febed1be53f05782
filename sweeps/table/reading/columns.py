"""Parsing a column's cells as numbers, dates or labels, and telling which of those it holds."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from gdbase.errors import InputError
from gdbase.wording import shown
from sweeps.table.reading import dates
from sweeps.table.reading.cells import Floats, Table, Text
from sweeps.table.reading.limits import MAX_MAGNITUDE
from sweeps.table.reading.notation import (
    EXACT_BELOW,
    SHORT_CODE,
    SHOWN_PERCENT,
    label_key,
    number_label,
    resembles_number,
    spelling,
    unmarked,
)

Kind = Literal["number", "date", "category"]
MISSING = -1  # the code of a missing label
_SAMPLE = 1_000  # distinct texts that decide a column's kind
_EPOCH = datetime(1970, 1, 1)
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
    exact: bool = False  # whether some labels differ only in zeros, as 3.1 and 3.10 do
    mark: str = ""  # the currency or percent sign that was dropped from each number
    decimal: str = "."
    offsets: Floats | None = None  # of each time from UTC in seconds, or NaN; `values` are local

    def is_missing(self) -> NDArray[np.bool_]:
        return self.values == MISSING if self.kind == "category" else np.isnan(self.values)

    def keys(self) -> list[str]:
        return [label_key(label, self.match_case, self.exact) for label in self.labels]

    def in_utc(self) -> Column:
        if self.offsets is None:
            return self
        return replace(self, values=self.values - np.nan_to_num(self.offsets), offsets=None)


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


def holds_codes(table: Table, name: str) -> bool:
    """Whether a column is digits that a number would change: 02116, or IDs too long for a float."""
    cells = table.columns[name]
    if not isinstance(cells, Text):
        return False
    if not all(t.strip().isdecimal() or table.notation.is_missing(t) for t in cells.distinct):
        return False
    texts = {text.strip() for text in cells.distinct if not table.notation.is_missing(text)}
    if padded := sum(text.startswith("0") and text != "0" for text in texts):
        return 2 * padded > len(texts) or len(set(map(len, texts))) == 1
    return len(set(map(float, texts))) < len(texts)


def as_numbers(table: Table, name: str) -> Column:
    cells, notation, mark = table.columns[name], table.notation, ""
    if isinstance(cells, Text):
        mark, cells = _without_mark(table, cells)
        notation = notation.grouped_as(cells.distinct)
        numbers = [notation.number(text) for text in cells.distinct]
        values = _by_row(table, name, cells, numbers, _not_a_number)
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
    return Column(name, "number", values, mark=mark, decimal=notation.decimal)


def _without_mark(table: Table, cells: Text) -> tuple[str, Text]:
    """Drop a currency or percent sign that every value has. If only some do, they are refused."""
    usual, texts = "", []
    for text in cells.distinct:
        mark, digits = unmarked(text)
        if not table.notation.is_missing(text):
            usual = usual or mark
            if not mark or (mark != usual and {mark, usual} != {"%", SHOWN_PERCENT}):
                return "", cells
        texts.append(digits)
    return usual, Text(cells.codes, texts)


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


def as_dates(
    table: Table, name: str, usual_order: str | None = None, years: range | None = None
) -> Column:
    """Times as their clocks showed them. The training table's order and `years` settle doubts."""
    cells, notation = as_text(table, name), table.notation
    order = notation.date_order or dates.order_of(cells.distinct, usual_order, years)
    first_year = notation.first_year or (
        years[len(years) // 2] - 50 if years else dates.first_year_of(cells.distinct, order)
    )

    def complaint(text: str, row: int) -> str:
        if order is None and dates.needs_order(text):
            return "could be read in several orders. Set `date_order` to dmy, mdy or ymd."
        return (
            "is not a date like the others. Write it as 2024-01-31, or add it to `missing`. "
            "If the column holds labels, list it under `categorical`."
        )

    century = first_year or dates.POSIX_FIRST_YEAR
    moments = [dates.moment(text, order, century) for text in cells.distinct]
    clocks = [(m.replace(tzinfo=None) - _EPOCH).total_seconds() if m else None for m in moments]
    column = Column(name, "date", _by_row(table, name, cells, clocks, complaint), date_order=order)
    if first_year is None:
        raise InputError(
            f"{table.source}: column {shown(name)} has years of two digits, which could be of "
            "either century. Set `first_year` to the earliest that they may mean, such as 1930."
        )
    shifts = [each.utcoffset() if each else None for each in moments]
    if all(shift is None for shift in shifts):
        return column
    offsets = np.array([np.nan if each is None else each.total_seconds() for each in shifts])
    return replace(column, offsets=offsets[cells.codes])


def _by_row(
    table: Table,
    name: str,
    cells: Text,
    parsed: Sequence[float | None],
    complaint: Callable[[str, int], str],
) -> Floats:
    """Each row's value, given that of each distinct text. None must be that of a missing one."""
    values = np.array(parsed, np.float64)
    for code in np.flatnonzero(np.isnan(values)):
        text = cells.distinct[code]
        if not table.notation.is_missing(text):
            row = int(np.argmax(cells.codes == code))
            raise InputError(f"{table.place(name, row)}: {shown(text)} {complaint(text, row)}")
    return values[cells.codes]


def as_text(table: Table, name: str) -> Text:
    cells = table.columns[name]
    if isinstance(cells, Text):
        return cells
    if table.written and ((cells % 1 > 0) | (abs(cells) >= EXACT_BELOW)).any():
        return table.written(name)
    values, codes = np.unique(cells, return_inverse=True)
    texts = ["" if value != value else number_label(value) for value in values.tolist()]
    return Text(codes.astype(np.int32), texts)


def as_labels(
    table: Table, name: str, match_case: bool | None, known: Collection[str] = ()
) -> Column:
    """Labels in sorted order, each under its commonest spelling. A `known` one is never missing.

    With `match_case` None, case is ignored, but short codes that differ in case are refused.
    """
    cells, notation, cased = as_text(table, name), table.notation, bool(match_case)
    spellings: dict[str, list[str]] = {}
    keys: list[str | None] = [None] * len(cells.distinct)
    counts = cells.counts()
    for code in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist():
        text = cells.distinct[code]
        if not notation.is_missing(text) or text.strip() in known:
            if "," in text and (number := notation.number(text)) is not None:
                fraction = notation.decimal == "," and "." not in text
                text = text.replace(",", ".") if fraction else number_label(number)
            keys[code] = key = label_key(text, cased, exact=True)
            spellings.setdefault(key, []).append(spelling(text))
    merged = {rare: usual for usual, *rest in spellings.values() for rare in rest if rare != usual}
    for rare, usual in merged.items():
        if match_case is None and len(rare) <= SHORT_CODE and rare.lower() == usual.lower():
            raise InputError(
                f"{table.source}: column {shown(name)} has both {shown(usual)} and {shown(rare)}. "
                "Set `match_case: false` if they are one label, or `match_case: true` if two."
            )
    loose = {key: label_key(texts[0], cased) for key, texts in spellings.items()}
    ordered = sorted(spellings, key=lambda key: (_sort_key(loose[key]), key))
    index: dict[str | None, int] = {key: code for code, key in enumerate(ordered)}
    codes = np.array([index.get(key, MISSING) for key in keys], np.int32)[cells.codes]
    labels = tuple(spellings[key][0] for key in ordered)
    exact = len(set(loose.values())) < len(loose)
    return Column(name, "category", codes, labels, cased, merged=tuple(merged.items()), exact=exact)


def parse(table: Table, name: str, kind: Kind, match_case: bool | None = None) -> Column:
    if kind == "category":
        return as_labels(table, name, match_case)
    return as_numbers(table, name) if kind == "number" else as_dates(table, name)


def _sort_key(key: str) -> tuple[bool, int, str]:
    whole = key.removeprefix("-").isdecimal() and len(key) < 100
    return not whole, int(key) if whole else 0, key
