"""Initial weights: a pure function of the initialiser, the seed and the network's widths."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gdengine.architecture import Widths, layer_views, weight_count
from gdengine.kernels.scramble import scramble


def _uniform(bits: NDArray[np.uint64]) -> NDArray[np.float64]:
    """Return numbers strictly between 0 and 1."""
    return ((bits >> np.uint64(12)).view(np.int64) + 0.5) * 2.0**-52


def _normal(bits: NDArray[np.uint64]) -> NDArray[np.float64]:
    """Return standard normal numbers, by Box and Muller's transform."""
    return np.sqrt(-2 * np.log(_uniform(bits))) * np.cos(math.tau * _uniform(scramble(bits)))


class Initializer(NamedTuple):
    numbers: Callable[[NDArray[np.uint64]], NDArray[np.float64]]  # from random bits
    # By a layer's inputs and outputs, the square of what multiplies its weights. Biases are then 0.
    squared_scale: Callable[[int, int], float] | None = None


INITIALIZERS = {
    "xavier": Initializer(lambda bits: 2 * _uniform(bits) - 1, lambda m, n: 6 / (m + n)),
    "he": Initializer(_normal, lambda inputs, outputs: 2 / inputs),
    "zeros": Initializer(lambda bits: np.zeros(bits.shape)),
    "gaussian": Initializer(_normal),
}


def draw(init: str, seeds: Sequence[int], widths: Widths) -> NDArray[np.float64]:
    """Return flat (seeds, weights) initial weights and biases."""
    numbers, squared_scale = INITIALIZERS[init]
    streams = scramble(np.array(seeds, np.uint64))[:, None]
    flat = numbers(scramble(streams + np.arange(weight_count(widths), dtype=np.uint64)))
    if squared_scale:
        for weight, bias in layer_views(flat, widths):
            weight *= math.sqrt(squared_scale(weight.shape[2], weight.shape[1]))
            bias[...] = 0
    return flat
