"""Writing a model as one file that holds its weights, preprocessing and labels."""

from pathlib import Path

from gdbase.errors import InputError
from sweeps.model.files import weights_file
from sweeps.model.model import Model


def export(model: Model, path: Path) -> None:
    """Write safetensors or ONNX, by suffix."""
    match path.suffix.lower():
        case ".safetensors":
            path.write_bytes(weights_file(model.members))
        case ".onnx":
            from sweeps.model.onnx_file import onnx_file

            path.write_bytes(onnx_file(model.members, model.encoding))
        case _:
            raise InputError(f"{path.name} names no format. End it with .safetensors or .onnx.")
