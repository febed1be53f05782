"""The private Ray that `sweep run` starts: what it runs, and what it leaves behind."""

import json
import os
import secrets
import signal
import stat
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.execution.ray.clusters import (
    addresses_in_use,
    alive,
    family,
    private_ray_environment,
    program,
    title,
    wait_until,
)
from tests.execution.sabotage.sitecustomize import DIES, EXHAUSTS, HELD, RAISES
from tests.execution.support import (
    GRID,
    HOLDABLE,
    HOLDABLE_RUNS,
    Command,
    count_runs,
    stored_trials,
    write_grid,
)


def held_midway(tmp_path, sabotage, **environment):
    """Start a sweep, and return it once some runs are stored and both workers are held."""
    sabotage.hold()
    grid = write_grid(tmp_path, HOLDABLE)
    command = Command(tmp_path, grid, "--workers=2", environment=sabotage.environment | environment)
    sabotage.await_held(2)
    wait_until(lambda: count_runs(tmp_path))
    return command


def flag_of(processes, of, name):
    [process] = [p for p in processes if program(p) == of]
    return next(flag for flag in process.cmdline() if flag.startswith(name)).partition("=")[2]


def ray_folder(processes):
    return Path(flag_of(processes, "raylet", "--temp_dir")).parent


def test_ray_is_private_and_runs_only_what_training_needs(tmp_path, sabotage, undisturbed):
    home = tmp_path / "home"
    # Should the API server start after all, the file in this home keeps it from probing.
    cache = private_ray_environment(home)["GDSWEEP_CACHE"]
    (tmp_path / "safetensors.py").write_text("raise SystemExit('the working folder was imported')")
    (tmp_path / "pydantic_core.py").write_text(
        "raise SystemExit('the working folder was imported')"
    )
    awkward = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "1", "RAY_AUTH_MODE": "disabled"}
    (too_long := tmp_path / ("long" * 20)).mkdir()  # for the path of a socket
    awkward["TMPDIR"] = str(too_long)
    with held_midway(tmp_path, sabotage, HOME=str(home), GDSWEEP_CACHE=cache, **awkward) as command:
        driver, janitor, relay, *children = processes = family(command.process)
        assert "gdbase.janitor" in title(janitor) and "ray.relay" in title(relay)
        programs = sorted(map(program, children))
        assert programs == ["gcs_server", "ray::train", "ray::train", "raylet", *["sh"] * 4]
        assert addresses_in_use(processes) == {"127.0.0.1"}
        assert {process.nice() for process in processes} == {driver.nice()}, "no fair share"

        folder = ray_folder(processes)
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
        assert not list(folder.rglob("dashboard.*")), "the API server, which probes, was started"
        assert "AuthenticationError" in join_without_token(flag_of(processes, "raylet", "--gcs-a"))

        for process in [driver, relay, *(c for c in children if title(c).startswith("ray::"))]:
            loaded = " ".join(mapping.path for mapping in process.memory_maps())
            heavy = {name for name in ("pyarrow", "pandas", "scipy") if f"/{name}/" in loaded}
            assert heavy <= ({"pyarrow"} if process == driver else set())  # it reads the table

        sabotage.release()
        assert command.finish()["trained"] == HOLDABLE_RUNS
    assert not any(map(alive, processes))
    assert not folder.exists()
    assert [path.name for path in home.iterdir()] == ["ray_bootstrap_config.yaml"]
    assert "ray" not in command.stderr.lower()
    assert stored_trials(tmp_path) == undisturbed


def join_without_token(address):
    program = f"import ray; ray._raylet.GcsClient(address={address!r})"
    environment = os.environ | {"RAY_AUTH_MODE": "disabled"}
    return subprocess.run(
        [sys.executable, "-c", program], env=environment, capture_output=True, text=True
    ).stderr


@pytest.mark.parametrize(
    ("number", "code", "workers"),
    [(signal.SIGINT, 130, 1), (signal.SIGTERM, 143, 2), (signal.SIGKILL, -9, 3)],
)
def test_a_signal_leaves_nothing_behind_and_a_rerun_finishes(
    tmp_path, sabotage, undisturbed, number, code, workers
):
    with held_midway(tmp_path, sabotage) as command:
        processes = family(command.process)
        folder = ray_folder(processes)
        os.killpg(command.process.pid, number)  # as a terminal or `timeout` does
        command.finish(code)
    if number == signal.SIGKILL:
        wait_until(lambda: not any(map(alive, processes)), seconds=10)
    assert not any(map(alive, processes))
    assert not folder.exists()
    assert "SIGTERM" not in command.stderr

    kept = count_runs(tmp_path)
    report = Command(tmp_path, "grid.yaml", f"--workers={workers}").finish()
    assert (report["reused"], report["trained"]) == (kept, HOLDABLE_RUNS - kept)
    assert stored_trials(tmp_path) == undisturbed


def test_sigterm_while_ray_starts_leaves_nothing_behind(tmp_path):
    with Command(tmp_path, write_grid(tmp_path, GRID | {"epochs": 10**6})) as command:
        wait_until(lambda: any("execution.ray.worker" in title(p) for p in family(command.process)))
        processes = family(command.process)
        command.process.terminate()
        command.finish(143)
    assert "SIGTERM" not in command.stderr
    assert not any(map(alive, processes))


def test_a_control_store_that_is_killed_while_ray_starts_ends_the_sweep(tmp_path):
    def control_stores():
        return [p for p in family(command.process) if program(p) == "gcs_server"]

    with Command(tmp_path, write_grid(tmp_path, GRID | {"epochs": 10**6})) as command:
        [store] = wait_until(control_stores, pause=0.005)
        processes = family(command.process)
        store.kill()
        command.process.wait(25)  # Ray would wait 30 s for its port, or 60 s for its return
        command.finish(1)
    assert "run the sweep again" in command.stderr.splitlines()[-1]
    assert not any(map(alive, processes))


def test_a_killed_worker_costs_no_run_and_no_noise(tmp_path, sabotage, undisturbed):
    with held_midway(tmp_path, sabotage) as command:
        psutil.Process(sabotage.calls(HELD)[0].pid).kill()
        sabotage.await_held(3)
        sabotage.release()
        assert command.finish()["failed"] == 0
    assert "worker" not in command.stderr
    assert stored_trials(tmp_path) == undisturbed


def test_a_killed_raylet_ends_the_sweep_with_a_remedy(tmp_path, sabotage):
    with held_midway(tmp_path, sabotage) as command:
        processes = family(command.process)
        next(process for process in processes if process.name() == "raylet").kill()
        command.finish(1)
    assert "run the sweep again" in command.stderr.splitlines()[-1]
    wait_until(lambda: not any(map(alive, processes)), seconds=10)


def test_three_failing_tasks_are_reported_and_the_rest_finish(tmp_path, sabotage):
    grid = write_grid(tmp_path, {"batch_size": [8, RAISES, 9, DIES, 10, EXHAUSTS, 14], "epochs": 2})
    command = Command(tmp_path, grid, "--workers=2", environment=sabotage.environment)
    report = command.finish(1)
    assert (report["planned"], report["trained"], report["failed"]) == (7, 4, 3)
    for size, cause in [(RAISES, "asked to fail"), (DIES, "worker died"), (EXHAUSTS, "of memory")]:
        assert f"batch_size={size}" in command.stderr
        assert cause in command.stderr
        assert 3 <= len(sabotage.calls(size)) <= 4  # once more if it shared a task that was lost
    assert Command(tmp_path, grid, "--no-ray").finish()["trained"] == 3


def test_a_task_that_ray_kills_for_memory_is_not_retried_for_ever(tmp_path, sabotage):
    sabotage.hold()
    no_room = {"RAY_memory_usage_threshold": "0.001", "RAY_memory_monitor_refresh_ms": "100"}
    grid = write_grid(tmp_path, {"batch_size": HELD})
    command = Command(tmp_path, grid, "--workers=1", environment=sabotage.environment | no_room)
    assert command.finish(1)["failed"] == 1
    assert "out of memory" in command.stderr


def test_a_killed_driver_continues_long_training_from_its_checkpoint(tmp_path, sabotage):
    # The cache is shared, and an earlier test run that was cut short may have left a checkpoint.
    seed = secrets.randbits(32)
    grid = write_grid(tmp_path, {"hidden": [[128, 128]], "epochs": 10**6, "seed": seed})
    with Command(tmp_path, grid, environment=sabotage.environment) as command:
        [reached] = wait_until(lambda: [call.resumed_epoch for call in sabotage.calls()[1:2]])
        command.process.kill()
        command.finish(-signal.SIGKILL)
    assert reached > 0

    sabotage.reset()
    shorter = f"--set=grid.epochs={reached + 5}"
    assert Command(tmp_path, grid, shorter, environment=sabotage.environment).finish()["trained"]
    assert [call.resumed_epoch for call in sabotage.calls()] == [reached]

    (unbroken := tmp_path / "unbroken").mkdir()
    Command(unbroken, grid, shorter, "--no-ray", environment=sabotage.environment).finish()
    assert sabotage.calls()[1].resumed_epoch == 0, "the checkpoint outlived its training"
    assert stored_trials(tmp_path) == stored_trials(unbroken)


PYTHON_CALLER = """
import json, os, signal, psutil, sweeps

def surroundings():
    signals = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    return dict(os.environ), signals, psutil.Process().children(recursive=True)

def train(seed):
    return sweeps.run("grid.yaml", overrides=[f"grid.seed={seed}"], workers=1).trained

import ray
from sweeps.execution.ray.connection import stop_warm_ray
before = surroundings()
trained = [train(0), train(1)]
stop_warm_ray()
assert surroundings() == before and not ray.is_initialized()

ray.init("local", num_cpus=1, include_dashboard=False, _temp_dir=os.environ["OWN_RAY"])
trained.append(train(2))
assert ray.get(ray.remote(lambda: "still here").remote()) == "still here"
ray.shutdown()
print(json.dumps(trained))
"""


def test_python_callers_keep_their_process_and_their_own_ray(tmp_path, short_folder):
    write_grid(tmp_path, GRID)
    environment = private_ray_environment(tmp_path / "home") | {"OWN_RAY": str(short_folder)}
    done = subprocess.run(
        [sys.executable, "-c", PYTHON_CALLER],
        cwd=tmp_path,
        env=os.environ | environment,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == [12, 12, 12]
