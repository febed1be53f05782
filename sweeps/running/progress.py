"""How far a running sweep has come."""

import math
import time
from datetime import timedelta
from typing import NamedTuple

from sweeps.planning.settings import Setting
from sweeps.planning.trials import Trained


class Progress(NamedTuple):
    round: int  # from 1; a grid has one, and a second for the refit
    done: int  # runs of this round
    total: int
    work_done: float  # 0..1, by cost
    workers: int
    best: str  # the best complete setting so far, or empty
    training: str = ""  # how the best of the long runs in training stands, or empty


class Runner(NamedTuple):
    """A run in training. They sort best first."""

    loss: float
    key: str
    text: str

    @classmethod
    def of(cls, paused: Trained, setting: Setting) -> Runner:
        name = "val_loss" if "val_loss" in paused.curves else "loss"
        steps, values = paused.curves[name]
        text = f"epoch {steps[-1]:,}/{setting.values['epochs']:,} {name} {values[-1]:.5g}"
        return cls(values.item(-1), paused.key, text)


NOBODY = Runner(math.inf, "", "")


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
        if progress.training:
            parts.append(progress.training)
        if progress.best:
            parts.append(f"best {progress.best}")
        return "  ".join(parts)
