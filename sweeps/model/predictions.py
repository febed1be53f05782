"""Predictions for the rows of a table file, as CSV."""

import csv
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from numpy.typing import NDArray

from gdbase.errors import InputError
from gdbase.wording import counted
from sweeps.model.model import Model
from sweeps.model.spreadsheet import as_text
from sweeps.model.surprises import surprises
from sweeps.table.encoding import Classes, Encoding, needed
from sweeps.table.reading.cells import Table, Text
from sweeps.table.reading.columns import as_text as text_of
from sweeps.table.reading.readers import read_table
from sweeps.table.reading.spec import Reading
from sweeps.table.spec import DataSpec

_BLOCK_ROWS = 1 << 16


def prediction_columns(
    model: Model, table: Table, *, probabilities: bool
) -> tuple[dict[str, NDArray[Any]], list[str]]:
    """A column for each target, and warnings. With `probabilities`, also each `target=label`."""
    target = model.encoding.target
    if probabilities and not isinstance(target, Classes):
        raise InputError("This model predicts numbers, so it has no class probabilities.")
    inputs = model.encoding.read(table)
    answers = model.answers(table.source, inputs, np.arange(len(table)))
    warnings = list(surprises(model.encoding, inputs))
    if not isinstance(target, Classes):
        return dict(zip(target.names, answers.T, strict=True)), warnings
    [name] = target.names
    columns = {name: np.array(target.labels, object)[answers.argmax(axis=1)]}
    if probabilities:
        columns |= {f"{name}={label}": p for label, p in zip(target.labels, answers.T, strict=True)}
    return columns, warnings


def write_predictions(
    model: Model,
    table: Path,
    out: TextIO,
    *,
    probabilities: bool,
    reading: Reading | None,
    keep: Sequence[str] = (),
) -> list[str]:
    """Write one row for each row of `table`, or raise InputError having written nothing.

    Returns a warning for each column that is unlike what the model was trained on.
    `reading` is how the training file was read. The table may be written that way, or plainly.
    The columns named in `keep` come first, as they were written.
    """
    reading = reading or Reading(missing=model.encoding.missing)
    whole, rows = _read(table, reading, model.encoding)
    kept = {name: _as_written(whole, name) for name in keep}
    columns, warnings = prediction_columns(model, rows, probabilities=probabilities)
    # A kept target is the truth, and the prediction keeps its usual name.
    columns = {f"{n} (actual)" if n in columns else n: kept[n] for n in kept} | columns
    writer = csv.writer(out, lineterminator="\n")
    writer.writerow(map(as_text, columns))
    for start in range(0, len(rows), _BLOCK_ROWS):
        cells = (_cells(column[start : start + _BLOCK_ROWS]) for column in columns.values())
        writer.writerows(zip(*cells, strict=True))
    return warnings


def _as_written(table: Table, name: str) -> NDArray[Any]:
    if (found := table.find(name)) is None:
        raise InputError(f"--keep: {table.lacks(name)}")
    cells = table.columns[found]
    if not isinstance(cells, Text):
        cells = table.written(found) if table.written else text_of(table, found)
    return np.array(cells.distinct, object)[cells.codes]


def _cells(column: NDArray[Any]) -> list[Any]:
    cells = column.tolist()
    if column.dtype != object:
        return cells
    texts = {label: as_text(label) for label in set(cells)}
    return [texts[label] for label in cells]


def _read(path: Path, reading: Reading, encoding: Encoding) -> tuple[Table, Table]:
    """The table as it is, and with the names that the model knows."""
    inherited = isinstance(reading, DataSpec) and encoding.rules > 1

    def read(reading: Reading) -> tuple[Table, Table]:
        names = [feature.name for feature in encoding.features]
        table = read_table(path, reading, names)
        if inherited and reading.decimal == table.delimiter == ",":  # so it may be a plain file
            table = read_table(path, reading.model_copy(update={"decimal": None}), names)
        whole = table
        if not table.header and (not encoding.header or reading.header is False):
            table = named_by_position(table, encoding)
        for feature in encoding.features:
            needed(table, feature.name)
        return whole, table

    kept = "missing", "decimal", "date_order", "first_year"
    plain = Reading(**{key: getattr(reading, key) for key in kept})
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
    names, written = list(table.columns), table.written
    old = {name: names[position] for name, position in fitting.pop()}
    columns = {name: table.columns[old[name]] for name in old}
    return replace(table, columns=columns, written=written and (lambda name: written(old[name])))
