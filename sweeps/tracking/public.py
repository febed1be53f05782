"""Any MLflow store, through the public client: many requests a run, several runs at a time.

The public API has no write that is whole or absent, and no lock. A run is therefore created with
the tag `sweep.progress = writing <ms> <key>`, and gets `sweep.key` last, together with
`sweep.progress = written <ms>`. Reads go by `sweep.key`, so they never see a run half done.
"""

import functools
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from gdbase.clock import now_ms
from gdbase.errors import ServiceError
from sweeps.planning.trials import Curve
from sweeps.tracking import entries
from sweeps.tracking.artifacts import ExperimentFiles, download, upload
from sweeps.tracking.background import REQUESTS_AT_ONCE, side_by_side
from sweeps.tracking.links import search_filter
from sweeps.tracking.mlflow_client import (
    artifact_repository,
    database_tables,
    is_database,
    open_client,
    pages,
    reporting,
    unless,
)
from sweeps.tracking.store import (
    DATA_TAG,
    EXPERIMENT_TAGS,
    FORMAT_TAG,
    KEY_TAG,
    KIND_TAG,
    KINDS,
    LIVE,
    OUTCOME_TAG,
    PRUNED_TAG,
    ROW_BYTES,
    SETTING,
    SOURCE_TAG,
    Destination,
    Listed,
    Run,
    Stored,
)

if TYPE_CHECKING:
    import mlflow.entities as stock
    from mlflow import MlflowClient

PROGRESS_TAG = "sweep.progress"
ABANDONED_MS = 15 * 60_000  # no live writer takes this long over one run


class PublicStore:
    fewest_runs = REQUESTS_AT_ONCE

    def __init__(self, destination: Destination) -> None:
        self.destination = destination
        self.uri = destination.uri
        self.experiment_id: str | None = None
        self._secret_uri = destination.secret_uri
        self._writing = threading.RLock()
        self._prepared = False
        self._half_done: dict[str, list[str]] = {}  # ids by key, as `prepare` found them

    def prepare(self) -> None:
        with self._writing, reporting(self._secret_uri):
            experiment = self._experiment() or self._create_experiment()
            if experiment.lifecycle_stage == "deleted":
                raise entries.deleted_experiment(self.destination)
            ExperimentFiles(experiment.artifact_location, self._secret_uri).probe()
            for key, value in EXPERIMENT_TAGS.items():  # also proves the right to write
                self.tag_experiment(key, experiment.tags.get(key, value))
            self._note_half_done()
            self._prepared = True

    def write(self, runs: Sequence[Run]) -> list[str]:
        by_key = {run.key: run for run in runs}
        with self._writing, reporting(self._secret_uri):
            experiment = self._experiment()
            if not (self._prepared and experiment and experiment.lifecycle_stage == "active"):
                self.prepare()
            self._prepared = False  # after a failure, look again for what it left half done
            written = side_by_side(self._write, by_key.values())
            ids = dict(zip(by_key, written, strict=True))
            self._prepared = True
        return [ids[run.key] for run in runs]

    def find(self, tags: Mapping[str, str], metrics: Sequence[str]) -> dict[str, Stored]:
        wanted = entries.fitted_values(tags, entries.TAG_LENGTH)
        matches = []
        with reporting(self._secret_uri):
            experiment = self._experiment()
            if experiment is None or experiment.lifecycle_stage == "deleted":
                return {}
            for run in self._search(search_filter(wanted)):
                has, numbers = run.data.tags, run.data.metrics
                if KEY_TAG in has and wanted.items() <= has.items():
                    entries.check_format(has.get(FORMAT_TAG), self.destination)
                    present = {name: numbers[name] for name in metrics if name in numbers}
                    outcome, pruned = has.get(OUTCOME_TAG, ""), PRUNED_TAG in has
                    stored = Stored(run.info.run_id, outcome, present, pruned)
                    matches.append((_age(run), has[KEY_TAG], stored))
        found: dict[str, Stored] = {}
        for _, key, stored in sorted(matches, key=lambda match: match[0]):
            found.setdefault(key, stored)
        return found

    def curves(self, run_ids: Sequence[str], metric: str) -> dict[str, Curve]:
        with reporting(self._secret_uri):
            if not self._exists():
                return {}
            read = functools.partial(self._client.get_metric_history, key=metric)
            histories = side_by_side(read, run_ids)
            return {
                run_id: _curve(history)
                for run_id, history in zip(run_ids, histories, strict=True)
                if history
            }

    def fetch(self, run_ids: Sequence[str], path: str) -> Sequence[bytes | None]:
        def one(run_id: str) -> bytes | None:
            with unless("RESOURCE_DOES_NOT_EXIST"):
                location = self._client.get_run(run_id).info.artifact_uri
                return download(location, path, self._secret_uri)
            return None

        with reporting(self._secret_uri):
            return side_by_side(one, run_ids) if self._exists() else [None] * len(run_ids)

    def discard(self, run_ids: Sequence[str]) -> None:
        self._each(run_ids, KINDS, lambda run: self._client.delete_run(run.info.run_id))

    def remove(self, run_ids: Sequence[str], kind: str = LIVE) -> None:
        def one(run: stock.Run) -> None:
            if run.info.status == "RUNNING":
                self._client.set_terminated(run.info.run_id, "KILLED")
            self._client.delete_tag(run.info.run_id, KEY_TAG)  # in case it can't be deleted
            self._delete(run.info.run_id)

        self._each(run_ids, (kind,), one)

    def prune(self, run_ids: Sequence[str]) -> None:
        """MLflow's API can't delete a curve, so only the files go."""

        def one(run: stock.Run) -> None:
            self._client.set_tag(run.info.run_id, PRUNED_TAG, "true")
            files = artifact_repository(run.info.artifact_uri, self._secret_uri)
            for file in files.list_artifacts():
                files.delete_artifacts(file.path)

        self.remove(run_ids, SETTING)
        self._each(run_ids, ("trial",), one)

    def size(self, run_ids: Sequence[str]) -> int:
        def one(run: stock.Run) -> int:
            run_id, data = run.info.run_id, run.data
            folders = (self._client.list_artifacts(run_id, each) for each in (None, "model"))
            points = sum(len(self._client.get_metric_history(run_id, m)) for m in data.metrics)
            rows = points + len(data.metrics) + len(data.params) + len(data.tags)
            return ROW_BYTES * rows + sum(file.file_size or 0 for f in folders for file in f)

        return sum(self._each(run_ids, KINDS, one))

    def listing(self) -> list[Listed]:
        with reporting(self._secret_uri):
            runs = [*self._search("")] if self._experiment() else []
        return [
            Listed(info.run_id, tags[KIND_TAG], tags[DATA_TAG], tags[SOURCE_TAG], end_ms)
            for info, tags in ((run.info, run.data.tags) for run in runs)
            if tags.keys() >= {KEY_TAG, KIND_TAG, DATA_TAG, SOURCE_TAG}
            and (end_ms := info.end_time or info.start_time)
        ]

    def experiments(self) -> list[str]:
        with reporting(self._secret_uri):
            found = pages(self._client.search_experiments) if self._exists() else ()
            return [experiment.name for experiment in found]

    def experiment_tags(self) -> dict[str, str]:
        with reporting(self._secret_uri):
            experiment = self._experiment()
        return experiment.tags if experiment else {}

    def tag_experiment(self, key: str, value: str) -> None:
        with reporting(self._secret_uri):
            self._client.set_experiment_tag(str(self.experiment_id), key, value)

    @functools.cached_property
    def _client(self) -> MlflowClient:
        return open_client(self._secret_uri)

    def _exists(self) -> bool:
        """Tell whether there is a store, without letting MLflow create one by opening it."""
        return not is_database(self._secret_uri) or bool(database_tables(self._secret_uri))

    def _experiment(self) -> stock.Experiment | None:
        if not self._exists():
            return None
        experiment = self._client.get_experiment_by_name(self.destination.experiment)
        self.experiment_id = experiment.experiment_id if experiment else None
        return experiment

    def _create_experiment(self) -> stock.Experiment:
        location = None  # a server chooses
        if is_database(self._secret_uri):
            location = self.destination.artifacts
            if location is None:
                raise entries.no_artifact_root(self.destination)
        client = self._client
        with unless("RESOURCE_ALREADY_EXISTS"):
            client.create_experiment(self.destination.experiment, location, EXPERIMENT_TAGS)
        if experiment := self._experiment():
            return experiment
        raise ServiceError(f"{self.uri} doesn't show the experiment that it has just created.")

    def _search(self, condition: str) -> Iterator[stock.Run]:
        return pages(self._client.search_runs, [str(self.experiment_id)], condition)

    def _each[T](
        self, run_ids: Sequence[str], kinds: Sequence[str], act: Callable[[stock.Run], T]
    ) -> list[T]:
        """Act on those of the runs that a sweep wrote in this experiment, as one of these kinds."""

        def one(run_id: str) -> list[T]:
            with unless("RESOURCE_DOES_NOT_EXIST"):
                run = self._client.get_run(run_id)
                place, tags = (run.info.experiment_id, run.info.lifecycle_stage), run.data.tags
                ours = KEY_TAG in tags and tags.get(KIND_TAG) in kinds
                if ours and place == (self.experiment_id, "active"):
                    return [act(run)]
            return []

        with reporting(self._secret_uri):
            return [*chain(*side_by_side(one, run_ids))] if self._experiment() else []

    def _whole(self, key: str) -> list[stock.Run]:
        return list(self._search(f"tags.`{KEY_TAG}` = '{key}'"))

    def _note_half_done(self) -> None:
        """Clear half-done runs that nobody needs. A live sweep may still finish the others."""
        self._half_done = {}
        for run in list(self._search(f"tags.`{PROGRESS_TAG}` LIKE 'writing %'")):
            _, began, key = run.data.tags[PROGRESS_TAG].split()
            if now_ms() - int(began) > ABANDONED_MS or any(
                other.info.run_id != run.info.run_id for other in self._whole(key)
            ):
                self._clear(run.info.run_id)
            else:
                self._half_done.setdefault(key, []).append(run.info.run_id)

    def _write(self, run: Run) -> str:
        if stored := self._whole(run.key):
            kept = min(stored, key=_age).info.run_id
            if run.kind == LIVE:
                self._extend(kept, run)
        else:
            kept = self._log_once(run)
        for run_id in self._half_done.pop(run.key, ()):
            if run_id != kept:
                self._clear(run_id)
        return kept

    def _log_once(self, run: Run) -> str:
        """Log the run. If another sweep did so meanwhile, both keep the first one written."""
        from mlflow.exceptions import MlflowException

        try:
            self._log(run)
        except MlflowException:
            if not self._whole(run.key):  # else that sweep has cleared ours, rightly
                raise
        copies = sorted(
            (copy.data.tags.get(PROGRESS_TAG, ""), copy.info.run_id)
            for copy in self._whole(run.key)
        )
        if not copies:
            raise ServiceError(f"A run was deleted from {self.uri} while it was being written.")
        for _, run_id in copies[1:]:
            self._delete(run_id)
        return copies[0][1]

    def _log(self, run: Run) -> None:
        from mlflow.entities import Metric, Param, RunTag

        tags = entries.tags_of(run) | {PROGRESS_TAG: f"writing {now_ms()} {run.key}"}
        key = RunTag(KEY_TAG, tags.pop(KEY_TAG))
        info = self._client.create_run(str(self.experiment_id), run.start_ms, tags).info
        metrics = [Metric(name, float(value), run.end_ms, 0) for name, value in run.metrics.items()]
        metrics += _points(run)
        params = [Param(name, value) for name, value in entries.params_of(run).items()]
        self._client.log_batch(info.run_id, metrics, params, synchronous=True)
        if run.files:
            upload(info.artifact_uri, run.files, self._secret_uri)
        if run.kind != LIVE:
            self._client.set_terminated(info.run_id, entries.status_of(run), run.end_ms)
        last = [key, RunTag(PROGRESS_TAG, f"written {now_ms()}")]
        self._client.log_batch(info.run_id, tags=last, synchronous=True)

    def _extend(self, run_id: str, run: Run) -> None:
        known = self._client.get_metric_history(run_id, "loss")
        last = max((point.step for point in known), default=-1)
        self._client.log_batch(run_id, [p for p in _points(run) if p.step > last], synchronous=True)

    def _clear(self, run_id: str) -> None:
        with suppress(ServiceError), reporting(self._secret_uri):  # it may be cleared already
            if KEY_TAG not in self._client.get_run(run_id).data.tags:
                self._client.set_terminated(run_id, "KILLED")
                self._delete(run_id)

    def _delete(self, run_id: str) -> None:
        # Basic auth lets only managers delete. A copy that stays is harmless: reads take one.
        with unless("PERMISSION_DENIED"):
            self._client.delete_run(run_id)


def _points(run: Run) -> list[stock.Metric]:
    from mlflow.entities import Metric

    return [
        Metric(name, value, run.end_ms, step)
        for name, (steps, values) in run.curves.items()
        for step, value in zip(steps.tolist(), values.tolist(), strict=True)
    ]


def _age(run: stock.Run) -> tuple[int, str]:
    return run.info.start_time, run.info.run_id


def _curve(history: Sequence[stock.Metric]) -> Curve:
    steps, values = zip(*sorted((point.step, point.value) for point in history), strict=True)
    return Curve(np.array(steps, np.int64), np.array(values, np.float64))
