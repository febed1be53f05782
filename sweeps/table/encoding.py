"""The way from raw columns to a network's inputs, and from its outputs to the user's units."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gdbase.errors import InputError
from gdbase.wording import shown
from sweeps.table.features import FEATURES, Category, Feature, moments
from sweeps.table.matching import Seen, twins
from sweeps.table.reading.cells import Floats, Indices, Table
from sweeps.table.reading.columns import Column
from sweeps.table.reading.threads import each

RULES = 2  # the edition of the rules from cell to value
MIN_PROBABILITY = 1e-15  # keeps the log loss of a confident mistake finite
_BLOCK_CELLS = 1 << 20


class Transform(NamedTuple):
    forward: Callable[[Floats], Floats]
    back: Callable[[Floats], Floats]
    above: float  # what every target must exceed


TRANSFORMS = {
    None: Transform(np.asarray, np.asarray, -np.inf),
    "log": Transform(np.log, np.exp, 0),
    "log1p": Transform(np.log1p, np.expm1, -1),
}


@dataclass(frozen=True)
class Quantities:
    """Numeric targets. The network learns (transform(value) - offset) / scale."""

    names: tuple[str, ...]
    offsets: tuple[float, ...]
    scales: tuple[float, ...]
    transform: str | None = None

    @classmethod
    def fit(
        cls,
        names: tuple[str, ...],
        truth: Floats,
        output: str,
        standardize: bool,
        transform: str | None,
    ) -> Self:
        def scaling(values: Floats) -> tuple[float, float]:
            low, high = float(values.min()), float(values.max())
            if output == "sigmoid" and (standardize or low < 0 or high > 1):
                return low, high - low or 1.0
            return moments(values) if standardize else (0.0, 1.0)

        offsets, scales = zip(*map(scaling, TRANSFORMS[transform].forward(truth).T), strict=True)
        return cls(names, offsets, scales, transform)

    @property
    def width(self) -> int:
        return len(self.names)

    def encode(self, truth: NDArray[Any]) -> NDArray[Any]:
        return (TRANSFORMS[self.transform].forward(truth) - self.offsets) / self.scales

    def decode(self, outputs: NDArray[Any]) -> Floats:
        """Values in the targets' own units: (..., rows, targets)."""
        unscaled = outputs.astype(np.float64) * self.scales + self.offsets
        return TRANSFORMS[self.transform].back(unscaled)


@dataclass(frozen=True)
class Classes:
    """One target of labels. The network has a unit for each, or one for the second of two."""

    names: tuple[str, ...]
    labels: tuple[str, ...]
    match_case: bool
    width: int

    @classmethod
    def fit(cls, column: Column, output: str) -> Self:
        count = len(column.labels)
        width = 1 if count == 2 and output != "softmax" else count
        return cls((column.name,), column.labels, column.match_case, width)

    def encode(self, truth: NDArray[Any]) -> NDArray[Any]:
        return np.equal.outer(truth, np.arange(len(self.labels))[-self.width :])

    def decode(self, outputs: NDArray[Any]) -> Floats:
        """Probabilities that are above 0 and sum to 1: (..., rows, classes)."""
        shares = outputs.astype(np.float64, order="C")
        if self.width == 1:
            shares = np.concatenate([1 - shares, shares], axis=-1)
        np.maximum(shares, MIN_PROBABILITY, out=shares)
        return shares / shares.sum(axis=-1, keepdims=True)


@dataclass(frozen=True)
class Encoding:
    features: tuple[Feature, ...]
    target: Quantities | Classes
    missing: tuple[str, ...]  # the cells that mean no value
    columns: tuple[str, ...]  # all those of the training table, in its order
    header: bool  # whether the training table had one
    rules: int = RULES  # 1 for a model of format 1, which goes on reading tables as it did

    @property
    def task(self) -> str:
        return "classification" if isinstance(self.target, Classes) else "regression"

    @property
    def width(self) -> int:
        return sum(feature.width for feature in self.features)

    @cached_property
    def text_columns(self) -> set[str]:
        """Those with labels, such as 3.1 and 3.10, that must never pass through a float."""
        categories = (feature for feature in self.features if isinstance(feature, Category))
        return {each.name for each in categories if twins(each.labels, each.match_case)}

    def read(self, table: Table) -> list[Column]:
        """Parse the column of `table` that each feature needs."""
        missing = (*table.notation.missing, *self.missing)
        table = replace(table, notation=replace(table.notation, missing=missing))
        return [feature.read(table, needed(table, feature.name)) for feature in self.features]

    def values(self, columns: Sequence[Column]) -> list[NDArray[Any]]:
        return [f.values(column) for f, column in zip(self.features, columns, strict=True)]

    def inputs(
        self, values: Sequence[NDArray[Any]], rows: Indices, dtype: DTypeLike
    ) -> NDArray[Any]:
        """The network's inputs, (rows, width), for those `rows` of each feature's `values`."""
        inputs = np.empty((len(rows), self.width), dtype)
        step = max(_BLOCK_CELLS // self.width, 256)

        def fill(start: int) -> None:
            # Filling a small block by columns and then turning it keeps the writes in the cache.
            chosen = rows[start : start + step]
            block = np.empty((inputs.shape[1], len(chosen)), dtype)
            position = 0
            with np.errstate(over="raise"):
                for feature, column in zip(self.features, values, strict=True):
                    try:
                        feature.write(column.take(chosen), block[position:][: feature.width])
                    except FloatingPointError:
                        raise InputError(
                            f"Column {shown(feature.name)} has a value too far from those of the "
                            "training rows to compute with. Correct the cell, or empty it."
                        ) from None
                    position += feature.width
            inputs[start : start + step] = block.T

        each(fill, range(0, len(rows), step), len(rows))
        return inputs

    @cached_property
    def json(self) -> str:
        return json.dumps(
            {
                **{name: getattr(self, name) for name in ("missing", "columns", "header", "task")},
                "rules": self.rules,
                "features": [_document(feature) for feature in self.features],
                "target": _stated(self.target),
            },
            separators=(",", ":"),
        )

    @classmethod
    def from_document(cls, document: dict[str, Any]) -> Self:
        """The inverse of parsing `json`."""

        def frozen(item: dict[str, Any]) -> dict[str, Any]:
            return {
                name: tuple(value) if isinstance(value, list) else value
                for name, value in item.items()
                if name != "kind"
            }

        def feature(item: dict[str, Any]) -> Feature:
            if item.get("seen"):
                item = item | {"seen": Seen(**frozen(item["seen"]))}
            return FEATURES[item["kind"]](**frozen(item))

        target = Classes if document["task"] == "classification" else Quantities
        return cls(
            tuple(map(feature, document["features"])),
            target(**frozen(document["target"])),
            tuple(document["missing"]),
            tuple(document["columns"]),
            document["header"],
            document.get("rules", 1),
        )


def _document(feature: Feature) -> dict[str, Any]:
    seen = getattr(feature, "seen", None)
    return {"kind": feature.kind, **_stated(feature), **({"seen": seen._asdict()} if seen else {})}


def _stated(part: Feature | Quantities | Classes) -> dict[str, Any]:
    """The fields that differ from their defaults."""
    return {f.name: value for f in fields(part) if (value := getattr(part, f.name)) != f.default}


def needed(table: Table, name: str) -> str:
    """What `table` calls a column that the model needs."""
    found = table.find(name)
    if found is None:
        raise InputError(f"The model needs a column that is not there. {table.lacks(name)}")
    return found
