"""Initial weights: a pure function of the initialiser, the seed and the network's widths."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from gdengine.architecture import Widths, layer_views, weight_count
from gdengine.kernels.scramble import scramble


def draw(init: str, seeds: Sequence[int], widths: Widths) -> NDArray[np.float64]:
    """Return flat (seeds, weights) initial weights and biases."""
    if init == "zeros":
        return np.zeros((len(seeds), weight_count(widths)))
    streams = scramble(np.array(seeds, np.uint64))[:, None]
    bits = scramble(streams + np.arange(weight_count(widths), dtype=np.uint64))
    flat = 2 * _uniform(bits) - 1 if init == "xavier" else _normal(bits)
    if init != "gaussian":
        for weight, bias in layer_views(flat, widths):
            _, fan_out, fan_in = weight.shape
            weight *= math.sqrt(6 / (fan_in + fan_out) if init == "xavier" else 2 / fan_in)
            bias[...] = 0
    return flat


def _uniform(bits: NDArray[np.uint64]) -> NDArray[np.float64]:
    """Return numbers strictly between 0 and 1."""
    return ((bits >> np.uint64(12)).view(np.int64) + 0.5) * 2.0**-52


def _normal(bits: NDArray[np.uint64]) -> NDArray[np.float64]:
    """Return standard normal numbers, by Box and Muller's transform."""
    return np.sqrt(-2 * np.log(_uniform(bits))) * np.cos(math.tau * _uniform(scramble(bits)))
