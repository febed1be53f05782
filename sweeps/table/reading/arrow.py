"""Arrow's arrays as cells: those of Parquet files, data frames and large CSV files.

Arrow imports pandas, which takes half a second, to convert any Python value or to call
`to_numpy`. So arrays come and go as buffers here.
"""

from contextlib import suppress
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gdbase.errors import InputError
from sweeps.table.reading.cells import Cells, Floats, Text
from sweeps.table.reading.limits import check_size
from sweeps.table.reading.notation import EXACT_BELOW, Notation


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
        values = _floats(column.cast(pa.string()))  # 0.1 stays 0.1 when it is widened
        return (
            values if pa.types.is_floating(column.type) or _are_exact(values) else text_of(column)
        )
    if pa.types.is_floating(column.type):
        return _floats(column)
    if pa.types.is_integer(column.type) and _are_exact(values := _floats(column)):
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


def plain_numbers(texts: pa.ChunkedArray, notation: Notation) -> Floats | None:
    """What `notation` makes of each text, if all are missing or plain numbers, not codes."""
    if notation.decimal == ",":
        texts = pc.replace_substring(pc.replace_substring(texts, ".", "x"), ",", ".")
    with suppress(pa.ArrowInvalid):
        try:
            values = _floats(texts)
            gaps = np.zeros(len(texts), bool)
        except pa.ArrowInvalid:
            texts = pc.ascii_trim_whitespace(texts)
            missing = pc.is_in(texts, _strings(["", *notation.missing]))
            values = _floats(pc.if_else(missing, pa.nulls(1, pa.string())[0], texts))
            gaps = np.isnan(values) & _mask(missing)
        if not (np.isfinite(values) | gaps).all():
            return None
        if (values[:1_000] % 1 > 0).any():
            return values
        if _are_exact(values) and not pc.any(pc.match_substring_regex(texts, r"^0\d")).as_py():
            return values
    return None


def _are_exact(values: Floats) -> bool:
    return not (abs(values) >= EXACT_BELOW).any()


def _floats(column: pa.ChunkedArray) -> Floats:
    """With NaN for null."""
    array = column.cast(pa.float64(), safe=False).combine_chunks()
    if not len(array):
        return np.empty(0)
    values = np.frombuffer(array.buffers()[1], np.float64, len(array), 8 * array.offset)
    return np.where(_mask(column.is_null()), np.nan, values) if array.null_count else values


def _mask(truths: pa.ChunkedArray) -> np.ndarray:
    return np.from_dlpack(truths.cast(pa.uint8()).combine_chunks()).view(bool)


def _strings(texts: list[str]) -> pa.Array:
    ends = np.cumsum([0, *(len(text.encode()) for text in texts)], dtype=np.int32)
    buffers = [None, pa.py_buffer(ends), pa.py_buffer("".join(texts).encode())]
    return pa.Array.from_buffers(pa.string(), len(texts), buffers)
