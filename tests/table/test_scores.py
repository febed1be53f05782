"""Scores against scikit-learn's."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.dummy import DummyClassifier, DummyRegressor

from sweeps.table.scores import SCORES, score
from tests.table.support import PENGUINS, load_file

MEASURES = ["body_mass_g", "bill_depth_mm"]


def test_regression_scores_are_in_the_targets_own_units():
    dataset = load_file(PENGUINS, MEASURES)
    frame = pd.read_csv(PENGUINS)[MEASURES].to_numpy()
    known, truth = (frame[dataset.rows_of(part, 0).indices] for part in ("train", "validation"))
    outputs = np.random.default_rng(0).normal(size=(1, *truth.shape))
    predicted = outputs[0] * known.std(axis=0) + known.mean(axis=0)
    assert dataset.split(0, "linear", "float64").scores(outputs) == {
        "val_rmse": pytest.approx([metrics.mean_squared_error(truth, predicted) ** 0.5]),
        "val_mae": pytest.approx([metrics.mean_absolute_error(truth, predicted)]),
        "val_r2": pytest.approx([metrics.r2_score(truth, predicted)]),
    }


@pytest.mark.parametrize("mix", [[0.8, 0.2], [0.1, 0.9], [0.1, 0.1, 0.2, 0.2, 0.4]])
def test_classification_scores(mix):
    classes, rare = len(mix), np.argmin(mix)
    rng = np.random.default_rng(classes)
    truth = rng.choice(classes, size=200, p=mix)
    probabilities = rng.integers(1, 5, size=(3, 200, classes)).astype(float)  # with many ties
    probabilities /= probabilities.sum(axis=-1, keepdims=True)
    scores = score("classification", truth, probabilities)
    for run, shares in enumerate(probabilities):
        expected = {
            "log_loss": metrics.log_loss(truth, shares),
            "accuracy": metrics.accuracy_score(truth, shares.argmax(axis=1)),
            "balanced_accuracy": metrics.balanced_accuracy_score(truth, shares.argmax(axis=1)),
            "f1": metrics.f1_score(truth, shares.argmax(axis=1), average="macro"),
        }
        if classes == 2:
            expected["auc"] = metrics.roc_auc_score(truth, shares[:, 1])
            expected["f1"] = metrics.f1_score(truth, shares.argmax(axis=1), pos_label=rare)
            expected["average_precision"] = metrics.average_precision_score(
                truth, shares[:, rare], pos_label=rare
            )
        assert {name: each[run] for name, each in scores.items()} == pytest.approx(expected)
        assert scores.keys() <= SCORES.keys()


def test_scores_that_the_rows_cannot_show_are_finite_or_absent():
    assert "auc" not in score("classification", np.zeros(3, int), np.full((1, 3, 2), 0.5))
    constant = score("regression", np.ones((3, 1)), np.zeros((1, 3, 1)))
    assert constant == {"rmse": [1], "mae": [1], "r2": [0]}


@pytest.mark.parametrize(
    ("target", "output"), [(MEASURES, "linear"), ("species", "softmax"), ("sex", "sigmoid")]
)
def test_a_score_has_the_same_bits_alone_and_among_other_runs(target, output):
    split = pickle.loads(pickle.dumps(load_file(PENGUINS, target).split(0, output, "float32")))
    outputs = np.random.default_rng(0).random((37, *split.validation[1].shape), np.float32)
    outputs[1] = np.nan
    together = split.scores(np.asfortranarray(outputs))
    for run in (0, 2, 36):
        for name, alone in split.scores(outputs[run : run + 1]).items():
            assert alone[0] == together[name][run]


@pytest.mark.parametrize("target", ["body_mass_g", "species"])
def test_the_baseline_predicts_the_training_mean_or_shares(target):
    dataset, y = load_file(PENGUINS, target, folds=3), pd.read_csv(PENGUINS)[target]
    losses = []
    for fold in range(3):
        known, truth = (y.iloc[dataset.rows_of(p, fold).indices] for p in ("train", "validation"))
        if dataset.classes:
            shares = DummyClassifier().fit(known, known).predict_proba(truth)
            losses.append(metrics.log_loss(truth, shares))
        else:
            mean = DummyRegressor().fit(known, known).predict(truth)
            losses.append(metrics.root_mean_squared_error(truth, mean))
    name = "val_log_loss" if dataset.classes else "val_rmse"
    assert dataset.baseline()[name] == pytest.approx(np.mean(losses))
