"""Finding the table among rows of text: titles above it, its header and its decimal mark."""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import NamedTuple

from gdbase.errors import InputError
from gdbase.wording import counted, shown
from sweeps.table.reading.cells import PANDAS_INDEX, Cells, Table, Text, column_names, position_name
from sweeps.table.reading.limits import check_size
from sweeps.table.reading.notation import (
    FRACTION,
    MAYBE_THOUSANDS,
    Notation,
    label_key,
    resembles_number,
    tidy,
)
from sweeps.table.reading.spec import Reading

_SAMPLE_ROWS = 200
_SAMPLE_CELLS = 5_000


class Record(NamedTuple):
    line: int  # where it starts, from 1
    fields: list[str]

    @property
    def filled(self) -> int:
        return sum(bool(field.strip()) for field in self.fields)


@dataclass(frozen=True)
class Layout:
    source: str
    names: list[str]
    header: bool
    start: int  # records before the first row of data
    notation: Notation
    notes: tuple[str, ...]
    repeats: set[int]  # the lines that `rows` found to be the header

    def rows(self, records: Iterable[Record]) -> Iterator[Record]:
        """The rows of data among all `records`, each with one field for each name."""
        width = len(self.names)
        for line, fields in islice(records, self.start, None):
            if _fits(Record(line, fields), width):
                if self._repeats_header(fields):
                    self.repeats.add(line)
                else:
                    yield Record(line, fields[:width])
            elif "".join(fields).strip():
                raise InputError(
                    f"{self.source}, line {line} has {counted(len(fields), 'field')}, where the "
                    f"table has {width}. Correct the line, quoting any cell that holds the "
                    "delimiter, or set `delimiter` or `skip_rows`."
                )
            elif width == 1:
                yield Record(line, [""])

    def _repeats_header(self, fields: list[str]) -> bool:
        """As where files were joined. In a single column, the name may well be a label too."""
        return (
            self.header
            and len(self.names) > 1
            and all(
                (tidy(cell.lstrip("\ufeff")) or position_name(position)) == name
                for position, (cell, name) in enumerate(zip(fields, self.names, strict=False))
            )
            and bool("".join(fields).strip())
        )

    def table(self, columns: Iterable[Cells], lines: Sequence[int] | None = None) -> Table:
        named = dict(zip(self.names, columns, strict=True))
        notes = self.notes
        if self.repeats:
            notes += (f"Skipped {counted(len(self.repeats), 'repeat')} of the header.",)
        return Table(self.source, named, self.notation, self.header, lines, notes)

    def table_of(self, records: Iterable[Record]) -> Table:
        rows = list(self.rows(records))
        columns = list(zip(*(row.fields for row in rows), strict=True)) or [()] * len(self.names)
        return self.table(map(Text.of, columns), [row.line for row in rows])


def notation_of(reading: Reading) -> Notation:
    """What the user stated."""
    stated = reading.decimal is not None
    return Notation(
        reading.missing,
        reading.decimal or ".",
        thousands=stated,
        settled=stated,
        date_order=reading.date_order,
        first_year=reading.first_year,
    )


def named_table(source: str, reading: Reading, names: list[str], columns: list[Cells]) -> Table:
    """A table of columns that come with their names."""
    named = dict(zip(column_names(source, names), columns, strict=True))
    saved = list(filter(PANDAS_INDEX.fullmatch, named))
    if len(saved) == len(named):
        raise InputError(f"{source} has no columns.")
    texts = (cells.distinct[:200] for cells in named.values() if isinstance(cells, Text))
    notation = notation_of(reading).shown_by(chain.from_iterable(texts))
    notes = tuple(
        f"Column {name} is left out: it is the index that pandas saved." for name in saved
    )
    return Table(source, named, notation, notes=notes)


def find_layout(
    source: str, records: Sequence[Record], reading: Reading, expected: Collection[str]
) -> Layout:
    """Lay out a table from its first records. A row with an `expected` name is the header."""
    filled = (index for index, record in enumerate(records) if record.filled)
    indices = list(islice(filled, _SAMPLE_ROWS))
    if not indices:
        raise InputError(f"{source} holds no rows. Check the file, and `skip_rows` if it is set.")
    sample = [records[index] for index in indices]
    width = _width(sample)
    check_size(source, 0, width)
    sample = sample[: max(_SAMPLE_CELLS // width, 20)]
    notation = notation_of(reading)
    keys = {label_key(name) for name in expected}

    titles = 0 if reading.skip_rows is not None else _titles(sample, width, keys)
    if titles and (reading.header is False or not _is_header(sample[titles:], notation, keys)):
        if any(len(record.fields) != width for record in sample[:titles]):
            raise InputError(
                f"{source}, line {sample[0].line} doesn't fit the {width} columns below it. If "
                f"the table starts on line {sample[titles].line}, set `skip_rows: "
                f"{sample[titles].line - 1}`; otherwise correct the line, or set `delimiter`."
            )
        titles = 0
    first, *rest = sample = sample[titles:]
    header = _is_header(sample, notation, keys) if reading.header is None else reading.header
    if header is None:
        raise InputError(
            f"{source}, line {first.line} could be column names or data: "
            f"{shown(', '.join(first.fields))}. Set `header: true` or `header: false`."
        )

    notes = [f"Skipped {counted(first.line - 1, 'line')} above the header."] if titles else []
    if header:
        names = column_names(source, first.fields[: width if _fits(first, width) else None])
    else:
        names = [position_name(position) for position in range(width)]
        notes.append(f"Read with no header: the columns are {names[0]} to {names[-1]}.")
    if reading.decimal is None:
        body = rest if header else sample
        notation = notation.shown_by(field for record in body for field in record.fields)
        notes += ["Read commas as decimal marks."] * (notation.decimal == ",")
    start = indices[titles] + 1 if header else 0
    return Layout(source, names, header, start, notation, tuple(notes), set())


def _width(sample: Sequence[Record]) -> int:
    """That of most records, or of the header if they only add a delimiter at their ends."""
    width = Counter(len(record.fields) for record in reversed(sample)).most_common(1)[0][0]
    rows = [record for record in sample if len(record.fields) == width]
    for record in sample[: sample.index(rows[0])]:
        if record.filled and all(_fits(row, len(record.fields)) for row in rows):
            return len(record.fields)
    return width


def _fits(record: Record, width: int) -> bool:
    return len(record.fields) >= width and not "".join(record.fields[width:]).strip()


def _names_any(record: Record, keys: Collection[str]) -> bool:
    return bool(keys) and any(label_key(field) in keys for field in record.fields)


def _titles(sample: Sequence[Record], width: int, keys: Collection[str]) -> int:
    """How many records come before the first that is about as full as the fullest."""
    fullest = max(record.filled for record in sample if _fits(record, width))
    for index, record in enumerate(sample):
        named = record.filled > 1 and _names_any(record, keys)
        if _fits(record, width) and (named or 2 * record.filled > fullest):
            return index
    return 0


def _is_header(sample: Sequence[Record], notation: Notation, keys: Collection[str]) -> bool | None:
    """Whether the first record differs in kind from the cells below it; None if that's unclear."""
    first, *rest = sample
    if _names_any(first, keys):
        return True
    if 10 * sum(record.fields == first.fields for record in rest) < len(rest):
        rest = [record for record in rest if record.fields != first.fields]  # of joined files
    words, numbers, recurring = 0, [], []
    for position, top in enumerate(first.fields):
        cells = [field for record in rest for field in record.fields[position : position + 1]]
        below = [cell.strip() for cell in cells if not notation.is_missing(cell)]
        if notation.is_missing(top):
            continue
        if _is_numeric(top):
            numbers.append(top.strip())
        elif 2 * sum(map(_is_numeric, below)) > len(below):
            words += 1
        else:
            recurring.append(top.strip() in below)
    if words:
        return None if numbers else True
    if numbers:
        return None if _count_up(numbers) and not any(recurring) else False
    if not any(recurring):
        return True if len(rest) >= 10 or not keys else None
    return False if 2 * sum(recurring) > len(recurring) else None


def _is_numeric(text: str) -> bool:
    return resembles_number(text) or Notation().number(text) is not None


def _count_up(texts: list[str]) -> bool:
    """Whether these number the columns, or are successive years: both may well be names."""
    if not re.fullmatch(r"0|1|(19|20)\d\d", texts[0]) or len(texts) < (5 if texts[0] == "1" else 3):
        return False
    return texts == [str(int(texts[0]) + step) for step in range(len(texts))]


def refuse_doubtful_points(layout: Layout, records: Iterable[Record]) -> None:
    """Ask for the decimal mark if every point in a number could also group thousands."""
    rows = islice(layout.rows(records), _SAMPLE_ROWS)
    cells = [(line, field.strip()) for line, fields in rows for field in fields]
    pointed = [(line, cell) for line, cell in cells if "." in cell and FRACTION.fullmatch(cell)]
    if pointed and all(MAYBE_THOUSANDS.fullmatch(cell) for _, cell in pointed):
        line, cell = pointed[0]
        raise InputError(
            f"{layout.source}, line {line}: the point in {cell} could mark decimals or thousands. "
            'State the decimal mark with `decimal: ","` or `decimal: "."`.'
        )
