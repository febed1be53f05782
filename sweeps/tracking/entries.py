"""The rules that a run obeys in every kind of store: names, lengths, numbers and format."""

import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from gdbase.errors import InputError
from sweeps.planning.trials import Curve
from sweeps.tracking.store import FORMAT_TAG, FORMAT_VERSION, KEY_TAG, LIVE, Destination, Run

# MLflow's limits, in characters.
NAME_LENGTH = 250
PARAM_LENGTH = 6000
TAG_LENGTH = 8000

_KEY = re.compile(r"[\w.\-]{1,250}", re.ASCII)
_NAME = re.compile(r"[\w.\- :/]{1,250}")
_UNSTORABLE = re.compile("[\0\ud800-\udfff]")  # no database takes these in text
_LAST_MS = 2**53


def fitted(text: str, length: int) -> str:
    """Return `text` as a database can hold it. A cut ends in an ellipsis."""
    if len(text) > length:
        text = text[: length - 1] + "…"
    return text if text.isprintable() else _UNSTORABLE.sub("\ufffd", text)


def fitted_values(entries: Mapping[str, str], length: int) -> dict[str, str]:
    whole = "".join(entries.values())
    if len(whole) <= length and whole.isprintable():  # nearly always, and far quicker to see
        return dict(entries)
    return {name: fitted(value, length) for name, value in entries.items()}


def params_of(run: Run) -> dict[str, str]:
    return fitted_values(run.params, PARAM_LENGTH)


def tags_of(run: Run) -> dict[str, str]:
    """Return the run's own tags and those that the store adds."""
    tags = fitted_values(run.tags, TAG_LENGTH)
    tags["mlflow.runName"] = fitted(run.name or run.key, NAME_LENGTH)
    tags[FORMAT_TAG] = FORMAT_VERSION
    tags[KEY_TAG] = run.key
    return tags


def status_of(run: Run) -> str:
    return "RUNNING" if run.kind == LIVE else "FAILED" if run.failed else "FINISHED"


def size_of(run: Run) -> int:
    """Return roughly how many bytes the run takes in memory or in a request."""
    points = sum(len(curve.steps) for curve in run.curves.values())
    return 2048 + 16 * points + sum(map(len, run.files.values()))


def batches(runs: Iterable[Run], most_runs: int, most_bytes: int) -> Iterator[list[Run]]:
    """Split runs, in order. A run larger than `most_bytes` is a batch of its own."""
    batch: list[Run] = []
    size = 0
    for run in runs:
        size += size_of(run)
        if batch and (size > most_bytes or len(batch) == most_runs):
            yield batch
            batch, size = [], size_of(run)
        batch.append(run)
    if batch:
        yield batch


def check_runs(runs: Sequence[Run]) -> None:
    """Raise `InputError` for what MLflow's own API would refuse or misread."""
    names: set[str] = set()
    file_sets = set()
    curves: list[Curve] = []
    for run in runs:
        if not _KEY.fullmatch(run.key):
            raise InputError(f"{run.key[:300]!r} is not a valid run key.")
        if not (0 <= run.start_ms < _LAST_MS and 0 <= run.end_ms < _LAST_MS):
            raise InputError(f"Run {run.key} starts or ends at an impossible time.")
        if not all(map(math.isfinite, run.metrics.values())):
            raise InputError(f"Run {run.key} has a metric that is not finite.")
        if not run.metrics.keys().isdisjoint(run.curves):
            raise InputError(f"Run {run.key} has a metric and a curve of the same name.")
        names.update(run.params, run.tags, run.metrics, run.curves)
        file_sets.add(tuple(run.files))
        curves.extend(curve for curve in run.curves.values() if len(curve.steps))
    for name in names:
        check_name(name)
    for paths in file_sets:
        _check_paths(paths)
    if curves:
        _check_curves(curves)


def check_name(name: str) -> None:
    """Refuse a name of a param, tag, metric or file that could lead out of a folder."""
    if not _NAME.fullmatch(name) or any(
        part in ("", ".") or part.startswith("..") for part in name.split("/")
    ):
        raise InputError(
            f"{name[:300]!r} is not a valid name in MLflow. Use at most {NAME_LENGTH} letters, "
            "digits, spaces and _-.:, with single slashes between parts."
        )


def _check_paths(paths: Sequence[str]) -> None:
    files = set(paths)
    for path in paths:
        check_name(path)
        folder = path
        while folder := folder.rpartition("/")[0]:
            if folder in files:
                raise InputError(f"{folder!r} is both a file and a folder.")


def _check_curves(curves: Sequence[Curve]) -> None:
    # All curves at once: NumPy's cost per call would show in the cost per run.
    if not np.isfinite(np.concatenate([curve.values for curve in curves])).all():
        raise InputError("A curve has a value that is not finite.")
    steps = np.concatenate([curve.steps for curve in curves])
    rising = steps[1:] > steps[:-1]
    rising[np.cumsum([len(curve.steps) for curve in curves])[:-1] - 1] = True
    if not rising.all():
        raise InputError("A curve's steps don't ascend.")


def check_format(version: str | None, destination: Destination) -> None:
    """Refuse a stored run whose format this release doesn't know."""
    if version not in (None, FORMAT_VERSION):
        raise InputError(
            f'Experiment "{destination.experiment}" in {destination.uri} holds runs of format '
            f"{version!r}, and this gdsweep reads format {FORMAT_VERSION}. Upgrade gdsweep."
        )


def deleted_experiment(destination: Destination) -> InputError:
    return InputError(
        f'Experiment "{destination.experiment}" in {destination.uri} was deleted, and MLflow '
        "keeps its name. Choose another `name`, restore it (`mlflow experiments restore`), or "
        "remove it for good (`mlflow gc`)."
    )


def no_artifact_root(destination: Destination) -> InputError:
    return InputError(
        f"{destination.uri} holds no files, so the runs' weights need a place. Set "
        "`tracking.artifacts` to a folder or URI that everyone who uses the store can reach."
    )
