"""Train what a store lacks, round by round, and record it."""

import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from typing import NamedTuple

from gdbase.errors import ServiceError
from gdbase.wording import counted
from sweeps.execution.cores import local_cores
from sweeps.execution.executor import Executor
from sweeps.execution.packs import make_packs
from sweeps.execution.placement import Placement
from sweeps.planning.settings import Setting
from sweeps.planning.trials import Curve, Failure, Trained, Trial
from sweeps.results.ranking import score
from sweeps.running.budget import budget, check_room
from sweeps.running.live import LiveRuns
from sweeps.running.progress import NOBODY, Progress, Runner
from sweeps.running.records import Describer
from sweeps.running.sweep import Sweep
from sweeps.search.rounds import Round
from sweeps.tracking.background import in_background
from sweeps.tracking.recorder import Recorder
from sweeps.tracking.store import Run, Store, Stored

_REMEMBERED_POINTS = 4_000_000  # of curves, which then needn't be read back for their means


class _Services(NamedTuple):
    executor: Executor
    recorder: Recorder
    describer: Describer
    live: LiveRuns


class Dispatcher(ExitStack):
    """Adds runs to `stored` and to the store. Nothing starts or is written until one is missing."""

    def __init__(
        self,
        sweep: Sweep,
        store: Store,
        stored: dict[str, Stored],
        placement: Placement,
        on_progress: Callable[[Progress], None],
        warn: Callable[[str], None],
    ) -> None:
        super().__init__()
        self._sweep, self._store, self.stored, self._placement = sweep, store, stored, placement
        self._on_progress, self._warn = on_progress, warn
        self._services: _Services | None = None
        self._rounds = 0
        self._best = (float("inf"), "")
        self._added: set[str] = set()
        self._curves: dict[str, Mapping[str, Curve]] = {}  # by key
        self._points = 0
        self._read: dict[str, dict[str, Curve]] = defaultdict(dict)  # by metric and run id
        self.trained: set[str] = set()
        self.failures: list[Failure] = []

    def train(self, round_: Round, deadline: float | None = None) -> None:
        self._rounds += 1
        missing = {
            key: (setting, index)
            for setting in round_.settings
            for index, key in enumerate(setting.keys)
            if key not in self.stored
        }
        if not missing or (deadline is not None and time.monotonic() >= deadline):
            return
        trials = [setting.trial(index) for setting, index in missing.values()]
        executor, recorder, describer, live = self._services or self._start(trials)
        settings = {setting.identity: setting for setting in round_.settings}
        waiting = {name: sum(key in missing for key in s.keys) for name, s in settings.items()}
        for name in (name for name, count in waiting.items() if not count):
            self._note_best(settings[name])
        done, leader = 0, NOBODY
        for update in executor.run(trials, keep_state=round_.continued, deadline=deadline):
            recorder.add([describer.describe(*missing[t.key], t) for t in update.trained], deadline)
            for trained in update.trained:
                self._keep(trained)
                setting = missing[trained.key][0]
                waiting[setting.identity] -= 1
                if not waiting[setting.identity]:
                    self._note_best(setting)
            self.failures += update.failed
            ended = [*(t.key for t in update.trained), *(f.trial.key for f in update.failed)]
            live.end(ended)
            leader = NOBODY if leader.key in ended else leader
            for paused in update.paused:
                if live.wants(paused):
                    live.show(describer.describe(*missing[paused.key], paused))
                runner = Runner.of(paused, missing[paused.key][0])
                leader = runner if runner.key == leader.key else min(leader, runner)
            done += len(ended)
            self._on_progress(
                Progress(
                    self._rounds,
                    done,
                    len(trials),
                    update.work_done,
                    update.workers,
                    self._best[1],
                    leader.text,
                )
            )

    def flush(self, deadline: float | None = None) -> None:
        """Wait until all that was trained is in the store, and give `stored` the run ids.

        What a slow store hasn't taken soon after `deadline` waits on disk, and counts as missing.
        """
        if self._services is None:
            return
        recorder = self._services.recorder
        whole = recorder.flush(deadline)
        waiting = {key for key in self.trained if not self.stored[key].run_id}
        lost = waiting - recorder.ids.keys()
        if lost and whole:
            raise ServiceError(
                f"{counted(len(lost), 'run')} that waited in the cache for the store are gone. "
                "Run the sweep again to train them."
            )
        self.trained -= lost
        for key in waiting:
            run = self.stored.pop(key)
            if key not in lost:
                self.stored[key] = Stored(recorder.ids[key], run.outcome, run.metrics)

    def add(self, run: Run) -> None:
        """Store a run that needs no training."""
        [run_id] = self._store.write([run])
        self.stored[run.key] = Stored(run_id, "", dict(run.metrics))
        self._added.add(run.key)

    def curves(self, run_ids: Sequence[str], metric: str) -> dict[str, Curve]:
        """As the store's, but asking it for nothing twice, nor for what was trained just now."""
        ours = {self.stored[k].run_id: own for k, own in self._curves.items() if k in self.stored}
        read = self._read[metric]
        read |= self._store.curves([i for i in run_ids if i not in ours and i not in read], metric)
        known = (ours[i][metric] if i in ours else read.get(i) for i in run_ids)
        return {run_id: curve for run_id, curve in zip(run_ids, known, strict=True) if curve}

    def made(self, run_id: str) -> bool:
        return any(self.stored[key].run_id == run_id for key in self.trained | self._added)

    def forget(self, run_ids: set[str]) -> None:
        """Take discarded runs out of `stored`, so that they train again."""
        for key in [key for key, run in self.stored.items() if run.run_id in run_ids]:
            del self.stored[key]

    def close(self) -> None:
        """Stop Ray and the recorder. They start again if more is missing."""
        self._services = None
        super().close()

    def _start(self, trials: list[Trial]) -> _Services:
        sweep, placement = self._sweep, self._placement
        cores = placement.workers or local_cores()
        packs = make_packs(sweep.dataset, trials, cores)
        cost = budget(sweep.dataset, packs, cores, sweep.curve_points)
        check_room(cost, trains_here=placement.address is None, store_folder=self._store.folder)
        executor = Executor(
            sweep.dataset,
            placement,
            initial_weights=sweep.initial_weights,
            curve_points=sweep.curve_points,
        )
        self.enter_context(executor)
        prepared, describer = in_background(self._store.prepare), in_background(Describer, sweep)
        executor.start()
        prepared.result()
        recorder = self.enter_context(Recorder(self._store, self._warn))
        live = self.enter_context(LiveRuns(self._store, sweep))
        self._services = _Services(executor, recorder, describer.result(), live)
        return self._services

    def _keep(self, trained: Trained) -> None:
        metrics = {n: trained.metrics[n] for n in self._sweep.metric.needs if n in trained.metrics}
        self.stored[trained.key] = Stored("", trained.outcome, metrics)
        self.trained.add(trained.key)
        if self._points < _REMEMBERED_POINTS:
            self._curves[trained.key] = trained.curves
            self._points += sum(len(curve.steps) + 50 for curve in trained.curves.values())

    def _note_best(self, setting: Setting) -> None:
        metric = self._sweep.metric
        entry = score(setting, self.stored, metric)
        if (cost := entry.cost(metric)) is not None and cost < self._best[0]:
            result = f"{metric.name} {entry.score:.5g}"
            if metric.by_convergence:
                result = f"{len(entry.converged)}/{len(entry.runs)} converged"
            self._best = cost, f"{result} {setting.label(self._sweep.axes)}"
