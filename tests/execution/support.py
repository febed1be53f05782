"""Grids, running commands, and what a store holds according to MLflow's own client."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing, suppress
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gdengine import Config
from sweeps.planning.trials import Trial
from tests.execution.ray.clusters import kill_family, wait_until
from tests.execution.sabotage import sitecustomize
from tests.execution.sabotage.sitecustomize import HELD

GRID = {"alpha": [0.01, 0.1], "epochs": [3, 12], "seed": [0, 1, 2], "hidden": [[], [3], [4, 2]]}
# The second half can be held, which stops a sweep midway for as long as a test likes. Each pack
# looks long enough to get a task of its own, the first half so long that it goes first, but
# every run soon stops early.
_BRIEF = GRID | {"decay": 0.5, "patience": 2}
HOLDABLE = [
    _BRIEF | {"batch_size": 6, "epochs": [3, 400_000]},
    _BRIEF | {"batch_size": HELD, "epochs": [3, 20_000]},
]
HOLDABLE_RUNS = 72


def write_table(path, rows=60):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, 3))
    y = np.tanh(x @ [1.0, -2.0, 0.5]) + rng.normal(scale=0.1, size=rows)
    np.savetxt(path, np.column_stack([x, y]), delimiter=",", header="a,b,c,y", comments="")
    return path


def write_grid(folder, grid, **sections):
    """Write grid.yaml, and d.csv beside it."""
    folder.mkdir(parents=True, exist_ok=True)
    write_table(folder / "d.csv")
    document = {"data": {"path": "./d.csv", "target": "y"}, "grid": grid} | sections
    (folder / "grid.yaml").write_text(json.dumps(document))
    return folder / "grid.yaml"


class Call(NamedTuple):
    pid: int
    batch_size: str
    resumed_epoch: int


class Sabotage:
    """Controls and observes the training in processes that have `environment`."""

    def __init__(self, folder):
        folder.mkdir()
        self._folder = folder
        self.environment = {
            "SABOTAGE_FOLDER": str(folder),
            "PYTHONPATH": str(Path(sitecustomize.__file__).parent),
        }
        self.reset()

    def reset(self):
        self.release()
        (self._folder / "calls").write_text("")

    def hold(self):
        (self._folder / "hold").touch()

    def release(self):
        (self._folder / "hold").unlink(missing_ok=True)

    def calls(self, batch_size=None):
        lines = map(str.split, (self._folder / "calls").read_text().splitlines())
        calls = [Call(int(pid), size, int(epoch)) for pid, size, epoch in lines]
        return [call for call in calls if batch_size is None or call.batch_size == str(batch_size)]

    def await_held(self, count, seconds=60):
        """Return the pids of the processes that are held, once there are `count`."""
        wait_until(lambda: len(self.calls(HELD)) >= count, seconds)
        return [call.pid for call in self.calls(HELD)]


class Command:
    """`sweep run GRID --json`, started in `folder`. Use it as a context manager."""

    def __init__(self, folder, grid, *arguments, environment=None, as_json=True):
        self._out, self._err = folder / "stdout.txt", folder / "stderr.txt"
        command = [sys.executable, "-P", "-m", "sweeps", "run", grid, *arguments]
        with self._out.open("wb") as out, self._err.open("wb") as err:
            self.process = subprocess.Popen(
                [*map(str, command), *["--json"] * as_json],
                cwd=folder,
                env=os.environ | (environment or {}),
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                start_new_session=True,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.process.poll() is None:
            kill_family(self.process)

    @property
    def stdout(self):
        return self._out.read_text()

    @property
    def stderr(self):
        return self._err.read_text()

    def finish(self, code=0):
        """Wait for this exit code, and return the JSON document if there is one."""
        with self:
            assert self.process.wait(120) == code, self.stderr
        assert "Traceback" not in self.stderr
        return json.loads(self.stdout) if self.stdout.startswith("{") else None


def count_runs(folder):
    """Return how many runs the SQLite store in `folder` holds so far."""
    uri = f"file:{folder}/mlflow.db?mode=ro"
    with suppress(sqlite3.OperationalError), closing(sqlite3.connect(uri, uri=True)) as database:
        return database.execute("SELECT count(*) FROM runs").fetchone()[0]
    return 0


def stored_trials(store, experiment="grid"):
    """Return the scores and weights file of each trial by key. `store` is a URI or a folder."""
    from mlflow import MlflowClient
    from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository

    uri = store if isinstance(store, str) else f"sqlite:///{store}/mlflow.db"
    client = MlflowClient(uri)
    experiment_id = client.get_experiment_by_name(experiment).experiment_id
    runs = client.search_runs([experiment_id], "tags.`sweep.kind` = 'trial'", max_results=5000)
    trials = {}
    for run in runs:
        assert run.info.status == "FINISHED"
        files = get_artifact_repository(run.info.artifact_uri, tracking_uri=uri)
        weights = Path(files.download_artifacts("model/weights.safetensors")).read_bytes()
        trials[run.data.tags["sweep.key"]] = run.data.metrics, weights
    assert len(trials) == len(runs), "a point is stored twice"
    return trials


def trials_of(folds=(0,), **axes):
    """Return a trial for each combination of these values of `Config` and each fold."""
    configs = [Config(**dict(zip(axes, point, strict=True))) for point in product(*axes.values())]
    return [Trial(f"{config} {fold}", config, fold) for config in configs for fold in folds]
