"""Excel workbooks. A sheet becomes the text that it shows, which is then laid out like a CSV file.

Calamine reads the values, ten times as fast as openpyxl, which alone reads number formats.
"""

import re
import warnings
import zipfile
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import closing
from dataclasses import replace
from decimal import Decimal
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

from python_calamine import CalamineError, CalamineWorkbook, CellError

from gdbase.errors import InputError
from gdbase.wording import shown
from sweeps.table.reading.cells import Table
from sweeps.table.reading.layout import Record, find_layout
from sweeps.table.reading.limits import MAX_WORKBOOK_BYTES, check_size
from sweeps.table.reading.notation import SHOWN_PERCENT, label_key, number_label
from sweeps.table.reading.spec import Reading

_TOP_ROWS = 20  # searched for the expected column names
_FORMATTED_ROWS = 200  # show the number format of each column
_FAR = 50  # empty rows or columns between the table and stray cells
_STRAYS = 3  # more rows than this are no strays
_TELLING_FORMAT = re.compile(rb'numFmtId="(9|10)"|formatCode="([^"]*%|00)')
_LITERAL = re.compile(r'"[^"]*"|[\\_*].')  # in a number format; such a % multiplies nothing

type FilledRows = dict[int, list[Any]]  # those that aren't empty, by line; each from column A


def read_workbook(path: Path, reading: Reading, expected: Collection[str]) -> Table:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
            if size > MAX_WORKBOOK_BYTES:
                raise InputError(
                    f"{path.name} unpacks to {size:,} bytes, and the limit for a workbook is "
                    f"{MAX_WORKBOOK_BYTES:,}. Save the sheet as CSV."
                )
            styles = [name for name in archive.namelist() if name.endswith("styles.xml")]
            formatted = any(_TELLING_FORMAT.search(archive.read(name)) for name in styles)
        with CalamineWorkbook.from_path(path) as workbook:
            name = _chosen_sheet(path, workbook, reading.sheet, expected)
            rows = dict(_filled_rows(path, workbook, name))
            source = f"{path.name} (sheet {shown(name)})" if workbook.sheet_names[1:] else path.name
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path.name} is not an xlsx workbook, or has a password ({error}). Save it again."
        ) from None
    rows = {line: row for line, row in rows.items() if line > (reading.skip_rows or 0)}
    lines, columns, strays = _extent(rows)
    check_size(source, len(lines), len(columns))
    formats = _formats(path, name, lines) if formatted and lines else {}

    def text(row: list[Any], column: int) -> str:
        cell: Any = row[column] if column < len(row) else ""
        if type(cell) in (int, float):
            return _as_shown(cell, formats.get(column, "")).replace(".", reading.decimal or ".")
        return cell.value if isinstance(cell, CellError) else str(cell)

    records = [Record(line, [text(rows.get(line, []), n) for n in columns]) for line in lines]
    table = find_layout(source, records, reading, expected).table_of(records)
    return replace(table, notes=(*table.notes, *["Skipped cells far outside the table."] * strays))


def _as_shown(number: float, number_format: str) -> str:
    """With its percent sign or leading zeros, and never rounded."""
    if "%" in number_format and "%" in _LITERAL.sub("", number_format):
        return f"{Decimal(f'{number:.15g}').scaleb(2):f}{SHOWN_PERCENT}"
    text = number_label(number)
    return text.zfill(len(number_format)) if not number_format.strip("0") else text


def _filled_rows(
    path: Path, workbook: CalamineWorkbook, name: str
) -> Iterator[tuple[int, list[Any]]]:
    """A cell that is merged down a column is repeated in each of its rows."""
    merged = defaultdict(list)
    rows: Iterator[list[Any]]
    try:
        sheet = workbook.get_sheet_by_name(name, load_merged_cells=True)
    except CalamineError as error:
        if "Cell limit" not in str(error):
            raise
        # Calamine makes room for every cell up to the farthest.
        cells = _sparse_rows(path, name)
        rows = (["" if cell.value is None else cell.value for cell in row] for row in cells)
    else:
        if not sheet.start:
            return
        rows = ([""] * sheet.start[1] + row for row in sheet.iter_rows(preserve_errors=True))
        for (top, column), (bottom, _) in sheet.merged_cell_ranges:
            merged[top].append((column, bottom))
    spans: list[tuple[int, int, Any]] = []
    for index, row in enumerate(rows):
        if row.count("") == len(row):
            continue
        spans = [span for span in spans if span[1] >= index]
        spans += [(n, bottom, row[n]) for n, bottom in merged.get(index, ()) if n < len(row)]
        for column, _, value in spans:
            row[column] = value
        while (tail := row[len(row) // 2 :]).count("") == len(tail):
            del row[len(row) // 2 :]
        yield index + 1, row


def _sparse_rows(path: Path, name: str) -> Iterator[tuple[Any, ...]]:
    import openpyxl

    with warnings.catch_warnings(action="ignore"):  # of features that it wouldn't save
        workbook = openpyxl.load_workbook(path, read_only=True, data_only=True)
    with closing(workbook):
        sheet = workbook[name]
        sheet.reset_dimensions()
        yield from sheet.iter_rows()


def _formats(path: Path, name: str, lines: range) -> dict[int, str]:
    """The number format of most numbers near the top of each column."""
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    for row in islice(_sparse_rows(path, name), lines.start - 1, lines.start + _FORMATTED_ROWS):
        for column, cell in enumerate(row):
            if type(cell.value) in (int, float):
                counts[column][cell.number_format] += 1
    return {column: count.most_common(1)[0][0] for column, count in counts.items()}


def _extent(rows: FilledRows) -> tuple[range, range, bool]:
    """The lines and columns of the table, and whether a few cells lie far beyond them."""
    if not rows:
        return range(0), range(0), False
    last = list(rows)[-_STRAYS - 1 :]
    bottom = next((line for line, below in pairwise(last) if below - line > _FAR), last[-1])
    kept = (row for line, row in rows.items() if line <= bottom)
    filled = Counter(column for row in kept for column, cell in enumerate(row) if cell != "")
    used = sorted(filled)
    cuts = (column for column, beyond in pairwise(used) if beyond - column > _FAR)
    right = next(
        (cut for cut in cuts if sum(filled[n] for n in used if n > cut) <= _STRAYS), used[-1]
    )
    strays = (bottom, right) != (last[-1], used[-1])
    return range(min(rows), bottom + 1), range(used[0], right + 1), strays


def _chosen_sheet(
    path: Path, workbook: CalamineWorkbook, wanted: str | int | None, expected: Collection[str]
) -> str:
    """The wanted sheet, or else the only one that has cells, or that has the expected names."""
    names = workbook.sheet_names
    if isinstance(wanted, int) and -len(names) <= wanted < len(names):
        wanted = names[wanted]
    sheets = [name for name in names if wanted is None or name == str(wanted)]
    if len(sheets) > 1:
        tops = {
            name: dict(islice(_filled_rows(path, workbook, name), _TOP_ROWS)) for name in sheets
        }
        sheets = [name for name in sheets if tops[name]]
        if len(sheets) > 1:
            sheets = [name for name in sheets if _has_header(tops[name], expected)]
    if len(sheets) != 1:
        raise InputError(
            f"{path.name} has the sheets {', '.join(map(shown, names))}. Name one with `sheet`."
        )
    return sheets[0]


def _has_header(rows: FilledRows, expected: Collection[str]) -> bool:
    keys = set(map(label_key, expected))
    return any(keys <= {label_key(str(cell)) for cell in row} for row in rows.values())
