"""The grid file that `sweep init` writes."""

import csv
import resource
from pathlib import Path

import numpy as np
import pytest
from ruamel.yaml import YAML

from gdbase.errors import InputError
from sweeps.grid.spec import read_grid
from sweeps.grid.starter import starter_of, write_starter
from sweeps.running.sweep import open_sweep
from sweeps.table.dataset import load
from sweeps.table.sources import open_source
from sweeps.table.spec import DataSpec
from tests.support import run_grid
from tests.table.support import PENGUINS, columns_text, noise, write

X = noise(60)


def starter(content, target="y", task=None, **settings):
    path = write_starter(write(content), [target], None, task, settings)
    open_sweep(read_grid(path))
    return YAML(typ="safe").load(path)


def test_init_then_run_gives_a_good_model():
    summary = run_grid(write_starter(PENGUINS, ["species"], None, None)).to_json()
    assert summary["failed"] == 0 and summary["ensemble"]["score"] < 0.1  # guessing scores 1.05


def test_it_never_overwrites():
    write("mine", "penguins.yaml")
    with pytest.raises(InputError, match="exists"):
        write_starter(PENGUINS, ["species"], None, None)
    assert Path("penguins.yaml").read_text() == "mine"


@pytest.mark.parametrize("room", [0, 100])
def test_a_write_that_runs_out_of_room_leaves_no_file(room):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        with pytest.raises(InputError, match="can't be written"):
            write_starter(PENGUINS, ["species"], None, None)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not Path("penguins.yaml").exists()
    assert write_starter(PENGUINS, ["species"], None, None).exists()


def test_the_table_is_found_from_another_folder():
    Path("grids").mkdir()
    table = write(columns_text(x=X, y=noise(60, 1)), "~ my: table.csv")
    for output in ("grids/g.yaml", "g.yaml"):
        grid = read_grid(write_starter(table, ["-1"], Path(output), None))
        assert load(grid.spec.data, grid.folder).rows == 60


@pytest.mark.parametrize(
    "name",
    ["on", "null", "2024", "1e3", "a: b # c", "=1+1", "*x", '"q\\', "größe 📏", "\x7f\u200d"],
)
def test_any_column_name_survives(name):
    with open("table.csv", "w", encoding="utf-8", newline="") as file:
        rows = ((f"t{n}", x, x / 3) for n, x in enumerate(X))
        csv.writer(file).writerows([(f"[{name}]", "x", name), *rows])
    data = starter(Path("table.csv").read_bytes(), name)["data"]
    assert (data["target"], data["drop"]) == (name, [f"[{name}]"])


def test_ids_and_free_text_are_dropped():
    tickets = [f"PC {n} B" if n % 3 == 0 else 1000 + n for n in range(60)]
    content = columns_text(name=[f"n{n}" for n in range(60)], ticket=tickets, x=X, y="ab" * 30)
    assert starter(content)["data"]["drop"] == ["name", "ticket"]


def test_codes_become_classes_with_a_comment():
    assert starter(columns_text(x=X, y=[1, 2, 3] * 20))["data"]["task"] == "classification"
    assert "CHECK" in Path("table.yaml").read_text()


def test_other_whole_numbers_need_a_task():
    content = columns_text(x=X, y=[10, 25, 70] * 20)
    with pytest.raises(InputError, match="task"):
        starter(content)
    assert not Path("table.yaml").exists()
    assert starter(content, task="regression")["data"]["task"] == "regression"


def test_given_keys_are_used_and_written():
    content = columns_text(größe=X, y=noise(60, 1)).encode("cp1252")
    with pytest.raises(InputError, match=r"`encoding`.*--set"):
        starter(content)
    with pytest.raises(InputError, match=r"data\.encodng"):
        starter(content, encodng="cp1252")
    assert starter(content, encoding="cp1252")["data"]["encoding"] == "cp1252"


@pytest.mark.parametrize(
    ("rows", "columns", "folds", "bins"),
    [(4, 10, 4, 32), (500, 10, 10, 32), (200, 800, 5, 0), (400_000, 10, 3, 10)],
)
def test_the_plan_follows_the_size_of_the_table(rows, columns, folds, bins):
    values = np.random.default_rng(0).normal(size=(rows, 1 + columns))
    np.savez("t.npz", x=values[:, 1:], y=values[:, 0])
    path = write_starter(Path("t.npz"), ["y"], None, None)
    document = YAML(typ="safe").load(path)
    assert document["data"] == {"path": "t.npz", "target": "y", "folds": folds}
    assert document["ensemble"] and document["grid"][0]["bins"] == bins
    assert len(path.read_text().splitlines()) < 40
    assert (document["grid"][0]["epochs"] <= 10) == (rows > 100_000)
    open_sweep(read_grid(path))


@pytest.mark.parametrize("given", [{}, {"validation": 0}, {"test": 0.3}])
def test_the_starter_as_values_is_the_file_even_for_a_tiny_table(given):
    written = starter(columns_text(x=X[:10], y="aaaaaabbbc"), **given)
    data = {"path": written["data"]["path"], "target": "y", **given}
    assert starter_of(open_source(DataSpec(**data), Path()), data) == written
    assert run_grid("table.yaml").failed == 0
