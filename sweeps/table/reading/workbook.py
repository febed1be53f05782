"""Excel workbooks. A sheet is laid out by the same rules as a CSV file."""

import zipfile
from collections.abc import Collection
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from gdbase.errors import InputError
from gdbase.wording import shown
from sweeps.table.reading.cells import Table
from sweeps.table.reading.layout import Record, find_layout
from sweeps.table.reading.limits import MAX_WORKBOOK_BYTES, check_size
from sweeps.table.reading.notation import label_key, number_label
from sweeps.table.reading.spec import Reading

_TOP_ROWS = 20  # searched for the expected column names


def read_workbook(path: Path, reading: Reading, expected: Collection[str]) -> Table:
    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size > MAX_WORKBOOK_BYTES:
            raise InputError(
                f"{path.name} unpacks to {size:,} bytes, and the limit for a workbook is "
                f"{MAX_WORKBOOK_BYTES:,}. Save the sheet as CSV."
            )
        with CalamineWorkbook.from_path(path) as workbook:
            sheet = _chosen_sheet(path.name, workbook, reading.sheet, expected)
            several = len(workbook.sheet_names) > 1
    except (CalamineError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path.name} is not an xlsx workbook, or has a password ({error}). Save it again."
        ) from None
    source = f"{path.name} (sheet {shown(sheet.name)})" if several else path.name
    check_size(source, sheet.height, sheet.width)

    def text(cell: object) -> str:
        if isinstance(cell, float):
            return number_label(cell).replace(".", reading.decimal or ".")
        return str(cell)

    records = [
        Record(line, [text(cell) for cell in row])
        for line, row in enumerate(sheet.to_python(), (sheet.start or (0, 0))[0] + 1)
        if line > (reading.skip_rows or 0)
    ]
    return find_layout(source, records, reading, expected).table_of(records)


def _chosen_sheet(
    source: str, workbook: CalamineWorkbook, wanted: str | int | None, expected: Collection[str]
) -> CalamineSheet:
    """The wanted sheet, or else the only one that has cells, or that has the expected names."""
    names = workbook.sheet_names
    if isinstance(wanted, int) and -len(names) <= wanted < len(names):
        wanted = names[wanted]
    candidates = [name for name in names if wanted is None or name == str(wanted)]
    sheets = [workbook.get_sheet_by_name(name, load_merged_cells=False) for name in candidates]
    if len(sheets) > 1:
        sheets = [sheet for sheet in sheets if sheet.height]
    if len(sheets) > 1:
        sheets = [sheet for sheet in sheets if _has_header(sheet, expected)]
    if len(sheets) != 1:
        raise InputError(
            f"{source} has the sheets {', '.join(map(shown, names))}. Name one with `sheet`."
        )
    return sheets[0]


def _has_header(sheet: CalamineSheet, expected: Collection[str]) -> bool:
    keys = set(map(label_key, expected))
    rows = sheet.to_python(nrows=_TOP_ROWS)
    return any(keys <= {label_key(str(cell)) for cell in row} for row in rows)
