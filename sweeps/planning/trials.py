"""The values that pass from planning through execution to tracking."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gdengine.config import Config
from sweeps.table.preparation import PLAIN, Preparation


class Trial(NamedTuple):
    """One run to train: a grid point on one fold."""

    key: str  # hex digest of everything that decides the run's numbers
    config: Config  # checked, with `output` and `loss` resolved
    fold: int | None  # 0 without folds; None for the winner's refit on all but the test rows
    preparation: Preparation = PLAIN

    def value(self, name: str) -> Any:
        """Of a hyperparameter."""
        return getattr(self.preparation if name in Preparation._fields else self.config, name)


class Curve(NamedTuple):
    """Finite values of a metric at ascending steps."""

    steps: NDArray[np.int64]
    values: NDArray[np.float64]


@dataclass(frozen=True, slots=True)
class Trained:
    """What a worker returns for a trial. No value is NaN or infinite."""

    key: str
    outcome: str  # completed, converged, stopped_early or diverged; paused if it is to go on
    metrics: dict[str, float]  # epochs_run, and unless diverged, best_epoch and the scores
    curves: dict[str, Curve]  # loss and val_loss, thinned
    files: dict[str, bytes]  # by path under the run's artifact folder
    start_ms: int
    end_ms: int


class Failure(NamedTuple):
    """A trial whose task kept failing. It is not stored, so the next sweep tries it again."""

    trial: Trial
    reason: str
