"""Writing a model as one file that holds its weights, preprocessing and labels."""

import os
from pathlib import Path

from gdyaml.errors import InputError
from sweeps.model.files import weights_file
from sweeps.model.model import Model


def export(model: Model, path: Path) -> None:
    """Write safetensors or ONNX, by suffix. An existing file is replaced whole or not at all."""
    match path.suffix.lower():
        case ".safetensors":
            content = weights_file(model.network, model.encoding)
        case ".onnx":
            from sweeps.model.onnx_file import onnx_file

            content = onnx_file(model.network, model.encoding)
        case _:
            raise InputError(f"{path.name} names no format. End it with .safetensors or .onnx.")
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        try:
            partial.write_bytes(content)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"{path} can't be written: {error.strerror}.") from None
