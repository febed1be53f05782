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
    "mae": Score("regression", higher_is_better=False),
    "r2": Score("regression", higher_is_better=True),
    "log_loss": Score("classification", higher_is_better=False),
    "accuracy": Score("classification", higher_is_better=True),
    "balanced_accuracy": Score("classification", higher_is_better=True),
    "f1": Score("classification", higher_is_better=True),
    "auc": Score("classification", higher_is_better=True),
    "average_precision": Score("classification", higher_is_better=True),
}


def score(task: str, truth: NDArray[Any], predicted: Floats) -> dict[str, Floats]:
    """Each score of the task, as (runs,).

    `auc` and `average_precision` need exactly two classes, both in `truth`. With two classes, the
    latter and `f1` are those of the rarer one; with more, `f1` is the mean over those present.

    Regression: `truth` is (rows, targets) and `predicted` is (runs, rows, targets).
    Classification: `truth` is (rows,) of class indices and `predicted` is (runs, rows, classes).
    """
    return (_regression if task == "regression" else _classification)(truth, predicted)


def usual_loss(task: str, truth: NDArray[Any], predicted: Floats) -> Floats:
    """`rmse` or `log_loss` alone, which is much quicker than `score`."""
    if task == "regression":
        return np.sqrt(_mean(_mean(np.square(predicted - truth).swapaxes(1, 2))))
    return -_mean(np.log(np.ascontiguousarray(predicted[:, np.arange(len(truth)), truth])))


def rarer_class(truth: NDArray[Any]) -> int:
    """Of two classes, the one with fewer rows; the second if they are even."""
    return int(2 * np.count_nonzero(truth) <= len(truth))


def _mean(values: NDArray[Any]) -> Floats:
    return np.ascontiguousarray(values, np.float64).mean(axis=-1)


def _regression(truth: Floats, predicted: Floats) -> dict[str, Floats]:
    misses = np.ascontiguousarray(np.abs(predicted - truth).swapaxes(1, 2))
    errors = _mean(np.square(misses))  # (runs, targets)
    varies = np.ptp(truth, axis=0) > 0
    explained = 1 - errors / np.where(varies, truth.var(axis=0), 1)
    return {
        "rmse": np.sqrt(_mean(errors)),
        "mae": _mean(_mean(misses)),
        # As in scikit-learn, a constant target scores 1 if it is met and 0 otherwise.
        "r2": _mean(np.where(varies, explained, errors == 0)),
    }


def _classification(truth: NDArray[Any], probabilities: Floats) -> dict[str, Floats]:
    runs, _, classes = probabilities.shape
    answers = probabilities.argmax(axis=-1)
    correct = answers == truth
    tally = (answers + classes * np.arange(runs)[:, None]).ravel()
    claimed, found = (
        np.bincount(each, minlength=runs * classes).reshape(runs, classes)
        for each in (tally, tally[correct.ravel()])
    )
    counts = np.bincount(truth, minlength=classes)
    present = np.flatnonzero(counts)
    two = classes == len(present) == 2
    sought = [rarer_class(truth)] if two else present
    scores = {
        "log_loss": usual_loss("classification", truth, probabilities),
        "accuracy": _mean(correct),
        "balanced_accuracy": _mean(found[:, present] / counts[present]),
        "f1": _mean(2 * found[:, sought] / (claimed[:, sought] + counts[sought])),
    }
    if two:
        scores |= _ordering(truth == sought[0], probabilities[..., sought[0]])
    return scores


def _ordering(positive: NDArray[np.bool], probabilities: Floats) -> dict[str, Floats]:
    """Scores of how well (runs, rows) of probabilities put the positive rows first."""
    negatives, positives = (np.sort(probabilities[:, rows]) for rows in (~positive, positive))
    # For each positive row: the negatives below it, those not above it, and the positives below it.
    below, within, passed = np.empty((3, *positives.shape), np.intp)
    for run, (others, own) in enumerate(zip(negatives, positives, strict=True)):
        below[run], within[run] = others.searchsorted(own), others.searchsorted(own, "right")
        passed[run] = own.searchsorted(own)
    return {
        "auc": (below + within).sum(axis=-1) / (2 * negatives.shape[1] * positives.shape[1]),
        "average_precision": _mean(
            (positives.shape[1] - passed) / (len(positive) - passed - below)
        ),
    }
