"""What a training gives back."""

from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gdengine.config import Config
from gdengine.network import Layer, Network
from gdengine.state import State


class Ending(StrEnum):
    COMPLETED = "completed"  # it ran all its epochs
    CONVERGED = "converged"  # its loss reached `tolerance`
    STOPPED_EARLY = "stopped_early"  # its `patience` ran out
    DIVERGED = "diverged"
    PAUSED = "paused"  # the time limit came first


@dataclass(frozen=True, slots=True, eq=False)
class Result:
    """One run. Its arrays are read-only, as snapshots of a training share them."""

    config: Config
    outcome: Ending
    loss: NDArray[np.float64] = field(repr=False)  # finite; index e is after e epochs
    val_loss: NDArray[np.float64] | None = field(repr=False)
    epochs_run: int
    best_epoch: int  # of the weights kept
    network: Network | None = field(repr=False)  # None if diverged
    state: State | None = field(repr=False)

    @property
    def weights(self) -> tuple[Layer, ...] | None:
        return self.network.layers if self.network else None

    def predict(self, x: ArrayLike) -> NDArray[Any]:
        """Return (rows, outputs) for (rows, inputs)."""
        if self.network is None:
            raise ValueError(
                f"This run diverged in epoch {self.epochs_run}, so it has no weights to predict "
                "with. Lower alpha, or standardise the data."
            )
        return self.network.predict(x)
