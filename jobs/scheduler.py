"""Run the firings that are claimed, each on a thread, and record how they went."""

import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from datetime import UTC, datetime
from typing import BinaryIO, Self

from jobs import display, notify
from jobs.attempt import SWEEP, Attempt, run_attempt
from jobs.claims import Claim, claim_due, claim_now
from jobs.firing import Firing, GridRun, Status
from jobs.history import History
from jobs.spec import MAX_JOBS, Job

logger = logging.getLogger(__name__)

# A table has shrunk while it has less than this share of the most rows of so many sweeps before.
_LEAST_SHARE = 0.75
_RECENT = 7


class Scheduler:
    """A context manager. Leaving it stops the sweeps still running, and records that."""

    def __init__(
        self,
        history: History,
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
        sweep: Sequence[str] = SWEEP,
    ) -> None:
        self._history = history
        self._clock = clock
        self._sweep = sweep
        self._stop = threading.Event()
        self._threads = ThreadPoolExecutor(max_workers=2 * MAX_JOBS)  # made only as needed

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._stop.set()
        self._threads.shutdown()

    def fire_due(self, jobs: dict[str, Job]) -> list[Future[Firing]]:
        """Start each job that is due."""
        return self._submit(claim_due(self._history, list(jobs.values()), self._clock()), jobs)

    def trigger(self, job: Job) -> Future[Firing]:
        """Start a job now, unless it is running."""
        return self._submit(claim_now(self._history, job, self._clock()), {job.name: job})[-1]

    def _submit(self, claims: list[Claim], jobs: dict[str, Job]) -> list[Future[Firing]]:
        return [
            self._threads.submit(self._see_through, jobs[claim.firing.job], claim)
            for claim in claims
            if claim.firing.job in jobs
        ]

    def _see_through(self, job: Job, claim: Claim) -> Firing:
        firing = claim.firing
        if claim.lock:
            with claim.lock:
                self._history.prune_logs(job.name, job.spec.keep_logs)
                firing = self._run(job, firing, claim.lock)
        summary = display.sentence(firing)
        logger.info("%s", summary)
        if url := job.spec.notify:
            problem = notify.post(url.get_secret_value(), {"text": summary, **firing.as_json()})
            if problem:
                logger.warning("%s: the notification failed: %s", job.name, problem)
                firing = self._save(firing.noting(f"The notification failed: {problem}."))
        return firing

    def _run(self, job: Job, firing: Firing, lock: BinaryIO) -> Firing:
        for grid in job.grids:
            if self._stop.is_set():
                sweep = GridRun(grid=grid, status=Status.INTERRUPTED, logs=[], error="Not started.")
            else:
                sweep = self._run_grid(job, firing, grid, lock)
            firing = replace(firing, sweeps=(*firing.sweeps, sweep))
            if len(firing.sweeps) < len(job.grids):
                firing = self._save(firing)
        worst = max((sweep.status for sweep in firing.sweeps), key=list(Status).index)
        return self._save(replace(firing, status=worst, ended=job.schedule.local(self._clock())))

    def _run_grid(self, job: Job, firing: Firing, grid: str, lock: BinaryIO) -> GridRun:
        logs = []
        for number in range(1, job.spec.retries + 2):
            log = self._history.log_folder(job.name) / (
                f"{firing.due:%Y%m%d-%H%M}-{firing.id}-grid{len(firing.sweeps) + 1}-try{number}.log"
            )
            logs.append(str(log.relative_to(job.folder)))
            logger.info("%s: running %s, logging to %s", job.name, grid, logs[-1])
            attempt = run_attempt(self._sweep, job, job.grids[grid], log, lock, self._stop)
            if not attempt.worth_retrying or number > job.spec.retries:
                break
            logger.warning("%s: will retry %s: %s", job.name, grid, attempt.error)
            if self._stop.wait(job.spec.retry_delay):
                break
        with self._history.reading() as tables:
            return _compared(grid, attempt, logs, tables.last_finished(job.name, grid, _RECENT))

    def _save(self, firing: Firing) -> Firing:
        with self._history.writing() as tables:
            return tables.save(firing)


def _compared(grid: str, attempt: Attempt, logs: list[str], recent: list[GridRun]) -> GridRun:
    """Describe a grid's last attempt beside the last times that it finished."""
    summary = attempt.summary
    best = summary.get("best") or {}
    copied = ("experiment", "fingerprint", "rows", "planned", "trained", "metric", "link")
    sweep = GridRun(
        grid=grid,
        status=attempt.status,
        logs=logs,
        error=attempt.error,
        score=best.get("score"),
        run_id=best.get("run_id"),
        registered=summary.get("registered"),
        **{name: summary.get(name) for name in copied},
    )
    if not recent:
        return sweep
    last, most = recent[0], max(earlier.rows or 0 for earlier in recent)
    if sweep.status is Status.OK and (sweep.rows or 0) < _LEAST_SHARE * most:
        error = f"The table has {sweep.rows:,} rows, and lately had {most:,}. Check its export."
        sweep = replace(sweep, status=Status.DATA_SHRANK, error=error)
    elif sweep.status is Status.OK and sweep.fingerprint == last.fingerprint:
        sweep = replace(sweep, status=Status.DATA_UNCHANGED)
    if sweep.score is not None and last.score is not None and sweep.metric == last.metric:
        change = sweep.score - last.score
        better = (change > 0) == summary["higher_is_better"] if change else None
        sweep = replace(sweep, change=change, better=better)
    return sweep
