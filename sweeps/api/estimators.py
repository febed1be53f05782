"""scikit-learn estimators: `fit` sweeps a grid, and `predict` uses the sweep's model."""

from collections.abc import Mapping
from tempfile import TemporaryDirectory
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from sweeps.api.calls import run
from sweeps.grid.starter import starter_of
from sweeps.model.frames import predict_frame
from sweeps.table.reading.frames import read_frame
from sweeps.table.reading.spec import Reading
from sweeps.table.sources import Source

_TARGET = "(target)"


class _SweepEstimator(BaseEstimator):
    _task: ClassVar[str]

    def __init__(
        self,
        grid: Any = None,
        *,
        data: Mapping[str, Any] | None = None,
        ensemble: bool = True,
        tracking_uri: str | None = None,
        name: str = "sweep",
        workers: int | None = None,
        ray: bool = True,
    ) -> None:
        self.grid = grid
        self.data = data
        self.ensemble = ensemble
        self.tracking_uri = tracking_uri
        self.name = name
        self.workers = workers
        self.ray = ray

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _sweep(self, x: Any, y: Any) -> None:
        frame = self._frame(x, fitting=True)
        check_consistent_length(frame, y)
        frame[_TARGET] = y
        given = {"path": "", "target": _TARGET, "task": self._task, **(self.data or {})}
        grid = starter_of(Source(read_frame(frame, Reading())), given)
        grid |= {"name": self.name, "ensemble": self.ensemble and grid["ensemble"]}
        if self.grid is not None:
            grid["grid"] = self.grid
        with TemporaryDirectory(prefix="gdsweep-") as scratch:
            uri = self.tracking_uri or f"sqlite:///{scratch}/mlflow.db"
            outcome = run(grid, data=frame, tracking_uri=uri, workers=self.workers, ray=self.ray)
            self.model_ = outcome.model()
        assert outcome.best is not None
        self.best_params_, self.best_score_ = outcome.best.params, outcome.best.score
        self.settings_ = outcome.settings()

    def _predicted(self, x: Any, *, probabilities: bool = False) -> pd.DataFrame:
        check_is_fitted(self, "model_")
        return predict_frame(
            self.model_, self._frame(x, fitting=False), probabilities=probabilities
        )

    def _frame(self, x: Any, *, fitting: bool) -> pd.DataFrame:
        """A frame keeps its text and dates. Anything else must be numbers, as in scikit-learn."""
        if hasattr(x, "columns"):
            validate_data(self, x, reset=fitting, skip_check_array=True)
            frame = x if isinstance(x, pd.DataFrame) else pd.DataFrame.from_arrow(x)
        else:
            rules = {"ensure_all_finite": "allow-nan", "ensure_min_samples": 2 if fitting else 1}
            frame = pd.DataFrame(validate_data(self, x, reset=fitting, **rules))
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(frame.shape[1])])
        return frame.set_axis(names, axis="columns").reset_index(drop=True)

    def _target(self, y: Any, dtype: str | None) -> NDArray[Any]:
        if y is None:
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        return check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=dtype, input_name="y")


class SweepRegressor(RegressorMixin, _SweepEstimator):
    """Sweeps small networks, and predicts a number with their blend.

    `grid` is a grid file's `grid` section, by default the one that `sweep init` would write, and
    `data` holds further keys of its `data` section. Runs are kept only under a `tracking_uri`.
    """

    _task = "regression"

    def fit(self, X: Any, y: Any) -> Self:
        self._sweep(X, self._target(y, "float64"))
        return self

    def predict(self, X: Any) -> NDArray[np.float64]:
        return self._predicted(X)[_TARGET].to_numpy(np.float64, copy=True)


class SweepClassifier(ClassifierMixin, _SweepEstimator):
    """As `SweepRegressor`, for classes."""

    _task = "classification"

    def fit(self, X: Any, y: Any) -> Self:
        y = self._target(y, None)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("y has only one class. Give rows of at least two.")
        self._sweep(X, codes)
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        shares = self._predicted(X, probabilities=True)
        names = [f"{_TARGET}={code}" for code in range(len(self.classes_))]
        return shares[names].to_numpy(np.float64, copy=True)

    def predict(self, X: Any) -> NDArray[Any]:
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]
