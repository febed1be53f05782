"""Reading a table file."""

import math
import zipfile
from collections.abc import Collection
from pathlib import Path

import numpy as np

from gdbase.errors import InputError
from sweeps.table.reading.cells import Cells, Table, cells_of
from sweeps.table.reading.layout import named_table
from sweeps.table.reading.limits import check_size
from sweeps.table.reading.spec import Reading


def read_table(path: Path, reading: Reading, expected: Collection[str] = ()) -> Table:
    """Read a file by its suffix. `expected` column names help to tell a header from data."""
    try:
        if not path.is_file():
            raise InputError(
                f"There is no file {path}. Name one local file: not a folder, pattern or URL."
            )
        match path.suffix.lower():
            case ".parquet" | ".pq":
                from sweeps.table.reading.arrow import read_parquet

                return named_table(path.name, reading, *read_parquet(path))
            case ".npz":
                return named_table(path.name, reading, *_read_npz(path))
            case ".xlsx" | ".xlsm":
                from sweeps.table.reading.workbook import read_workbook

                return read_workbook(path, reading, expected)
            case ".xls" | ".ods" | ".json" | ".jsonl" | ".npy" | ".pkl" | ".zip":
                raise InputError(
                    f"{path.name} is a {path.suffix} file, which can't be read. "
                    "Save it as CSV or TSV (also gzipped), Parquet, xlsx or npz."
                )
            case _:  # delimited text goes by many names: .csv, .txt, .data, .gz
                from sweeps.table.reading.delimited import read_delimited

                return read_delimited(path, reading, expected)
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror or error}.") from None


def _read_npz(path: Path) -> tuple[list[str], list[Cells]]:
    """A vector `y` is the column y; a matrix `x` is the columns x0, x1, ..."""
    names: list[str] = []
    columns: list[Cells] = []
    try:
        with zipfile.ZipFile(path) as archive:
            shapes = {member: _array_shape(archive, member) for member in archive.namelist()}
            if len({shape[:1] for shape in shapes.values()}) != 1 or () in shapes.values():
                raise ValueError(f"their shapes are {shapes}")
            widths = {member: math.prod(shape[1:]) for member, shape in shapes.items()}
            rows = next(iter(shapes.values()))[0]
            check_size(path.name, rows, sum(widths.values()))
            for member, width in widths.items():
                array = np.lib.format.read_array(archive.open(member), allow_pickle=False)
                stem = member.removesuffix(".npy")
                names += [stem] if width == 1 else [f"{stem}{index}" for index in range(width)]
                columns += map(cells_of, array.reshape(rows, width).T)
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{path.name} doesn't hold arrays of numbers or text that are equally long: {error}. "
            "Save it with numpy.savez(file, x=inputs, y=targets)."
        ) from None
    return names, columns


def _array_shape(archive: zipfile.ZipFile, member: str) -> tuple[int, ...]:
    with archive.open(member) as file:
        if np.lib.format.read_magic(file) == (1, 0):
            return np.lib.format.read_array_header_1_0(file)[0]
        return np.lib.format.read_array_header_2_0(file)[0]
