"""A winner takes the champion alias only on fair evidence."""

from pathlib import Path

import numpy as np
import pytest

import sweeps
from tests.support import client, write_grid

GOOD, POOR = {"alpha": 0.05, "epochs": 50}, {"alpha": 0.001, "epochs": 2}


def register(grid, rows=200, **data):
    x = np.random.default_rng(0).normal(size=(400, 3))[:rows]
    table = np.c_[x, x @ [1, -2, 0.5]]
    np.savetxt("t.csv", table, "%.4f", ",", header="a,b,c,y", comments="")
    path = write_grid(grid, {"path": "t.csv", "target": "y", **data})
    return sweeps.run(path, ray=False, register="m").registered


def champion():
    return int(client().get_model_version_by_alias("m", "champion").version)


def test_only_a_better_model_takes_the_alias():
    assert register(POOR)[1:] == (1, True, "there was no champion")
    assert register(POOR)[1:3] == (1, True)
    assert register(GOOD, rows=300)[1:3] == (2, True)
    assert register(POOR, rows=400)[1:3] == (3, False)
    assert champion() == 2


def test_the_champion_loads_by_its_alias(monkeypatch):
    import mlflow
    import pandas as pd

    register(GOOD)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{Path('mlflow.db').absolute()}")
    model = mlflow.pyfunc.load_model("models:/m@champion")
    predicted = model.predict(pd.DataFrame({"a": [1.0], "b": [1.0], "c": [2.0]}))
    assert np.ravel(predicted) == pytest.approx([0], abs=0.01)


@pytest.mark.parametrize(
    ("first", "second", "reason"),
    [
        ({}, {"folds": 3}, "no rows were held out"),
        ({"validation": 0}, {}, "no held-out row is new to both"),
    ],
)
def test_without_rows_new_to_both_the_champion_stays(first, second, reason):
    register(POOR, **first)
    registered = register(GOOD, **second)
    assert not registered.champion
    assert reason in registered.reason
    assert champion() == 1


def test_rows_that_the_champion_trained_on_are_left_out_even_after_a_feature_is_added():
    register(POOR, rows=200, validation=0, drop=["c"])
    registered = register(GOOD, rows=400, validation=0.5)
    assert registered.champion
    compared = int(registered.reason.split(" on ")[1].split()[0])
    assert 70 < compared < 130  # of 200 held out, about half are among the champion's rows
