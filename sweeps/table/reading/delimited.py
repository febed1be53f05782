"""CSV and its relatives. Arrow cuts the text into cells, and gives them no meaning."""

import codecs
import gzip
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import batched
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import pyarrow as pa
from pyarrow import csv

from gdbase.errors import InputError
from sweeps.table.reading.cells import Table, Text
from sweeps.table.reading.dates import resembles_date
from sweeps.table.reading.layout import Record, find_layout, refuse_doubtful_points
from sweeps.table.reading.limits import check_size
from sweeps.table.reading.notation import Notation, label_key, tidy
from sweeps.table.reading.spec import Reading

if TYPE_CHECKING:
    from sweeps.table.reading.bulk import Block

HEAD_CHARACTERS = 1 << 20  # they show the layout; a file with no more is read row by row
_BLOCK_BYTES = 4 << 20
_DELIMITERS = "\t;,|"  # in order of preference: a comma may be a decimal mark
_SPACES = " "
_PLAIN = Notation()
_LINE_END = re.compile(r"\r\n?|\n")
_WHOLE_LINES = re.compile(rb".*(?:\n|\r(?=[^\n]))", re.DOTALL)
_UNSURE_CELL = re.compile(r'^\s+"|[\r\n]')  # a quote after spaces, or one that may never close


def read_delimited(path: Path, reading: Reading, expected: Collection[str]) -> Table:
    with _opened(path, reading) as file:
        head = file.read(HEAD_CHARACTERS)
    whole = len(head) < HEAD_CHARACTERS
    if "\0" in head:
        raise InputError(
            f"{path.name} holds NUL characters, so it is not {reading.encoding} text. "
            "Set `encoding`, such as utf-16-le, or save it as UTF-8 CSV."
        )
    lines = _LINE_END.split(head)[: None if whole else -1]
    if not lines:
        raise InputError(
            f"{path.name} starts with a line of over {HEAD_CHARACTERS:,} characters, which is "
            "the limit. Check that it is a table with one row on each line."
        )
    delimiter = reading.delimiter or _delimiter(lines, expected)
    top = head if whole else "\n".join(lines[: 2_000 + (reading.skip_rows or 0)])
    records = list(_records(path.name, top, delimiter, reading, cut=not whole))
    if not whole and len(records) > 2:
        del records[-1]  # it may have been cut off inside a quoted cell
    layout = find_layout(path.name, records, reading, expected)
    if delimiter == ";" and reading.decimal is None:
        refuse_doubtful_points(layout, records)
    if whole:
        return replace(layout.table_of(records), delimiter=delimiter)
    for size in _sizes(path):
        check_size(path.name, size * len(lines) // len(head), len(layout.names))

    from sweeps.table.reading.bulk import gathered_table

    def at_once() -> Iterator[Block]:
        skip, width = records[layout.start].line - 1, len(layout.names)
        for lines in _whole_lines(path, reading.encoding):
            yield partial(_cut, lines, delimiter, width, skip, None)
            skip = 0

    def row_by_row() -> Iterator[Block]:
        with _opened(path, reading) as file:
            rows = layout.rows(_records(path.name, file.read(), delimiter, reading))
        for batch in batched((row.fields for row in rows), 10_000, strict=False):
            columns = pa.table([*zip(*batch, strict=True)], layout.names).columns
            yield partial(lambda columns, *_: columns, columns)

    if delimiter != _SPACES and delimiter.isascii() and layout.start < len(records):
        with suppress(pa.ArrowInvalid, UnicodeError, OSError):
            if _is_regular(table := gathered_table(at_once, layout)):
                return replace(table, delimiter=delimiter)
    return replace(gathered_table(row_by_row, layout), delimiter=delimiter)


def _whole_lines(path: Path, encoding: str) -> Iterator[pa.Buffer]:
    """The file in blocks of UTF-8 that end where a line does."""
    with pa.input_stream(path, "gzip" if _is_gzip(path) else None) as raw:
        stream = raw if _is_utf8(encoding) else pa.transcoding_input_stream(raw, encoding, "utf8")
        rest = b""
        while True:
            block = pa.allocate_buffer(len(rest) + _BLOCK_BYTES)  # Arrow reuses its pages
            view = memoryview(block).cast("B")
            view[: len(rest)] = rest
            size = len(rest) + stream.readinto(view[len(rest) :])
            if size == len(rest):
                break
            lines = _WHOLE_LINES.match(view[:size])
            if lines:
                yield block.slice(0, lines.end())
            elif size > _BLOCK_BYTES:
                raise pa.ArrowInvalid("a line is longer than a block")
            rest = bytes(view[lines.end() if lines else 0 : size])
        if rest:
            yield pa.py_buffer(rest)


def _is_regular(table: Table) -> bool:
    """Whether no row needs a closer look, for its quotes or as a copy of the header."""
    texts = {name: c.distinct for name, c in table.columns.items() if isinstance(c, Text)}
    if any(_UNSURE_CELL.search(text) for column in texts.values() for text in column):
        return False
    *_, last = table.names()
    return last not in map(tidy, texts.get(last, ()))


def _cut(
    text: pa.Buffer,
    delimiter: str,
    width: int,
    skip: int,
    other: Any,
    numeric: Collection[int] = (),
    notation: Notation = _PLAIN,
) -> list[pa.ChunkedArray]:
    """The columns of the rows that have `width` cells, as text unless they are `numeric`.

    Any `other` row goes to that function.
    """
    types = {str(n): pa.float64() if n in numeric else pa.string() for n in range(width)}
    step = 5_000 * width if numeric else 2 * _BLOCK_BYTES  # also the longest line
    return csv.read_csv(
        text,
        csv.ReadOptions(column_names=[*types], skip_rows=skip, block_size=step, use_threads=False),
        csv.ParseOptions(
            delimiter=delimiter,
            ignore_empty_lines=width > 1,
            newlines_in_values=True,
            invalid_row_handler=other,
        ),
        csv.ConvertOptions(
            column_types=types, null_values=["", *notation.missing], decimal_point=notation.decimal
        ),
    ).columns


def _records(
    source: str, text: str, delimiter: str, reading: Reading, cut: bool = False
) -> Iterator[Record]:
    """Every row, however many cells it has. With `cut`, the text may end inside one."""
    skipped = reading.skip_rows or 0
    if skipped:
        text = "".join(_LINE_END.split(text, skipped)[skipped:])
    if delimiter == _SPACES:
        text = re.sub(r"(?<![^\r\n]) | (?![^\r\n])", "", re.sub(r"[ \t]+", " ", text))
    elif not delimiter.isascii():  # Arrow takes one byte
        text, delimiter = text.replace(delimiter, "\x1f"), "\x1f"
    text = _with_checked_quotes(source, text, delimiter, skipped, cut)

    def rows(text: str, width: int, other: Any = None) -> Iterator[tuple[str, ...]]:
        try:
            columns = _cut(pa.py_buffer(text.encode()), delimiter, width, 0, other)
        except pa.ArrowInvalid as error:
            raise InputError(f"{source} can't be read ({error}). Check its line ends.") from None
        chunks = zip(*(column.chunks for column in columns), strict=True)
        return (row for each in chunks for row in zip(*map(pa.Array.to_pylist, each), strict=True))

    # Arrow reads rows of one width, so the rows are first sorted by theirs.
    widths: dict[int, int] = {}
    texts = defaultdict(list)

    def set_aside(row: csv.InvalidRow) -> str:
        widths[row.number] = row.actual_columns
        texts[row.actual_columns].append(row.text)
        return "skip"

    single = list(rows(text, 1, set_aside)) if text else []
    by_width = {1: iter(single)} | {n: rows("\n".join([*texts[n], ""]), n) for n in texts}
    line = skipped + 1
    for number in range(1, len(single) + len(widths) + 1):
        fields = list(next(by_width[widths.get(number, 1)]))
        yield Record(line, fields)
        line += len(_LINE_END.split(" ".join(fields)))


def _with_checked_quotes(source: str, text: str, delimiter: str, skipped: int, cut: bool) -> str:
    """Arrow keeps quotes that follow spaces, and lets an unclosed one swallow the rows below."""
    edge = rf"[^{re.escape(delimiter)}\r\n]"

    def checked(cell: re.Match[str]) -> str:
        if cell["ends"] is not None or (cell["closes"] and not _LINE_END.search(cell[0])):
            return cell[0].lstrip(" ")
        if cut and not cell["closes"]:
            return ""
        line = skipped + len(_LINE_END.split(text[: cell.start()]))
        raise InputError(
            f"{source}, line {line} has a quote that doesn't close at the end of its cell. "
            "Correct the line, or set `delimiter` or `skip_rows`."
        )

    quoted = rf'(?<!{edge}) *+"(?:[^"]++|"")*+(?P<closes>"(?P<ends>(?= *(?!{edge})))?)?'
    return re.sub(quoted, checked, text) if '"' in text else text


def _is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")


def _is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


@contextmanager
def _opened(path: Path, reading: Reading) -> Iterator[TextIO]:
    encoding = "utf-8-sig" if _is_utf8(reading.encoding) else reading.encoding
    opener: Any = gzip.open if _is_gzip(path) else open
    try:
        with opener(path, "rt", encoding=encoding, newline="") as file:
            yield file
    except UnicodeError:
        raise InputError(
            f"{path.name} is not {reading.encoding} text. Save it as UTF-8, or set "
            "`encoding`: Excel on Windows writes cp1252, or utf-16 for Unicode text."
        ) from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{path.name} is not a whole gzip file: {error}.") from None


def _sizes(path: Path) -> Iterator[int]:
    """Growing counts of the file's bytes. Only unpacking shows how many a gzip file holds."""
    yield path.stat().st_size
    if _is_gzip(path):
        with _opened(path, Reading(encoding="latin-1")) as file:
            while file.buffer.read(_BLOCK_BYTES):
                yield file.buffer.tell()


def _delimiter(lines: list[str], expected: Collection[str]) -> str:
    """The delimiter that cuts most lines into one number of fields, two or more."""
    unquoted = re.sub(r'"[^"]*"', "x", "\n".join(lines[:200]))
    sample = [line for line in unquoted.splitlines() if line.strip()]

    def regularity(counts: Iterable[int]) -> int:
        return max((n for count, n in Counter(counts).items() if count), default=0)

    scores = {mark: regularity(line.count(mark) for line in sample) for mark in _DELIMITERS}
    best = max(scores, key=scores.__getitem__)
    if 2 * scores[best] > len(sample):
        return best
    if {label_key(line) for line in sample} & set(map(label_key, expected)):
        return ","  # one column, whose cells may hold spaces
    aligned = regularity(len(line.split()) - 1 for line in sample if not resembles_date(line))
    return _SPACES if 2 * aligned > len(sample) else best if scores[best] else ","
