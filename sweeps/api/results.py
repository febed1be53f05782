"""A sweep's outcome, with its runs, curves and model within reach."""

from contextlib import closing
from dataclasses import dataclass, field
from html import escape
from typing import TYPE_CHECKING, Any, Self

from gdbase.errors import InputError
from sweeps.model.model import Model
from sweeps.results.outcome import Outcome
from sweeps.running.choice import loader
from sweeps.running.ending import Ended
from sweeps.running.findings import report_of
from sweeps.tracking.connect import open_store
from sweeps.tracking.store import Store

if TYPE_CHECKING:
    from pandas import DataFrame


@dataclass(frozen=True)
class Results(Outcome):
    """What `sweeps.run` and `sweeps.load` return. Its methods read the store anew."""

    _ended: Ended = field(repr=False, compare=False)

    @classmethod
    def of(cls, ended: Ended) -> Self:
        return cls(**vars(ended.outcome), _ended=ended)

    def settings(self) -> DataFrame:
        """A row for each setting, best first."""
        from sweeps.api import frames

        return frames.settings(self.leaderboard)

    def runs(self) -> DataFrame:
        """A row for each stored run of the grid, with its hyperparameters and scores."""
        from sweeps.api import frames

        with self._store() as store:
            return frames.runs(self._ended.findings.choice, store)

    def curves(self) -> DataFrame:
        """A row for each run and epoch, with its losses and the run's swept values."""
        from sweeps.api import frames

        with self._store() as store:
            return frames.curves(self._ended.findings.choice, store)

    def predict(self, data: Any, *, probabilities: bool = False) -> DataFrame:
        """Predict a frame's rows with the sweep's model: a column for each target."""
        from sweeps.model.frames import predict_frame

        return predict_frame(self.model(), data, probabilities=probabilities)

    def model(self) -> Model:
        """The sweep's model, which needs the store no more."""
        choice = self._ended.findings.choice
        if choice.model is None:
            raise InputError(f"{self.experiment}: {choice.why_no_model}")
        with self._store() as store:
            return loader(choice, store, self._ended.dataset)(choice.model.run_id)

    def _repr_html_(self) -> str:
        """The report, in a frame that keeps its styles from the notebook's."""
        with self._store() as store:
            page = report_of(self._ended.findings, store.curves)
        style = "width: 100%; height: 44rem; border: 0; resize: vertical"
        return f'<iframe title="Sweep" sandbox style="{style}" srcdoc="{escape(page)}"></iframe>'

    def _store(self) -> closing[Store]:
        destination = self._ended.destination
        return closing(open_store(destination.secret_uri, destination.experiment))
