"""Credentials, source tags and links."""

import json
import subprocess
from urllib.parse import parse_qs

import pytest
from mlflow.utils.search_utils import SearchUtils

from gdbase.credentials import redact
from gdbase.errors import InputError
from sweeps.tracking.connect import open_store
from sweeps.tracking.links import compare_link, runs_link
from sweeps.tracking.tags import source_tags
from tests.tracking.runs import TRIALS


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("no route to postgresql://me:p@s/s#@db:5432/x!", "no route to postgresql://db:5432/x!"),
        ("https://token@example.org/repo.git", "https://example.org/repo.git"),
        ("postgresql://db/x?password=abc&sslmode=on", "postgresql://db/x?password=***&sslmode=on"),
        ("sqlite:////home/me@work/mlflow.db", "sqlite:////home/me@work/mlflow.db"),
        ("http://a:5000 is me@example.org's", "http://a:5000 is me@example.org's"),
    ],
)
def test_redact(text, shown):
    assert redact(text) == shown


@pytest.mark.parametrize("password", ["hun@ter2", "hun/ter2", "12#ter2", "hun ter2"])
def test_an_unescaped_password_is_refused_unseen(password):
    with pytest.raises(InputError, match="percent-encoded") as refusal:
        open_store(f"postgresql://me:{password}@127.0.0.1/db", "e")
    assert "ter2" not in str(refusal.value)


def test_source_tags(tmp_path):
    def git(*arguments):
        command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org", *arguments]
        return subprocess.check_output(command, cwd=tmp_path, text=True).strip()

    grid = tmp_path / "grid.yaml"
    outside = source_tags(grid)
    assert outside.keys() == {"mlflow.user", "mlflow.source.name", "mlflow.source.type"}

    git("init", "-b", "trunk")
    git("commit", "--allow-empty", "-m", "Start")
    git("remote", "add", "origin", "https://me:hunter2@example.org/repo.git")
    assert source_tags(grid) == outside | {
        "mlflow.source.git.commit": git("rev-parse", "HEAD"),
        "mlflow.source.git.branch": "trunk",
        "mlflow.source.git.repoURL": "https://example.org/repo.git",
    }


def test_links_can_name_the_address_that_browsers_use(monkeypatch):
    monkeypatch.setenv("GDSWEEP_UI_URL", "https://runs.example.org/")
    link = compare_link(open_store("http://mlflow:5000", "e"), ["a"])
    assert link.startswith("https://runs.example.org/#/compare-runs?")


def test_links(sqlite_uri, tmp_path):
    store = open_store(sqlite_uri, "e")
    store.prepare()
    page, query = compare_link(store, ["a", "b"]).split("?")
    assert page == "http://127.0.0.1:5000/#/compare-runs"
    assert json.loads(parse_qs(query)["runs"][0]) == ["a", "b"]

    (tmp_path / "mlflow.db").unlink()  # no view can be saved, so the link must hold it all
    query = parse_qs(runs_link(store, TRIALS, "val_auc", False, save=True).split("?")[1])
    conditions = SearchUtils.parse_search_filter(query["searchFilter"][0])
    assert {condition["key"]: condition["value"] for condition in conditions} == TRIALS
    assert (query["orderByKey"], query["orderByAsc"]) == (["metrics.`val_auc`"], ["false"])
