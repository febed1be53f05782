"""Networks together with the preprocessing that they were trained behind."""

import json
import statistics
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from gdbase.errors import DamagedError, InputError
from gdengine import Network, predict
from gdengine.config import PARAMETERS
from sweeps.model import files
from sweeps.model.files import Member
from sweeps.table.encoding import MIN_PROBABILITY, Classes, Encoding
from sweeps.table.features import Category, Feature, Number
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
    probabilities: Floats | None = None  # (rows, classes)
    sources: tuple[tuple[Model, Rows], ...] = ()  # which model predicted which of the rows


@dataclass(frozen=True)
class Model:
    """One network, or a blend: the sum of its members' predictions, each times its share."""

    members: tuple[Member, ...]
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
            listed = description.get("members") or [description | {"encoding": 0}]
            documents = description.get("encodings") or [description["encoding"]]
            encodings = [_encoding(json.dumps(document)) for document in documents]
            members = tuple(
                _member(source, tensors, prefix, item, encodings[item["encoding"]])
                for prefix, item in zip(files.prefixes(len(listed)), listed, strict=True)
            )
        except AttributeError, LookupError, TypeError, ValueError:
            raise DamagedError(
                f"{source} is damaged, or doesn't describe its network and columns as gdsweep "
                "does. Use a file from `sweep export`."
            ) from None
        return cls(members, checked)

    @property
    def network(self) -> Network:
        """That of a model which is no blend."""
        [member] = self.members
        return member.network

    @cached_property
    def encoding(self) -> Encoding:
        """The columns that it reads and predicts, with all that any member has seen of them."""
        first, *others = (self.members[places[0]].encoding for places in self.by_encoding)
        if not others:
            return first
        features = (encoding.features for encoding in (first, *others))
        return replace(first, features=tuple(map(_merged, zip(*features, strict=True))))

    @cached_property
    def by_encoding(self) -> list[list[int]]:
        """The places of the members, in groups that take the same inputs."""
        groups: dict[Encoding, list[int]] = {}
        for place, member in enumerate(self.members):
            groups.setdefault(member.encoding, []).append(place)
        return [*groups.values()]

    @property
    def outputs(self) -> int:
        target = self.members[0].encoding.target
        return len(target.labels if isinstance(target, Classes) else target.names)

    def predict(self, table: Table, rows: Indices | None = None) -> Floats:
        """(rows, targets) in the targets' own units, or (rows, classes) of probabilities."""
        rows = np.arange(len(table)) if rows is None else rows
        return self.answers(table.source, self.encoding.read(table), rows)

    def answers(self, source: str, columns: Sequence[Column], rows: Indices) -> Floats:
        """The same, from the columns that the encoding has read."""
        predicted = np.zeros((len(rows), self.outputs))
        for _, block, term in self.terms(columns, rows):
            predicted[block] += term
        if len(overflowed := rows[~np.isfinite(predicted).all(axis=1)]):
            raise InputError(
                f"{source}, row {overflowed[0] + 1} is too far from the training rows to "
                "compute with. Correct its largest values, or empty them."
            )
        return predicted

    def terms(
        self, columns: Sequence[Column], rows: Indices
    ) -> Iterator[tuple[int, slice, Floats]]:
        """Yield a member's place, a block of `rows`, and its share of their prediction.

        An output that overflows gives NaN.
        """
        for places in self.by_encoding:
            encoding = self.members[places[0]].encoding
            values = encoding.values(columns)
            alike: dict[Hashable, list[int]] = {}
            for place in places:
                alike.setdefault(_kind(self.members[place].network), []).append(place)
            networks = {place: self.members[place].network for place in places}
            dtype = np.result_type(*{n.layers[0].weight.dtype for n in networks.values()})
            step = max(_BLOCK_CELLS // max(encoding.width, len(places) * self.outputs), 1)
            for start in range(0, len(rows), step):
                block = slice(start, start + step)
                inputs = encoding.inputs(values, rows[block], dtype)
                for group in alike.values():
                    outputs = predict([networks[place] for place in group], inputs)
                    with np.errstate(all="ignore"):
                        decoded = encoding.target.decode(
                            np.where(np.isinf(outputs), np.nan, outputs)
                        )
                    for place, each in zip(group, decoded, strict=True):
                        yield place, block, self.members[place].share * each

    def evaluate(self, rows: Rows, *, own: bool = False) -> Evaluation:
        """Score the model on `rows`, which may come from a later version of its table.

        `own` says that they are of its own dataset, whose columns needn't be read again.
        """
        target, task, columns = self.encoding.target, self.encoding.task, rows.roles.targets
        names = tuple(column.name for column in columns)
        if task != rows.roles.task or names != tuple(map(rows.table.find, target.names)):
            raise InputError(
                f"The model does {task} of {', '.join(target.names)}, but these rows are for "
                f"{rows.roles.task} of {', '.join(names)}."
            )
        features = rows.roles.features if own else self.encoding.read(rows.table)
        predicted = self.answers(rows.table.source, features, rows.indices)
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
        answers, chances = (predicted.argmax(axis=1), predicted) if classes else (predicted, None)
        return Evaluation(scores, actual, answers, target.names, classes, chances, ((self, rows),))


def mixture(parts: Iterable[tuple[Model, float]]) -> Model:
    """The sum of models of one dataset, each with its share."""
    return Model(
        tuple(
            member._replace(share=member.share * share)
            for model, share in parts
            for member in model.members
        )
    )


def predict_together(models: Sequence[Model], rows: Rows) -> tuple[NDArray[Any], Floats]:
    """The truth and (models, rows, outputs), as `score` takes them, finite or not.

    The models must have been trained on the table of `rows`, with its roles.
    """
    together = mixture((model, 1) for model in models)
    owners = [owner for owner, model in enumerate(models) for _ in model.members]
    columns = [replace(c, values=c.values[rows.indices]) for c in rows.roles.features]
    predicted = np.zeros((len(models), len(rows), together.outputs))
    for place, block, term in together.terms(columns, np.arange(len(rows))):
        predicted[owners[place], block] += term
    return rows.truth(), predicted


def pooled(parts: Sequence[Evaluation]) -> Evaluation:
    """The rows of all parts, and the mean of each score that all have."""
    first = parts[0]
    shared = [name for name in first.scores if all(name in part.scores for part in parts)]
    chances = [part.probabilities for part in parts if part.probabilities is not None]
    return first._replace(
        scores={name: statistics.fmean(part.scores[name] for part in parts) for name in shared},
        actual=np.concatenate([part.actual for part in parts]),
        predicted=np.concatenate([part.predicted for part in parts]),
        probabilities=np.concatenate(chances) if chances else None,
        sources=tuple(source for part in parts for source in part.sources),
    )


def _kind(network: Network) -> Hashable:
    shapes = ((layer.weight.shape, layer.weight.dtype) for layer in network.layers)
    return network.activation, network.output, *shapes


def _merged(features: Sequence[Feature]) -> Feature:
    """One column's features from several folds, as one that has seen what any of them has."""
    first = replace(features[0], indicator=any(each.indicator for each in features))
    if isinstance(first, Category):
        labels = (label for f in features if isinstance(f, Category) for label in f.labels)
        return replace(first, labels=(*dict.fromkeys(labels),))
    seen = [each.seen for each in features if isinstance(each, Number) and each.seen]
    if not seen:
        return first
    low, high = min(each.low for each in seen), max(each.high for each in seen)
    return replace(first, seen=seen[0]._replace(low=low, high=high))


def _member(
    source: str, tensors: files.Tensors, prefix: str, item: Mapping[str, Any], encoding: Encoding
) -> Member:
    activation, output = (PARAMETERS[name].parse(item[name]) for name in ("activation", "output"))
    layers = files.layers_of(source, tensors, prefix)
    ends = layers[0].weight.shape[1], layers[-1].weight.shape[0]
    if ends != (encoding.width, encoding.target.width):
        raise ValueError(ends)
    return Member(Network(layers, activation, output), encoding, float(item.get("share", 1)))


@lru_cache(maxsize=64)
def _encoding(text: str) -> Encoding:
    """The runs of one fold share one."""
    return Encoding.from_document(json.loads(text))
