"""What a sweep needs from MLflow, whichever way it is reached."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, Protocol

from gdbase.credentials import redact
from sweeps.planning.trials import Curve

FORMAT_VERSION = "1"

KEY_TAG = "sweep.key"
KIND_TAG = "sweep.kind"
OUTCOME_TAG = "sweep.outcome"
DATA_TAG = "sweep.data"  # the data's fingerprint
FORMAT_TAG = "sweep.format"
PRUNED_TAG = "sweep.pruned"
GRID_TAG = "sweep.grid"  # the grid file's name, on summaries and on what stands for other things
SOURCE_TAG = "mlflow.source.name"
NOTE_TAG = "mlflow.note.content"  # the description of a run or an experiment, in Markdown

LIVE = "live"  # the kind of run that stands in for one that is still training
SETTING = "setting"  # and of one that stands for a line of a leaderboard
KINDS = ("trial", "refit", "ensemble", "summary", "registration", LIVE, SETTING)

ROW_BYTES = 240  # a metric, param or tag with its indexes, as measured in SQLite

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
    """A run, ready to store. The store adds the key, format and run name tags."""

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

    @property
    def kind(self) -> str | None:
        return self.tags.get(KIND_TAG)


class Stored(NamedTuple):
    """As much of a stored run as resuming and ranking need."""

    run_id: str
    outcome: str  # empty for a summary
    metrics: dict[str, float]  # those asked for that the run has
    pruned: bool = False  # its files and curves are gone


class Listed(NamedTuple):
    """As much of a stored run as an inventory needs."""

    run_id: str
    kind: str
    data: str
    source: str  # the grid file's path
    end_ms: int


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
        If it is a `LIVE` one, its curves gain the points that lie past their ends.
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

    def remove(self, run_ids: Sequence[str]) -> None:
        """Remove `LIVE` runs, for good where the store allows. Ignore other ids."""

    def prune(self, run_ids: Sequence[str]) -> None:
        """Tag trials as pruned, and then free their curves and files. Remove `SETTING` runs.

        Ignore other ids.
        """

    def size(self, run_ids: Sequence[str]) -> int:
        """Return about how many bytes of disk the runs take together."""

    def listing(self) -> list[Listed]:
        """Return every run that a sweep wrote."""

    def experiments(self) -> list[str]:
        """Return the names of all the store's undeleted experiments."""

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
