"""The estimators keep scikit-learn's contract, by its own checks."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from sweeps import SweepClassifier, SweepRegressor
from tests.support import DIABETES, PENGUINS, runs

SMALL = {"alpha": [0.03, 0.3], "epochs": 20}


@pytest.mark.parametrize("kind", [SweepRegressor, SweepClassifier])
def test_scikit_learns_own_checks(kind, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # or one of them is skipped
    results = check_estimator(kind(SMALL, ray=False), on_skip=None, on_fail=None)
    assert len(results) > 40
    assert not [(r["check_name"], r["exception"]) for r in results if r["status"] != "passed"]


def test_in_a_pipeline_under_cross_validation_nothing_is_kept():
    x = pd.read_csv(DIABETES["path"])
    y = x.pop("progression")
    pipeline = make_pipeline(StandardScaler(), SweepRegressor(SMALL, ray=False))
    assert cross_val_score(pipeline, x, y, cv=KFold(3), error_score="raise").mean() > 0.4
    assert not [*Path().iterdir()]


def test_the_starter_on_a_frame_with_text_and_gaps_survives_pickling():
    x = pd.read_csv(PENGUINS["path"]).sample(frac=1, random_state=0)
    y = x.pop("species")
    fitted = SweepClassifier(tracking_uri="sqlite:///mlflow.db", ray=False).fit(x[:250], y[:250])
    assert len(runs(experiment="sweep")) == fitted.settings_["runs"].sum()
    Path("mlflow.db").unlink()
    copy = pickle.loads(pickle.dumps(fitted))
    assert copy.score(x[250:], y[250:]) > 0.95
    assert np.array_equal(copy.predict_proba(x), fitted.predict_proba(x))
