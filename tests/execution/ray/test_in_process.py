"""The private Ray as a Python program meets it: warm between sweeps, and from several threads."""

import os
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

import sweeps
from gdbase.errors import ServiceError
from sweeps.execution.executor import Executor
from sweeps.execution.placement import Placement
from sweeps.execution.ray import connection
from tests.execution.ray.clusters import alive, family, program, title, wait_until
from tests.execution.sabotage.sitecustomize import HELD
from tests.execution.support import GRID, stored_trials, trials_of, write_grid


@pytest.fixture(autouse=True)
def cold():
    connection.stop_warm_ray()
    yield
    connection.stop_warm_ray()


def running():
    """Return the processes of our private Rays."""
    janitors = [p for p in psutil.Process().children() if "ray.relay" in title(p)]
    return [p for janitor in janitors for p in family(janitor)]


def test_a_warm_ray_serves_again_and_is_replaced_when_it_cannot(dataset, sabotage, monkeypatch):
    for name, value in sabotage.environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.syspath_prepend(sabotage.environment["PYTHONPATH"])

    def train(workers=1, batch_size=8, meanwhile=lambda: None):
        placement = Placement(workers=workers, keep_warm=True)
        trained = 0
        with Executor(dataset, placement, initial_weights=None, curve_points=10) as executor:
            for update in executor.run(trials_of(epochs=[2], seed=[0, 1], batch_size=[batch_size])):
                trained += len(update.trained)
                meanwhile()
        assert (trained, update.workers) == (2, workers)
        return [process for process in running() if program(process) == "gcs_server"]

    def interrupt():
        if sabotage.calls(HELD):
            raise KeyboardInterrupt

    [first] = train()
    sabotage.hold()
    with pytest.raises(KeyboardInterrupt):
        train(batch_size=HELD, meanwhile=interrupt)
    assert train() == [first], "its one core is free again"

    first.kill()
    wait_until(lambda: not running())
    [second] = train()
    monkeypatch.setattr(connection, "WARM_SECONDS", 2)
    [third] = train(workers=2)
    assert not alive(second)
    wait_until(lambda: not alive(third) and not running())


def test_two_threads_sweep_at_once_under_an_accented_temporary_folder(tmp_path, monkeypatch):
    def sweep(folder):
        grid = write_grid(folder, GRID)
        sweeps.run(grid, tracking_uri=f"sqlite:///{folder}/mlflow.db", workers=1)

    folders = [tmp_path / "a", tmp_path / "b"]
    with tempfile.TemporaryDirectory(prefix="é", dir="/tmp") as accented:
        monkeypatch.setenv("TMPDIR", accented)
        monkeypatch.setattr(tempfile, "tempdir", accented)
        with ThreadPoolExecutor(2) as threads:
            list(threads.map(sweep, folders))
        connection.stop_warm_ray()
        assert os.listdir(accented) == []
        one, other = map(stored_trials, folders)
    assert len(one) == 36
    assert one == other
    assert running() == []
    assert "ray" not in sys.modules or not sys.modules["ray"].is_initialized()


def test_a_callers_ray_that_is_shut_down_is_not_started_again(monkeypatch):
    import ray

    from sweeps.execution.ray.pool import RayPool

    monkeypatch.setattr(ray, "init", lambda: pytest.fail("Ray would start a default head"))
    pool = RayPool(None, may_grow=False)
    for call in (pool.cores, lambda: pool.share(1), lambda: pool.collect(0)):
        with pytest.raises(ServiceError, match="was shut down"):
            call()
