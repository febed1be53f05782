"""The rows that networks learn from, and those held out."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gdengine import arrays, sparse
from gdengine.config import Config

MAX_ROWS = 2**32 - 1


class Part(NamedTuple):
    x: NDArray[Any]  # (rows, inputs)
    y: NDArray[Any]  # (rows, outputs)


class SparseInputs(NamedTuple):
    training: NDArray[Any]  # (rows, entries, 2)
    validation: NDArray[Any]
    stairs: NDArray[Any] | None  # (inputs, 3)


class Examples:
    """Training and validation rows, checked and converted to one dtype."""

    def __init__(
        self, x: ArrayLike, y: ArrayLike, validation: tuple[ArrayLike, ArrayLike] | None, dtype: str
    ) -> None:
        self.training = _rows("", x, y, dtype)
        self.rows, self.inputs = self.training.x.shape
        self.outputs = self.training.y.shape[1]
        self.validation = Part(self.training.x[:0], self.training.y[:0])
        if validation is not None:
            if not isinstance(validation, tuple | list) or len(validation) != 2:
                raise ValueError("validation must be a pair of arrays, (x, y).")
            self.validation = _rows("validation ", *validation, dtype, self.inputs, self.outputs)
        self.validation_rows = len(self.validation.x)
        self.sizes = (self.rows, self.validation_rows, self.inputs, self.outputs)

    @cached_property
    def sparse(self) -> SparseInputs | None:
        """Both x as lists of what is not zero, if a first layer is quicker with those."""
        x, validation = self.training.x, self.validation.x
        most = self.inputs // sparse.ENTRY_COST - sparse.ROW_COST
        stairs = sparse.find_stairs(x) if most > 0 else None
        if most <= 0 or (training := sparse.pairs(x, stairs, most)) is None:
            return None
        held_out = sparse.pairs(validation, stairs, self.inputs)
        assert held_out is not None
        return SparseInputs(training, held_out, stairs and np.column_stack(stairs))

    def check(self, config: Config) -> None:
        """Refuse a network or loss that these targets make no sense for."""
        if config.output == "softmax" and self.outputs == 1:
            raise ValueError(
                "output softmax over one column of y always predicts 1. "
                "Give y a one-hot column per class, or use output sigmoid."
            )
        for name, y in (("y", self.training.y), ("validation y", self.validation.y)):
            if config.loss == "cross_entropy" and len(y) and (y.min() < 0 or y.max() > 1):
                raise ValueError(
                    f"{name} runs from {y.min():g} to {y.max():g}, but loss cross_entropy needs "
                    "values from 0 to 1. Give classes one-hot, or as one column of 0 and 1."
                )
            if config.class_weight and not _are_classes(y):
                raise ValueError(
                    f"class_weight needs classes, but {name} is neither one-hot nor one column "
                    "of 0 and 1."
                )

    def targets(self, config: Config) -> tuple[NDArray[Any], NDArray[Any]]:
        """Return both y. Under `class_weight`, each has one more column: the weight of the row."""
        training, validation = self.training.y, self.validation.y
        if config.class_weight is None:
            return training, validation
        counts = np.bincount(_classes(training), minlength=max(2, self.outputs))
        balanced = self.rows / (np.count_nonzero(counts) * np.maximum(counts, 1))
        weights = np.where(counts > 0, balanced, 1).astype(training.dtype)
        return (
            np.column_stack([training, weights[_classes(training)]]),
            np.column_stack([validation, weights[_classes(validation)]]),
        )


def _rows(
    prefix: str,
    x: ArrayLike,
    y: ArrayLike,
    dtype: str,
    inputs: int | None = None,
    outputs: int | None = None,
) -> Part:
    x = arrays.table(f"{prefix}x", arrays.finite(f"{prefix}x", x, dtype), inputs)
    y = arrays.finite(f"{prefix}y", y, dtype)
    y = arrays.table(f"{prefix}y", y[:, None] if y.ndim == 1 else y, outputs)
    if len(x) != len(y):
        raise ValueError(f"{prefix}x has {len(x):,} rows, but {prefix}y has {len(y):,}.")
    if not 1 <= len(x) <= MAX_ROWS:
        raise ValueError(f"{prefix}x has {len(x):,} rows, but must have 1 to {MAX_ROWS:,}.")
    return Part(x, y)


def _are_classes(y: NDArray[Any]) -> bool:
    return bool(((y == 0) | (y == 1)).all() and (y.shape[1] == 1 or (y.sum(axis=1) == 1).all()))


def _classes(y: NDArray[Any]) -> NDArray[np.intp]:
    return y[:, 0].astype(np.intp) if y.shape[1] == 1 else y.argmax(axis=1)
