"""The weights file and the MLmodel file that each run stores."""

import json
import platform
import zlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from gdbase.errors import DamagedError, InputError
from gdbase.wording import shown
from gdengine import Layer, Network, check_layers
from sweeps.table.encoding import Classes, Encoding

FORMAT_VERSION = 2  # 1 had no checksum
METADATA_KEY = "gdsweep"
WEIGHTS_PATH = "model/weights.safetensors"
MLMODEL_PATH = "model/MLmodel"
_CHECKSUM = ',"crc32":'

# It names no environment, so that MLflow has nothing to install.
_MLMODEL = """\
flavors:
  python_function:
    loader_module: sweeps.model.pyfunc
    data: weights.safetensors
    python_version: {python}
signature:
  inputs: {inputs}
  outputs: {outputs}
  params: '[{{"name": "probabilities", "type": "boolean", "default": false, "shape": null}}]'
"""

Tensors = Mapping[str, NDArray[Any]]


class Member(NamedTuple):
    """One network of a model, behind the preprocessing that it was trained with."""

    network: Network
    encoding: Encoding
    share: float = 1.0  # of the model's prediction


def model_files(network: Network, encoding: Encoding) -> dict[str, bytes]:
    return run_files([Member(network, encoding)])


def run_files(members: Sequence[Member]) -> dict[str, bytes]:
    """The files of a run's model, by path under its artifact folder."""
    return {WEIGHTS_PATH: weights_file(members), MLMODEL_PATH: _mlmodel(members)}


def _mlmodel(members: Sequence[Member]) -> bytes:
    """The signature has inputs only to keep the server from reading a code as a number.

    With them, MLflow insists on exact column names.
    """
    has_codes = any(member.encoding.text_columns for member in members)
    return _described(_inputs(members) if has_codes else None, None).encode()


def signed_mlmodel(members: Sequence[Member]) -> bytes:
    """For a registered version, whose page lists its inputs and outputs."""
    target = members[0].encoding.target
    outputs = [
        {"name": name, "type": "any" if isinstance(target, Classes) else "double"}
        for name in target.names
    ]
    return _described(_inputs(members), json.dumps(outputs)).encode()


def _inputs(members: Sequence[Member]) -> str:
    codes = {name for member in members for name in member.encoding.text_columns}
    names = [feature.name for feature in members[0].encoding.features]
    return json.dumps([{"name": n, "type": "string" if n in codes else "any"} for n in names])


def _described(inputs: str | None, outputs: str | None) -> str:
    python = platform.python_version()
    return _MLMODEL.format(python=python, inputs=json.dumps(inputs), outputs=json.dumps(outputs))


def weights_file(members: Sequence[Member]) -> bytes:
    tensors = tensors_of(members)
    return safetensors.numpy.save(tensors, {METADATA_KEY: describe(members, tensors)})


def describe(members: Sequence[Member], tensors: Tensors) -> str:
    """Everything about a model but its weights, as JSON that ends in a checksum of both."""
    units = [f'"activation":"{n.activation}","output":"{n.output}"' for n, *_ in members]
    if len(members) == 1:
        body = f'{units[0]},"encoding":{members[0].encoding.json}'
    else:
        encodings = [*dict.fromkeys(member.encoding.json for member in members)]
        listed = (
            f'{{{text},"encoding":{encodings.index(encoding.json)},"share":{share!r}}}'
            for text, (_, encoding, share) in zip(units, members, strict=True)
        )
        body = f'"members":[{",".join(listed)}],"encodings":[{",".join(encodings)}]'
    head = f'{{"format":{FORMAT_VERSION},{body}'
    return f"{head}{_CHECKSUM}{_checksum(head, tensors)}}}"


def is_intact(description: str, tensors: Tensors) -> bool:
    head, _, tail = description.rpartition(_CHECKSUM)
    return tail == f"{_checksum(head, tensors)}}}"


def _checksum(head: str, tensors: Tensors) -> int:
    checksum = zlib.crc32(head.encode())
    for name, tensor in sorted(tensors.items()):
        checksum = zlib.crc32(f"{name}{tensor.dtype.str}{tensor.shape}".encode(), checksum)
        checksum = zlib.crc32(tensor.data, checksum)
    return checksum


def prefixes(members: int) -> list[str]:
    """What the names of each member's tensors start with."""
    return ["layers"] if members == 1 else [f"members.{n}.layers" for n in range(members)]


def tensors_of(members: Sequence[Member]) -> dict[str, NDArray[Any]]:
    return {
        f"{prefix}.{index}.{name}": np.ascontiguousarray(tensor)
        for prefix, member in zip(prefixes(len(members)), members, strict=True)
        for index, layer in enumerate(member.network.layers)
        for name, tensor in (("weight", layer.weight), ("bias", layer.bias))
        if tensor is not None
    }


def layers_of(source: str, tensors: Tensors, prefix: str = "layers") -> tuple[Layer, ...]:
    layers: list[Layer] = []
    while (weight := tensors.get(f"{prefix}.{len(layers)}.weight")) is not None:
        layers.append(Layer(weight, tensors.get(f"{prefix}.{len(layers)}.bias")))
    try:
        check_layers(prefix, layers)
    except ValueError as error:
        raise DamagedError(f"{source}: {error} Use a file from `sweep export`.") from None
    return tuple(layers)


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"{path} can't be read: {error.strerror}.") from None
    except ValueError:
        raise InputError(f"{shown(str(path))} can't name a file. Retype it.") from None


def parse_safetensors(source: str, content: bytes) -> tuple[Tensors, Mapping[str, str]]:
    """The tensors and the metadata of a safetensors file."""
    try:
        tensors = safetensors.numpy.load(content)
    except (safetensors.SafetensorError, KeyError) as error:  # KeyError: a dtype NumPy lacks
        raise DamagedError(
            f"{source} is damaged, or is not a safetensors file of float32 or float64 ({error}). "
            "Write one with `sweep export`."
        ) from None
    header = json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")])
    return tensors, header.get("__metadata__") or {}


def read_layers(path: Path) -> tuple[Layer, ...]:
    """The weights alone of a safetensors file, which any program may have written."""
    tensors, _ = parse_safetensors(path.name, read_bytes(path))
    if "members.0.layers.0.weight" in tensors:
        raise InputError(
            f"{path.name} holds a blend of networks. Export one of them, with `--run ID`."
        )
    return layers_of(path.name, tensors)
