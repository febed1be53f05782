"""The bulk writer: an MLflow store reached by SQL, with hundreds of runs in a transaction."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import batched
from typing import NamedTuple

import numpy as np

from gdbase.clock import now_ms
from gdbase.errors import InputError, ServiceError
from sweeps.planning.trials import Curve
from sweeps.tracking import entries
from sweeps.tracking.artifacts import PROXIED, ExperimentFiles, download, local_folder
from sweeps.tracking.background import REQUESTS_AT_ONCE, side_by_side
from sweeps.tracking.sql import upkeep
from sweeps.tracking.sql.batch import Batch
from sweeps.tracking.sql.database import Connection, Database
from sweeps.tracking.sql.keys import KeyIndex
from sweeps.tracking.sql.moves import Moves, find_moves, moved, record_moves
from sweeps.tracking.sql.rows import artifact_uri
from sweeps.tracking.store import (
    EXPERIMENT_TAGS,
    FORMAT_TAG,
    KEY_TAG,
    KINDS,
    LIVE,
    OUTCOME_TAG,
    SETTING,
    Destination,
    Listed,
    Run,
    Stored,
)

_ADD_TAG = "INSERT INTO experiment_tags (experiment_id, key, value) VALUES (?, ?, ?) ON CONFLICT"


class Experiment(NamedTuple):
    id: int
    name: str
    location: str
    created_ms: int | None
    deleted: bool


class BulkStore:
    """A `Store` on a database whose columns are known.

    A run's files are written under an id that no row names yet. Its rows are committed once they
    are on disk, under a lock that also shows that no other writer has stored the key meanwhile.
    """

    fewest_runs = 128

    def __init__(self, destination: Destination, database: Database) -> None:
        self.destination = destination
        self.uri = destination.uri
        self.experiment_id: str | None = None
        self._database = database
        self._columns: dict[str, set[str]] = {}
        self._writing = threading.RLock()
        self._prepared = False
        self._keys: KeyIndex | None = None
        self._moves: Moves | None = None
        self._next_timestamp = 0

    def prepare(self) -> None:
        with self._writing:
            if not self._exists():
                self._database.create(self._checked_root())
                self._exists()
            record_moves(self._database, self.destination)
            with self._database.connect() as connection:
                experiment = self._experiment(connection)
                if experiment is None:
                    self._create_experiment(connection)
                else:
                    self._check_writable(connection, experiment)
            self._database.tune()
            self._prepared = True

    def write(self, runs: Sequence[Run]) -> list[str]:
        with self._writing:
            if not self._prepared:
                self.prepare()
            with self._database.connect() as connection:
                ids = self._write(connection, {run.key: run for run in runs})
        return [ids[run.key] for run in runs]

    def find(self, tags: Mapping[str, str], metrics: Sequence[str]) -> dict[str, Stored]:
        if not self._exists():
            return {}
        wanted = entries.fitted_values(tags, entries.TAG_LENGTH)
        with self._database.connect() as connection:
            experiment = self._experiment(connection)
            if experiment is None or experiment.deleted:
                return {}
            values = [KEY_TAG, FORMAT_TAG, OUTCOME_TAG, *metrics, experiment.id]
            values += [part for tag in wanted.items() for part in tag]
            rows = connection.query(_find_statement(len(wanted), len(metrics)), values)
            pruned = upkeep.pruned_runs(connection)
        for version in {row[2] for row in rows}:
            entries.check_format(version, self.destination)
        found: dict[str, Stored] = {}
        for run_id, key, _, outcome, *numbers in rows:
            if key is not None and key not in found:
                present = {
                    name: number
                    for name, number in zip(metrics, numbers, strict=True)
                    if number is not None
                }
                found[key] = Stored(run_id, outcome or "", present, run_id in pruned)
        return found

    def curves(self, run_ids: Sequence[str], metric: str) -> dict[str, Curve]:
        if not self._exists():
            return {}
        curves = {}
        with self._database.connect() as connection:
            experiment = self._experiment(connection)
            for run_id in run_ids if experiment else ():
                points = connection.query(
                    "SELECT m.step, m.value FROM runs r CROSS JOIN metrics m "
                    "WHERE r.run_uuid = ? AND r.experiment_id = ? AND m.run_uuid = r.run_uuid "
                    "AND m.key = ? ORDER BY m.step",
                    (run_id, self.experiment_id, metric),
                )
                if points:
                    steps, values = zip(*points, strict=True)
                    curves[run_id] = Curve(np.array(steps, np.int64), np.array(values, np.float64))
        return curves

    def fetch(self, run_ids: Sequence[str], path: str) -> Sequence[bytes | None]:
        if not self._exists():
            return [None] * len(run_ids)
        with self._database.connect() as connection:
            places = self._places(connection, run_ids)
        at_once = 1 if places and local_folder(places[0]) else REQUESTS_AT_ONCE
        return side_by_side(lambda place: download(place, path) if place else None, places, at_once)

    def discard(self, run_ids: Sequence[str]) -> None:
        if not (run_ids and self._exists()):
            return
        with self._database.connect() as connection, connection.transaction("discard"):
            for run_id in run_ids if self._experiment(connection) else ():
                connection.query(
                    "UPDATE runs SET lifecycle_stage = 'deleted', deleted_time = ? "
                    "WHERE run_uuid = ? AND experiment_id = ? AND lifecycle_stage = 'active' "
                    "AND EXISTS (SELECT 1 FROM tags WHERE run_uuid = runs.run_uuid AND key = ?)",
                    (now_ms(), run_id, self.experiment_id, KEY_TAG),
                )

    def remove(self, run_ids: Sequence[str], kind: str = LIVE) -> None:
        for connection, some in self._own(run_ids, (kind,)):
            with connection.transaction("upkeep"):
                upkeep.delete_runs(connection, some)

    def prune(self, run_ids: Sequence[str]) -> None:
        if not (run_ids and self._exists()):
            return
        record_moves(self._database, self.destination)  # a copy must not prune its original
        self.remove(run_ids, SETTING)
        for connection, some in self._own(run_ids, ("trial",)):
            # A run's own location can be anything. Only its folder in the experiment's is ours.
            folder = self._folder_for_writing(self._active_experiment(connection).location)
            with connection.transaction("upkeep"):
                upkeep.strip_runs(connection, some)
            ExperimentFiles(folder).discard(some)
        self._database.shrink()

    def size(self, run_ids: Sequence[str]) -> int:
        total = 0
        for connection, some in self._own(run_ids, KINDS):
            folders = map(local_folder, self._places(connection, some))
            total += sum(upkeep.folder_bytes(each.parent) for each in folders if each)
            total += upkeep.row_bytes(connection, some)
        return total

    def listing(self) -> list[Listed]:
        if not self._exists():
            return []
        with self._database.connect() as connection:
            experiment = self._experiment(connection)
            return upkeep.listed_runs(connection, experiment.id) if experiment else []

    def experiments(self) -> list[str]:
        if not self._exists():
            return []
        with self._database.connect() as connection:
            sql = "SELECT name FROM experiments WHERE lifecycle_stage = 'active'"
            return [name for (name,) in connection.query(sql)]

    def experiment_tags(self) -> dict[str, str]:
        if not self._exists():
            return {}
        with self._database.connect() as connection:
            sql = "SELECT key, value FROM experiment_tags WHERE experiment_id = ?"
            experiment = self._experiment(connection)
            return dict(connection.query(sql, [experiment.id])) if experiment else {}

    def tag_experiment(self, key: str, value: str) -> None:
        with self._database.connect() as connection:
            connection.query(
                f"{_ADD_TAG} (key, experiment_id) DO UPDATE SET value = excluded.value",
                (self.experiment_id, key, value),
            )

    def _own(
        self, run_ids: Sequence[str], kinds: Sequence[str]
    ) -> Iterator[tuple[Connection, list[str]]]:
        """Yield, some at a time, those runs that are this experiment's and of these kinds."""
        if not (run_ids and self._exists()):
            return
        with self._database.connect() as connection:
            experiment = self._experiment(connection)
            for some in batched(run_ids, upkeep.IDS_AT_ONCE, strict=False):
                if experiment and (own := upkeep.own_runs(connection, experiment.id, some, kinds)):
                    yield connection, own

    def _places(self, connection: Connection, run_ids: Sequence[str]) -> list[str]:
        """Return where each run's files are: nowhere if there is no such run."""
        if self._moves is None and (folder := self._database.folder):
            self._moves = find_moves(connection, folder, self.destination)
        sql = "SELECT artifact_uri FROM runs WHERE run_uuid = ?"
        rows = [connection.query(sql, [run_id]) for run_id in run_ids]
        return [self._resolve(moved(r[0][0], self._moves or {})) if r else "" for r in rows]

    def _resolve(self, location: str) -> str:
        """Return where a location really is: a server's own lie under the artifact root."""
        root = self.destination.artifacts
        if not location.startswith(PROXIED) or location.startswith(PROXIED + "/"):
            return location
        if root is None:
            raise self._served_elsewhere()
        return f"{root}/{location.removeprefix(PROXIED)}"

    def _folder_for_writing(self, location: str) -> str:
        resolved = self._resolve(location)
        folder = local_folder(resolved)
        if resolved != location and folder and not folder.is_dir():
            raise self._served_elsewhere()  # the root is not the one that the server serves
        return resolved

    def _exists(self) -> bool:
        self._columns = self._columns or self._database.columns()
        return bool(self._columns)

    def _selector(self) -> tuple[str, object]:
        """Return the column and value that pick the experiment."""
        return "name", self.destination.experiment

    def _experiment(self, connection: Connection) -> Experiment | None:
        column, value = self._selector()
        sql = (
            "SELECT experiment_id, name, artifact_location, creation_time, "
            f"lifecycle_stage = 'deleted' FROM experiments WHERE {column} = ?"
        )
        if "workspace" in self._columns["experiments"]:
            sql += " AND workspace = 'default'"
        rows = connection.query(sql, [value])
        if not rows:
            return None
        self.experiment_id = str(rows[0][0])
        return Experiment(*rows[0])

    def _checked_root(self) -> str:
        """Return the artifact root for a new experiment, having written a file there."""
        root = self.destination.artifacts
        if root is None:
            raise entries.no_artifact_root(self.destination)
        ExperimentFiles(root).probe()
        return root

    def _create_experiment(self, connection: Connection) -> None:
        root = self._checked_root()
        now = now_ms()
        with connection.transaction("experiments"):
            if self._experiment(connection) is None:
                connection.query(
                    "INSERT INTO experiments (name, lifecycle_stage, creation_time, "
                    "last_update_time) VALUES (?, 'active', ?, ?)",
                    (self.destination.experiment, now, now),
                )
                self._experiment(connection)
                location = f"{root}/{self.experiment_id}"
                self._check_length(location)
                connection.query(
                    "UPDATE experiments SET artifact_location = ? WHERE experiment_id = ?",
                    (location, self.experiment_id),
                )
                for key, value in EXPERIMENT_TAGS.items():
                    self._add_tag(connection, key, value)

    def _check_writable(self, connection: Connection, experiment: Experiment) -> None:
        if experiment.deleted:
            raise entries.deleted_experiment(self.destination)
        self._check_length(experiment.location)
        ExperimentFiles(self._folder_for_writing(experiment.location)).probe()
        with connection.transaction("experiments"):
            # Changes nothing, but fails on a read-only file or without the right to insert.
            connection.query("INSERT INTO tags SELECT * FROM tags WHERE 1 = 0")
            for key, value in EXPERIMENT_TAGS.items():
                self._add_tag(connection, key, value)

    def _check_length(self, location: str) -> None:
        longest = self._database.longest_artifact_uri
        if longest and len(artifact_uri(location, "0" * 32)) > longest:
            raise InputError(
                f"The artifact location {location} is too long: this database holds {longest} "
                "characters for a run's folder. Choose a shorter `tracking.artifacts`."
            )

    def _served_elsewhere(self) -> InputError:
        return InputError(
            f"The files of this experiment in {self.uri} are kept by an MLflow server. Use the "
            "server's URL as the tracking URI, or set `tracking.artifacts` to the folder it serves."
        )

    def _add_tag(self, connection: Connection, key: str, value: str) -> None:
        connection.query(f"{_ADD_TAG} DO NOTHING", (self.experiment_id, key, value))

    def _active_experiment(self, connection: Connection) -> Experiment:
        experiment = self._experiment(connection)
        if experiment is None:
            raise ServiceError(
                f'Experiment "{self.destination.experiment}" is no longer in {self.uri}. Was it '
                "renamed?"
            )
        if experiment.deleted:
            raise entries.deleted_experiment(self.destination)
        return experiment

    def _write(self, connection: Connection, runs: Mapping[str, Run]) -> dict[str, str]:
        experiment = self._active_experiment(connection)
        identity = f"{experiment.id} {experiment.created_ms}"
        if self._keys is None or self._keys.identity != identity:
            self._keys = KeyIndex(experiment.id, identity)
        keys = self._keys
        files = ExperimentFiles(self._folder_for_writing(experiment.location))
        batch = Batch(files)

        def stage() -> dict[str, str]:
            stored = keys.stored(connection, runs)
            batch.begin(keys.number(run for key, run in runs.items() if key not in stored))
            batch.make_rows(experiment.id, experiment.location, timestamp, self._database.writers)
            return stored

        try:
            with connection.transaction(identity):  # or some of a writer's parts might be missed
                keys.catch_up(connection)
            timestamp = max(self._next_timestamp, now_ms())
            stored = stage()  # outside the lock, which gives other writers their turn
            with connection.transaction(identity):
                if keys.catch_up(connection):  # one took it: our ids no longer come last
                    batch.discard(batch.runs)
                    stored = stage()
                grown = {i: runs[key] for key, i in stored.items() if runs[key].kind == LIVE}
                upkeep.extend_curves(connection, grown)
                connection.insert(batch.parts, batch.await_files)
        except Exception:
            self._discard_uncommitted(connection, batch, identity)
            raise
        self._next_timestamp = timestamp + len(batch.runs)
        written = {run.key: run_id for run_id, run in batch.runs.items()}
        keys.note(written.items())
        return stored | written

    def _discard_uncommitted(self, failed: Connection, batch: Batch, lock: str) -> None:
        # A commit can succeed and still lose its reply, so only the database can say.
        failed.close()  # which gives up its lock
        if not batch.runs:
            return
        with suppress(ServiceError), self._database.connect() as connection:
            sql = "SELECT 1 FROM runs WHERE run_uuid = ?"
            with connection.transaction(lock):
                absent = [run_id for run_id in batch.runs if not connection.query(sql, [run_id])]
            batch.discard(absent)


def _find_statement(tags: int, metrics: int) -> str:
    tag = "(SELECT value FROM tags WHERE run_uuid = r.run_uuid AND key = ?)"
    metric = (
        "(SELECT value FROM latest_metrics WHERE run_uuid = r.run_uuid AND key = ? AND NOT is_nan)"
    )
    return (
        f"SELECT r.run_uuid, {', '.join([tag] * 3 + [metric] * metrics)} FROM runs r "
        f"WHERE r.experiment_id = ? AND r.lifecycle_stage = 'active'{f' AND {tag} = ?' * tags} "
        "ORDER BY r.start_time, r.run_uuid"
    )
