"""A winner takes the champion alias only on fair evidence."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import sweeps
from sweeps.tracking.registry import Registry
from tests.support import client, runs, write_grid

GOOD, POOR = {"alpha": 0.05, "epochs": 50}, {"alpha": 0.001, "epochs": 2}


def register(grid, rows=200, **data):
    x = np.random.default_rng(0).normal(size=(400, 3))[:rows]
    table = np.c_[x, x @ [1, -2, 0.5]]
    np.savetxt("t.csv", table, "%.4f", ",", header="a,b,c,y", comments="")
    path = write_grid(grid, {"path": "t.csv", "target": "y", **data})
    return sweeps.run(path, ray=False, register="m").registered


def copy_of(name):
    """The champion's own copy of a file."""
    source = client().get_model_version_by_alias("m", "champion").source
    return next(Path(source.removeprefix("file://")).parent.rglob(name))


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


def choosing(grid):
    return grid | {"seed": [0, 1]}


def test_rows_that_chose_the_challenger_never_judge_it():
    register(choosing(POOR))
    registered = register(choosing(GOOD), rows=300)
    assert (registered.champion, champion()) == (False, 1)
    assert "`test: 0.2`" in registered.reason
    assert register(choosing(GOOD), rows=300, test=0.2).champion


def test_rows_that_chose_the_champion_never_judge_it():
    register(choosing(POOR), validation=0.5)
    assert "no held-out row is new to both" in register(choosing(GOOD), test=0.2).reason


def test_a_version_without_test_rows_is_judged_on_the_rows_that_come_next():
    register(choosing(POOR))
    register(choosing(GOOD), rows=300)
    registered = register(choosing(POOR), rows=340)
    assert (registered.version, registered.champion, champion()) == (3, False, 2)
    assert "on 40 rows new to both" in registered.reason


def test_a_sweep_that_crowns_meanwhile_is_contested_too(monkeypatch):
    register(POOR)
    crown = Registry.crown

    def overtaken(*arguments):
        monkeypatch.setattr(Registry, "crown", crown)
        assert register(GOOD)[1:3] == (3, True)
        return crown(*arguments)

    monkeypatch.setattr(Registry, "crown", overtaken)
    assert register({"alpha": 0.01, "epochs": 5})[1:3] == (2, False)
    assert champion() == 3


def test_an_unfinished_sweep_registers_nothing():
    register(POOR)
    path, warnings = write_grid([POOR, GOOD], {"path": "t.csv", "target": "y"}), []
    outcome = sweeps.run(path, ray=False, register="n", time_limit=0, on_warning=warnings.append)
    assert outcome.best
    assert outcome.registered is None
    assert "unfinished" in warnings[0]
    assert [model.name for model in client().search_registered_models()] == ["m"]


def test_the_champion_outlives_its_run():
    register(GOOD)
    (run,) = runs()
    client().delete_run(run.info.run_id)
    shutil.rmtree(run.info.artifact_uri.removeprefix("file://"))
    assert "on 40 rows new to both" in register(POOR).reason
    assert champion() == 1


def test_a_champion_that_cannot_load_is_replaced():
    register(GOOD)
    copy_of("weights.safetensors").write_bytes(b"")
    assert register(POOR)[1:] == (2, True, "version 1 is damaged or gone")


@pytest.mark.parametrize("content", [b"", bytes(500)])
def test_a_champion_whose_record_is_damaged_yields_only_to_a_better_model(content):
    register({"alpha": 0.01, "epochs": 5})
    copy_of("training_rows.npz").write_bytes(content)
    assert not register(POOR).champion
    assert register(GOOD).champion
