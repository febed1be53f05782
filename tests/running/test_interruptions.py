"""Signals, kills, time limits and rival sweeps leave every point in the store once."""

import json
import signal
import sqlite3
import subprocess
import time
from contextlib import closing, suppress

import pytest

import sweeps
from tests.support import SWEEP, runs, sweep_json, write_grid

SLOW = "{seed: {from: 0, to: 639}, hidden: 16, epochs: 600}"
FEW_POINTS = {"curve_points": 2}


def start(*arguments):
    command = [*SWEEP, "run", *map(str, arguments)]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def stored_count():
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect("file:mlflow.db?mode=ro", uri=True)) as db,
    ):
        return db.execute("SELECT count(*) FROM tags WHERE value = 'trial'").fetchone()[0]
    return 0


def wait_for_more_than(count, process):
    while stored_count() <= count:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.02)


def assert_each_point_once(count):
    found = runs()
    assert sorted(int(run.data.params["seed"]) for run in found) == [*range(count)]
    assert {run.info.status for run in found} == {"FINISHED"}


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_signal_keeps_what_was_finished(number, code):
    grid = write_grid(SLOW, tracking=FEW_POINTS)
    process = start(grid, "--workers", 1)
    wait_for_more_than(0, process)
    process.send_signal(number)
    _, errors = process.communicate(timeout=60)
    assert process.returncode == code
    assert "Traceback" not in errors
    kept = stored_count()
    assert 0 < kept < 640
    outcome = sweeps.run(grid, ray=False)
    assert (outcome.reused, outcome.trained) == (kept, 640 - kept)
    assert_each_point_once(640)


def test_kills_at_many_moments_lose_and_double_nothing():
    grid = write_grid("{seed: {from: 0, to: 999}, hidden: 16, epochs: 100}")
    for delay in (0.3, 0.45, 0.6, 0.8, 1.0, 1.3):
        process = start(grid, "--no-ray")
        time.sleep(delay)
        process.kill()
        process.communicate()
    kept = stored_count()
    assert sweeps.run(grid, ray=False).trained == 1000 - kept
    assert_each_point_once(1000)
    with closing(sqlite3.connect("mlflow.db")) as db:
        query = "SELECT count(*) FROM metrics WHERE key IN ('loss', 'val_loss')"
        query += " AND run_uuid IN (SELECT run_uuid FROM tags WHERE value = 'trial')"
        assert db.execute(query).fetchone()[0] == 1000 * 2 * 101
    assert len(runs("summary")) >= 1


def test_two_sweeps_start_at_once_on_a_store_that_does_not_exist():
    grid = write_grid("{seed: {from: 0, to: 299}, hidden: 4}")
    processes = [start(grid, "--json") for _ in range(2)]
    outputs = [process.communicate(timeout=120) for process in processes]
    assert [process.returncode for process in processes] == [0, 0], outputs
    first, second = (json.loads(output)["best"] for output, _ in outputs)
    assert first == second
    assert_each_point_once(300)
    with closing(sqlite3.connect("mlflow.db")) as db:
        assert db.execute("SELECT count(*) FROM experiments WHERE name = 'grid'").fetchone() == (1,)


def test_a_time_limit_ends_cleanly_with_the_best_so_far():
    grid = write_grid(
        "{alpha: {from: 0.001, to: 0.1, count: 5000}, seed: [0, 1], hidden: 16, epochs: 2000}",
        tracking=FEW_POINTS,
    )
    sweeps.run(write_grid({"hidden": 16, "epochs": 1}, file="warm.yaml"), ray=False)
    printed = sweep_json("run", grid, "--no-ray", "--time-limit", "4s")
    assert 0 < printed["trained"] == len(runs()) < printed["planned"]
    assert printed["best"]["score"] < printed["baseline"]
    assert "no result yet" in printed["notes"][0]


@pytest.mark.parametrize("method", ["halving", "tpe"])
def test_a_killed_search_resumes_to_the_same_winner(method):
    space = "{alpha: {from: 1e-4, to: 10, log: true}, seed: [0, 1], hidden: 16, epochs: 800}"
    grid = write_grid(space, search={"method": method, "trials": 64}, tracking=FEW_POINTS)
    process = start(grid, "--no-ray")
    wait_for_more_than(0, process)
    process.kill()
    process.communicate()
    resumed = sweeps.run(grid, ray=False)
    unbroken = sweeps.run(grid, ray=False, tracking_uri="sqlite:///unbroken.db")
    assert 0 < resumed.reused < resumed.planned == unbroken.planned
    assert resumed.best[1:] == unbroken.best[1:]
