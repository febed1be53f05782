"""What a sweep needs from MLflow, whichever way it is reached."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from gdbase.credentials import redact
from sweeps.planning.trials import Curve

FORMAT_VERSION = "1"

KEY_TAG = "sweep.key"
KIND_TAG = "sweep.kind"  # trial, refit or summary
OUTCOME_TAG = "sweep.outcome"
DATA_TAG = "sweep.data"  # the data's fingerprint
FORMAT_TAG = "sweep.format"

# Without this tag the UI opens an experiment on traces rather than runs.
EXPERIMENT_TAGS = {"mlflow.experimentKind": "custom_model_development"}


@dataclass(frozen=True)
class Destination:
    """Where a sweep's runs go."""

    secret_uri: str = field(repr=False)  # may hold a password: never print it
    experiment: str
    artifacts: str | None = None  # the folder or URI under which a new experiment keeps its files

    @property
    def uri(self) -> str:
        return redact(self.secret_uri)


@dataclass(frozen=True, slots=True)
class Run:
    """A finished run, ready to store. The store adds the key, format and run name tags."""

    key: str
    name: str
    params: Mapping[str, str]
    tags: Mapping[str, str]
    metrics: Mapping[str, float]  # single values, at step 0
    curves: Mapping[str, Curve]
    files: Mapping[str, bytes]  # by path under the run's artifact folder
    start_ms: int
    end_ms: int
    failed: bool = False  # status FAILED rather than FINISHED


class Stored(NamedTuple):
    """As much of a stored run as resuming and ranking need."""

    run_id: str
    outcome: str  # empty for a summary
    metrics: dict[str, float]  # those asked for that the run has


class Backend(Protocol):
    """One experiment in one MLflow store.

    Reads see whole, undeleted runs only, and create nothing: a store or experiment that doesn't
    exist reads as empty. Failures are raised as `ServiceError` or `InputError`. Any thread
    may call any method.
    """

    @property
    def fewest_runs(self) -> int:
        """How many runs repay a `write`, and take it no more than a second or so."""

    @property
    def experiment_id(self) -> str | None:
        """None until `prepare`, `write` or `find` has seen the experiment exist."""

    def prepare(self) -> None:
        """Create what is missing, and prove that runs and files can be written."""

    def write(self, runs: Sequence[Run]) -> list[str]:
        """Store each run whole or not at all, and return the ids in order.

        A key that an undeleted run already has is not stored again: that run's id is returned.
        """

    def find(self, tags: Mapping[str, str], metrics: Sequence[str]) -> dict[str, Stored]:
        """Return by key, oldest first, the runs that have all these tags."""

    def curves(self, run_ids: Sequence[str], metric: str) -> dict[str, Curve]:
        """Return a metric's history by run id, for the runs that have it."""

    def fetch(self, run_ids: Sequence[str], path: str) -> Sequence[bytes | None]:
        """Return each run's artifact: empty if it is missing, and None if there is no such run."""

    def discard(self, run_ids: Sequence[str]) -> None:
        """Mark runs deleted, as the UI does, so that their keys train again.

        An id is ignored unless it is of a run that a sweep wrote in this experiment.
        """

    def experiment_tags(self) -> dict[str, str]: ...

    def tag_experiment(self, key: str, value: str) -> None:
        """Give the existing experiment this tag."""


class Store(Backend, Protocol):
    """A backend, and what can be said of it without reaching it."""

    destination: Destination
    uri: str  # without credentials: safe to print
    folder: Path | None  # of a SQLite file, whose disk the runs will fill
    notice: str  # once the store was reached: why writing it will be slow, if it needn't be

    def read_file(self, run_id: str, path: str) -> bytes:
        """Return an artifact of any run in the store, whatever its experiment.

        Raise `DamagedError` if the run exists and the file is missing or empty.
        """

    def read_files(self, run_ids: Sequence[str], path: str) -> list[bytes | None]:
        """Return that artifact of many runs, in order, with None for any that can't be had."""

    def close(self) -> None: ...
