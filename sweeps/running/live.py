"""Show long runs in MLflow while they train, through stand-ins that are never results."""

import secrets
import threading
from collections.abc import Iterable, Mapping
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import replace
from typing import Self

from gdbase.errors import InputError, ServiceError
from gdbase.wording import counted
from sweeps.planning.trials import Trained
from sweeps.results.ranking import Entry
from sweeps.running.sweep import Plan
from sweeps.tracking.background import in_background
from sweeps.tracking.store import DATA_TAG, GRID_TAG, KIND_TAG, LIVE, Run, Store, Stored

SHOWN_AFTER_MS = 7_000  # of training. Slices are 2 s long by then.
_BATCHES = 2  # as many stand-ins at once as the store takes in about this many seconds
_PAUSE_SECONDS = 1.0
_LEAVING_SECONDS = 3.0


class LiveRuns:
    """A context manager that keeps stand-ins up to date on a thread, and removes them at the end.

    Training never waits for it, and it says nothing of a store that is away: the recorder does.
    """

    def __init__(self, store: Store, plan: Plan) -> None:
        self._store = store
        self._tags = {KIND_TAG: LIVE, GRID_TAG: plan.grid.document.path.name}
        self._ours = secrets.token_hex(4)  # two sweeps may train one run
        self._changing = threading.Lock()
        self._wanted: dict[str, Run] = {}  # by the key of the run that each stands in for
        self._written: dict[str, tuple[str, Run]] = {}  # the thread's own: each one's id too
        self._stopped = threading.Event()

    def __enter__(self) -> Self:
        self._working = in_background(self._work)
        return self

    def __exit__(self, kind: type | None, *_: object) -> None:
        self._stopped.set()
        wait([self._working], _LEAVING_SECONDS if kind else None)

    def wants(self, paused: Trained) -> bool:
        room = len(self._wanted) < _BATCHES * self._store.fewest_runs
        is_long = paused.end_ms - paused.start_ms >= SHOWN_AFTER_MS
        return paused.key in self._wanted or (is_long and room)

    def show(self, run: Run) -> None:
        """`run` is what the run would be if it ended now."""
        key = f"{LIVE}-{self._ours}-{run.key}"
        stand_in = replace(run, key=key, tags={**run.tags, **self._tags}, metrics={})
        with self._changing:
            self._wanted[run.key] = stand_in

    def end(self, keys: Iterable[str]) -> None:
        with self._changing:
            for key in keys if self._wanted else ():
                self._wanted.pop(key, None)

    def _work(self) -> None:
        while not self._stopped.wait(_PAUSE_SECONDS):
            with self._changing:
                wanted = dict(self._wanted)
            self._update(wanted)
        self._update({})

    def _update(self, wanted: Mapping[str, Run]) -> None:
        written = self._written
        with suppress(InputError, ServiceError):
            if ended := written.keys() - wanted.keys():
                self._store.remove([written[key][0] for key in ended])
            for key in ended:
                del written[key]
            grown = {
                key: run
                for key, run in wanted.items()
                if key not in written or written[key][1] is not run
            }
            ids = self._store.write([*grown.values()]) if grown else []
            written |= zip(grown, zip(ids, grown.values(), strict=True), strict=True)


def clear_stand_ins(plan: Plan, store: Store, stored: Mapping[str, Stored]) -> None:
    """Remove those that a killed sweep left. One that is alive writes its own again."""
    left = store.find({KIND_TAG: LIVE, GRID_TAG: plan.grid.document.path.name}, [])
    left |= {key: run for key, run in stored.items() if key.startswith(LIVE)}
    if left:
        with suppress(ServiceError):  # this user may only read
            store.remove([run.run_id for run in left.values()])


def in_training(plan: Plan, store: Store, entries: Iterable[Entry]) -> list[str]:
    """Say how those of the entries' missing runs stand that have a stand-in."""
    settings = {
        key: entry.setting
        for entry in entries
        if entry.missing
        for key, run in zip(entry.setting.keys, entry.runs, strict=True)
        if run is None
    }
    tags = {KIND_TAG: LIVE, DATA_TAG: plan.space.basis.fingerprint}
    found = store.find(tags, []) if settings else {}
    keys = {run.run_id: key.rpartition("-")[2] for key, run in found.items()}
    name = "val_loss" if plan.space.basis.held_out else "loss"
    curves = store.curves([run_id for run_id, key in keys.items() if key in settings], name)
    if not curves:
        return []
    best = min(curves, key=lambda run_id: curves[run_id].values[-1])
    setting, (steps, values) = settings[keys[best]], curves[best]
    count = counted(len({keys[run_id] for run_id in curves}), "run")
    whose = f" ({label})" if (label := setting.label(plan.axes)) else ""
    return [
        f"In training when last seen: {count}. The lowest {name} is {values[-1]:.5g}, at epoch "
        f"{steps[-1]:,} of {setting.values['epochs']:,}{whose}."
    ]
