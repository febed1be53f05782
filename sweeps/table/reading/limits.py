"""The largest tables that are accepted. Readers check before they allocate."""

from gdbase.errors import InputError

MAX_ROWS = 50_000_000
MAX_COLUMNS = 10_000
MAX_CELLS = 500_000_000  # rows times columns, as read and again as encoded
MAX_INPUTS = 100_000  # after one-hot encoding
MAX_CATEGORIES = 1_000  # of a column that `categorical` doesn't list
MAX_CLASSES = 1_000
MAX_FOLDS = 1_000
MAX_MAGNITUDE = 1e38  # float32 ends at 3.4e38
MAX_WORKBOOK_BYTES = 1_000_000_000  # unpacked


def check_size(source: str, rows: int, columns: int) -> None:
    """Refuse a table that is too long, too wide or too large. `rows` may be an estimate."""
    for count, limit, unit in [
        (columns, MAX_COLUMNS, "columns"),
        (rows, MAX_ROWS, "rows"),
        (rows * columns, MAX_CELLS, "cells"),
    ]:
        if count > limit:
            raise InputError(
                f"{source} has about {count:,} {unit}, and the limit is {limit:,}. "
                "Use a sample of its rows, or fewer columns."
            )
