"""Write small tables and load them."""

from pathlib import Path

import numpy as np
import pytest

from gdbase.errors import InputError
from sweeps.table.dataset import load
from sweeps.table.spec import DataSpec

PENGUINS = Path(__file__).parents[2] / "examples" / "penguins.csv"


def penguin_rows():
    return [line.split(",") for line in PENGUINS.read_text().splitlines()]


def csv_text(rows, delimiter=","):
    return "".join(delimiter.join(map(str, row)) + "\n" for row in rows)


def columns_text(**columns):
    return csv_text([list(columns), *zip(*columns.values(), strict=True)])


def write(content, name="table.csv"):
    """Write bytes, or text as UTF-8 with its line ends untouched, into the working folder."""
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return Path(name)


def load_file(path, target=-1, **keys):
    return load(DataSpec(path=str(path), target=target, **keys), Path.cwd())


def load_text(content, target=-1, **keys):
    return load_file(write(content), target, **keys)


def refusal(content, target=-1, **keys):
    with pytest.raises(InputError) as raised:
        load_text(content, target, **keys)
    return str(raised.value)


def raw_inputs(content, **keys):
    """The encoded inputs of all rows, unscaled."""
    dataset = load_text(content, validation=0, standardize=False, **keys)
    return dataset.split(0, "linear", "float64").x


def noise(count, seed=0):
    return np.random.default_rng(seed).normal(size=count).round(4).tolist()
