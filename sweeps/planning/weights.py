"""Read `initial_weights`: layers written out, or a weights file."""

import hashlib
from os.path import expanduser
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gdbase.errors import InputError
from gdbase.wording import Key, nearest
from gdengine import Layer
from sweeps.model.files import read_layers

KEY = ("initial_weights",)
FORM = "{weight: [[0.1, 0.2]], bias: [0]}"


def read_weights(value: Any, folder: Path) -> tuple[Layer, ...] | None:
    if value is None:
        return None
    if isinstance(value, str):
        try:
            return read_layers(folder / expanduser(value))
        except InputError as error:
            raise InputError(str(error), key=KEY) from None
    if not (isinstance(value, list) and value):
        raise InputError(f"must be a weights file, or a list of layers such as {FORM}.", key=KEY)
    return tuple(_read_layer(layer, (*KEY, index)) for index, layer in enumerate(value))


def weights_digest(layers: tuple[Layer, ...] | None) -> str:
    """Identify given weights by their shapes and values; empty if there are none."""
    if layers is None:
        return ""
    digest = hashlib.sha256()
    for array in (array for layer in layers for array in layer if array is not None):
        digest.update(repr(array.shape).encode() + array.astype("<f8").tobytes())
    return digest.hexdigest()


def _read_layer(layer: Any, key: Key) -> Layer:
    if not isinstance(layer, dict):
        raise InputError(f"must be a layer such as {FORM}.", key=key)
    for name in layer:
        if name not in Layer._fields:
            raise InputError(f"unknown key. {nearest(str(name), Layer._fields)}", key=(*key, name))
    weight = _array(layer.get("weight"), 2, "equally long rows of", (*key, "weight"))
    if layer.get("bias") is None:
        return Layer(weight, None)
    bias = _array(layer["bias"], 1, "a list of", (*key, "bias"))
    if len(bias) != len(weight):
        raise InputError(
            f"has {len(bias)} values for {len(weight)} rows of weights. Give one for each row.",
            key=(*key, "bias"),
        )
    return Layer(weight, bias)


def _array(value: Any, dimensions: int, form: str, key: Key) -> NDArray[np.float64]:
    try:
        array = np.array(value, dtype=np.float64)
        if array.ndim == dimensions and array.size and np.isfinite(array).all():
            return array
    except TypeError, ValueError, OverflowError:
        pass
    raise InputError(f"must be {form} finite numbers, as in {FORM}.", key=key)
