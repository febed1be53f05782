"""Predictions for the rows of a table file, as CSV."""

import csv
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray

from gdbase.errors import InputError
from gdbase.wording import counted, shown
from sweeps.model.model import Model
from sweeps.model.spreadsheet import as_text
from sweeps.table.encoding import Classes, Encoding, needed
from sweeps.table.features import UNSEEN, Category
from sweeps.table.reading.cells import Table
from sweeps.table.reading.readers import read_table
from sweeps.table.reading.spec import Reading

_BLOCK_ROWS = 1 << 16


def prediction_columns(
    model: Model, table: Table, *, probabilities: bool
) -> dict[str, NDArray[Any]]:
    """A column for each target; with `probabilities`, also `target=label` for each class."""
    target = model.encoding.target
    if not isinstance(target, Classes):
        if probabilities:
            raise InputError("This model predicts numbers, so it has no class probabilities.")
        return dict(zip(target.names, model.predict(table).T, strict=True))
    [name], shares = target.names, model.predict(table)
    columns: dict[str, NDArray[Any]] = {
        name: np.array(target.labels, object)[shares.argmax(axis=1)]
    }
    if probabilities:
        columns |= {f"{name}={label}": p for label, p in zip(target.labels, shares.T, strict=True)}
    return columns


def write_predictions(
    model: Model, table: Path, out: TextIO, *, probabilities: bool, reading: Reading | None
) -> list[str]:
    """Write one row for each row of `table`, or raise InputError having written nothing.

    Returns a remark for each column that has labels which the model was not trained on.
    `reading` is how the training file was read. The table may be written that way, or plainly.
    """
    rows = _read(table, reading or Reading(missing=model.encoding.missing), model.encoding)
    columns = prediction_columns(model, rows, probabilities=probabilities)
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(as_text, columns))
    for start in range(0, len(rows), _BLOCK_ROWS):
        cells = (_cells(column[start : start + _BLOCK_ROWS]) for column in columns.values())
        writer.writerows(zip(*cells, strict=True))
    return [*_unseen_labels(rows, model.encoding)]


def _unseen_labels(table: Table, encoding: Encoding) -> Iterator[str]:
    for feature in encoding.features:
        if isinstance(feature, Category) and feature.labels:
            column = feature.read(table, needed(table, feature.name))
            codes = column.values[feature.values(column) == UNSEEN]
            if len(codes):
                new, known = shown(column.labels[codes[0]]), shown(feature.labels[0])
                yield (
                    f"Column {shown(feature.name)}: {len(codes):,} of {counted(len(table), 'row')} "
                    f"have a label that training never saw, such as {new}. The model ignores "
                    f"those; it knows labels like {known}."
                )


def _cells(column: NDArray[Any]) -> list[Any]:
    cells = column.tolist()
    if column.dtype != object:
        return cells
    texts = {label: as_text(label) for label in set(cells)}
    return [texts[label] for label in cells]


def _read(path: Path, reading: Reading, encoding: Encoding) -> Table:
    def read(reading: Reading) -> Table:
        table = read_table(path, reading, [feature.name for feature in encoding.features])
        if not table.header and (not encoding.header or reading.header is False):
            table = named_by_position(table, encoding)
        for feature in encoding.features:
            needed(table, feature.name)
        return table

    plain = Reading(missing=reading.missing, decimal=reading.decimal, date_order=reading.date_order)
    others = [plain] if encoding.header else [plain, reading.model_copy(update={"header": False})]
    try:
        return read(reading)
    except InputError:
        for other in others:
            if any(getattr(reading, key) != getattr(other, key) for key in Reading.model_fields):
                with suppress(InputError):
                    return read(other)
        raise


def named_by_position(table: Table, encoding: Encoding) -> Table:
    """Name the columns of a table without a header after those of the training table.

    It may have all of them, all but the targets, or only the features.
    """
    features = {feature.name for feature in encoding.features}
    layouts = [
        list(encoding.columns),
        [name for name in encoding.columns if name not in encoding.target.names],
        [name for name in encoding.columns if name in features],
    ]
    widths = range(len(table.names()), len(table.columns) + 1)  # with or without empty last ones
    fitting = {
        tuple((name, position) for position, name in enumerate(layout) if name in features)
        for layout in layouts
        if len(layout) in widths
    }
    if len(fitting) != 1:
        raise InputError(
            f"{table.source} has no header and {counted(len(table.columns), 'column')}, so it's "
            f"unclear which is which. Give it the training table's {len(layouts[0])} columns, or "
            f"those {len(layouts[1])} that aren't targets, or a header that names them."
        )
    cells = list(table.columns.values())
    return replace(table, columns={name: cells[position] for name, position in fitting.pop()})
