"""Timeouts and kills, with a scripted child that leaves a daemon behind."""

import os
import signal
import sys

import pytest

from gdbase.janitor import supervised
from tests.jobs.support import SCRIPTED_SWEEP, alive, until

TRIGGER = """
import pathlib, sys
from tests.jobs.support import Project
Project(pathlib.Path(sys.argv[1])).trigger()
"""
pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux adopts daemons")


def test_a_timeout_leaves_no_process_and_is_retried(project):
    project.write(timeout=2, retries=1)
    project.script({"sleep": 100, "daemon": True})
    firing = project.trigger()
    assert (firing.status, len(firing.sweeps[0].logs)) == ("timed out", 2)
    pids = [pid for call in project.calls() for pid in call["pids"]]
    assert pids
    assert alive(pids) == []


def test_a_sweep_that_ends_leaves_no_process(project):
    project.script({"score": 1, "daemon": True})
    assert project.trigger().status == "ok"
    assert alive(project.calls()[0]["pids"]) == []


def test_a_sweep_that_ignores_sigterm_is_killed(project):
    project.script({"sleep": 100, "daemon": True, "stubborn": True})
    with supervised([*SCRIPTED_SWEEP, "run", project.folder / "a.yaml"], grace=0.1) as janitor:
        (call,) = until(project.calls)
    assert janitor.returncode == 128 + signal.SIGKILL
    assert alive(call["pids"]) == []


def test_sigkill_of_the_schedulers_group_leaves_no_process_and_a_true_history(
    project, start, hook, pytestconfig
):
    project.write(notify=hook.url)
    project.script({"sleep": 100, "daemon": True}, {"score": 1})
    scheduler = start(
        sys.executable, "-c", TRIGGER, project.folder, cwd=pytestconfig.rootpath, process_group=0
    )
    (call,) = until(project.calls)
    assert project.statuses() == ["running"]
    os.killpg(scheduler.pid, signal.SIGKILL)
    until(lambda: not alive(call["pids"]))
    until(lambda: project.statuses() == ["interrupted"])
    project.once("2027-01-04T13:00Z")
    assert project.statuses() == ["interrupted", "ok"]
    assert sorted(post["status"] for post in hook.posts) == ["interrupted", "ok"]
