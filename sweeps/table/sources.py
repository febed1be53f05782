"""The three places that a grid's table can come from: a file, scikit-learn or the grid itself."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gdbase.errors import InputError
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


_NUCLEI = [
    "radius",
    "texture",
    "perimeter",
    "area",
    "smoothness",
    "compactness",
    "concavity",
    "concave points",
    "symmetry",
    "fractal dimension",
]
_FEATURES = {
    "breast_cancer": [
        form.format(n) for form in ("mean {}", "{} error", "worst {}") for n in _NUCLEI
    ],
    "diabetes": ["age", "sex", "bmi", "bp", "s1", "s2", "s3", "s4", "s5", "s6"],
    "digits": [f"pixel_{row}_{column}" for row in range(8) for column in range(8)],
    "iris": [f"{part} {size} (cm)" for part in ("sepal", "petal") for size in ("length", "width")],
    "linnerud": ["Chins", "Situps", "Jumps"],
    "wine": [
        "alcohol",
        "malic_acid",
        "ash",
        "alcalinity_of_ash",
        "magnesium",
        "total_phenols",
        "flavanoids",
        "nonflavanoid_phenols",
        "proanthocyanins",
        "color_intensity",
        "hue",
        "od280/od315_of_diluted_wines",
        "proline",
    ],
}
_CLASSIFICATION_FILES = {  # each with the number of lines above its rows
    "breast_cancer": ("breast_cancer.csv", 1),
    "digits": ("digits.csv.gz", 0),
    "iris": ("iris.csv", 1),
    "wine": ("wine_data.csv", 1),
}


def _bundled(spec: DataSpec, name: str) -> Source:
    """What `load_NAME(as_frame=True)` gives, without the second that importing sklearn takes."""
    package = find_spec("sklearn")
    if package is None or package.origin is None:
        raise InputError("`dataset` needs scikit-learn. Install it, or name a file with `path`.")
    folder = Path(package.origin).parent / "datasets" / "data"
    targets: tuple[str, ...] = ("target",)
    task: Task = "regression"
    if name == "diabetes":
        x = np.loadtxt(folder / "diabetes_data_raw.csv.gz")
        x = (x - x.mean(axis=0)) / x.std(axis=0) / len(x) ** 0.5
        matrix = np.column_stack([x, np.loadtxt(folder / "diabetes_target.csv.gz")])
    elif name == "linnerud":
        targets = ("Weight", "Waist", "Pulse")
        files = ("linnerud_exercise.csv", "linnerud_physiological.csv")
        matrix = np.hstack([np.loadtxt(folder / file, skiprows=1) for file in files])
    else:
        task = "classification"
        file, skip = _CLASSIFICATION_FILES[name]
        matrix = np.loadtxt(folder / file, delimiter=",", skiprows=skip)
    return Source(_table(spec, name, [*_FEATURES[name], *targets], matrix), targets, task)
