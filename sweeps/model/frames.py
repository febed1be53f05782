"""Predictions for rows in memory, as a pandas frame."""

import io
import warnings
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from gdbase.errors import InputError
from gdbase.wording import shown
from sweeps.model.model import Model
from sweeps.model.predictions import named_by_position, prediction_columns
from sweeps.table.encoding import Classes, Encoding, needed
from sweeps.table.features import Category
from sweeps.table.reading.cells import Table, Text, position_name
from sweeps.table.reading.columns import as_text
from sweeps.table.reading.frames import read_frame
from sweeps.table.reading.notation import label_key, label_number
from sweeps.table.reading.spec import Reading

_SOURCE = "The input"


def predict_frame(model: Model, data: Any, *, probabilities: bool = False) -> pd.DataFrame:
    """Predict from raw columns: a frame, an Arrow table, or whatever pandas makes a frame of."""
    encoding, doubts = model.encoding, list[str]()
    if hasattr(data, "__arrow_c_stream__") and not hasattr(data, "iloc"):
        table, index = read_frame(data, Reading(missing=encoding.missing), _SOURCE), None
    else:
        frame = _frame(data)
        table, doubts = _with_lost_labels(_table(frame, encoding), frame, encoding)
        index = frame.index
    columns, surprises = prediction_columns(model, table, probabilities=probabilities)
    for text in [*doubts, *surprises]:  # `warn` would remember each text for a server's life
        warnings.warn_explicit(text, UserWarning, "gdsweep", 0)
    predictions = pd.DataFrame(columns, index=index)
    if isinstance(target := encoding.target, Classes):
        [name], keys = target.names, sorted(map(label_key, target.labels))
        if None not in map(label_number, target.labels):
            predictions[name] = pd.to_numeric(predictions[name])
        elif keys == ["false", "true"] and encoding.rules > 1:
            predictions[name] = predictions[name].map(label_key) == "true"
    return predictions


def _table(frame: pd.DataFrame, encoding: Encoding) -> Table:
    reading, names = Reading(missing=encoding.missing), list(map(str, frame.columns))
    if not all(name.isdecimal() and name not in encoding.columns for name in names):
        return read_frame(frame, reading, _SOURCE)
    # pandas numbers the columns of an array, and of a file that has no header.
    positions = list(map(int, names))
    frame = frame.set_axis([*map(position_name, positions)], axis=1).iloc[:, np.argsort(positions)]
    table = read_frame(frame.reset_index(drop=True), reading, _SOURCE)
    return named_by_position(table, encoding) if max(positions) < len(positions) else table


def _with_lost_labels(
    table: Table, frame: pd.DataFrame, encoding: Encoding
) -> tuple[Table, list[str]]:
    """Put back a label such as None where `pandas.read_csv` made it NaN, as a server's does.

    That is so if the column has gaps but never the label, and training had the label but no gaps.
    """
    columns, doubts = dict(table.columns), []
    for feature in encoding.features:
        if not isinstance(feature, Category) or encoding.rules == 1:
            continue
        if not (lost := _taken_for_gaps(feature.labels)):
            continue
        name = needed(table, feature.name)
        codes, texts = as_text(table, name)
        if "" not in texts or set(lost).intersection(texts) or frame.isin([""]).any(axis=None):
            continue  # read_csv would have left neither the label nor any empty text
        if feature.indicator or len(lost) > 1:
            raise InputError(
                f"{_SOURCE}: column {shown(name)} has nulls, which could be gaps or the label "
                f"{shown(lost[0])}, since pandas reads that as null. Send JSON, or read the file "
                'with `keep_default_na=False`, and give a gap as "".'
            )
        columns[name] = Text(codes, [text or lost[0] for text in texts])
        doubts.append(f"Column {shown(name)}: took its nulls for the label {shown(lost[0])}.")
    return replace(table, columns=columns), doubts


@lru_cache(maxsize=1024)
def _taken_for_gaps(labels: tuple[str, ...]) -> list[str]:
    text = pd.DataFrame({"label": labels}).to_csv(index=False)
    gaps = pd.read_csv(io.StringIO(text), dtype=str)["label"].isna()
    return [label for label, gap in zip(labels, gaps, strict=True) if gap]


def _frame(data: Any) -> pd.DataFrame:
    if isinstance(data, Mapping):
        data = {name: _listed(values) for name, values in data.items()}
    elif isinstance(data, np.ndarray) and data.ndim == 1:
        data = data.tolist()
    try:
        frame = pd.DataFrame(data)
    except ValueError as error:
        raise InputError(f"{_SOURCE} is not a table: {error}.") from None
    if frame.columns.empty:
        raise InputError(f"{_SOURCE} has no columns.")
    return frame


def _listed(values: Any) -> Any:
    """The server makes a column of `instances` that has a null into an array of 0-d arrays."""
    values = np.atleast_1d(values if isinstance(values, np.ndarray) else pd.Series(values))
    if values.dtype != object:
        return values
    return [cell[()] if isinstance(cell, np.ndarray) else cell for cell in values]
