"""A grid from Python's values."""

import json
import os
from collections.abc import Collection, Mapping, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

from gdbase.errors import InputError
from gdbase.wording import Key, dotted
from gdbase.yamlfile.document import Document, read
from gdbase.yamlfile.parser import MAX_DEPTH
from sweeps.grid.axes import MAX_RUNS
from sweeps.grid.spec import Grid, check_grid

type GridLike = str | os.PathLike[str] | Mapping[str, Any]
type Overrides = Sequence[str] | Mapping[str, Any]

_IN_MEMORY = ['data.path="(a frame)"', "data.dataset=", "data.inputs=", "data.targets="]


def grid_of(grid: GridLike, overrides: Overrides, *, framed: bool) -> Grid:
    """If `framed`, a table in memory takes the place of any that the grid names."""
    if isinstance(grid, Mapping):
        values = plain(grid)
        document = Document(Path("sweep"), json.dumps(values, ensure_ascii=False), values)
    elif isinstance(grid, str | os.PathLike):
        document = read(Path(grid))
    else:
        raise InputError(f"The grid is a {type(grid).__name__}. Give a path or a dict.")
    if isinstance(overrides, Mapping):
        spelled = ((key, plain(value, (*key.split("."),))) for key, value in overrides.items())
        overrides = [f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in spelled]
    elif isinstance(overrides, str):
        overrides = [overrides]
    return check_grid(document, [*overrides, *_IN_MEMORY * framed])


def plain(value: Any, key: Key = ()) -> Any:
    """Return the dicts, lists and scalars that a grid file would give for `value`."""
    seen = count()

    def convert(value: Any, key: Key) -> Any:
        size = len(value) if isinstance(value, range | list) else getattr(value, "size", 0)
        if max(size, next(seen)) > 2 * MAX_RUNS or len(key) > MAX_DEPTH:
            raise InputError(f"{dotted(key[:2])}: has too many values or levels. Use fewer.")
        match value:
            case np.floating() if key[:1] == ("grid",):
                # As for a range in a file: without its rounding error, 0.01 finds its stored runs.
                return float(f"{float(str(value)):.12g}")
            case np.generic():
                return value.item()
            case None | str() | bool() | int() | float():
                return value
            case os.PathLike():
                return os.fspath(value)
            case Mapping():
                return {str(name): convert(v, (*key, str(name))) for name, v in value.items()}
            case _ if hasattr(value, "__array__"):
                array = np.asarray(value)
                return convert([*array] if array.ndim else array[()], key)
            case Sequence():
                return [convert(item, (*key, index)) for index, item in enumerate(value)]
        remedy = "Give a list." if isinstance(value, Collection) else "Give a number, text or list."
        raise InputError(f"{dotted(key)}: can't be a {type(value).__name__}. {remedy}")

    return convert(value, key)
