"""Arrow's arrays as cells: those of Parquet files, data frames and large CSV files.

Arrow imports pandas, which takes half a second, to convert any Python value or to call
`to_numpy`. So arrays come and go as buffers here.
"""

from pathlib import Path

import numpy as np
import pyarrow as pa

from gdbase.errors import InputError
from sweeps.table.reading.cells import Cells, Floats, Text
from sweeps.table.reading.limits import check_size
from sweeps.table.reading.notation import EXACT_BELOW


def read_parquet(path: Path) -> tuple[list[str], list[Cells]]:
    """The names and cells of a Parquet file's columns."""
    from pyarrow.parquet import ParquetFile

    try:
        with path.open("rb") as file:
            parquet = ParquetFile(file)
            check_size(path.name, parquet.metadata.num_rows, len(parquet.schema_arrow))
            table = parquet.read()
    except pa.ArrowException as error:
        raise InputError(f"{path.name} can't be read: {error} Export it again.") from None
    return table.column_names, [typed_cells(column) for column in table.columns]


def typed_cells(column: pa.ChunkedArray) -> Cells:
    if pa.types.is_float32(column.type) or pa.types.is_decimal(column.type):
        values = floats_of(column.cast(pa.string()))  # 0.1 stays 0.1 when it is widened
        return values if pa.types.is_floating(column.type) or are_exact(values) else text_of(column)
    if pa.types.is_floating(column.type):
        return floats_of(column)
    if pa.types.is_duration(column.type):  # in seconds, whatever unit it was saved in
        ticks = np.timedelta64(1, "s") / np.timedelta64(1, column.type.unit)
        return floats_of(column.cast(pa.int64())) / ticks
    if pa.types.is_integer(column.type) and are_exact(values := floats_of(column)):
        return values
    return text_of(column)


def text_of(column: pa.ChunkedArray) -> Text:
    try:
        texts = column.cast(pa.large_string())
    except pa.ArrowNotImplementedError, pa.ArrowInvalid:  # lists, or bytes that aren't text
        return Text.of(["" if cell is None else str(cell) for cell in column.to_pylist()])
    encoded = texts.combine_chunks().dictionary_encode(null_encoding="encode")
    distinct = [text or "" for text in encoded.dictionary.to_pylist()]
    return Text(np.from_dlpack(encoded.indices).view(np.int32), distinct)


def are_exact(values: Floats) -> bool:
    return not (abs(values) >= EXACT_BELOW).any()


def floats_of(column: pa.ChunkedArray) -> Floats:
    """With NaN for null."""
    if column.type != pa.float64():
        column = column.cast(pa.float64(), safe=False)
    array = column.combine_chunks()
    if not len(array):
        return np.empty(0)
    values = np.frombuffer(array.buffers()[1], np.float64, len(array), 8 * array.offset)
    return np.where(mask_of(column.is_null()), np.nan, values) if array.null_count else values


def mask_of(truths: pa.ChunkedArray) -> np.ndarray:
    return np.from_dlpack(truths.cast(pa.uint8()).combine_chunks()).view(bool)
