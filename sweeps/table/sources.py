"""The three places that a grid's table can come from: a file, scikit-learn or the grid itself."""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np

from sweeps.table.reading.cells import Cells, Floats, Table
from sweeps.table.reading.layout import notation_of
from sweeps.table.reading.readers import read_table
from sweeps.table.spec import DataSpec, Task


class Source(NamedTuple):
    """A table, with the targets and task that it has unless the grid names others."""

    table: Table
    targets: tuple[str, ...] = ()
    task: Task | None = None


def open_source(spec: DataSpec, folder: Path) -> Source:
    if spec.path is not None:
        # A target such as 2024 is far more likely a name than a position.
        expected = [str(name) for name in spec.target if isinstance(name, str) or name >= 1900]
        return Source(read_table(folder / os.path.expanduser(spec.path), spec, expected))
    if spec.dataset is not None:
        return _bundled(spec, spec.dataset)
    inputs, targets = np.array(spec.inputs), np.array(spec.targets)
    names = [f"x{index}" for index in range(inputs.shape[1])]
    target_names = [f"y{index}" for index in range(targets.shape[1])]
    table = _table(spec, "The inline data", names + target_names, np.hstack([inputs, targets]))
    return Source(table, tuple(target_names), "regression")


def _table(spec: DataSpec, source: str, names: list[str], matrix: Floats) -> Table:
    columns: dict[str, Cells] = dict(zip(names, np.ascontiguousarray(matrix.T), strict=True))
    return Table(source, columns, notation_of(spec))


def _bundled(spec: DataSpec, name: str) -> Source:
    from sklearn import datasets

    bunch = getattr(datasets, f"load_{name}")()
    targets = tuple(bunch.target_names) if bunch.target.ndim > 1 else ("target",)
    names = [*map(str, bunch.feature_names), *targets]
    table = _table(spec, name, names, np.column_stack([bunch.data, bunch.target]))
    return Source(table, targets, "classification" if bunch.target.dtype == int else "regression")
