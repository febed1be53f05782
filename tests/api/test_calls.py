"""`sweeps.run` and `sweeps.load` with Python's own values."""

import html
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import sweeps
from tests.support import DIABETES, PENGUINS, history, run_grid, runs, write_grid


def run(grid, data=DIABETES, **more):
    return sweeps.run({"name": "grid", "data": data, "grid": grid, **more}, ray=False)


def test_numpy_values_and_ranges_share_the_runs_of_a_file():
    alphas = {"from": 1e-3, "to": 0.1, "count": 5, "log": True}
    filed = run_grid(write_grid({"alpha": alphas, "seed": [0, 1], "hidden": [[3, 2]], "epochs": 2}))
    grid = {"alpha": np.geomspace(1e-3, 0.1, 5), "seed": range(2), "hidden": [(3, np.int8(2))]}
    data = DIABETES | {"path": Path(DIABETES["path"])}
    given = run(grid | {"epochs": np.array(2), "bias": np.True_}, data)
    assert (given.trained, given.best) == (0, filed.best)
    assert run(grid | {"epochs": 2, "alpha": pd.Series([0.1], dtype="float32")}).trained == 0


def test_overrides_may_be_a_dict():
    overrides = {"grid.alpha": np.array([0.01, 0.02]), "grid.epochs": 1, "name": "a: b"}
    outcome = sweeps.run(write_grid({}), overrides=overrides, ray=False)
    assert (outcome.experiment, sorted(outcome.settings()["alpha"])) == ("a: b", [0.01, 0.02])


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        ({"alpah": 1}, '^grid.alpah: unknown key. Did you mean "alpha"'),
        ({"alpha": np.array([0.1, np.nan])}, "^grid.alpha.1: is nan"),
        ({"alpha": {0.1, 0.2}}, "^grid.alpha: can't be a set. Give a list"),
        ({"seed": range(10**12)}, "^grid.seed: has too many values"),
    ],
)
def test_a_bad_dict_is_refused_by_its_key(grid, message):
    with pytest.raises(sweeps.InputError, match=message):
        run(grid)


def test_the_frames_agree_with_the_stock_client(monkeypatch):
    grid = {"alpha": [0.01, 1e6], "epochs": [3, 12], "hidden": [[], [2]], "seed": range(2)}
    grid["activation"] = "relu"
    outcome = run(grid, tracking={"curve_points": 5})
    stored = {run.info.run_id: run for run in runs()}
    losses = {i: history(i, "val_loss") for i in stored}
    monkeypatch.chdir("/")  # the outcome remembers its store
    settings, table, curves = outcome.settings(), outcome.runs(), outcome.curves()

    assert settings["rank"].tolist() == [*range(1, 9)]
    assert settings["val_rmse"][0] == outcome.best.score
    kinds = {"alpha": "float64", "epochs": "int64", "hidden": "category", "bias": "bool"}
    for frame in (settings, table):
        assert {name: str(frame[name].dtype) for name in kinds} == kinds
    assert sorted(table["run_id"]) == sorted(stored)
    for row in table.itertuples():
        data = stored[row.run_id].data
        assert (row.hidden, row.seed) == (data.params["hidden"], int(data.params["seed"]))
        assert row.val_r2 == pytest.approx(data.metrics.get("val_r2", np.nan), nan_ok=True)
        own = curves[curves["run_id"] == row.run_id]
        assert own["epoch"].tolist() == [*range(len(own))]
        assert row.outcome == "diverged" or len(own) == row.epochs + 1
        assert (own["alpha"] == row.alpha).all()
        expected = losses[row.run_id]
        assert own["val_loss"].iloc[[*expected]].tolist() == pytest.approx([*expected.values()])
    assert curves["rank"].is_monotonic_increasing


def test_load_gives_the_same_outcome_and_trains_nothing():
    path = write_grid({"alpha": [0.01, 0.1], "epochs": 2}, name="<b>")
    with pytest.raises(sweeps.InputError, match="no runs of this grid"):
        sweeps.load(path)
    assert not Path("mlflow.db").exists()
    trained, loaded = run_grid(path), sweeps.load(path)
    assert (loaded.best, loaded.trained, loaded.reused) == (trained.best, 0, 2)
    pd.testing.assert_frame_equal(loaded.curves(), trained.curves())
    page = html.unescape(loaded._repr_html_())
    assert "<svg" in page
    assert "&lt;b&gt;" in page


@pytest.mark.parametrize("library", ["pandas", "polars", "arrow"])
def test_a_frame_shares_the_runs_and_predictions_of_its_file(library):
    table = pd.read_csv(PENGUINS["path"])
    frame = {"pandas": pd.DataFrame, "polars": pl.from_pandas, "arrow": pa.table}[library](table)
    path = write_grid({"alpha": [0.1, 0.3], "epochs": 5}, PENGUINS)
    filed = run_grid(path)
    grid = {
        "name": "grid",
        "data": {"target": "species"},
        "grid": {"alpha": [0.1, 0.3], "epochs": 5},
    }
    for framed in (sweeps.run(grid, data=frame, ray=False), sweeps.load(path, data=frame)):
        assert (framed.trained, framed.best) == (0, filed.best)
    answers = framed.predict(frame, probabilities=True)
    assert (answers["species"] == table["species"]).mean() > 0.9
    pd.testing.assert_frame_equal(answers, filed.predict(table, probabilities=True))
