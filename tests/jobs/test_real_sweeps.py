"""The real commands, with real sweeps on Ray into a real store."""

import json
import shutil
import socket
import sqlite3
import subprocess
from contextlib import closing, suppress
from datetime import datetime

import numpy as np
import psutil
import pytest

from jobs.scheduler import Scheduler
from jobs.spec import read_jobs
from tests.jobs.support import alive, until
from tests.support import EXAMPLES, SWEEP, client, runs, sweep, sweep_json, write_grid

QUICK = {"alpha": [0.01, 0.03], "epochs": 5, "seed": [0, 1]}
ENDLESS = {"hidden": 64, "epochs": 10_000_000}


@pytest.fixture(autouse=True)
def in_the_projects_folder(project, monkeypatch):
    monkeypatch.chdir(project.folder)


def stored_runs():
    with (
        suppress(sqlite3.Error),
        closing(sqlite3.connect("file:mlflow.db?mode=ro", uri=True)) as db,
    ):
        return db.execute("SELECT count(*) FROM runs").fetchone()[0]
    return 0


def descendants(process):
    return {child.pid for child in psutil.Process(process.pid).children(recursive=True)}


def test_the_service_follows_an_edit_fires_the_example_and_idles_in_little_memory(
    project, start, hook, tmp_path_factory
):
    for name in ("penguins.yaml", "penguins.csv"):
        shutil.copy(EXAMPLES / name, name)
    (project.folder / "random.py").write_text("raise SystemExit('imported by mistake')")
    project.write(cron="0 0 29 2 *")
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    service = start(*SWEEP, "schedule", "run", project.file, cwd=elsewhere)
    until(project.history.file.exists)

    example = (EXAMPLES / "nightly.yaml").read_text() + f"    notify: {hook.url}\n"
    project.file.write_text(example.replace("30 2 * * *", "* * * * *"))
    until(project.history.firings)
    project.file.write_text(example.replace("30 2 * * *", "0 0 29 2 *"))
    post = until(lambda: [post for post in hook.posts if post["sweeps"]], seconds=120)[0]

    (result,) = post["sweeps"]
    assert (post["status"], result["rows"], result["registered"]["champion"]) == ("ok", 344, True)
    assert len(runs(experiment="penguins")) == result["planned"]
    assert sweep_json("schedule", "history", project.file, cwd=elsewhere)[0]["sweeps"] == [result]
    assert psutil.Process(service.pid).memory_info().rss < 100e6
    assert descendants(service) == set()
    assert list(elsewhere.iterdir()) == []
    service.terminate()
    assert service.wait() == 143


def test_after_a_kill_and_a_timeout_nothing_is_left_and_the_sweep_resumes(project, start):
    write_grid([QUICK, ENDLESS])
    project.write(grid="grid.yaml", cron="* * * * *")
    scheduler = start(*SWEEP, "schedule", "run", "--once", project.file)
    until(lambda: stored_runs() == 4, seconds=120)
    family = descendants(scheduler)
    assert "raylet" in [psutil.Process(pid).name() for pid in alive(family)]
    scheduler.kill()
    until(lambda: not alive(family))

    project.write(grid="grid.yaml", timeout=5)
    scheduler = start(*SWEEP, "schedule", "trigger", project.file, "nightly")
    while scheduler.poll() is None:
        family |= descendants(scheduler)
        with suppress(subprocess.TimeoutExpired):
            scheduler.wait(0.2)
    assert (scheduler.returncode, alive(family)) == (1, [])

    write_grid([QUICK, ENDLESS | {"epochs": 5}])
    project.write(grid="grid.yaml")
    (result,) = sweep_json("schedule", "trigger", project.file, "nightly")["sweeps"]
    assert (result["planned"], result["trained"], len(runs())) == (5, 1, 5)
    assert project.statuses() == ["interrupted", "timed out", "ok"]


def test_four_nights(project):
    x = np.random.default_rng(0).uniform(-1, 1, (1_200, 2))
    table = np.column_stack([x, np.sin(3 * x[:, 0]) + x[:, 1] ** 2])
    data = {"path": "sales.csv", "target": "y", "test": 0.2}
    write_grid({"alpha": 0.05, "hidden": 16, "activation": "tanh", "seed": [0, 1]}, data)

    def night(day, rows, epochs=100):
        np.savetxt("sales.csv", table[:rows], delimiter=",", header="a,b,y", comments="")
        settings = {"register": "sales", "set": {"grid.epochs": epochs}, "workers": 1}
        project.write(grid="grid.yaml", cron="30 2 * * *", **settings)
        now = datetime.fromisoformat(f"2027-01-{day:02}T02:30Z")
        with Scheduler(project.history, lambda: now) as scheduler:
            (future,) = scheduler.fire_due(read_jobs(project.file))
            (result,) = future.result().sweeps
        assert result.error is None
        champion = client().get_model_version_by_alias("sales", "champion")
        assert (champion.tags["sweep.run"] == result.run_id) == result.registered["champion"]
        versions = result.registered["version"], int(champion.version)
        return result.status, result.rows, result.trained, result.better, *versions

    assert night(4, rows=40) == ("ok", 40, 2, None, 1, 1)
    assert night(5, rows=40) == ("data unchanged", 40, 0, None, 1, 1)
    assert night(6, rows=1_000) == ("ok", 1_000, 2, True, 2, 2)
    assert night(7, rows=1_200, epochs=1) == ("ok", 1_200, 2, False, 3, 2)


def test_a_dead_store_fails_the_firing_and_its_password_is_written_nowhere(project, hook):
    write_grid(QUICK)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{closed.getsockname()[1]}"
        project.write(grid="grid.yaml", tracking_uri=f"http://me:s3cret@{address}", notify=hook.url)
        done = sweep("schedule", "trigger", project.file, "nightly", code=1)
    assert address in hook.posts[0]["sweeps"][0]["error"]
    stored = [path.read_bytes() for path in project.history.folder.rglob("*") if path.is_file()]
    assert "s3cret" not in f"{done.stdout} {done.stderr} {json.dumps(hook.posts)} {stored}"


def test_a_bad_jobs_file_is_refused_at_the_start(project):
    project.file.write_text("jobs:\n  nightly:\n    grid: a.yaml\n    cron: 61 * * * *\n")
    done = sweep("schedule", "run", "jobs.yaml", code=2)
    assert "jobs.yaml:4: jobs.nightly.cron: has a bad minute." in done.stderr
    assert not project.history.folder.exists()
