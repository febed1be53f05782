"""A sweep under `ensemble: true`, through the store."""

import json
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest

import sweeps
from gdbase.errors import InputError
from sweeps.model.model import Model
from tests.model.support import predicted
from tests.support import artifact, client, run_grid, runs, sweep, write_grid
from tests.table.support import PENGUINS

DATA = {"path": str(PENGUINS), "target": "body_mass_g", "folds": 3}
GRID = {
    "hidden": 8,
    "activation": "tanh",
    "optimizer": "adam",
    "epochs": 12,
    "scaling": ["standard", "robust"],
    "bins": [0, 6],
}
WEIGHTS = "model/weights.safetensors"


def blended(**data):
    return write_grid(GRID, DATA | data, ensemble=True)


def answers(run_id):
    return predicted(Model.load(artifact(run_id, WEIGHTS)), PENGUINS)["body_mass_g"]


def test_the_model_is_the_stated_mixture_of_the_stored_runs():
    outcome = run_grid(blended(test=0.2)).to_json()
    [run] = runs("ensemble")
    assert outcome["best"]["run_id"] == outcome["ensemble"]["run_id"] == run.info.run_id
    assert outcome["ensemble"]["score"] == run.data.metrics["val_rmse"] and not runs("refit")
    settings = json.loads(artifact(run.info.run_id, "ensemble.json").read_text())["settings"]
    expected = sum(
        each["share"] * np.mean([answers(run_id) for run_id in each["runs"]], axis=0)
        for each in settings
    )
    assert len(settings) > 1 and np.allclose(answers(run.info.run_id), expected)

    sweep("predict", "grid.yaml", PENGUINS, "-o", "out.csv")
    assert np.allclose(pd.read_csv("out.csv")["body_mass_g"], expected)
    printed = sweep("best", "grid.yaml").stdout
    assert f"{3 * len(settings)} networks of {len(settings)} settings" in printed
    assert "The blend on the test rows" in printed and "in blend" in printed


def test_it_is_made_once_made_again_if_damaged_and_outlives_its_runs():
    grid = blended()
    first = run_grid(grid).best.run_id
    expected = answers(first)
    assert run_grid(grid).best.run_id == first and len(runs("summary")) == 1
    assert (
        "Which columns matter"
        in artifact(runs("summary")[0].info.run_id, "report.html").read_text()
    )

    [file] = Path().glob(f"mlruns/**/{first}/**/*.safetensors")
    file.write_bytes(file.read_bytes()[:-64] + bytes(64))
    again = run_grid(grid)
    assert again.trained == 0 and again.best.run_id != first
    assert answers(again.best.run_id).equals(expected)

    for entry in again.leaderboard.entries[1:]:
        for run in entry.runs:
            client().delete_run(run.run_id)
    assert sweeps.load(grid).best.run_id == again.best.run_id


def test_a_finished_sweep_gains_a_blend_without_training():
    winner = run_grid(write_grid(GRID, DATA))
    before = sweeps.load(blended())
    assert before.best.run_id == winner.best.run_id
    assert any("no blend yet" in note for note in before.leaderboard.notes)
    after = run_grid(blended())
    assert after.trained == 0 and after.best.run_id == runs("ensemble")[0].info.run_id


def test_under_time_the_blend_learns_from_the_latest_rows():
    x = np.arange(200.0)
    pd.DataFrame({"day": x, "x": x, "y": x + 0.5}).to_csv("t.csv", index=False)
    outcome = run_grid(blended(path="t.csv", target="y", time="day"))
    model = Model.load(artifact(outcome.best.run_id, WEIGHTS))
    assert {member.encoding.target.offsets for member in model.members} == {(100.0,)}


def test_it_registers_as_any_model(monkeypatch):
    outcome = sweeps.run(blended(), ray=False, register="birds")
    assert outcome.registered.champion
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{Path('mlflow.db').absolute()}")
    served = mlflow.pyfunc.load_model("models:/birds@champion").predict(pd.read_csv(PENGUINS))
    assert np.allclose(served["body_mass_g"], answers(runs("ensemble")[0].info.run_id))


def test_it_needs_held_out_rows():
    with pytest.raises(InputError, match=r"ensemble.*folds"):
        run_grid(blended(folds=None, validation=0))
