"""What `mlflow.pyfunc.load_model` and `mlflow models serve` call. Stored runs name this module."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from mlflow.exceptions import MlflowException

from gdbase.errors import InputError
from sweeps.model.model import Model
from sweeps.model.predictions import named_by_position, prediction_columns
from sweeps.table.encoding import Classes
from sweeps.table.reading.cells import Cells, Table, cells_of, column_names, position_name
from sweeps.table.reading.notation import Notation, label_number

_SOURCE = "The input"


def _load_pyfunc(path: str) -> Predictor:
    return Predictor(Model.load(Path(path)))


@dataclass(frozen=True)
class Predictor:
    model: Model

    def predict(self, data: Any, params: Mapping[str, Any] | None = None) -> pd.DataFrame:
        """Predict from raw columns: a data frame, or anything that pandas makes one of."""
        probabilities = bool(params and params.get("probabilities"))
        try:
            frame = _frame(data)
            columns = prediction_columns(
                self.model, self._table(frame), probabilities=probabilities
            )
        except InputError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None
        predictions = pd.DataFrame(columns, index=frame.index)
        target = self.model.encoding.target
        if isinstance(target, Classes) and None not in map(label_number, target.labels):
            predictions[target.names[0]] = pd.to_numeric(predictions[target.names[0]])
        return predictions

    def _table(self, frame: pd.DataFrame) -> Table:
        encoding = self.model.encoding
        names = column_names(_SOURCE, map(str, frame.columns))
        cells = dict(zip(names, (_cells(column) for _, column in frame.items()), strict=True))
        notation = Notation(encoding.missing)
        if not all(name.isdecimal() and name not in encoding.columns for name in names):
            return Table(_SOURCE, cells, notation)
        # pandas numbers the columns of an array, and of a file that has no header.
        positions = sorted(map(int, names))
        cells = {position_name(int(name)): cells[name] for name in sorted(names, key=int)}
        table = Table(_SOURCE, cells, notation)
        return named_by_position(table, encoding) if positions[-1] < len(positions) else table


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


def _cells(column: pd.Series) -> Cells:
    if column.dtype == object or not isinstance(column.dtype, np.dtype):
        return cells_of(column.to_numpy(object, na_value=None))
    return cells_of(column.to_numpy())
