"""The recorder and its spool, on a real store that can be taken away."""

import threading
import time

import pytest

from gdbase.errors import InputError, ServiceError
from sweeps.tracking import recorder as recorder_module
from sweeps.tracking.connect import open_store
from sweeps.tracking.recorder import Recorder
from sweeps.tracking.spool import Spool, replay
from tests.tracking.runs import TRIALS, make_run, make_runs


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(recorder_module, "PATIENCE_SECONDS", 0.3)
    monkeypatch.setattr(recorder_module, "_RETRY_SECONDS", 0.02)
    monkeypatch.setattr(recorder_module, "_LINGER_SECONDS", 0.05)


@pytest.fixture
def store(sqlite_uri):
    store = open_store(sqlite_uri, "e")
    store.prepare()
    return store


def take_away(store):
    (store.folder / "mlflow.db").rename(store.folder / "away.db")


def bring_back(store):
    (store.folder / "away.db").rename(store.folder / "mlflow.db")


def ids_in(store):
    return {key: stored.run_id for key, stored in store.find(TRIALS, []).items()}


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_runs_are_written_without_a_flush(store):
    with Recorder(store, pytest.fail) as recorder:
        recorder.add(make_runs(3))
        wait_until(lambda: len(recorder.ids) == 3)
        recorder.add(make_runs(300, first=3))
    assert len(recorder.ids) == 303
    assert recorder.ids == ids_in(store)


def test_an_interrupt_writes_what_is_held(store):
    with pytest.raises(KeyboardInterrupt), Recorder(store, pytest.fail) as recorder:
        recorder.add(make_runs(200))
        raise KeyboardInterrupt
    assert len(ids_in(store)) == 200


def test_an_interrupt_does_not_wait_for_a_slow_store(store, monkeypatch):
    monkeypatch.setattr(recorder_module, "_LEAVING_SECONDS", 0)
    write = store.write
    monkeypatch.setattr(store, "write", lambda runs: time.sleep(0.3) or write(runs))
    warnings = []
    with pytest.raises(KeyboardInterrupt), Recorder(store, warnings.append) as recorder:
        recorder.add(make_runs(500))
        raise KeyboardInterrupt
    assert "waiting in" in warnings[0]
    assert replay(store) == 500 - len(recorder.ids) > 0
    assert len(ids_in(store)) == 500


def test_add_blocks_while_too_much_is_held(store, monkeypatch):
    monkeypatch.setattr(recorder_module, "_HELD_BYTES", 10_000)
    gate, write = threading.Event(), store.write
    monkeypatch.setattr(store, "write", lambda runs: gate.wait() and write(runs))
    with Recorder(store, pytest.fail) as recorder:
        adding = threading.Thread(target=recorder.add, args=[make_runs(10)])
        adding.start()
        adding.join(0.5)  # longer than the patience: a slow store is not one that is away
        blocked = adding.is_alive()
        gate.set()
        adding.join()
    assert blocked


def test_runs_wait_on_disk_until_the_store_returns(store, private_cache, monkeypatch):
    monkeypatch.setattr(recorder_module, "_HELD_BYTES", 10_000)
    warnings = []
    with Recorder(store, warnings.append) as recorder:
        take_away(store)
        for first in range(0, 300, 100):
            recorder.add(make_runs(100, first))
        assert replay(store) == 0  # a live sweep keeps its own
        bring_back(store)
        wait_until(lambda: len(recorder.ids) == 300)
    assert recorder.ids == ids_in(store)
    assert ["answers again." in warning for warning in warnings] == [True, True]
    assert list((private_cache / "spool").iterdir()) == []


def test_the_next_sweep_writes_what_was_left(store):
    take_away(store)
    with (
        pytest.raises(ServiceError, match="70 finished runs are waiting"),
        Recorder(store, print) as recorder,
    ):
        recorder.add(make_runs(70))
    with pytest.raises(ServiceError):
        replay(store)
    bring_back(store)
    assert replay(open_store(store.uri, "another experiment")) == 0
    assert (replay(store), replay(store), len(ids_in(store))) == (70, 0, 70)


def test_without_store_or_disk_runs_stay_in_memory(store, monkeypatch):
    def full(*_):
        raise OSError("No space left on device")

    monkeypatch.setattr(Spool, "push", full)
    take_away(store)
    with Recorder(store, print) as recorder:
        recorder.add(make_runs(5))
        with pytest.raises(ServiceError, match="5 finished runs could not be kept on disk"):
            recorder.flush()
        bring_back(store)
        wait_until(lambda: recorder.ids)
    assert len(ids_in(store)) == 5


def test_a_refusal_is_raised_and_does_not_block_the_next_sweep(store):
    with pytest.raises(InputError, match="not finite"), Recorder(store, print) as recorder:
        recorder.add([make_run(0, metrics={"x": float("inf")})])
    assert replay(store) == 0


def test_a_damaged_batch_is_dropped_and_a_newer_one_refused(store):
    spool = Spool.new(store)
    for number in range(3):
        spool.push([make_run(number)])
    spool.close()
    damaged, _, newer = sorted(spool.folder.glob("*.runs"))
    damaged.write_bytes(damaged.read_bytes()[:-1])
    newer.write_bytes(newer.read_bytes().replace(b"runs 1", b"runs 2", 1))
    with pytest.raises(InputError, match="Upgrade gdsweep"):
        replay(store)
    assert (list(ids_in(store)), newer.exists()) == ([make_run(1).key], True)


def test_a_batch_whose_end_was_zeroed_is_dropped_and_the_first_releases_is_read(store):
    spool = Spool.new(store)
    for number in range(2):
        spool.push([make_run(number)])
    spool.close()
    zeroed, old = sorted(spool.folder.glob("*.runs"))
    zeroed.write_bytes(zeroed.read_bytes()[:-100] + bytes(100))
    old.rename(old.with_stem(old.stem.partition("-")[0]))
    assert (replay(store), list(ids_in(store))) == (1, [make_run(1).key])
