"""Tables in memory. A frame is read as if it had been saved as Parquet."""

from contextlib import suppress
from typing import Any

import pyarrow as pa

from gdbase.errors import InputError
from sweeps.table.reading.arrow import typed_cells
from sweeps.table.reading.cells import Cells, Table, cells_of
from sweeps.table.reading.layout import named_table
from sweeps.table.reading.limits import check_size
from sweeps.table.reading.spec import Reading


def read_frame(frame: Any, reading: Reading, source: str = "The frame") -> Table:
    """Read a pandas or Polars frame or an Arrow table. A pandas index counts if it has a name."""
    if hasattr(frame, "iloc") and hasattr(frame, "columns"):
        levels = [name for name in frame.index.names if name is not None and name not in frame]
        columns = [*frame.items(), *((name, frame.index.get_level_values(name)) for name in levels)]
        convert = _series_cells
    else:
        try:
            frame = pa.RecordBatchReader.from_stream(frame).read_all()
        except TypeError, pa.ArrowException:
            raise InputError(
                f"{source} is a {type(frame).__name__}. Give a pandas or Polars frame, or an "
                "Arrow table."
            ) from None
        columns, convert = list(zip(frame.column_names, frame.columns, strict=True)), typed_cells
    check_size(source, len(frame), len(columns))
    names = [str(name) for name, _ in columns]
    return named_table(source, reading, names, [convert(column) for _, column in columns])


def _series_cells(column: Any) -> Cells:
    if column.dtype != object:  # Arrow would give mixed objects one type, or one time zone
        with suppress(pa.ArrowException, TypeError):
            array = pa.table({"cells": pa.array(column)})[0]
            if not isinstance(getattr(array.type, "value_type", array.type), pa.BaseExtensionType):
                return typed_cells(array)
    return cells_of(column.astype(object).to_numpy(object, na_value=None))
