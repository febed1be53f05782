"""Long runs: seen while they train, and continued afterwards."""

import subprocess
import sys
import time

import pytest
from numpy.testing import assert_array_equal

import gdengine
import sweeps
from sweeps.execution import packs
from tests.support import client, history, run_grid, runs, sweep, weights, write_grid

HURRIED = """
from sweeps.cli import main, progress
from sweeps.execution import executor
from sweeps.running import live
live.SHOWN_AFTER_MS, live._PAUSE_SECONDS = 300, 0.1
executor._SHORTEST_SLICE_SECONDS, progress.LINE_SECONDS = 0.2, 0
main()
"""
ENDLESS = {"alpha": [1e-4, 1e-3], "epochs": 1_000_000, "hidden": 16, "batch_size": 1}


def start(*arguments):
    command = [sys.executable, "-c", HURRIED, "run", "grid.yaml", "--no-ray", *arguments]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True)


def until(found):
    deadline = time.monotonic() + 90
    while not (result := found()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return result


def running():
    return client().search_runs(["1"], "attributes.status = 'RUNNING'")


@pytest.mark.parametrize("stop", ["kill", "terminate"])
def test_a_long_run_shows_while_it_trains_and_never_counts(stop):
    run_grid(write_grid({"epochs": 1}))
    write_grid(ENDLESS)
    with start() as training:
        try:
            assert any(
                "epoch " in line and "/1,000,000 val_loss" in line for line in training.stderr
            )
            until(lambda: len(running()) == 2)
            run = running()[0]
            assert run.info.run_name == f"alpha={run.data.params['alpha']}"
            seen = history(run.info.run_id, "val_loss")
            until(lambda: history(run.info.run_id, "val_loss").items() > seen.items())
        finally:
            getattr(training, stop)()
    if stop == "kill":
        best = sweep("best", "grid.yaml").stdout
        assert "In training when last seen: 2 runs. The lowest val_loss is" in best
        assert "none finished" in best
        sweep("predict", "grid.yaml", "table.csv", code=2)
        assert run_grid(write_grid(ENDLESS | {"epochs": 2})).trained == 2
    assert running() == []
    assert len(runs()) == 1 + 2 * (stop == "kill")


@pytest.mark.parametrize("more", [{}, {"patience": 3, "alpha": [0.001, 0.1]}])
def test_more_epochs_continue_a_long_run_with_the_same_bits(monkeypatch, tmp_path, more):
    grid = {"alpha": [0.001, 0.01], "hidden": 4, "optimizer": "adam", "decay": 0.01} | more
    monkeypatch.setattr("sweeps.execution.states.cache_folder", lambda name: tmp_path / name)
    (tmp_path / "ends").mkdir()
    fresh = run_grid(write_grid(grid | {"epochs": 30}, name="fresh"))
    assert not [*(tmp_path / "ends").iterdir()]  # short runs leave nothing

    monkeypatch.setattr(packs, "LONG_SECONDS", 0)
    run_grid(write_grid(grid | {"epochs": 10}))
    train, resumed = gdengine.train, []

    def watched(*arguments, resume, **options):
        resumed.extend(state and state.epoch for state in resume)
        return train(*arguments, resume=resume, **options)

    monkeypatch.setattr(gdengine, "train", watched)
    longer = sweeps.run("grid.yaml", overrides={"grid.epochs": 30}, ray=False)
    assert len(resumed) == 2 and all(resumed) and (more or resumed == [10, 10])
    for one, other in zip(fresh.leaderboard.entries, longer.leaderboard.entries, strict=True):
        [ours], [theirs] = one.runs, other.runs
        assert history(ours.run_id, "val_loss") == history(theirs.run_id, "val_loss")
        for name, tensor in weights(ours.run_id).items():
            assert_array_equal(tensor, weights(theirs.run_id)[name])
