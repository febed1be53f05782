"""What a firing runs and records, with a scripted child in place of `sweep run`."""

import logging
import os
import time

import pytest

from gdbase.yamlfile.document import read
from jobs import notify
from jobs.spec import read_jobs
from tests.jobs.support import until


def test_the_child_gets_the_jobs_settings_and_folder(project):
    overrides = {"grid.alpha": [1e-7, 0.1], "name": "010", "data.target": 'größe: "a" #1'}
    uri = "postgresql://me:s3cret@127.0.0.1/runs"
    project.write(set=overrides, register="-x; y", workers=3, address="auto", tracking_uri=uri)
    project.trigger()
    (call,) = project.calls()
    grid = str(project.folder / "a.yaml")
    assert call["argv"][:6] == [
        *("run", grid, "--json", "--register=-x; y", "--address=auto", "--workers=3")
    ]
    assert (call["cwd"], call["uri"]) == (str(project.folder), uri)
    assignments = [argument.removeprefix("--set=") for argument in call["argv"][6:]]
    data = read(project.file).overridden(assignments).data
    assert [data["grid"]["alpha"], data["name"], data["data"]["target"]] == [*overrides.values()]


def test_changes_are_measured_from_the_last_success(project):
    project.script(
        {"score": 2.0},
        {"score": 2.0},
        {"score": 9.0, "exit": 1, "summary": {"fingerprint": "second", "failed": 3}},
        {"score": 1.5, "summary": {"fingerprint": "second"}},
        {"score": 0.9, "summary": {"fingerprint": "third", "metric": "val_r2"}},
        {"score": 0.5, "summary": {"metric": "val_r2", "higher_is_better": True}},
    )
    sweeps = [project.trigger().sweeps[0] for _ in range(6)]
    assert [(sweep.status, sweep.change, sweep.better) for sweep in sweeps] == [
        ("ok", None, None),
        ("data unchanged", 0, None),
        ("failed", 7, False),
        ("ok", -0.5, True),
        ("ok", None, None),
        ("ok", -0.4, False),
    ]
    assert sweeps == [firing.sweeps[0] for firing in project.history.firings()]


def test_a_table_that_shrinks_raises_the_alarm_until_that_is_its_usual_size(project, hook):
    project.write(notify=hook.url, retries=1)
    sizes = [3_840, 3_700, *[119] * 8]
    project.script(*({"score": 1, "summary": {"rows": n, "fingerprint": str(n)}} for n in sizes))
    firings = [project.trigger() for _ in sizes]
    assert project.statuses() == ["ok", "ok", *["data shrank"] * 7, "data unchanged"]
    assert not firings[2].status.succeeded  # which is exit code 1
    assert hook.posts[2]["status"] == "data shrank"
    assert "119 rows, and lately had 3,840" in hook.posts[2]["text"]


@pytest.mark.parametrize(("keys", "kept"), [({}, [0, 89]), ({"keep_logs": "7d"}, [0])])
def test_old_logs_are_pruned_and_nothing_else(project, keys, kept):
    project.write(**keys)
    logs = {days: project.folder / project.trigger().sweeps[0].logs[0] for days in (0, 89, 91)}
    (notes := logs[0].with_name("notes.log")).touch()
    for days, path in [*logs.items(), (400, notes)]:
        os.utime(path, (time.time() - days * 86_400,) * 2)
    project.trigger()
    assert [days for days, path in logs.items() if path.exists()] == kept
    assert notes.exists()
    assert len(project.statuses()) == 4


@pytest.mark.parametrize(
    ("step", "attempts", "error"),
    [
        ({"exit": 1, "stderr": "loading\nThe store is away."}, 3, "The store is away."),
        ({"exit": 2, "stderr": "a.yaml:3: no"}, 1, "a.yaml:3: no"),
        ({"exit": 1, "score": 1, "summary": {"failed": 3}}, 3, "3 of 8 runs failed."),
        ({"exit": 1, "score": None}, 3, "Every run diverged."),
        ({"exit": 137}, 3, "The sweep ended with exit code 137."),
        ({"exit": 0}, 3, "The sweep ended with exit code 0."),
    ],
)
def test_failures_say_why_and_only_bad_input_is_not_retried(project, step, attempts, error):
    project.write(retries=2)
    project.script(step)
    firing = project.trigger()
    assert (firing.status, firing.sweeps[0].error) == ("failed", error)
    assert len(project.calls()) == attempts


def test_each_attempt_has_its_own_log(project):
    project.write(retries=5)
    project.script({"exit": 1, "stderr": "first"}, {"score": 1, "stderr": "second"})
    (sweep,) = project.trigger().sweeps
    assert sweep.status == "ok"
    assert [(project.folder / log).read_text().split()[0] for log in sweep.logs] == [
        *("first", "second")
    ]


def test_a_batch_goes_on_after_a_failure_and_shows_one_stalled_grid(project):
    project.write(grid=["a.yaml", "b.yaml"])
    project.script({"exit": 2}, {"score": 1})
    project.script({"score": 1}, grid="b.yaml")
    project.trigger()
    project.trigger()
    assert [[f.status, *(s.status for s in f.sweeps)] for f in project.history.firings()] == [
        ["failed", "failed", "ok"],
        ["data unchanged", "ok", "data unchanged"],
    ]


def test_a_job_never_overlaps_itself(project, hook):
    project.write(notify=hook.url)
    project.script({"sleep": 100})
    with project.scheduler() as scheduler:
        scheduler.fire_due(read_jobs(project.file))
        until(project.calls)
        project.once("2027-01-04T13:00Z")
        project.trigger()
        assert project.statuses() == ["running", "skipped", "skipped"]
    assert project.statuses() == ["interrupted", "skipped", "skipped"]
    assert len(project.calls()) == 1
    assert [post["status"] for post in hook.posts] == ["skipped", "skipped", "interrupted"]


def test_one_post_for_a_firing_with_retries_and_two_grids(project, hook):
    project.write(grid=["a.yaml", "b.yaml"], retries=1, notify=hook.url)
    project.script({"exit": 1}, {"score": 2}, grid="b.yaml")
    project.once("2027-01-04T12:00Z")
    (post,) = hook.posts
    assert (post["job"], post["status"]) == ("nightly", "ok")
    assert post["due"] == "2027-01-04T12:00:00+00:00"
    assert [sweep["score"] for sweep in post["sweeps"]] == [1, 2]
    assert post["text"].startswith("nightly: ok. a.yaml: ok, 100 rows, val_rmse 1. b.yaml:")


@pytest.mark.parametrize("status", [500, 302, "refused"])
def test_a_failed_notification_fails_nothing_and_keeps_its_url_secret(
    project, hook, caplog, status
):
    caplog.set_level(logging.INFO, "jobs")
    hook.status = status
    if status == "refused":
        hook.shutdown()
        hook.server_close()
    project.write(notify=hook.url)
    project.trigger()
    (firing,) = project.history.firings()
    assert firing.status == "ok"
    assert "The notification failed" in firing.note
    stored = [path.read_bytes() for path in project.history.folder.rglob("*") if path.is_file()]
    assert b"s3cret" not in b"".join(stored) + caplog.text.encode()


def test_a_hook_that_trickles_is_given_up(hook):
    hook.status = None
    assert notify.post(hook.url, {}, timeout=0.3) == "no answer in 0.3 s"
