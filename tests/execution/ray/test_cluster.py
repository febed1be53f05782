"""Whole commands on a real cluster of several nodes, from a node and through the Jobs API."""

import json
import logging
import os
import platform
import shutil
import signal
from importlib.metadata import version

import psutil
import pytest
import requests

from gdbase.errors import InputError, ServiceError
from sweeps.execution.ray import submission
from tests.execution.ray.clusters import (
    Cluster,
    addresses_in_use,
    family,
    free_port,
    private_ray_environment,
    wait_until,
)
from tests.execution.sabotage.sitecustomize import LACKS_LIBRARY, RAISES
from tests.execution.support import (
    HOLDABLE,
    HOLDABLE_RUNS,
    Command,
    Sabotage,
    count_runs,
    stored_trials,
    write_grid,
    write_table,
)
from tests.tracking.services import our_server

PASSWORD = "never-show-this"


@pytest.fixture(scope="module")
def shared_sabotage(tmp_path_factory):
    return Sabotage(tmp_path_factory.mktemp("cluster") / "sabotage")


@pytest.fixture
def sabotage(shared_sabotage):
    yield shared_sabotage
    shared_sabotage.reset()


@pytest.fixture(scope="module")
def cluster(shared_sabotage):
    with Cluster(environment=shared_sabotage.environment) as cluster:
        yield cluster


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with our_server(tmp_path_factory.mktemp("server")) as server:
        yield server


@pytest.fixture
def submit_with(cluster, tmp_path, monkeypatch):
    """Submit from this process with `ours` set, to a cluster that gives jobs `theirs`."""
    submit_job = submission.JobSubmissionClient.submit_job

    def submit(uri, ours, theirs):
        def submit_altered(client, *, runtime_env, **options):
            runtime_env["env_vars"] |= theirs
            return submit_job(client, runtime_env=runtime_env, **options)

        monkeypatch.setattr(submission.JobSubmissionClient, "submit_job", submit_altered)
        for name, value in (cluster.client_environment | ours).items():
            monkeypatch.setenv(name, value)
        job = cluster.jobs_address, write_grid(tmp_path, {}), {}, []
        return submission.submit(*job, tracking_uri=uri, detach=False)

    return submit


def on_node(cluster, folder, grid, *arguments, **environment):
    environment = cluster.client_environment | environment
    return Command(
        folder, grid, f"--address={cluster.address}", *arguments, environment=environment
    )


def as_job(cluster, server, folder, grid, *arguments, **environment):
    flags = f"--address={cluster.jobs_address}", f"--tracking-uri={server.url}"
    environment = cluster.client_environment | environment
    return Command(folder, grid, *flags, *arguments, environment=environment)


def api(cluster, path):
    token = cluster.client_environment["RAY_AUTH_TOKEN"]
    headers = {"Authorization": f"Bearer {token}"}
    return requests.get(f"{cluster.jobs_address}/api/{path}", headers=headers, timeout=30).json()


def newest_job(cluster):
    submitted = [job for job in api(cluster, "jobs/") if job["submission_id"]]
    return max(submitted, key=lambda job: job["start_time"])


def test_packs_spread_to_a_new_node_and_survive_its_death(cluster, sabotage, tmp_path, undisturbed):
    grid = write_grid(tmp_path / "project", HOLDABLE)  # its data is ./d.csv, and we start elsewhere
    sabotage.hold()
    with on_node(cluster, tmp_path, grid) as command:
        sabotage.await_held(1)
        node = cluster.add_node(cores=3)
        try:
            # The window was 2 tasks, so a third on the new node shows that it grew.
            held = sabotage.await_held(3)
            assert set(held[1:]) <= {process.pid for process in family(node)}
            everything = [*family(cluster.head), *family(node), *family(command.process)]
            assert addresses_in_use(everything) == {"127.0.0.1"}
        finally:
            cluster.kill_node(node)
        sabotage.release()
        assert command.finish()["failed"] == 0
    assert stored_trials(tmp_path) == undisturbed


def test_a_killed_driver_frees_the_cluster_and_a_rerun_finishes(
    cluster, sabotage, tmp_path, undisturbed
):
    grid = write_grid(tmp_path, HOLDABLE)
    sabotage.hold()
    with on_node(cluster, tmp_path, grid, f"--set=name={PASSWORD}", "--set=name=grid") as command:
        sabotage.await_held(1)
        wait_until(lambda: count_runs(tmp_path))
        command.process.kill()
        command.finish(-signal.SIGKILL)
    wait_until(lambda: not cluster.busy_workers(cluster.head))
    assert PASSWORD not in json.dumps(api(cluster, "jobs/")), "the command line was published"

    sabotage.release()
    kept = count_runs(tmp_path)
    environment = cluster.client_environment | {"RAY_ADDRESS": cluster.address}
    report = Command(tmp_path, grid, environment=environment).finish()
    assert report["trained"] == HOLDABLE_RUNS - kept
    assert stored_trials(tmp_path) == undisturbed


def test_a_node_that_lacks_a_library_ends_the_sweep_with_a_remedy(cluster, tmp_path):
    command = on_node(cluster, tmp_path, write_grid(tmp_path, {"batch_size": LACKS_LIBRARY}))
    assert command.finish(1) is None
    assert "No module named 'a_library_of_ours'. Install" in command.stderr


def test_a_job_ships_only_what_it_needs_and_gives_the_same_runs(
    cluster, server, sabotage, tmp_path, undisturbed
):
    grid = write_grid(tmp_path / "project", HOLDABLE, data={"path": "../a b.csv", "target": "y"})
    write_table(tmp_path / "a b.csv")
    (tmp_path / "project" / ".env").write_text("private")
    elsewhere = {"RAY_ADDRESS": "http://127.0.0.1:9", "MLFLOW_TRACKING_PASSWORD": PASSWORD}
    sabotage.hold()
    with as_job(cluster, server, tmp_path, grid, **elsewhere) as command:
        wait_until(lambda: "/72 runs" in command.stderr)  # progress comes while it runs
        [held] = sabotage.await_held(1)
        folder = psutil.Process(held).cwd()
        shipped = sorted(name for _, _, names in os.walk(folder) for name in names)
        assert shipped == ["a b.csv", "arguments.json", "grid.yaml"]
        sabotage.release()
        report = command.finish()
    assert report["trained"] == HOLDABLE_RUNS
    assert (
        newest_job(cluster)["entrypoint"]
        == f"python -m sweeps.execution.ray.job {version('ray')} {platform.python_version()}"
    )
    assert PASSWORD not in command.stdout + command.stderr
    assert "entrypoint" not in command.stderr
    assert stored_trials(server.url) == undisturbed


def test_a_job_passes_on_failures_and_its_exit_code(cluster, server, sabotage, tmp_path):
    data = {"path": str(write_table(tmp_path / "absolute.csv")), "target": "y"}
    grid = write_grid(tmp_path / "project", {"batch_size": [8, RAISES]}, data=data, name="failing")
    command = as_job(cluster, server, tmp_path, grid, "--set=grid.seed=[1, 2]")
    report = command.finish(1)
    assert (report["trained"], report["failed"]) == (2, 2)
    assert "asked to fail" in command.stderr


def test_ctrl_c_stops_a_job_and_a_detached_one_finishes_it(
    cluster, server, sabotage, tmp_path, undisturbed
):
    grid = write_grid(tmp_path, HOLDABLE, name="stopped")
    sabotage.hold()
    with as_job(cluster, server, tmp_path, grid) as command:
        sabotage.await_held(1)
        command.process.send_signal(signal.SIGINT)
        command.finish(130)
    assert newest_job(cluster)["status"] == "STOPPED"
    assert "Finished runs are kept" in command.stderr
    assert "SIGTERM" not in command.stderr
    wait_until(lambda: not cluster.busy_workers(cluster.head))

    name = as_job(cluster, server, tmp_path, grid, "--detach").finish()["job"]
    assert api(cluster, f"jobs/{name}")["status"] in ("PENDING", "RUNNING")
    sabotage.release()
    wait_until(lambda: api(cluster, f"jobs/{name}")["status"] == "SUCCEEDED")
    assert stored_trials(server.url, "stopped") == undisturbed


SHOW_VARIABLES = """
import json, os, pathlib, sys
if "sweeps" in sys.orig_argv:
    pathlib.Path({!r}).write_text(json.dumps(dict(os.environ)))
    os._exit(2)
"""


def test_a_job_opens_the_store_with_the_clients_settings(cluster, tmp_path, submit_with):
    (tmp_path / ".mlflow").mkdir()
    (tmp_path / ".mlflow/credentials").write_text(
        "[mlflow]\nmlflow_tracking_username = ann\nmlflow_tracking_password = a${X}b$HOME%%\n"
    )
    seen = tmp_path / "seen.json"
    (tmp_path / "sitecustomize.py").write_text(SHOW_VARIABLES.format(str(seen)))
    given = {"HOME": str(tmp_path), "MLFLOW_WORKSPACE": "sales", "PGPASSWORD": "${Y}$PATH"}

    def settings(uri):
        assert submit_with(uri, given, {"PYTHONPATH": str(tmp_path)}) == 2
        variables = json.loads(seen.read_text())
        assert variables["MLFLOW_TRACKING_URI"] == uri
        names = "MLFLOW_WORKSPACE PGPASSWORD MLFLOW_TRACKING_USERNAME MLFLOW_TRACKING_PASSWORD"
        return [variables.get(name) for name in names.split()]

    assert settings("http://127.0.0.1:9") == ["sales", None, "ann", "a${X}b$HOME%"]
    assert settings("postgresql://${Z}@127.0.0.1:9/runs") == ["sales", "${Y}$PATH", None, None]


def test_a_head_whose_path_lacks_python_is_named(tmp_path, submit_with):
    (tmp_path / "bash").symlink_to(shutil.which("bash"))
    with pytest.raises(ServiceError, match=r"no `python` on their PATH.*environment activated"):
        submit_with("http://127.0.0.1:9", {}, {"PATH": str(tmp_path)})


def refusal(tmp_path, address, code, environment, *arguments):
    """Return the message of a command that must be refused before it trains."""
    grid = write_grid(tmp_path, {"epochs": 1})
    if address.startswith("http") and not arguments:
        arguments = ("--tracking-uri=http://127.0.0.1:9",)
    command = Command(tmp_path, grid, f"--address={address}", *arguments, environment=environment)
    assert command.finish(code) is None
    assert count_runs(tmp_path) == 0
    assert "gcs_client" not in command.stderr
    return command.stderr.splitlines()[-1]


@pytest.mark.parametrize("scheme", ["", "http://"])
def test_a_dead_address_is_refused(tmp_path, scheme):
    assert "Nothing answers" in refusal(tmp_path, f"{scheme}127.0.0.1:{free_port()}", 1, {})


@pytest.mark.parametrize("route", ["address", "jobs_address"])
@pytest.mark.parametrize("token", [PASSWORD, ""])
def test_a_wrong_or_missing_token_is_refused(cluster, tmp_path, route, token):
    environment = private_ray_environment(tmp_path / "home") | {"RAY_AUTH_TOKEN": token}
    message = refusal(tmp_path, getattr(cluster, route), 1, environment)
    assert "RAY_AUTH_TOKEN" in message
    assert PASSWORD not in message


def test_the_two_ports_are_told_apart(cluster, tmp_path):
    environment = cluster.client_environment
    swapped = cluster.jobs_address.removeprefix("http://"), f"http://{cluster.address}"
    assert "as a Ray head" in refusal(tmp_path, swapped[0], 1, environment)
    assert "as Ray's Jobs API" in refusal(tmp_path, swapped[1], 1, environment)


@pytest.mark.parametrize("route", ["address", "jobs_address"])
def test_another_version_of_ray_is_refused(cluster, tmp_path, route):
    (tmp_path / "sitecustomize.py").write_text("import ray; ray.__version__ = '2.40.0'")
    environment = cluster.client_environment | {"PYTHONPATH": str(tmp_path)}
    message = refusal(tmp_path, getattr(cluster, route), 1, environment)
    assert "2.40.0" in message
    assert version("ray") in message


def test_a_machine_with_no_node_is_pointed_to_the_jobs_api(cluster, tmp_path):
    # Ray finds its local nodes among the machine's processes.
    hide = "from ray._private import services; services.find_node_ids = set"
    (tmp_path / "sitecustomize.py").write_text(hide)
    environment = cluster.client_environment | {"PYTHONPATH": str(tmp_path)}
    assert "http://HOST:8265" in refusal(tmp_path, cluster.address, 1, environment)


def test_a_job_refuses_data_past_rays_limit(tmp_path, monkeypatch, cluster, caplog):
    for name, value in cluster.client_environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(submission, "MAX_UPLOAD_BYTES", 2 * 2**20)
    (table := tmp_path / "big.csv").write_bytes(os.urandom(3 * 2**20))
    job = cluster.jobs_address, write_grid(tmp_path, {}), {"data.path": table}, []
    with pytest.raises(InputError, match=r"big\.csv is too large"):
        submission.submit(*job, tracking_uri="http://127.0.0.1:9", detach=True)
    logging.getLogger("jobs").error("logging is as it was")
    assert caplog.messages == ["logging is as it was"]


def test_a_job_refuses_a_store_that_is_a_file(cluster, tmp_path):
    store = "--tracking-uri=sqlite:///mlflow.db"
    message = refusal(tmp_path, cluster.jobs_address, 2, cluster.client_environment, store)
    assert "can't reach a store that is a file" in message
