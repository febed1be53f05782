"""Scores of many runs at once.

Every sum runs along a contiguous last axis, so a run's score is the same, bit for bit, whatever
other runs are scored with it.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


class Score(NamedTuple):
    task: str
    higher_is_better: bool


SCORES = {
    "rmse": Score("regression", higher_is_better=False),
    "r2": Score("regression", higher_is_better=True),
    "log_loss": Score("classification", higher_is_better=False),
    "accuracy": Score("classification", higher_is_better=True),
    "balanced_accuracy": Score("classification", higher_is_better=True),
    "auc": Score("classification", higher_is_better=True),
}


def score(task: str, truth: NDArray[Any], predicted: Floats) -> dict[str, Floats]:
    """Each score of the task, as (runs,). `auc` needs exactly two classes, both in `truth`.

    Regression: `truth` is (rows, targets) and `predicted` is (runs, rows, targets).
    Classification: `truth` is (rows,) of class indices and `predicted` is (runs, rows, classes).
    """
    return (_regression if task == "regression" else _classification)(truth, predicted)


def _mean(values: NDArray[Any]) -> Floats:
    return np.ascontiguousarray(values, np.float64).mean(axis=-1)


def _regression(truth: Floats, predicted: Floats) -> dict[str, Floats]:
    errors = _mean(np.square(predicted - truth).swapaxes(1, 2))  # (runs, targets)
    varies = np.ptp(truth, axis=0) > 0
    explained = 1 - errors / np.where(varies, truth.var(axis=0), 1)
    # As in scikit-learn, a constant target scores 1 if it is met and 0 otherwise.
    return {"rmse": np.sqrt(_mean(errors)), "r2": _mean(np.where(varies, explained, errors == 0))}


def _classification(truth: NDArray[Any], probabilities: Floats) -> dict[str, Floats]:
    correct = probabilities.argmax(axis=-1) == truth
    counts = np.bincount(truth)
    present = np.flatnonzero(counts)
    recalls = np.stack([_mean(correct[:, truth == label]) for label in present], axis=-1)
    likelihoods = np.ascontiguousarray(probabilities[:, np.arange(len(truth)), truth])
    scores = {
        "log_loss": _mean(-np.log(likelihoods)),
        "accuracy": _mean(correct),
        "balanced_accuracy": _mean(recalls),
    }
    if probabilities.shape[-1] == len(present) == 2:
        scores["auc"] = np.array(
            [_auc(run[truth == 0], run[truth == 1]) for run in probabilities[..., 1]]
        )
    return scores


def _auc(negatives: Floats, positives: Floats) -> float:
    """The chance that a positive row outranks a negative one. A tie counts half."""
    negatives.sort()
    beaten = negatives.searchsorted(positives, "left") + negatives.searchsorted(positives, "right")
    return int(beaten.sum()) / (2 * len(negatives) * len(positives))
