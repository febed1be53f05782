"""Sweeps through the compose file's services, read back with the stock MLflow client."""

import json
import os
import shutil
from datetime import UTC, datetime, timedelta
from pathlib import Path

import requests
from mlflow import MlflowClient

from jobs.claims import claim_due
from jobs.history import History
from jobs.spec import read_jobs
from tests.deploy.definitions import SECRETS, TEAM, services
from tests.execution.ray.clusters import addresses_in_use, family, wait_until
from tests.support import EXAMPLES, sweep_json

SEARCH = "/ajax-api/2.0/mlflow/experiments/search"
BROWSERS_URL = "http://127.0.0.1:5000/#/"


def trials(stack, experiment):
    client = MlflowClient(stack.published("mlflow"))
    experiment_id = client.get_experiment_by_name(experiment).experiment_id
    return client.search_runs([experiment_id], "tags.sweep.kind = 'trial'")


def status(stack, auth=None, **headers):
    """Ask the server what the UI asks first."""
    url = stack.published("mlflow") + SEARCH
    reply = requests.post(url, json={"max_results": 1}, headers=headers, auth=auth, timeout=60)
    return reply.status_code


def test_a_laptop_submits_a_sweep(stack, tmp_path):
    grid = EXAMPLES / "diabetes.yaml"
    small = ["--set=grid.epochs=20", "--set=grid.seed=[0, 1]"]
    printed = sweep_json(
        *("run", grid, *small, f"--address={stack.published('ray-head')}"),
        stack.local("--tracking-uri=http://mlflow:5000"),
        env=os.environ | {"RAY_AUTH_TOKEN": SECRETS["RAY_AUTH_TOKEN"]},
    )
    alone = sweep_json("run", grid, *small, "--no-ray", cwd=tmp_path)

    assert len(trials(stack, "diabetes")) == printed["trained"] == alone["trained"] > 0
    assert printed["best"]["score"] == alone["best"]["score"]
    assert printed["link"].startswith(BROWSERS_URL)
    weights = f"{printed['best']['run_id']}/artifacts/model/weights.safetensors"
    assert any(Path(stack.local("/var/lib/gdsweep")).glob(f"*/{weights}"))


def test_a_sweep_runs_from_the_head(stack):
    command = "sweep run examples/delta_rule.yaml --address=ray-head:6379 --json"
    done = stack.execute("ray-head", command.split())

    assert done.returncode == 0, done.stderr
    printed = json.loads(done.stdout)
    assert len(trials(stack, printed["experiment"])) == printed["trained"] > 0


def test_the_server_answers_only_to_its_own_names(stack):
    for host in ("mlflow:5000", "localhost:5000", "127.0.0.1:5001"):
        assert status(stack, Host=host) == 200
    assert status(stack, Host="elsewhere.example.org") == 403


def test_ray_asks_for_its_token(stack):
    assert requests.get(f"{stack.published('ray-head')}/api/jobs/", timeout=60).status_code == 401


def test_nothing_reaches_beyond_loopback(stack):
    processes = [member for process in stack.processes.values() for member in family(process)]
    assert addresses_in_use(processes) <= {"127.0.0.1", "::1"}


def test_a_teams_scheduler_catches_up_on_the_nightly_job(stack, compose, tmp_path, monkeypatch):
    folder = shutil.copytree(
        EXAMPLES, tmp_path / "jobs", ignore=shutil.ignore_patterns("*.history")
    )
    jobs_file = folder / "nightly.yaml"
    history = History(jobs_file)
    claim_due(history, [*read_jobs(jobs_file).values()], datetime.now(UTC) - timedelta(days=2))
    team = services(compose, TEAM | {"JOBS_FOLDER": folder})
    admin = ("admin", TEAM["MLFLOW_ADMIN_PASSWORD"])
    domain = TEAM["MLFLOW_DOMAIN"]

    stack.up(team, "mlflow")
    assert status(stack) == 401
    assert status(stack, admin, Host=domain, Origin=f"https://{domain}") == 200
    requests.post(
        f"{stack.published('mlflow')}/api/2.0/mlflow/users/create",
        json={"username": "scheduler", "password": TEAM["SCHEDULER_PASSWORD"]},
        auth=admin,
        timeout=60,
    ).raise_for_status()
    stack.up(team, "scheduler")
    [firing] = wait_until(
        lambda: [f for f in history.firings(None, 0) if f.ended and f.sweeps], 180
    )

    [sweep] = firing.sweeps
    assert firing.status.succeeded, sweep.error
    assert len(sweep.logs) == 1, "it took a retry"
    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", admin[0])
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", admin[1])
    assert len(trials(stack, "penguins")) == sweep.planned
    url = stack.published("mlflow")
    assert MlflowClient(url, url).get_model_version_by_alias("penguins", "champion").version == "1"

    jobs_file.write_text("jobs: broken\n")
    assert not stack.is_healthy("scheduler")
    for name in ("scheduler", "ray-worker", "ray-head", "mlflow"):  # each within its grace period
        stack.stop(name)
