"""A table with its roles and its split: everything about the data that a sweep needs."""

import hashlib
import json
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gdbase.errors import InputError
from gdbase.wording import counted, shown
from sweeps.table import remarks
from sweeps.table.encoding import MIN_PROBABILITY, TRANSFORMS, Classes, Encoding, Quantities
from sweeps.table.features import FEATURES, Feature, Number, has_hours
from sweeps.table.hashing import Hashes, row_hashes
from sweeps.table.preparation import PLAIN, Preparation
from sweeps.table.reading.cells import Indices
from sweeps.table.reading.columns import Column
from sweeps.table.reading.limits import MAX_CELLS, MAX_INPUTS
from sweeps.table.reading.threads import each
from sweeps.table.roles import about, assign_roles
from sweeps.table.rows import Rows
from sweeps.table.scores import score
from sweeps.table.sources import Source, open_source
from sweeps.table.spec import DataSpec
from sweeps.table.split import Split
from sweeps.table.splitting import partition

PREPROCESSING_VERSION = 1  # raise it when the same table and keys would give other arrays


class Shape(NamedTuple):
    rows: int
    validation_rows: int
    inputs: int
    outputs: int


def load(spec: DataSpec, folder: Path) -> Dataset:
    """Read, check and split the data of a grid file that is in `folder`."""
    with about("path" if spec.path is not None else "dataset" if spec.dataset else "inputs"):
        return Dataset(open_source(spec, folder), spec)


class Dataset:
    """A fold is a number from 0 to `folds` - 1, or None for all but the test rows."""

    def __init__(self, source: Source, spec: DataSpec) -> None:
        self._spec = spec
        self._table = source.table
        self._roles = roles = assign_roles(source, spec)
        self._features: dict[tuple[int | None, Preparation], tuple[Feature, ...]] = {}
        self.task = roles.task
        self.targets = tuple(column.name for column in roles.targets)
        self.classes = roles.targets[0].labels
        self.folds = spec.folds or 1
        self.has_validation = bool(spec.folds or spec.validation_share)

        rows, positions, self._unlabelled = self._usable_rows()
        self._check_width(len(rows))
        if spec.transform:
            self._check_transform(rows)
        self._partition = partition(spec, roles, rows, positions)
        self.rows = len(rows)
        self.test_rows = len(self._partition.test())

    def _usable_rows(self) -> tuple[Indices, Indices, int]:
        """The rows with targets, their positions among those not blank, and how many lack one."""
        table, roles = self._table, self._roles
        unlabelled = np.any([column.is_missing() for column in roles.targets], axis=0)
        blank = np.flatnonzero(unlabelled)
        for name in table.columns:
            blank = blank[table.is_missing(name, blank)] if len(blank) else blank
        rows = np.flatnonzero(~unlabelled)
        if not len(rows):
            raise InputError(f"{table.source} has no row with all targets.", key=("data", "target"))
        for key, column in [("group", roles.group), ("time", roles.time)]:
            if column is not None and len(lacking := rows[column.is_missing()[rows]]):
                raise InputError(
                    f"{table.place(column.name, lacking[0])} is empty, so the row has no place "
                    f"in a split by `{key}`. Fill the cell, or delete the row.",
                    key=("data", key),
                )
        return rows, rows - np.searchsorted(blank, rows), int(unlabelled.sum()) - len(blank)

    def _check_width(self, rows: int) -> None:
        features = self._roles.features
        inputs = sum(len(column.labels) or 1 for column in features)
        if inputs > MAX_INPUTS or rows * max(inputs, len(self.classes)) > MAX_CELLS:
            widest = max([*features, *self._roles.targets], key=lambda column: len(column.labels))
            raise InputError(
                f"{self._table.source} would become {rows:,} rows of {inputs:,} inputs, and the "
                f"limits are {MAX_INPUTS:,} inputs and {MAX_CELLS:,} cells. Column "
                f"{shown(widest.name)} has {len(widest.labels):,} labels: merge some, or `drop` it."
            )

    def _check_transform(self, rows: Indices) -> None:
        name, key = self._spec.transform, ("data", "transform")
        if self.classes:
            raise InputError("classes have no logarithm. Leave `transform` out.", key=key)
        for column in self._roles.targets:
            if len(low := rows[column.values[rows] <= TRANSFORMS[name].above]):
                raise InputError(
                    f"{self._table.place(column.name, low[0])} is {column.values[low[0]]:g}, and "
                    f"{name} needs targets above {TRANSFORMS[name].above}. "
                    + "Use log1p for targets that may be 0, or leave `transform` out.",
                    key=key,
                )

    @cached_property
    def _hashes(self) -> Hashes:
        return row_hashes([*self._roles.features, *self._roles.targets])

    @cached_property
    def fingerprint(self) -> str:
        """Changes with the parsed values in use, their roles, preprocessing or the split."""
        roles = self._roles
        description: list[Any] = [
            PREPROCESSING_VERSION,
            [(column.name, column.kind, column.match_case) for column in roles.features],
            [self.task, self.targets, self.classes],
            [self._spec.standardized, sorted(set(self._spec.missing)), self._partition.chained],
        ]
        if self._spec.transform:
            description.append({"transform": self._spec.transform})
        if newer := self._newer_inputs():
            description.append(newer)
        digest = hashlib.sha256(json.dumps(description).encode())
        digest.update(self._hashes[self._partition.rows].astype("<u8").tobytes())
        digest.update(self._partition.parts.astype("<i2").tobytes())
        return digest.hexdigest()

    def _newer_inputs(self) -> list[str]:
        """The columns whose inputs differ from those of format 1, though their values don't.

        They are times of day, and columns that vary only outside some fold's training rows.
        """
        rows = self._partition.rows
        columns = [column for column in self._roles.features if column.kind != "category"]
        names = {c.name for c in columns if c.kind == "date" and has_hours(c, rows)}
        for training in map(self._partition.training, range(self.folds)):
            for column in columns:
                scaled = self._spec.standardized or column.kind == "date"
                fits = (Number.fit(column, r, scaled) for r in (training[:64], training))
                if (
                    all(fit.constant for fit in fits)
                    and not Number.fit(column, rows, True).constant
                ):
                    names.add(column.name)
        return sorted(names)

    @cached_property
    def columns(self) -> list[tuple[str, str]]:
        """The name of each column of the table, and how it was read."""
        return remarks.describe_columns(self._table, self._roles, self._partition.rows)

    @cached_property
    def notes(self) -> list[str]:
        """Sentences on what was assumed, dropped or merged, and on what may flatter the scores."""
        notes = list(self._table.notes)
        if self._unlabelled:
            notes.append(f"Dropped {counted(self._unlabelled, 'row')} with no target.")
        if self._spec.folds and self._spec.validation:
            notes.append("`folds` takes the place of `validation`, which has no effect.")
        notes += remarks.column_notes(self._table, self._roles)
        notes += remarks.leak_notes(self._roles, self._partition.rows)
        notes += remarks.split_notes(self._roles, self._partition, self._hashes, self.folds)
        return notes

    def shape(self, fold: int | None, output: str, preparation: Preparation = PLAIN) -> Shape:
        encoding = self._encoding(fold, output, preparation)
        training, validation = self._partition.training(fold), self._partition.validation(fold)
        return Shape(len(training), len(validation), encoding.width, encoding.target.width)

    def split(
        self, fold: int | None, output: str, dtype: str, preparation: Preparation = PLAIN
    ) -> Split:
        """The arrays of a fold, encoded by what its training rows alone show."""
        encoding = self._encoding(fold, output, preparation)
        values = encoding.values(self._roles.features)

        def arrays(rows: Indices) -> tuple[NDArray[Any], NDArray[Any]]:
            y = encoding.target.encode(self._truth(rows)).astype(dtype)
            if output == "sigmoid":
                y = y.clip(0, 1)  # held-out targets may lie beyond those of the training rows
            return encoding.inputs(values, rows, dtype), y

        training, held_out = self._partition.training(fold), self._partition.validation(fold)
        validation = arrays(held_out) if len(held_out) else None
        return Split(*arrays(training), validation, encoding, self._truth(self._scored(fold)))

    def baseline(self) -> dict[str, float]:
        """The mean scores over folds of always predicting the training mean or class shares."""
        folds = [self._guessing(fold, self._scored(fold)) for fold in range(self.folds)]
        prefix = "val" if self.has_validation else "train"
        return {
            f"{prefix}_{name}": float(np.mean([scores[name] for scores in folds]))
            for name in folds[0]
            if all(name in scores for scores in folds)
        }

    def test_baseline(self, fold: int | None) -> dict[str, float]:
        """The same on the test rows, if there are any, for the training rows of one fold."""
        scores = self._guessing(fold, self._partition.test()) if self.test_rows else {}
        return {f"test_{name}": value for name, value in scores.items()}

    def _guessing(self, fold: int | None, rows: Indices) -> dict[str, float]:
        known, truth = self._truth(self._partition.training(fold)), self._truth(rows)
        if self.classes:
            shares = np.bincount(known, minlength=len(self.classes)) / len(known)
            guess = np.maximum(shares, MIN_PROBABILITY)
        else:
            guess = known.mean(axis=0)
        scores = score(self.task, truth, np.broadcast_to(guess, (1, len(truth), len(guess))))
        return {name: float(each[0]) for name, each in scores.items()}

    def rows_of(self, part: Literal["train", "validation", "test"], fold: int | None) -> Rows:
        if part == "test":
            rows = self._partition.test()
        elif part == "validation":
            rows = self._partition.validation(fold)
        else:
            rows = self._partition.training(fold)
        return Rows(self._table, rows, self._roles)

    def scored_rows(self) -> str:
        """Identify the rows and targets that rank, whichever columns a grid makes its inputs."""
        scored = hashlib.sha256(repr((self.rows, self.targets, self.task)).encode())
        for rows in map(self._scored, range(self.folds)):
            scored.update(rows.tobytes() + self._truth(rows).tobytes())
        return scored.hexdigest()

    def _scored(self, fold: int | None) -> Indices:
        held_out = self._partition.validation(fold)
        return held_out if len(held_out) else self._partition.training(fold)

    def _truth(self, rows: Indices) -> NDArray[Any]:
        return Rows(self._table, rows, self._roles).truth()

    def _encoding(self, fold: int | None, output: str, preparation: Preparation) -> Encoding:
        rows, standardize = self._partition.training(fold), self._spec.standardized
        if (fold, preparation) not in self._features:

            def fit(column: Column) -> Feature:
                return FEATURES[column.kind].fit(column, rows, standardize, preparation)

            self._features[fold, preparation] = tuple(each(fit, self._roles.features, len(rows)))
        features = self._features[fold, preparation]
        inputs = sum(feature.width for feature in features) if preparation.bins else 0
        if inputs > MAX_INPUTS or self.rows * inputs > MAX_CELLS:
            raise InputError(
                f"With `bins: {preparation.bins}`, {self._table.source} would become {self.rows:,} "
                f"rows of {inputs:,} inputs, and the limits are {MAX_INPUTS:,} inputs and "
                f"{MAX_CELLS:,} cells. Use fewer bins."
            )
        target: Classes | Quantities
        if self.classes:
            target = Classes.fit(self._roles.targets[0], output)
        else:
            target = Quantities.fit(
                self.targets, self._truth(rows), output, standardize, self._spec.transform
            )
        names = tuple(self._table.names())
        return Encoding(features, target, self._spec.missing, names, self._table.header)
