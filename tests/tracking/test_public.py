"""The public client's way in, here on a SQLite file with a column that we don't know."""

import sqlite3
from contextlib import closing

import pytest
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException

from gdbase.errors import ServiceError
from sweeps.tracking import public
from sweeps.tracking.connect import open_store
from sweeps.tracking.recorder import Recorder
from tests.tracking.runs import TRIALS, WEIGHTS, keys_in, keys_of, make_run, make_runs


@pytest.fixture
def reopen(tmp_path, sqlite_uri):
    open_store(sqlite_uri, "other").prepare()
    with closing(sqlite3.connect(tmp_path / "mlflow.db")) as connection:
        connection.execute("ALTER TABLE runs ADD COLUMN colour")
    assert isinstance(open_store(sqlite_uri, "e")._backend, public.PublicStore)
    return lambda: open_store(sqlite_uri, "e")


def test_the_slow_way_is_announced_with_its_cause(reopen):
    store, warnings = reopen(), []
    store.prepare()
    with Recorder(store, warnings.append):
        [warning] = warnings
    assert "runs.colour" in warning and "slower" in warning


def die_half_way(store, run, step="set_terminated"):
    def fail(*_, **__):
        raise MlflowException("gone")

    with pytest.MonkeyPatch.context() as patch, pytest.raises(ServiceError, match="gone"):
        patch.setattr(MlflowClient, step, fail)
        store.write([run])


@pytest.mark.parametrize("step", ["log_batch", "set_terminated"])
@pytest.mark.parametrize("same_sweep", [True, False])
def test_a_half_done_run_is_unseen_and_then_cleared(reopen, step, same_sweep):
    store, run = reopen(), make_run(0)
    die_half_way(store, run, step)
    assert (keys_in(store), store.find(TRIALS, [])) == ([None], {})

    [run_id] = (store if same_sweep else reopen()).write([run])
    assert keys_in(store) == [run.key]
    assert store.read_file(run_id, WEIGHTS) == run.files[WEIGHTS]


def test_a_run_that_nobody_finishes_is_cleared_only_when_old(reopen, monkeypatch):
    die_half_way(reopen(), make_run(0))
    reopen().prepare()
    assert keys_in(reopen()) == [None]

    later = public.now_ms() + public.ABANDONED_MS + 1
    monkeypatch.setattr(public, "now_ms", lambda: later)
    reopen().prepare()
    assert keys_in(reopen()) == []


@pytest.mark.parametrize("theirs", [0, 1], ids=["same key", "other key"])
def test_a_sweep_that_starts_meanwhile_does_no_harm(reopen, monkeypatch, theirs):
    finish = MlflowClient.set_terminated

    def let_another_in(*arguments):
        monkeypatch.undo()
        reopen().write([make_run(theirs)])
        finish(*arguments)

    monkeypatch.setattr(MlflowClient, "set_terminated", let_another_in)
    store, run = reopen(), make_run(0)
    [run_id] = store.write([run])
    assert store.find(TRIALS, [])[run.key].run_id == run_id
    assert keys_in(store) == keys_of(make_runs(theirs + 1))
