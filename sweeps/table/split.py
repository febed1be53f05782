"""What a worker needs to train and score runs on one fold."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sweeps.table.encoding import Encoding
from sweeps.table.scores import Floats, score

_BLOCK_CELLS = 1 << 22  # outputs scored at a time, to bound the float64 copies


@dataclass(frozen=True)
class Split:
    x: NDArray[Any]  # (rows, inputs)
    y: NDArray[Any]  # (rows, outputs), in training units
    validation: tuple[NDArray[Any], NDArray[Any]] | None
    encoding: Encoding
    truth: NDArray[Any]  # of the scored rows: own units (rows, targets), or class indices (rows,)

    def scores(self, outputs: NDArray[Any]) -> dict[str, Floats]:
        """Score `outputs`, (runs, rows, outputs), on the validation rows, or else training rows.

        A run whose outputs aren't finite gets scores that aren't either.
        """
        step = max(_BLOCK_CELLS // (outputs.shape[1] * outputs.shape[2]), 1)
        with np.errstate(all="ignore"):
            blocks = [
                score(self.encoding.task, self.truth, self.encoding.target.decode(block))
                for block in np.split(outputs, range(step, len(outputs), step))
            ]
        prefix = "train" if self.validation is None else "val"
        return {
            f"{prefix}_{name}": np.concatenate([block[name] for block in blocks])
            for name in blocks[0]
        }
