"""Whole `sweep run` commands while the store fails. Each ends as an undisturbed sweep does."""

import json
import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest
from mlflow import MlflowClient

import sweeps
from gdbase.errors import ServiceError
from sweeps.tracking.connect import open_store
from sweeps.tracking.store import KIND_TAG
from tests.support import write_grid
from tests.tracking import services
from tests.tracking.runs import WEIGHTS, keys_in, make_run

RUNS = 16
GRID = """
name: {name}
data: {{inputs: [[0, 0], [0, 1], [1, 0], [1, 1]], targets: [[0], [1], [1], [0]]}}
grid: {{alpha: [0.05, 0.1], seed: {{from: 0, to: 3}}, hidden: [[], [2]], epochs: 20}}
tracking: {{artifacts: files}}
"""
# `sweep`, held after its checks and before its first write until the test has broken something.
HELD_SWEEP = """
import sys
from sweeps.cli import main
from sweeps.tracking import connect
from sweeps.tracking import recorder

def held(store, runs):
    connect._LazyStore.write = write
    print("ready to write", file=sys.stderr, flush=True)
    exec(input())
    return write(store, runs)

write, connect._LazyStore.write = connect._LazyStore.write, held
main()
"""


def start(folder, uri, name, command=services.SWEEP):
    (folder / "grid.yaml").write_text(GRID.format(name=name))
    return subprocess.Popen(
        [*command, "run", "grid.yaml", "--no-ray", "--json", "--tracking-uri", uri],
        cwd=folder,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def start_held(folder, uri, name):
    sweep = start(folder, uri, name, [sys.executable, "-c", HELD_SWEEP])
    await_line(sweep, "ready to write")
    return sweep


def release(sweep, code=""):
    print(code, file=sweep.stdin, flush=True)


def await_line(sweep, text):
    seen = ""
    while text not in seen:
        line = sweep.stderr.readline()
        assert line, seen
        seen += line
    assert "s3cret" not in seen


def finish(sweep, code=0):
    """Return the JSON summary, or the error message."""
    out, err = sweep.communicate(timeout=100)
    assert sweep.returncode == code, err
    assert "s3cret" not in out + err and "Traceback" not in err
    return err if code else json.loads(out)


def results(uri, name):
    store = open_store(uri, name)
    trials = store.find({KIND_TAG: "trial"}, ["train_rmse"])
    assert keys_in(store) == sorted(store.find({}, []))  # no run doubled, and none half done
    return {
        key: (run.metrics["train_rmse"], store.read_file(run.run_id, WEIGHTS))
        for key, run in trials.items()
    }


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    assert finish(start(folder, f"sqlite:///{folder}/mlflow.db", "e"))["trained"] == RUNS
    return results(f"sqlite:///{folder}/mlflow.db", "e")


def test_the_server_is_down_for_a_while(ours, tmp_path, undisturbed):
    """One sweep waits for it. Another gives up, and its rerun has nothing to train."""
    patient, hasty = (start_held(tmp_path, ours.url, name) for name in ("patient", "hasty"))
    ours.kill()
    release(hasty, "recorder.PATIENCE_SECONDS = 0")
    assert f"{RUNS} finished runs are waiting" in finish(hasty, 1)
    release(patient, "recorder.PATIENCE_SECONDS = 100")
    await_line(patient, "until the store answers again")

    ours.start().ready()
    assert finish(patient)["trained"] == RUNS
    assert finish(start(tmp_path, ours.url, "hasty"))["reused"] == RUNS
    assert results(ours.url, "patient") == results(ours.url, "hasty") == undisturbed


def test_postgres_restarts(postgres, postgres_uri, tmp_path, undisturbed):
    sweep = start_held(tmp_path, postgres_uri, "restart")
    postgres.stop()
    release(sweep)
    await_line(sweep, "until the store answers again")
    postgres.start()
    finish(sweep)
    assert results(postgres_uri, "restart") == undisturbed


def test_the_disk_is_full(tmp_path, sqlite_uri, undisturbed):
    """No file may pass 20 kB, which fails the database and the spool alike."""
    sweep = start_held(tmp_path, sqlite_uri, "e")
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))"
    release(sweep, f"{limit}; recorder.PATIENCE_SECONDS = 0.5")
    assert "free space" in finish(sweep, 1)
    with closing(sqlite3.connect(tmp_path / "mlflow.db")) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    finish(start(tmp_path, sqlite_uri, "e"))
    assert results(sqlite_uri, "e") == undisturbed


@pytest.mark.parametrize("way", ["postgres_uri", "ours", "stock"])
def test_two_drivers_on_one_grid(way, request, tmp_path, undisturbed):
    place = request.getfixturevalue(way)
    uri = getattr(place, "url", place)
    drivers = [start_held(tmp_path, uri, "two") for _ in range(2)]
    for sweep in drivers:
        release(sweep)
    first, second = (finish(sweep)["best"] for sweep in drivers)
    assert (first["params"], first["score"]) == (second["params"], second["score"])
    assert results(uri, "two") == undisturbed


def test_the_driver_is_killed_while_writing_to_a_stock_server(stock, tmp_path, undisturbed):
    sweep = start_held(tmp_path, stock.url, "killed")
    release(sweep)
    while None not in keys_in(open_store(stock.url, "killed")):
        assert sweep.poll() is None
        time.sleep(0.02)
    sweep.kill()
    sweep.communicate()
    finish(start(tmp_path, stock.url, "killed"))
    assert results(stock.url, "killed") == undisturbed


def test_a_time_limit_leaves_a_stock_servers_backlog_on_disk(stock, monkeypatch):
    monkeypatch.setattr("sweeps.tracking.recorder._LEAVING_SECONDS", 0.5)
    grid = write_grid({"alpha": 0.01, "epochs": 1, "seed": {"from": 1, "to": 2000}}, name="limited")
    sweeps.run(grid, ray=False, overrides=["grid.seed=1"], tracking_uri=stock.url)  # warms up
    warnings = []
    outcome = sweeps.run(
        grid, ray=False, tracking_uri=stock.url, time_limit=3, on_warning=warnings.append
    )
    assert any("The time is up" in warning and "waiting" in warning for warning in warnings)
    assert outcome.trained < len(open_store(stock.url, "limited").find({}, [])) < 2000


def test_plain_mlflow_ui_opens_a_store_from_the_bulk_writer(stock):
    store = open_store(stock.url, "earlier")
    [run] = store.find({}, []).values()
    assert len(store.read_file(run.run_id, WEIGHTS)) == 900


def test_the_bulk_writer_keeps_files_at_a_remote_location(stock, sqlite_uri):
    store = open_store(sqlite_uri, "e", f"{stock.url}/api/2.0/mlflow-artifacts/artifacts/remote")
    [run_id] = store.write([make_run(0)])
    kept = stock.folder / "mlartifacts/remote/1" / run_id / "artifacts" / WEIGHTS
    assert kept.read_bytes() == store.read_file(run_id, WEIGHTS) == make_run(0).files[WEIGHTS]


@pytest.mark.parametrize(
    ("scheme", "cause"), [("http", "Can't reach"), ("postgresql", "Connection refused")]
)
def test_a_dead_address_is_reported(scheme, cause, tmp_path):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        uri = f"{scheme}://me:s3cret@127.0.0.1:{closed.getsockname()[1]}/mlflow"
        assert cause in finish(start(tmp_path, uri, "e"), 1)


def test_a_silent_server_is_given_up_on(monkeypatch):
    monkeypatch.setattr("sweeps.tracking.routed.CONNECT_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        store = open_store(f"http://127.0.0.1:{silent.getsockname()[1]}", "e")
        with pytest.raises(ServiceError, match="doesn't answer in time"):
            store.prepare()


def test_a_wrong_database_password_is_reported(postgres_uri, tmp_path):
    wrong = postgres_uri.replace("word", "ward")
    assert "password authentication failed" in finish(start(tmp_path, wrong, "e"), 1)


def test_a_servers_unwritable_folder_is_reported_before_training(ours, stock, name):
    for server, served in ((ours, "mlruns"), (stock, "mlartifacts")):
        (server.folder / served).mkdir(exist_ok=True)
        (server.folder / served / "blocked").write_text("a file")
        MlflowClient(server.url).create_experiment(name, "mlflow-artifacts:/blocked/1")
        with pytest.raises(ServiceError, match="blocked"):
            open_store(server.url, name).prepare()


def test_an_unwritable_artifact_folder_is_reported_and_nothing_is_made(tmp_path, sqlite_uri):
    (tmp_path / "files").write_text("a file, where even root can't make a folder")
    assert "Can't write artifacts" in finish(start(tmp_path, sqlite_uri, "e"), 1)
    assert not (tmp_path / "mlflow.db").exists()
