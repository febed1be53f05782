"""A database or server that accepts connections and says nothing, or is merely slow."""

import signal
import threading
import time
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import psutil
import pytest

from gdbase.errors import ServiceError
from sweeps.tracking import recorder as recorder_module
from sweeps.tracking import watch
from sweeps.tracking.connect import open_store
from sweeps.tracking.recorder import Recorder
from sweeps.tracking.registry import Registry
from sweeps.tracking.spool import replay
from sweeps.tracking.sql import postgres as postgres_module
from tests.tracking.runs import TRIALS, keys_in, keys_of, make_runs
from tests.tracking.test_outages import RUNS, finish, release, start_held


@pytest.fixture(autouse=True)
def impatient(monkeypatch):
    monkeypatch.setattr(watch, "QUIET_SECONDS", 0.2)
    monkeypatch.setattr(recorder_module, "_RETRY_SECONDS", 0.05)
    monkeypatch.setattr(recorder_module, "_LEAVING_SECONDS", 0.2)


@pytest.fixture(params=["postgres", "ours"])
def peer(request):
    """Return a URI, and a context in which its server is stopped by SIGSTOP."""
    server = request.getfixturevalue(request.param)

    @contextmanager
    def frozen():
        parent = psutil.Process(server.pid)
        parent.suspend()
        processes = [parent, *parent.children(recursive=True)]
        signal_all(processes, signal.SIGSTOP)
        try:
            with pytest.MonkeyPatch.context() as patch:
                patch.setattr(watch, "_HEALTH_SECONDS", 0.3)
                patch.setitem(postgres_module._SETTINGS, "connect_timeout", "2")
                yield
        finally:
            signal_all(processes, signal.SIGCONT)

    return getattr(server, "url", None) or request.getfixturevalue("postgres_uri"), frozen


def signal_all(processes, number):
    for process in processes:
        with suppress(psutil.NoSuchProcess):
            process.send_signal(number)


def test_no_call_waits_for_ever_and_a_sweep_outlasts_the_silence(peer, name, tmp_path):
    uri, frozen = peer
    store = open_store(uri, name, str(tmp_path))
    store.prepare()
    registry, warned = Registry(store), threading.Event()
    assert (
        registry.champion("absent") is None
    )  # leaves a connection open, on which no timeout is set
    with Recorder(store, lambda _: warned.set()) as recorder, frozen():
        recorder.add(make_runs(200))
        with pytest.raises(ServiceError, match="time"):
            registry.champion("absent")
        assert warned.wait(60)
    assert keys_in(store) == keys_of(make_runs(200))


def test_a_busy_peer_is_waited_for(peer):
    assert (
        watch.Watch(open_store(peer[0], "e").destination.secret_uri).call(time.sleep, 0.5) is None
    )


def test_sigterm_spools_what_a_frozen_peer_has_not_taken(peer, tmp_path):
    uri, frozen = peer
    sweep = start_held(tmp_path, uri, "frozen")
    with frozen():
        # Left to itself it would wait for ever.
        release(sweep, "import sweeps.tracking.watch as w; w.QUIET_SECONDS = 1e6")
        sweep.terminate()
        assert "finished runs are waiting" in finish(sweep, 143)
    assert 0 < replay(open_store(uri, "frozen", str(tmp_path / "files"))) <= RUNS


def test_a_deadline_leaves_on_disk_what_a_slow_store_has_not_taken(sqlite_uri, monkeypatch):
    monkeypatch.setattr(recorder_module, "_HELD_BYTES", 10_000)
    store, gate, warnings = open_store(sqlite_uri, "e"), threading.Event(), []
    write = store.write
    monkeypatch.setattr(store, "write", lambda runs: gate.wait() and write(runs))
    with Recorder(store, warnings.append) as recorder:
        recorder.add(make_runs(300), time.monotonic())
        assert (recorder.flush(time.monotonic()), recorder.ids) == (False, {})
        gate.set()
        recorder.add(make_runs(1, first=300))  # a refit
    assert len(recorder.ids) == 1
    [warning] = warnings
    assert "300 finished runs are waiting" in warning

    clock = iter([0, 0, 0])
    fake = SimpleNamespace(monotonic=lambda: next(clock, 2), time_ns=time.time_ns)
    with monkeypatch.context() as patch:
        patch.setattr("sweeps.tracking.spool.time", fake)
        assert replay(store, 1) == 2 * store.fewest_runs
    assert replay(store) == 300 - 2 * store.fewest_runs
    assert len(store.find(TRIALS, [])) == 301
