"""Model URIs, `--keep`, and a report of several grids."""

import csv
from pathlib import Path

import pandas as pd
import pytest

import sweeps
from tests.support import DIABETES, EXAMPLES, PENGUINS, client, run_grid, sweep, write_grid

QUICK = {"alpha": [0.01, 0.1], "epochs": 5, "seed": [0, 1]}


def test_a_model_uri_stands_in_for_a_grid():
    import mlflow

    table = EXAMPLES / "penguins.csv"
    outcome = sweeps.run(write_grid(QUICK, PENGUINS), register="birds", ray=False)
    expected = outcome.predict(frame := pd.read_csv(table))
    sweep("export", "models:/birds@champion", "-o", "birds.safetensors")
    for source in (f"runs:/{outcome.best.run_id}/model", "birds.safetensors"):
        assert sweep("predict", source, table).stdout == expected.to_csv(index=False)
    assert (
        "There is no models:/birds/2 in"
        in sweep("predict", "models:/birds/2", table, code=2).stderr
    )
    assert "runs:/ID/model" in sweep("predict", "runs:/a/b/c", table, code=2).stderr

    version = client().get_model_version("birds", "1")
    assert client().get_run(version.run_id).data.metrics == {"val_log_loss": outcome.best.score}
    model = mlflow.pyfunc.load_model(version.source)
    assert model.metadata.signature.inputs.input_names() == [*frame.columns.drop("species")]
    assert model.metadata.signature.outputs.input_names() == ["species"]
    for given in (frame, frame.to_dict("records"), frame.to_dict("list")):
        assert model.predict(given).equals(expected)


@pytest.mark.parametrize("count", [6, 60_000])
def test_kept_columns_are_as_they_were_written(count):
    run_grid(write_grid(QUICK))
    header, *rows = csv.reader((EXAMPLES / "diabetes.csv").read_text().splitlines())
    ids = ["007", "1.50", "12345678901234567890", "1e3", "", "-4"] * (count // 6)
    notes = ["=1+1", "a,b", "NA", "é", "x y", ""] * (count // 6)
    with open("new.csv", "w") as file:
        lines = zip(ids, notes, rows * count, strict=False)
        csv.writer(file).writerows([["id", "note", *header], *([a, b, *c] for a, b, c in lines)])
    keep = ["--keep=id", "--keep=note", "--keep=progression"]
    names, *out = csv.reader(sweep("predict", "grid.yaml", "new.csv", *keep).stdout.splitlines())
    assert names == ["id", "note", "progression (actual)", "progression"]
    assert [row[0] for row in out] == ids
    assert [row[1] for row in out] == [note.replace("=", "'=") for note in notes]
    assert out[0][2] == rows[0][-1]
    refused = sweep("predict", "grid.yaml", "new.csv", "--keep=notes", code=2)
    assert 'Did you mean "note"' in refused.stderr and not refused.stdout


def test_a_report_compares_sweeps_and_says_when_their_rows_differ():
    run_grid(write_grid(QUICK, file="all.yaml"))
    run_grid(write_grid(QUICK, DIABETES | {"features": ["sex"]}, file="<i>.yaml"))
    run_grid(write_grid(QUICK, DIABETES | {"folds": 2}, file="folds.yaml"))
    said = sweep("report", "<i>.yaml", "all.yaml", "-o", "both.html").stderr
    assert "same rows. The winner of all.yaml leads that of <i>.yaml by" in said
    page = Path("both.html").read_text()
    assert page.count("<h2>Leaderboard") == 2 and "&lt;i&gt;.yaml" in page and "<i>." not in page
    sweep("report", "all.yaml", "folds.yaml")
    assert "were scored on different rows" in Path("all-vs-folds.html").read_text()
