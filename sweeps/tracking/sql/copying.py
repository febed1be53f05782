"""Rows as PostgreSQL's COPY reads them."""

import functools
import struct
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from sweeps.tracking.sql.database import Group

_ESCAPES = str.maketrans({"\\": "\\\\", "\t": "\\t", "\n": "\\n", "\r": "\\r"})
_HEADER, _TRAILER = b"PGCOPY\n\xff\r\n\0" + bytes(8), b"\xff\xff"


def copy_input(groups: Sequence[Group]) -> tuple[str, bytes]:
    """Return the format and the content. Curves go in binary, which spares printing floats."""
    groups = [group for group in groups if len(group.lists[0])]
    if groups and isinstance(groups[0].lists[0], np.ndarray):
        return "binary", b"".join([_HEADER, *map(_points, groups), _TRAILER])
    return "text", "".join(map(_lines, groups)).encode()


def _lines(group: Group) -> str:
    start = "".join(f"{cell}\t" for value in group.shared for cell in _cells([value]))
    rows = map("\t".join, zip(*map(_cells, group.lists), strict=True))
    return start + f"\n{start}".join(rows) + "\n"


def _cells(column: Sequence[Any]) -> Iterable[str]:
    if not isinstance(column[0], str):
        return ["\\N" if cell is None else str(cell) for cell in column]
    whole = "".join(column)
    if whole.isprintable() and "\\" not in whole:
        return column
    return [text.translate(_ESCAPES) for text in column]


def _points(group: Group) -> bytes:
    start = struct.pack(">h", len(group.shared) + 2) + b"".join(map(_field, group.shared))
    rows = np.empty(len(group.lists[0]), _point_type(len(start)))
    rows["start"] = start
    rows["step_size"] = rows["value_size"] = 8
    rows["step"], rows["value"] = group.lists
    return rows.tobytes()


def _field(value: str | int) -> bytes:
    if isinstance(value, str):
        content = value.encode()
    else:
        content = struct.pack(">?" if isinstance(value, bool) else ">q", value)
    return struct.pack(">i", len(content)) + content


@functools.cache
def _point_type(start: int) -> np.dtype[Any]:
    numbers = [("step_size", ">i4"), ("step", ">i8"), ("value_size", ">i4"), ("value", ">f8")]
    return np.dtype([("start", f"V{start}"), *numbers])
