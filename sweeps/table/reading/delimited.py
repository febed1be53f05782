"""CSV and its relatives.

The start of a file shows its layout. A small file has then been read whole, in less time than
DuckDB takes to start; the rows of a larger one are read by DuckDB.
"""

import codecs
import csv
import gzip
import io
import re
import tempfile
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from typing import TextIO

from gdbase.errors import InputError
from sweeps.table.reading.cells import Table
from sweeps.table.reading.layout import Layout, Record, find_layout, refuse_doubtful_points
from sweeps.table.reading.limits import check_size
from sweeps.table.spec import Reading

HEAD_CHARACTERS = 1 << 20
_DELIMITERS = "\t;,|"  # in order of preference: a comma may be a decimal mark
_SPACES = " "


def read_delimited(path: Path, reading: Reading, expected: Collection[str]) -> Table:
    with _opened(path, reading) as (text, raw):
        head = text.read(HEAD_CHARACTERS)
        whole = len(head) < HEAD_CHARACTERS
        share_read = raw.tell() / max(path.stat().st_size, 1)
    if "\0" in head:
        raise InputError(
            f"{path.name} holds NUL characters, so it is not {reading.encoding} text. "
            "Set `encoding`, such as utf-16-le, or save it as UTF-8 CSV."
        )
    lines = io.StringIO(head, newline="").readlines()[: None if whole else -1]
    if not whole and not lines:
        raise InputError(
            f"{path.name} starts with a line of over {HEAD_CHARACTERS:,} characters, which is "
            "the limit. Check that it is a table with one row on each line."
        )
    delimiter = reading.delimiter or _delimiter(lines)
    if whole:
        records = list(_records(path.name, lines, delimiter, reading))
    else:
        records = _leading(_records(path.name, lines, delimiter, reading), 2_000)
    layout = find_layout(path.name, records, reading, expected)
    if delimiter == ";" and reading.decimal is None:
        refuse_doubtful_points(layout, records)
    if whole:
        return layout.table_of(records)
    check_size(path.name, int(len(lines) / share_read), len(layout.names))
    return _read_large(path, reading, delimiter, layout, records)


def _read_large(
    path: Path, reading: Reading, delimiter: str, layout: Layout, records: list[Record]
) -> Table:
    from sweeps.table.reading import bulk

    sample = [row.fields for row in layout.rows(records)]
    if sample and delimiter != _SPACES and _is_utf8(reading):
        with suppress(bulk.IrregularError):
            skip = records[layout.start].line - 1
            return layout.table(bulk.read_csv(path, delimiter, skip, layout, sample))
    # DuckDB takes only regular UTF-8. Writing that also finds and reports any faulty line.
    with tempfile.TemporaryDirectory() as folder, _opened(path, reading) as (text, _):
        copy = Path(folder, "table.csv")
        with copy.open("w", encoding="utf-8", newline="") as file:
            rows = layout.rows(_records(path.name, text, delimiter, reading))
            csv.writer(file).writerows(row.fields for row in rows)
        return layout.table(bulk.read_csv(copy, ",", 0, layout, sample))


def _is_utf8(reading: Reading) -> bool:
    return codecs.lookup(reading.encoding).name in ("utf-8", "utf-8-sig")


@contextmanager
def _opened(path: Path, reading: Reading) -> Iterator[tuple[TextIO, io.BufferedReader]]:
    """The file's text, and the file itself, whose position shows how much has been read."""
    encoding = "utf-8-sig" if _is_utf8(reading) else reading.encoding
    with path.open("rb") as raw:
        binary = gzip.GzipFile(fileobj=raw) if path.suffix.lower() == ".gz" else raw
        try:
            with io.TextIOWrapper(binary, encoding, newline="") as text:
                yield text, raw
        except UnicodeError:
            raise InputError(
                f"{path.name} is not {reading.encoding} text. Save it as UTF-8, or set "
                "`encoding`: Excel on Windows writes cp1252, or utf-16 for Unicode text."
            ) from None
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"{path.name} is not a whole gzip file: {error}.") from None


def _records(
    source: str, lines: Iterable[str], delimiter: str, reading: Reading
) -> Iterator[Record]:
    skipped = reading.skip_rows or 0
    lines = islice(lines, skipped, None)
    if delimiter == _SPACES:
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = skipped + 1
    try:
        for fields in reader:
            yield Record(line, fields)
            line = skipped + reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{source}, line {line} has a quote that doesn't close at the end of its cell, or a "
            f"very long cell ({error}). Correct the line, or set `delimiter` or `skip_rows`."
        ) from None


def _leading(records: Iterator[Record], count: int) -> list[Record]:
    """The first records of a text that may have been cut off inside a quoted cell."""
    found = list(islice(records, 1))
    with suppress(InputError):
        found.extend(islice(records, count))
    return found


def _delimiter(lines: list[str]) -> str:
    """The delimiter that cuts most lines into one number of fields, two or more."""
    unquoted = re.sub(r'"[^"]*"', "x", "".join(lines[:200]))
    sample = [line for line in unquoted.splitlines() if line.strip()]

    def regularity(counts: Iterable[int]) -> int:
        return max((n for count, n in Counter(counts).items() if count), default=0)

    scores = {mark: regularity(line.count(mark) for line in sample) for mark in _DELIMITERS}
    best = max(scores, key=scores.__getitem__)
    if 2 * scores[best] > len(sample):
        return best
    aligned = regularity(len(line.split()) - 1 for line in sample)
    return _SPACES if 2 * aligned > len(sample) else best if scores[best] else ","
