"""The shape of a network, and the order of its weights in a flat array."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from numpy.typing import NDArray

Widths = tuple[int, ...]  # inputs, hidden widths, outputs


def weight_count(widths: Widths) -> int:
    """Return the length of the flat array. A network without biases has zeros in their place."""
    return sum((fan_in + 1) * fan_out for fan_in, fan_out in pairwise(widths))


def layer_views(flat: NDArray[Any], widths: Widths) -> Iterator[tuple[NDArray[Any], NDArray[Any]]]:
    """Yield each layer's (..., outputs, inputs) weights and (..., outputs) biases, as views."""
    start = 0
    for fan_in, fan_out in pairwise(widths):
        middle = start + fan_in * fan_out
        weight = flat[..., start:middle].reshape(*flat.shape[:-1], fan_out, fan_in)
        start = middle + fan_out
        yield weight, flat[..., middle:start]
