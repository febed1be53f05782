"""Trained networks, and predicting with them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gdengine import arrays, packing
from gdengine.architecture import Widths, layer_views, weight_count
from gdengine.config import PARAMETERS

if TYPE_CHECKING:
    from gdengine.kernels.workspace import PredictionWorkspace


class Layer(NamedTuple):
    weight: NDArray[Any]  # (outputs, inputs)
    bias: NDArray[Any] | None  # (outputs,)


@dataclass(frozen=True, slots=True, eq=False)
class Network:
    """Layers, with the units of the hidden ones and of the last."""

    layers: tuple[Layer, ...]
    activation: str
    output: str

    def predict(self, x: ArrayLike) -> NDArray[Any]:
        """Return (rows, outputs) for (rows, inputs), in the dtype of the weights."""
        return predict([self], x)[0]


def predict(networks: Sequence[Network], x: ArrayLike) -> NDArray[Any]:
    """Return (networks, rows, outputs), with the same bits that each network gives alone.

    The networks must agree in shape, dtype and units.
    """
    if not networks:
        raise ValueError("networks is empty. Give at least one.")
    first = networks[0]
    widths = check_layers("layers", first.layers)
    kind = _kind(first)
    if any(_kind(network) != kind for network in networks):
        raise ValueError("networks differ in shape, dtype or units. Predict with each kind apart.")
    dtype = "float32" if np.asarray(first.layers[0].weight).dtype == np.float32 else "float64"
    flat = flatten([network.layers for network in networks], widths, dtype)
    x = arrays.table("x", arrays.finite("x", x, dtype), widths[0])
    seconds = len(networks) * packing.prediction_seconds(widths, first.activation, dtype, len(x))
    return predictor(widths, first.activation, first.output, dtype).predict(flat, x, seconds)


def predictor(widths: Widths, activation: str, output: str, dtype: str) -> PredictionWorkspace:
    """Return a workspace to predict in, compiling its kernels if need be."""
    from gdengine.kernels.workspace import PredictionWorkspace

    for name, word in (("activation", activation), ("output", output)):
        if word not in PARAMETERS[name].words:
            raise ValueError(f"{name} is {word!r}, but must be {PARAMETERS[name].allowed}.")
    return PredictionWorkspace(widths, activation, output, dtype)


def check_layers(name: str, layers: Sequence[Layer], dtype: str = "float64") -> Widths:
    """Return the widths of the network that the layers make, or raise ValueError saying why none.

    Every number must be finite in `dtype`. Messages call the layers `name`.
    """
    widths: list[int] = []
    for index, (weight, bias) in enumerate(layers):
        place = f"{name}[{index}]"
        shape = arrays.finite(f"{place}.weight", weight, dtype).shape
        if len(shape) != 2 or 0 in shape:
            raise ValueError(f"{place}.weight has shape {shape}, but must be (outputs, inputs).")
        if widths and shape[1] != widths[-1]:
            raise ValueError(
                f"{place}.weight takes {shape[1]} inputs, but the layer before it has "
                f"{widths[-1]} outputs. A weight has a row per output."
            )
        if bias is not None and arrays.finite(f"{place}.bias", bias, dtype).shape != shape[:1]:
            raise ValueError(f"{place}.bias has shape {np.shape(bias)}, but must be {shape[:1]}.")
        widths[-1:] = shape[::-1]
    if not widths:
        raise ValueError(f"{name} is empty. A network has at least one layer.")
    return tuple(widths)


def flatten(networks: Sequence[Sequence[Layer]], widths: Widths, dtype: str) -> NDArray[Any]:
    """Return the layers of each network as a row of a flat (networks, weights) array."""
    flat = np.empty((len(networks), weight_count(widths)), dtype)
    for index, (weights, biases) in enumerate(layer_views(flat, widths)):
        for weight, bias, layers in zip(weights, biases, networks, strict=True):
            weight[...], given = layers[index]
            bias[...] = 0 if given is None else given
    return flat


def unflatten(flat: NDArray[Any], widths: Widths, has_bias: bool) -> list[tuple[Layer, ...]]:
    """Return each row of a flat array as layers, which are views of it."""
    layers = [
        map(Layer, weights, biases if has_bias else [None] * len(flat), strict=True)
        for weights, biases in layer_views(flat, widths)
    ]
    return list(zip(*layers, strict=True))


def _kind(network: Network) -> tuple[Any, ...]:
    weights = [np.asarray(weight) for weight, _ in network.layers]
    activation = network.activation if len(weights) > 1 else None
    return activation, network.output, [(weight.shape, weight.dtype) for weight in weights]
