"""A network together with the preprocessing that it was trained behind."""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

import gdengine
from gdbase.errors import DamagedError, InputError
from gdengine import Network
from gdengine.config import PARAMETERS
from sweeps.model import files
from sweeps.table.encoding import MIN_PROBABILITY, Classes, Encoding
from sweeps.table.matching import codes_among
from sweeps.table.reading.cells import Floats, Indices, Table
from sweeps.table.reading.columns import Column
from sweeps.table.rows import Rows
from sweeps.table.scores import score

_BLOCK_CELLS = 1 << 22  # inputs encoded at a time


class Evaluation(NamedTuple):
    """`actual` and `predicted` are (rows, targets) in own units, or (rows,) class indices."""

    scores: dict[str, float]
    actual: NDArray[Any]
    predicted: NDArray[Any]
    targets: tuple[str, ...]
    classes: tuple[str, ...]


@dataclass(frozen=True)
class Model:
    network: Network
    encoding: Encoding
    checked: bool = True  # False if its file has format 1, and so no checksum to show damage

    @classmethod
    def from_bytes(cls, weights_file: bytes, source: str = "The weights file") -> Self:
        """Raises DamagedError unless the bytes are those that were written."""
        return cls._assemble(source, *files.parse_safetensors(source, weights_file))

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read a safetensors or ONNX file that `export` wrote."""
        content = files.read_bytes(path)
        if path.suffix.lower() != ".onnx":
            return cls.from_bytes(content, path.name)
        from sweeps.model.onnx_file import parse_onnx

        return cls._assemble(path.name, *parse_onnx(path.name, content))

    @classmethod
    def _assemble(cls, source: str, tensors: files.Tensors, metadata: Mapping[str, str]) -> Self:
        try:
            text = metadata[files.METADATA_KEY]
            description = json.loads(text)
            if description["format"] > files.FORMAT_VERSION:
                raise InputError(
                    f"{source} has format {description['format']}, and this gdsweep reads up to "
                    f"format {files.FORMAT_VERSION}. Upgrade gdsweep."
                )
            checked = description["format"] != 1 or "crc32" in description
            if checked and not files.is_intact(text, tensors):
                raise DamagedError(
                    f"{source} is damaged: it doesn't match its checksum. Run the sweep again, "
                    "and `sweep export` if you exported it."
                )
            encoding = _encoding(json.dumps(description["encoding"]))
            activation, output = (
                PARAMETERS[name].parse(description[name]) for name in ("activation", "output")
            )
            layers = files.layers_of(source, tensors)
            ends = layers[0].weight.shape[1], layers[-1].weight.shape[0]
            if ends != (encoding.width, encoding.target.width):
                raise ValueError(ends)
        except AttributeError, KeyError, TypeError, ValueError:
            raise DamagedError(
                f"{source} is damaged, or doesn't describe its network and columns as gdsweep "
                "does. Use a file from `sweep export`."
            ) from None
        return cls(Network(layers, activation, output), encoding, checked)

    def predict(self, table: Table, rows: Indices | None = None) -> Floats:
        """(rows, targets) in the targets' own units, or (rows, classes) of probabilities."""
        rows = np.arange(len(table)) if rows is None else rows
        return self.answers(table.source, self.encoding.read(table), rows)

    def answers(self, source: str, columns: Sequence[Column], rows: Indices) -> Floats:
        """The same, from the columns that the encoding has read."""
        encoding = self.encoding
        values = encoding.values(columns)
        weight = self.network.layers[0].weight
        outputs = np.empty((len(rows), encoding.target.width), weight.dtype)
        step = _BLOCK_CELLS // encoding.width
        for start in range(0, len(rows), step):
            inputs = encoding.inputs(values, rows[start : start + step], weight.dtype)
            outputs[start : start + step] = self.network.predict(inputs)
        if len(overflowed := rows[~np.isfinite(outputs).all(axis=1)]):
            raise InputError(
                f"{source}, row {overflowed[0] + 1} is too far from the training rows to "
                "compute with. Correct its largest values, or empty them."
            )
        return encoding.target.decode(outputs)

    def evaluate(self, rows: Rows) -> Evaluation:
        """Score the model on `rows`, which may come from a later version of its table."""
        target, task, columns = self.encoding.target, self.encoding.task, rows.roles.targets
        names = tuple(column.name for column in columns)
        if task != rows.roles.task or names != tuple(map(rows.table.find, target.names)):
            raise InputError(
                f"The model does {task} of {', '.join(target.names)}, but these rows are for "
                f"{rows.roles.task} of {', '.join(names)}."
            )
        predicted = self.predict(rows.table, rows.indices)
        classes: tuple[str, ...] = ()
        if isinstance(target, Classes):
            [column] = columns
            every_label = replace(column, values=np.arange(len(column.labels)))
            unknown = np.flatnonzero(codes_among(target.labels, every_label) < 0)
            classes = target.labels + tuple(column.labels[code] for code in unknown)
            actual: NDArray[Any] = codes_among(classes, column)[rows.indices]
            predicted = np.pad(
                predicted, [(0, 0), (0, len(unknown))], constant_values=MIN_PROBABILITY
            )
        else:
            actual = np.column_stack([column.values[rows.indices] for column in columns])
        scores = {
            name: float(each[0]) for name, each in score(task, actual, predicted[None]).items()
        }
        answers = predicted.argmax(axis=1) if classes else predicted
        return Evaluation(scores, actual, answers, target.names, classes)


@lru_cache(maxsize=64)
def _encoding(text: str) -> Encoding:
    """The runs of one fold share one."""
    return Encoding.from_document(json.loads(text))


def predict_together(models: Sequence[Model], rows: Rows) -> tuple[NDArray[Any], Floats]:
    """The truth and (models, rows, outputs), as `score` takes them, finite or not.

    The models must have been trained on the table of `rows`, with its roles.
    """
    columns = [replace(c, values=c.values[rows.indices]) for c in rows.roles.features]
    inputs: dict[str, NDArray[Any]] = {}
    alike = defaultdict(list)
    for index, (network, encoding) in enumerate((m.network, m.encoding) for m in models):
        if encoding.json not in inputs:
            values = encoding.values(columns)
            inputs[encoding.json] = encoding.inputs(values, np.arange(len(rows)), np.float64)
        layers = tuple((w.shape, w.dtype, bias is None) for w, bias in network.layers)
        alike[encoding.json, network.activation, network.output, layers].append(index)
    predicted: dict[int, Floats] = {}
    for (text, *_), indices in alike.items():
        outputs = gdengine.predict([models[index].network for index in indices], inputs[text])
        with np.errstate(all="ignore"):
            decoded = models[indices[0]].encoding.target.decode(outputs)
        predicted.update(zip(indices, decoded, strict=True))
    truth = np.column_stack([column.values[rows.indices] for column in rows.roles.targets])
    classes = rows.roles.task == "classification"
    return truth[:, 0] if classes else truth, np.stack([predicted[n] for n in range(len(models))])
