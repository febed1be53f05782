"""A project folder that is moved, copied or sent keeps its history and its schedule."""

import shutil
from pathlib import Path

import pytest

from jobs.spec import read_jobs
from tests.jobs.support import Project, until

FORMAT_1 = Path(__file__).parents[1] / "fixtures/history-format-1.db"


@pytest.fixture
def project(tmp_path):
    (tmp_path / "a").mkdir()
    project = Project(tmp_path / "a")
    project.script({"score": 1.0})
    project.write()
    return project


def zipped(source, target):
    shutil.unpack_archive(shutil.make_archive("sent", "zip", source), target)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree, zipped])
def test_a_history_of_format_1_goes_on_elsewhere(project, tmp_path, carry):
    project.history.folder.mkdir()
    shutil.copy(FORMAT_1, project.history.file)
    (last,) = project.once("2027-01-04T16:00Z")
    firings = project.history.firings()

    carry(project.folder, tmp_path / "b ü")
    left_behind = project.folder.exists(), contents(project.folder)
    there = Project(tmp_path / "b ü")

    assert there.history.firings() == firings
    assert "training" in (there.folder / last.sweeps[0].logs[0]).read_text()
    assert there.once("2027-01-04T16:00Z") == []
    there.once("2027-01-04T18:00Z")
    assert there.statuses()[len(firings) :] == ["missed", "data unchanged"]
    assert there.calls()[-1]["cwd"] == str(there.folder)
    assert (project.folder.exists(), contents(project.folder)) == left_behind


def test_a_project_moved_between_two_attempts_is_not_made_again(project, tmp_path):
    project.write(retries=1)
    project.script({"sleep": 1, "exit": 1})
    with project.scheduler() as scheduler:
        firing = scheduler.trigger(read_jobs(project.file)["nightly"])
        until(project.calls)
        project.folder.rename(tmp_path / "b")
        assert "the history can't be used" in str(firing.exception())
    assert not project.folder.exists()


def test_a_firing_that_outlives_its_history_overwrites_nothing_in_the_next(project, tmp_path):
    project.script({"sleep": 100}, {"score": 2.0})
    with project.scheduler() as scheduler:
        scheduler.fire_due(read_jobs(project.file))
        until(project.calls)
        project.history.folder.rename(tmp_path / "old.history")
        first_of_the_new = project.trigger()
    kept, outlived = project.history.firings()
    assert kept == first_of_the_new
    assert (outlived.cause, outlived.sweeps[0].grid) == ("schedule", "a.yaml")
