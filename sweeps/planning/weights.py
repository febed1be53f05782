"""Read `initial_weights`: layers written out, or a weights file."""

import hashlib
from os.path import expanduser
from pathlib import Path
from typing import Any

import numpy as np

from gdbase.errors import InputError
from gdbase.wording import Key, nearest
from gdengine import Layer, check_layers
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
    layers = tuple(_read_layer(layer, (*KEY, index)) for index, layer in enumerate(value))
    try:
        check_layers("layers", layers)
    except ValueError as error:
        raise InputError(f"{error} Write each like {FORM}.", key=KEY) from None
    return tuple(Layer(np.array(w, float), b and np.array(b, float)) for w, b in layers)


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
    return Layer(layer.get("weight", []), layer.get("bias"))
