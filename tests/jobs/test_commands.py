import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from typer.testing import CliRunner

from gdbase.errors import InputError, ServiceError
from jobs.cli import app


def schedule(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.mark.parametrize("start", ["2027-03-27", "2027-03-27T02:29", "2027-03-27T01:29:59Z"])
def test_list_gives_the_next_times_and_writes_nothing(project, start):
    project.write("Europe/Berlin", cron="30 2 * * *")
    result = schedule("list", project.file, "--from", start, "--count", 2, "--json")
    assert json.loads(result.stdout) == [
        {"name": "nightly", "next": ["2027-03-27T02:30:00+01:00", "2027-03-28T03:00:00+02:00"]}
    ]
    assert "Sun 2027-03-28 03:00 +0200" in schedule("list", project.file, "--from", start).stdout
    assert schedule("history", project.file).stdout == "No job has fired yet.\n"
    assert not project.history.folder.exists()


def test_bad_arguments_are_refused(project):
    with pytest.raises(InputError, match="is not a time"):
        schedule("list", project.file, "--from", "tomorrow")
    for command in ("trigger", "history"):
        with pytest.raises(InputError, match='Did you mean "nightly"'):
            schedule(command, project.file, "nighty")


def test_history_shows_figures_links_and_errors_as_plain_text(project):
    registered = {"name": "[b]x", "version": 2, "champion": False, "reason": "it is worse"}
    project.script(
        {"score": 2},
        {"score": 2.5, "summary": {"fingerprint": "second", "registered": registered}},
        {"exit": 2, "stderr": "No \x1b[2J column."},
    )
    for hour in (12, 13, 15):
        project.once(f"2020-01-06T{hour}:00Z")
    result = schedule("history", project.file, "--limit", 3)
    assert [" ".join(line.split()) for line in result.stdout.splitlines()] == [
        "Job Due Status Grid Rows Runs Score Change",
        "nightly Mon 2020-01-06 13:00 +0000 ok a.yaml 100 8 (8 new) val_rmse 2.5 +0.5 worse",
        "[b]x version 2 is not the champion: it is worse.",
        "http://127.0.0.1:5000/#/experiments/1",
        "nightly Mon 2020-01-06 14:00 +0000 missed",
        "nightly Mon 2020-01-06 15:00 +0000 failed (catch-up) a.yaml",
        r"No \x1b[2J column.",
        "Log of attempt 1: jobs.yaml.history/logs/nightly/20200106-1500-4-grid1-try1.log",
        "Catches up after 1 missed.",
    ]
    assert "nightly is due since Mon 2020-01-06 16:00" in result.stderr


def test_history_is_shown_though_the_jobs_file_is_broken(project):
    project.trigger()
    project.file.write_text("jobs: [")
    result = schedule("history", project.file, "nightly", "--json")
    assert [firing["status"] for firing in json.loads(result.stdout)] == ["ok"]
    assert "jobs.yaml:1" in result.stderr


def test_a_history_of_format_1_is_read_and_continued(project):
    project.history.folder.mkdir()
    shutil.copy(Path(__file__).parents[1] / "fixtures/history-format-1.db", project.history.file)
    project.once("2027-01-04T16:00Z")
    assert project.statuses() == ["ok", "missed", "failed", "missed", "data unchanged"]
    assert project.history.firings()[-1].sweeps[0].change == -1


def test_a_stored_history_of_a_table_that_shrank_is_read(project):
    """Never regenerate this fixture."""
    project.history.folder.mkdir()
    fixture = Path(__file__).parents[1] / "fixtures/history-with-shrinking.db"
    shutil.copy(fixture, project.history.file)
    assert project.statuses() == ["ok", "data shrank"]


def test_a_newer_or_damaged_history_is_refused(project):
    project.trigger()
    with closing(sqlite3.connect(project.history.file)) as database:
        database.execute("PRAGMA user_version = 2")
    with pytest.raises(InputError, match=r"has format 2.*Upgrade"):
        schedule("history", project.file)
    project.history.file.write_text("not a database" * 100)
    with pytest.raises(ServiceError, match="start a new history"):
        project.trigger()
