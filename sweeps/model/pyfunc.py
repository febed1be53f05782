"""What `mlflow.pyfunc.load_model` and `mlflow models serve` call. Stored runs name this module."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow.exceptions import MlflowException

from gdbase.errors import InputError
from sweeps.model.frames import predict_frame
from sweeps.model.model import Model


def _load_pyfunc(path: str) -> Predictor:
    return Predictor(Model.load(Path(path)))


@dataclass(frozen=True)
class Predictor:
    model: Model

    def predict(self, data: Any, params: Mapping[str, Any] | None = None) -> pd.DataFrame:
        probabilities = bool(params and params.get("probabilities"))
        try:
            return predict_frame(self.model, data, probabilities=probabilities)
        except InputError as error:
            raise MlflowException.invalid_parameter_value(str(error)) from None
