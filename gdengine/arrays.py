"""Checking the caller's arrays, and bringing them into the form that kernels read."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray


def finite(name: str, values: ArrayLike, dtype: str) -> NDArray[Any]:
    """Return `values` in C order and the given dtype, copying only if they aren't."""
    try:
        given = np.asarray(values)
    except ValueError:
        raise ValueError(
            f"{name} has rows of different lengths. Give a rectangular array."
        ) from None
    if given.dtype.kind not in "biuf":
        raise ValueError(f"{name} holds {given.dtype.name} values. Encode them as real numbers.")
    with np.errstate(over="ignore", invalid="ignore"):
        array = np.asarray(given, dtype, order="C")
        # The extremes reveal any NaN or infinity, and need no temporary array.
        if array.size == 0 or (math.isfinite(array.min()) and math.isfinite(array.max())):
            return array
    place = np.unravel_index(np.isfinite(array).argmin(), array.shape)
    found = f"{name}[{', '.join(map(str, place))}] is {given[place]}"
    if np.isfinite(given[place]):
        raise ValueError(f"{found}, which is too large for {dtype}. Scale it down.")
    raise ValueError(f"{found}, but every value must be finite. Drop or impute it.")


def table(name: str, array: NDArray[Any], columns: int | None) -> NDArray[Any]:
    """Return `array` if it is (rows, columns), with any number of columns for None."""
    if array.ndim != 2 or array.shape[1] == 0:
        raise ValueError(
            f"{name} has shape {array.shape}, but must be (rows, columns) with a column or more. "
            "Use reshape(-1, 1) for one column, or reshape(1, -1) for one row."
        )
    if columns not in (None, array.shape[1]):
        raise ValueError(f"{name} has {array.shape[1]} columns, but the network has {columns}.")
    return array
