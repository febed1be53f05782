"""What a release stored must open in every later one. Never regenerate these fixtures."""

import csv
import io
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from sweeps.grid.axes import DEFAULTS
from tests.support import ROOT, runs, sweep, sweep_json

FIXTURE = ROOT / "tests" / "fixtures" / "store-format-1"
EXPECTED = json.loads((FIXTURE / "expected.json").read_text())
BLENDED = FIXTURE.with_name("store-with-blend")  # also pruned, registered, and killed in training


@pytest.fixture(autouse=True)
def the_store(in_an_empty_folder, request):
    shutil.copytree(getattr(request, "param", FIXTURE), ".", dirs_exist_ok=True)
    Path("artifacts").rename("mlruns")
    with closing(sqlite3.connect("mlflow.db")) as db:
        db.executescript(Path("mlflow.sql").read_text().replace("/FOLDER", str(Path.cwd())))


def stored_best():
    """The winner, without the hyperparameters added since, which must have their defaults."""
    best = sweep_json("best", "grid.yaml")["best"]
    for name in best["params"].keys() - EXPECTED["best"]["params"].keys():
        assert best["params"].pop(name) == DEFAULTS[name]
    return best


def predictions(source):
    printed = sweep("predict", source, "table.csv", "--probabilities").stdout
    return [float(row[-1]) for row in [*csv.reader(io.StringIO(printed))][1:]]


def test_the_store_gives_the_same_winner_report_and_predictions():
    best = stored_best()
    assert best | {"test_score": 0} == EXPECTED["best"] | {"test_score": 0}
    assert best["test_score"] == pytest.approx(EXPECTED["best"]["test_score"], rel=1e-4)
    sweep("report", "grid.yaml")
    assert "<svg" in Path("grid.html").read_text()
    assert predictions("grid.yaml") == pytest.approx(EXPECTED["predictions"], abs=1e-5)


def test_its_runs_are_reused():
    assert sweep_json("run", "grid.yaml")["reused"] == 4


def test_its_last_sweep_is_found_once_the_data_has_changed():
    table = Path("table.csv")
    table.write_text("".join(table.read_text().splitlines(keepends=True)[:-1]))
    assert stored_best() == EXPECTED["best"]


def test_the_weights_file_gives_the_same_predictions():
    assert predictions("model.safetensors") == pytest.approx(EXPECTED["predictions"], abs=1e-5)


def test_its_runs_are_ranked_by_a_score_that_they_never_recorded():
    ranked = sweep_json("best", "grid.yaml", "--set", "rank_by=val_f1")["best"]
    fresh = ["--set", "rank_by=val_f1", "--no-ray", "--tracking-uri", "sqlite:///fresh.db"]
    assert ranked["score"] == pytest.approx(sweep_json("run", "grid.yaml", *fresh)["best"]["score"])


def test_it_is_listed_and_pruned():
    [listed] = sweep_json("list")["sweeps"]
    assert (listed["runs"], listed["run_id"]) == (4, EXPECTED["best"]["run_id"])
    assert "of 2 runs" in sweep("prune", "grid.yaml", "--keep=1", "--yes").stdout
    assert predictions("grid.yaml") == pytest.approx(EXPECTED["predictions"], abs=1e-5)


@pytest.mark.parametrize("the_store", [BLENDED], indirect=True)
def test_a_store_with_every_newer_kind_of_run_opens_whole():
    expected, best = json.loads(Path("expected.json").read_text()), sweep_json("best", "grid.yaml")
    assert (best["ensemble"], best["link"]) == (expected["ensemble"], expected["link"])
    lines = [[line["score"], line["standard_error"]] for line in best["leaderboard"]]
    assert np.allclose(lines, expected["leaderboard"])
    for source in ("grid.yaml", "models:/birds@champion"):
        assert predictions(source) == pytest.approx(expected["predictions"], abs=1e-5)
    assert (len(runs("setting")), len(runs("live"))) == (4, 1)
    again = sweep_json("run", "grid.yaml", "--no-ray", "--register=birds")
    assert (again["trained"], again["registered"]["champion"], runs("live")) == (0, True, [])
