"""Turns trials into trained runs, wherever the sweep is placed."""

import math
import pickle
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from gdengine import Layer
from sweeps.execution.backlog import Backlog
from sweeps.execution.costs import HELD_SPLIT_BYTES, SplitKey
from sweeps.execution.packs import Pack, make_packs
from sweeps.execution.placement import Placement
from sweeps.execution.pool import InlinePool, Lost, Pool
from sweeps.execution.states import States
from sweeps.execution.task import Assignment, Reply, Task, config_values
from sweeps.planning.trials import Failure, Trained, Trial

if TYPE_CHECKING:
    from sweeps.table.dataset import Dataset

ATTEMPTS = 3

_UPDATE_SECONDS = 0.25
_WORTH_A_CORE_SECONDS = 10  # of work, for each core that an autoscaler is asked for
_GRACE_SECONDS = 1  # for an epoch to end in after the deadline, so that its state is saved
# A slice is a tenth of the time spent so far, within these bounds. Progress then shows early,
# cores finish together, and a kill loses little.
_SHORTEST_SLICE_SECONDS = 2
_LONGEST_SLICE_SECONDS = 20


class Update(NamedTuple):
    """What has happened since the last update."""

    trained: list[Trained]
    failed: list[Failure]
    paused: list[Trained]  # how those stand that have had another slice
    work_done: float  # from 0 to 1, of this call of `run`
    workers: int  # cores that the sweep may use now


class Executor:
    """Trains trials on one data set. Leaving it as a context stops whatever it started."""

    def __init__(
        self,
        dataset: Dataset,
        placement: Placement,
        *,
        initial_weights: tuple[Layer, ...] | None,
        curve_points: int | None,
    ) -> None:
        self._dataset = dataset
        self._placement = placement
        self._initial_weights = initial_weights
        self._curve_points = curve_points
        self._exits = ExitStack()
        self._session: _Session | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        session, self._session = self._session, None
        with self._exits:
            if session is not None:
                session.close(cleanly=kind is None)

    def start(self) -> None:
        """Start or reach Ray, unless that is done. Local workers go on loading afterwards."""
        if self._session is None:
            pool: Pool = InlinePool()
            if self._placement.ray:
                from sweeps.execution.ray.connection import connect

                pool = self._exits.enter_context(connect(self._placement))
            self._session = _Session(pool, self._dataset, self._initial_weights)

    def run(
        self, trials: Sequence[Trial], *, keep_state: bool = False, deadline: float | None = None
    ) -> Iterator[Update]:
        """Train trials with distinct keys, roughly in order, and yield each once as it ends.

        On Ray, an update comes at least twice a second. No task is started while the caller holds
        one, so results never pile up. With `keep_state`, a later call continues trials that differ
        from these only by more epochs. At `deadline`, a `time.monotonic()`, the rest are dropped.
        """
        deadline = math.inf if deadline is None else deadline
        if not trials or time.monotonic() >= deadline:
            return
        self.start()
        assert self._session is not None
        pool = self._session.pool
        packs = make_packs(self._dataset, trials, pool.cores())
        batch = _Batch(self._session, packs, self._curve_points, keep_state, deadline)
        try:
            batch.dispatch()
            while batch.running and (left := deadline - time.monotonic()) > 0:
                update = batch.collect(min(left, _UPDATE_SECONDS))
                batch.dispatch()
                yield update
        finally:
            pool.cancel()


class _Session:
    """What lasts from one call of `run` to the next."""

    def __init__(self, pool: Pool, dataset: Dataset, weights: tuple[Layer, ...] | None) -> None:
        self.pool = pool
        self.states = States(dataset.fingerprint, weights)
        self.weights = pool.share(weights)
        self.splits: dict[SplitKey, Any] = {}
        self._dataset = dataset

    def split(self, key: SplitKey) -> Any:
        if key not in self.splits:
            self.splits[key] = self.pool.share(self._dataset.split(*key))
        return self.splits[key]

    def close(self, *, cleanly: bool) -> None:
        # A later Ray in this process reuses object ids, and a stale handle would free its object.
        self.weights = None
        self.splits.clear()
        if cleanly:
            self.states.tidy()


class _Batch:
    """One call of `run`: keeps the pool's window full, and takes in what comes back."""

    def __init__(
        self,
        session: _Session,
        packs: list[Pack],
        curve_points: int | None,
        keep_state: bool,
        deadline: float,
    ) -> None:
        self._session = session
        self._curve_points = curve_points
        self._keep_state = keep_state
        self._deadline = deadline
        self._started = time.monotonic()
        sizes = {split: pack.family.split_bytes for pack in packs for split in pack.splits}
        self._holds_splits = sum(sizes.values()) <= HELD_SPLIT_BYTES
        if not self._holds_splits:
            rank = {split: position for position, split in enumerate(sizes)}
            packs.sort(key=lambda pack: rank[pack.splits[0]])
        self._users = Counter(split for pack in packs for split in pack.splits)
        self._backlog = Backlog(packs)
        self._seconds = self._seconds_left = sum(pack.seconds for pack in packs)
        self.running: dict[int, list[Pack]] = {}

    def dispatch(self) -> None:
        pool = self._session.pool
        worthwhile = int(self._seconds_left / _WORTH_A_CORE_SECONDS)
        pool.want(min(len(self._backlog) + len(self.running), worthwhile))
        cores, window = max(pool.cores(), 1), pool.window()
        while self._backlog and len(self.running) < window and time.monotonic() < self._deadline:
            packs = self._backlog.take(cores)
            self.running[self._submit(packs)] = packs

    def _submit(self, packs: list[Pack]) -> int:
        session = self._session
        splits = list(dict.fromkeys(split for pack in packs for split in pack.splits))
        places = {split: place for place, split in enumerate(splits)}
        assignments = [
            Assignment(
                keys=[trial.key for trial in pack.trials],
                configs=[config_values(trial.config) for trial in pack.trials],
                saved=session.states.find(pack.trials),
                splits=[places[SplitKey.of(trial)] for trial in pack.trials]
                if len(pack.splits) > 1
                else [places[pack.splits[0]]] * len(pack.trials),
                family=id(pack.family),
                start_ms=pack.start_ms,
                keep_state=self._keep_state or pack.is_long,
            )
            for pack in packs
        ]
        now = time.monotonic()
        seconds = max((now - self._started) / 10, _SHORTEST_SLICE_SECONDS)
        if len(packs) > 1:
            seconds = max(seconds, 2 * sum(pack.seconds for pack in packs))
        seconds = min(seconds, _LONGEST_SLICE_SECONDS, self._deadline - now)
        timeout = self._deadline - now + _GRACE_SECONDS
        task = Task(assignments, seconds, timeout, self._curve_points)
        # A pack's last attempt reserves a whole node's memory, in case others crowded it out.
        last_attempt = packs[0].failures == ATTEMPTS - 1
        return session.pool.submit(
            pickle.dumps(task, pickle.HIGHEST_PROTOCOL),
            [session.weights, *map(session.split, splits)],
            math.inf if last_attempt else max(pack.family.pack_bytes for pack in packs),
        )

    def collect(self, timeout: float) -> Update:
        pool = self._session.pool
        trained: list[Trained] = []
        failed: list[Failure] = []
        paused: list[Trained] = []
        for ticket, answer in pool.collect(timeout):
            packs = self.running.pop(ticket)
            if isinstance(answer, Lost):
                # Which of several packs is to blame shows when each runs alone.
                replies = [Reply(error=answer.reason if len(packs) == 1 else None)] * len(packs)
                for pack in packs:
                    pack.suspect = True
            else:
                replies = pickle.loads(answer)
            for pack, reply in zip(packs, replies, strict=True):
                if reply.error is None:
                    trained += reply.trained
                    paused += reply.paused
                    self._advance(pack, reply)
                else:
                    failed += self._fail(pack, reply.error)
        done = 1 - self._seconds_left / self._seconds if self.running or self._backlog else 1.0
        return Update(trained, failed, paused, min(max(done, 0.0), 1.0), pool.cores())

    def _advance(self, pack: Pack, reply: Reply) -> None:
        keys = {run.key for run in reply.trained}
        finished = [trial for trial in pack.trials if trial.key in keys]
        pack.trials = [trial for trial in pack.trials if trial.key not in keys]
        self._session.states.update(finished, pack.trials, reply.saved, pack.is_long)
        if not pack.trials:
            self._retire(pack)
            return
        if reply.saved:
            epoch = min(reply.saved[trial.key].epoch for trial in pack.trials)
            seconds = min(pack.family.seconds(pack.trials, epoch), pack.seconds)
            self._seconds_left -= pack.seconds - seconds
            pack.seconds, pack.start_ms, pack.failures = seconds, reply.start_ms, 0
        self._backlog.put_back(pack)

    def _fail(self, pack: Pack, reason: str) -> list[Failure]:
        pack.failures += 1
        pack.suspect = True
        if pack.failures < ATTEMPTS:
            self._backlog.put_back(pack)
            return []
        self._retire(pack)
        return [Failure(trial, f"{reason}; tried {ATTEMPTS} times") for trial in pack.trials]

    def _retire(self, pack: Pack) -> None:
        self._seconds_left -= pack.seconds
        for split in pack.splits:
            self._users[split] -= 1
            if not self._users[split] and not self._holds_splits:
                del self._session.splits[split]
