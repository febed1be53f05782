"""Run a grid of small networks on Ray and record it in MLflow: `sweeps.run("grid.yaml")`."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gdbase.errors import InputError, ServiceError

if TYPE_CHECKING:
    from sweeps.api.calls import load, run
    from sweeps.api.estimators import SweepClassifier, SweepRegressor

__all__ = ["InputError", "ServiceError", "SweepClassifier", "SweepRegressor", "load", "run"]


def __getattr__(name: str) -> Any:
    # Workers, served models and `sweep --help` import this package too, and need none of these.
    if name not in __all__:
        raise AttributeError(f"module 'sweeps' has no attribute {name!r}")
    module = "estimators" if name.startswith("Sweep") else "calls"
    return getattr(import_module(f"sweeps.api.{module}"), name)
