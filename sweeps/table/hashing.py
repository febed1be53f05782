"""64-bit hashes that are the same on every machine and with every library version."""

import hashlib
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from gdengine.kernels.scramble import mix
from sweeps.table.reading.cells import Floats
from sweeps.table.reading.columns import Column
from sweeps.table.reading.notation import label_key, label_number
from sweeps.table.reading.threads import each

Hashes = NDArray[np.uint64]
_BLOCK = 1 << 15  # rows hashed at a time, so that they stay in the cache


def text_hashes(texts: Iterable[str]) -> Hashes:
    digests = (hashlib.blake2b(text.encode(), digest_size=8).digest() for text in texts)
    return np.frombuffer(b"".join(digests), "<u8")


def row_hashes(columns: Sequence[Column]) -> Hashes:
    """A hash of each row's named values, whatever the order of the columns or the other rows."""
    total = np.zeros(len(columns[0].values), np.uint64)
    salts = text_hashes(label_key(column.name) for column in columns)
    labels = [_label_bits(column) for column in columns]

    def fill(start: int) -> None:
        for column, salt, label_bits in zip(columns, salts, labels, strict=True):
            values = column.values[start : start + _BLOCK]
            bits = label_bits[values] if column.kind == "category" else _number_bits(values)
            bits ^= salt
            total[start : start + _BLOCK] += mix(bits)

    each(fill, range(0, len(total), _BLOCK), len(total))
    return total


def _number_bits(values: Floats) -> Hashes:
    values = values + 0.0  # a copy, with one zero and, next, one NaN
    values[np.isnan(values)] = np.nan
    return values.view(np.uint64)


def _label_bits(column: Column) -> Hashes:
    """By code, with missing last. A number hashes alike whether or not it is `categorical`."""
    keys = column.keys()
    numbers = np.array([*map(label_number, keys), None], np.float64)
    bits = _number_bits(numbers)
    return np.append(np.where(np.isnan(numbers[:-1]), text_hashes(keys), bits[:-1]), bits[-1])
