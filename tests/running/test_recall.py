"""Reading commands find the right sweep, and damage is repaired rather than used."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
from typer.testing import CliRunner

import sweeps
from sweeps.cli.commands import app
from sweeps.search import tpe
from tests.support import DIABETES, EXAMPLES, PENGUINS, run_grid, runs, weights, write_grid

LOCAL = {"path": "t.csv", "target": "progression"}


def command(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def best(*arguments):
    return json.loads(command("best", "grid.yaml", "--json", *arguments).stdout)


def predicted(*arguments):
    return command("predict", "grid.yaml", *arguments).stdout


def file_of(run_id, name):
    return next(Path().glob(f"**/{run_id}/artifacts/**/{name}"))


def append_a_row():
    lines = Path("t.csv").read_text().splitlines(keepends=True)
    Path("t.csv").write_text("".join(lines + lines[-1:]))


def zero_the_weights(path):
    content = path.read_bytes()
    header = 8 + int.from_bytes(content[:8], "little")
    path.write_bytes(content[:header].ljust(len(content), b"\0"))


def as_format_1(path):
    content = path.read_bytes()
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    description = json.loads(header["__metadata__"]["gdsweep"])
    old = {name: description[name] for name in ("activation", "output", "encoding")}
    metadata = {"gdsweep": json.dumps({"format": 1} | old)}
    path.write_bytes(safetensors.numpy.save(safetensors.numpy.load(content), metadata))


def test_each_seed_has_its_own_row_order_unless_one_is_given():
    def orders(name, **more):
        run_grid(write_grid({"seed": [0, 5], "epochs": 1, **more}, name=name))
        found = sorted(runs(experiment=name), key=lambda run: run.info.run_name)
        return [run.data.params["shuffle_seed"] for run in found], found

    assert orders("given", shuffle_seed=3)[0] == ["3", "3"]
    assert orders("own")[0] == ["0", "5"]
    _, zeros = orders("zeros", init="zeros")
    assert [run.info.run_name for run in zeros] == ["shuffle_seed=0", "shuffle_seed=5"]
    first, second = (weights(run.info.run_id)["layers.0.weight"] for run in zeros)
    assert not np.array_equal(first, second)


@pytest.mark.parametrize("more", [{}, {"search": {"method": "halving"}}])
def test_a_sweep_whose_seeds_shared_one_order_is_read_whole(more):
    grid = {"alpha": [0.01, 0.1, 0.03], "seed": [0, 1, 2], "epochs": 16}
    data = DIABETES | {"folds": 2}
    first = run_grid(write_grid(grid | {"shuffle_seed": 0}, data, **more))
    write_grid(grid, data, **more)
    printed = best()
    assert printed["best"]["run_id"] == first.best.run_id
    assert printed["reused"] == printed["planned"] == first.planned
    assert run_grid("grid.yaml").trained > 0
    assert best()["best"]["score"] != first.best.score


def test_the_last_sweep_is_that_of_the_grid_as_it_is_now_given():
    shutil.copy(EXAMPLES / "diabetes.csv", "t.csv")
    shutil.copy("t.csv", "new.csv")
    narrow = "data.features=[sex]"
    full = run_grid(write_grid({"epochs": 5}, LOCAL))
    expected = predicted("new.csv")
    one_column = sweeps.run("grid.yaml", overrides=[narrow], ray=False)
    sweeps.run("grid.yaml", overrides=["data.split_seed=1"], ray=False)
    sweeps.run("grid.yaml", overrides=["grid.alpha=0.1"], ray=False)
    append_a_row()
    assert best()["best"]["run_id"] == full.best.run_id
    assert best("--set", narrow)["best"]["run_id"] == one_column.best.run_id
    assert predicted("new.csv") == expected
    with pytest.raises(sweeps.InputError, match="no runs of this grid"):
        best("--set", "data.features=[bmi]")
    Path("t.csv").unlink()
    assert predicted("new.csv") == expected


def test_a_table_that_changes_back_makes_its_sweep_the_last_again():
    shutil.copy(EXAMPLES / "diabetes.csv", "t.csv")
    first = run_grid(write_grid({"epochs": 5}, LOCAL))
    append_a_row()
    run_grid("grid.yaml")
    shutil.copy(EXAMPLES / "diabetes.csv", "t.csv")
    assert run_grid("grid.yaml").trained == 0
    append_a_row()
    append_a_row()
    assert best()["best"]["run_id"] == first.best.run_id


def test_reading_commands_change_nothing():
    def dump():
        with closing(sqlite3.connect("mlflow.db")) as db:
            return [*db.iterdump()]

    run_grid(write_grid({"alpha": [0.01, 0.1], "epochs": 2}))
    before = dump()
    best("--set", "rank_by=val_r2")
    command("report", "grid.yaml")
    command("export", "grid.yaml", "-o", "m.safetensors")
    predicted(DIABETES["path"])
    assert dump() == before


def test_reading_a_search_never_replays_its_sampler(monkeypatch):
    grid = {"alpha": {"from": 1e-3, "to": 0.1, "log": True}, "hidden": [[], [2]], "epochs": 2}
    first = run_grid(write_grid(grid, search={"method": "tpe", "trials": 20}))
    monkeypatch.setattr(tpe, "_study", None)
    printed = best()
    assert (printed["best"]["run_id"], printed["planned"]) == (first.best.run_id, first.planned)
    assert run_grid("grid.yaml").best == first.best


@pytest.mark.parametrize("split", [{"test": 0.2}, {"folds": 2}])
@pytest.mark.parametrize(
    "harms",
    [
        [zero_the_weights],
        [as_format_1, zero_the_weights],
        [lambda path: path.write_bytes(b"")],
        [Path.unlink],
    ],
)
def test_damaged_weights_are_never_used_and_train_again(split, harms):
    first = run_grid(write_grid({"alpha": [0.01, 0.3], "epochs": 5}, PENGUINS | split))
    expected = predicted(PENGUINS["path"], "--probabilities")
    for harm in harms:
        assert predicted(PENGUINS["path"], "--probabilities") == expected
        harm(file_of(first.best.run_id, "weights.safetensors"))
    with pytest.raises(sweeps.InputError, match=f"{first.best.run_id}.*`sweep run`"):
        predicted(PENGUINS["path"])
    second = run_grid("grid.yaml")
    assert second.best.run_id != first.best.run_id
    assert second.best[1:] == first.best[1:]
    assert predicted(PENGUINS["path"], "--probabilities") == expected


def test_a_sweep_notices_damage_by_itself():
    first = run_grid(write_grid({"alpha": [0.01, 0.3], "epochs": 5}, PENGUINS | {"test": 0.2}))
    zero_the_weights(file_of(first.best.run_id, "weights.safetensors"))
    second = run_grid("grid.yaml")
    assert (second.trained, second.best[1:]) == (1, first.best[1:])


def test_damage_found_in_any_run_is_repaired_by_the_next_sweep():
    run_grid(write_grid({"alpha": [1e-6, 0.1], "epochs": 5}))
    (loser,) = runs(where="metrics.alpha < 0.01")
    zero_the_weights(file_of(loser.info.run_id, "weights.safetensors"))
    with pytest.raises(sweeps.InputError, match=loser.info.run_id):
        predicted(DIABETES["path"], "--run", loser.info.run_id)
    assert run_grid("grid.yaml").trained == 1


@pytest.mark.parametrize("name", ["sweep.json", "grid.yaml", "report.html", "leaderboard.csv"])
@pytest.mark.parametrize("size", [0, 100])
def test_a_damaged_summary_is_written_again(name, size):
    first = run_grid(write_grid({"epochs": 2}))
    (damaged,) = runs("summary")
    file_of(damaged.info.run_id, name).write_bytes(bytes(size))
    assert best()["best"]["run_id"] == first.best.run_id
    run_grid("grid.yaml")
    (whole,) = runs("summary")
    assert file_of(whole.info.run_id, name).read_bytes().strip(b"\0")
