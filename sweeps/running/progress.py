"""How far a running sweep has come."""

import time
from datetime import timedelta
from typing import NamedTuple


class Progress(NamedTuple):
    round: int  # from 1; a grid has one, and a second for the refit
    done: int  # runs of this round
    total: int
    work_done: float  # 0..1, by cost
    workers: int
    best: str  # the best complete setting so far, or empty


class Caption:
    """Words successive reports of progress, with the time that the round has left."""

    def __init__(self) -> None:
        self._round, self._round_start = 0, time.monotonic()

    def of(self, progress: Progress) -> str:
        now = time.monotonic()
        if progress.round != self._round or not progress.work_done:
            self._round, self._round_start = progress.round, now
        parts = [f"round {progress.round}"] if progress.round > 1 else []
        parts.append(f"{progress.done:,}/{progress.total:,} runs")
        if not progress.workers:
            parts.append("waiting for workers")
        elif 0 < progress.work_done < 1:
            left = (now - self._round_start) * (1 / progress.work_done - 1)
            parts.append(f"{progress.work_done:.0%}, {timedelta(seconds=round(left))} left")
        if progress.best:
            parts.append(f"best {progress.best}")
        return "  ".join(parts)
