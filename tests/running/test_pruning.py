"""`sweep prune` and `sweep list`."""

import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import sweeps
from sweeps.running.inventory import holdings
from tests.support import EXAMPLES, client, run_grid, runs, sweep, sweep_json, weights, write_grid

TABLE = EXAMPLES / "diabetes.csv"
GRID = {"alpha": {"from": 1e-4, "to": 0.03, "count": 6, "log": True}, "epochs": 9, "seed": [0, 1]}
# Dies on the given statement or file removal, as a kill would.
DYING = """
import os, shutil, sys
from sweeps.cli import main
from sweeps.tracking.sql import sqlite, upkeep
upkeep.IDS_AT_ONCE, point, left = 4, sys.argv.pop(), int(sys.argv.pop())
def dying(function):
    def call(*arguments, **named):
        global left
        left -= point in f"{function.__name__} {arguments[1:2]}"
        return function(*arguments, **named) if left else os._exit(9)
    return call
sqlite.SqliteConnection.query = dying(sqlite.SqliteConnection.query)
shutil.rmtree = dying(shutil.rmtree)
main()
"""


def disk():
    return sum(512 * path.lstat().st_blocks for path in Path().rglob("*"))


def standing(outcome):
    return [(e.setting.identity, e.score, e.error, e.tied) for e in outcome.leaderboard.entries]


def whole():
    return {path.parts[2] for path in Path("mlruns").glob("1/*/artifacts/model")}


def test_it_gives_back_most_of_the_disk_and_changes_no_answer():
    alpha = {"from": 1e-4, "to": 0.03, "count": 20, "log": True}
    before = run_grid(write_grid({"alpha": alpha, "batch_size": "full", "seed": [*range(24)]}))
    predicted, used = sweep("predict", "grid.yaml", TABLE).stdout, disk()
    [holding] = holdings("sqlite:///mlflow.db", None)
    assert holding.disk_bytes == pytest.approx(used, rel=0.25)

    assert (
        "Would prune the curves and weights of 456 runs"
        in sweep("prune", "grid.yaml", "--keep", 1).stdout
    )
    assert disk() == used
    sweep("prune", "grid.yaml", "--keep", 1, "--yes")
    assert disk() < 0.3 * used
    assert whole() == {run.run_id for entry in before.leaderboard.entries[:1] for run in entry.runs}
    assert standing(sweeps.load("grid.yaml")) == standing(before)
    assert sweep("predict", "grid.yaml", TABLE).stdout == predicted
    again = run_grid("grid.yaml")
    assert (again.trained, again.link, len(again.runs())) == (0, before.link, 480)
    assert again.curves().run_id.nunique() == 24 and "Loss curves" in again._repr_html_()


def test_models_in_use_are_spared_and_a_copy_leaves_its_original_alone(monkeypatch):
    Path("original").mkdir()
    monkeypatch.chdir("original")
    entries = run_grid(write_grid(GRID)).leaderboard.entries
    other = run_grid(write_grid(GRID | {"alpha": 1e-4}, file="other.yaml", name="grid")).best.run_id
    registered = entries[2].runs[0].run_id
    client().create_registered_model("by-hand")
    client().create_model_version("by-hand", f"runs:/{registered}/model")
    every = whole()
    shutil.copytree(".", "../copy")
    assert "2 runs." in sweep("prune", "grid.yaml", "--keep=1", "--yes", cwd="../copy").stdout
    assert whole() == every
    monkeypatch.chdir("../copy")
    assert whole() == {other, registered, *(run.run_id for run in entries[0].runs)}


@pytest.mark.parametrize("change", [{"grid.alpha": [1e-4, 3e-4]}, {"ensemble": True}])
def test_a_pruned_run_trains_again_once_it_is_needed(change):
    path = write_grid(GRID | {"alpha": [1e-4, 3e-4, 0.003, 0.01]})
    run_grid(path)
    sweep("prune", path, "--keep=1", "--yes")
    if "grid.alpha" in change:
        read = sweeps.load(path, overrides=change)
        assert read.best is None and "were pruned" in " ".join(read.leaderboard.notes)
        with pytest.raises(sweeps.InputError, match="pruned"):
            read.model()
    ours, fresh = (
        sweeps.run(path, overrides=change, ray=False, tracking_uri=f"sqlite:///{store}")
        for store in ("mlflow.db", "fresh/mlflow.db")
    )
    assert standing(ours) == standing(fresh) and ours.trained
    assert ours.predict(rows := pd.read_csv(TABLE)).equals(fresh.predict(rows))


def test_a_kill_at_any_point_leaves_a_store_that_opens_with_its_model_whole():
    sweeps.run(write_grid(GRID), overrides={"grid.seed": 0}, ray=False)
    before = run_grid("grid.yaml")
    points = [("DELETE FROM tags", 1), ("DELETE FROM metrics", 4), ("rmtree", 6), ("VACUUM", 1)]
    for point, count in points:
        command = [sys.executable, "-c", DYING, "prune", "grid.yaml", "--keep=1", "--yes"]
        assert subprocess.run([*command, str(count), point]).returncode == 9
        assert standing(sweeps.load("grid.yaml")) == standing(before)
        assert weights(before.best.run_id)
        assert whole() >= {r.info.run_id for r in runs() if "sweep.pruned" not in r.data.tags}
    assert (len(whole()), len(runs("setting")), run_grid("grid.yaml").trained) == (2, 6, 0)


def test_list_shows_each_sweep_and_creates_nothing():
    assert "holds no sweeps" in sweep("list").stdout
    assert not [*Path().iterdir()]
    first = run_grid(write_grid(GRID))
    run_grid(write_grid({"alpha": 1e9}, file="wild.yaml"))
    wild, tame = sweep_json("list")["sweeps"]
    assert (wild["experiment"], wild["runs"], wild["score"]) == ("wild", 1, None)
    assert (tame["runs"], tame["score"], tame["run_id"]) == (
        12,
        first.best.score,
        first.best.run_id,
    )
    assert (tame["table"], tame["targets"]) == (str(TABLE), ["progression"])
    assert f"alpha={first.best.params['alpha']}" in sweep("list").stdout.splitlines()[2]
