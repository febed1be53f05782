"""The memory that a kernel works in, and the calls into it."""

import functools
import math
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gdengine import packing
from gdengine.architecture import Widths
from gdengine.config import PARAMETERS, Config
from gdengine.kernels import machine_code, target
from gdengine.kernels.layouts.base import CACHE_LINE, KernelLayout
from gdengine.kernels.layouts.one_run import RowsInLanes, UnitsInLanes
from gdengine.kernels.layouts.prediction import PredictionLayout
from gdengine.kernels.layouts.runs_in_lanes import RunsInLanes
from gdengine.kernels.layouts.training import Feed, TrainingLayout
from gdengine.kernels.records import JOB
from gdengine.kernels.vector import Format

Array = NDArray[Any]

# Python handles signals only between calls, so one expected to take longer gets its own thread.
BLOCKING_SECONDS = 0.1
# A small network's own code takes a second or two to compile, and saves up to a fifth of the time.
SPECIALISE_SECONDS = 15
# What no layout reads.
_ANY_RUN = {name: getattr(Config(), name) for name, each in PARAMETERS.items() if each.per_run}


def training_layout(
    config: Config, widths: Widths, batch: int, feed: Feed, registers: int
) -> TrainingLayout:
    """Return the layout with that many registers of runs, or with 0 the one for a single run."""
    small = packing.registers(widths, batch) > 0  # its sums must keep the order of runs in lanes
    kind: Any = UnitsInLanes if batch <= packing.FEW_ROWS and not small else RowsInLanes
    format = Format(target.host(), config.dtype, registers or 1, runs_in_lanes=registers > 0)
    config = replace(config, **_ANY_RUN)
    return _layout(RunsInLanes if registers else kind, format, widths, config, batch, feed)


@functools.lru_cache(maxsize=256)
def _layout(kind: Any, *arguments: Any) -> Any:
    return kind(*arguments)


class Workspace:
    """A layout's memory and the job record that points into it. It serves one thread."""

    def __init__(self, layout: KernelLayout, kernel: str) -> None:
        self._layout = layout
        self._kernel = machine_code.kernel(kernel, layout.format.target)
        self._held: dict[str, Array] = {}
        padded = np.zeros(layout.size + layout.line, layout.format.dtype)
        start = -padded.ctypes.data % CACHE_LINE // padded.itemsize
        self.memory = padded[start : start + layout.size]
        self._job = np.zeros((), JOB)
        self._address = self._job.ctypes.data
        self.set(**layout.assembled, workspace=self.memory, itemsize=padded.itemsize, orders=1)
        self.set(chunk_rows=layout.chunk_rows, row_shift=layout.rows_per_vector.bit_length() - 1)
        self._fill_ones()

    def set(self, **fields: int | Array) -> None:
        """Fill in fields of the job. An array gives its address, and is kept alive."""
        for name, value in fields.items():
            if isinstance(value, np.ndarray):
                self._held[name], value = value, value.ctypes.data
            self._job[name] = value

    def run(self, seconds: float, cutoff: float = math.inf) -> None:
        """Call the kernel, which is expected to take about that long.

        Raise TimeoutError if it is still going at `cutoff`, a `time.monotonic()`.
        """
        if seconds < BLOCKING_SECONDS:
            self._kernel(self._address)
            return
        with ThreadPoolExecutor(1) as thread:
            try:
                left = None if cutoff == math.inf else cutoff - time.monotonic()
                thread.submit(self._kernel, self._address).result(left)
            except BaseException:
                self.set(cancelled=1)
                raise

    def _fill_ones(self) -> None:
        for part in self._layout.ones:
            self.memory[part] = 1

    def _row_numbers(self, count: int) -> Array:
        """Return 0, 1, 2... with a vector's room after `count` of them."""
        return np.arange(count + self._layout.lanes, dtype=np.uint32)


class PredictionWorkspace(Workspace):
    def __init__(self, widths: Widths, activation: str, output: str, dtype: str) -> None:
        format, config = Format(target.host(), dtype), Config(activation=activation, output=output)
        super().__init__(_layout(PredictionLayout, format, widths, config), "predict")

    def predict(self, networks: Array, x: Array, seconds: float) -> Array:
        """Return (networks, rows, outputs) from (networks, weights) and (rows, inputs)."""
        shape = (len(networks), len(x), self._layout.widths[-1])
        predictions = np.empty(shape, x.dtype)
        self.set(networks=networks, waiting=len(networks), x=x, training_rows=len(x))
        self.set(predictions=predictions, prediction_bytes=predictions[0].nbytes)
        self.set(in_order=self._row_numbers(max(len(networks), len(x))))
        self.run(seconds)
        return predictions


class TrainingWorkspace(Workspace):
    """Trains queues of runs on `parts`: the training and validation PART of each fold."""

    def __init__(self, layout: TrainingLayout, parts: Array) -> None:
        super().__init__(layout, "train")
        self._layout: TrainingLayout
        self.lanes = lanes = layout.runs
        rows, validation_rows = parts["rows"].max(axis=0).tolist()
        # Idle lanes read the first fold.
        sources = parts[0].view(np.int64).reshape(2, -1, 1)[:, :3].repeat(lanes, axis=2)
        self.set(training_lanes=sources[0], validation_lanes=sources[1], lanes=lanes)
        for name in ("tickets", "keys", "training_totals", "validation_totals"):
            self.set(**{name: np.zeros(lanes, np.int64)})
        self.set(rates=self.memory[layout.rates.start :])
        self.set(training_rows=rows, validation_rows=validation_rows)
        self.set(batch_rows=layout.batch, batches=-(-rows // layout.batch))
        self.set(in_order=self._row_numbers(max(rows, validation_rows)))
        if layout.config.shuffle:
            self.set(shuffled=self._row_numbers(rows * (lanes if layout.feed is Feed.APART else 1)))

    def train(
        self, queue: Array, last_epoch: int, fewest: int, seconds: float, cutoff: float
    ) -> None:
        """Advance the TICKETs' runs to `last_epoch`, but leave the last ones if under `fewest`."""
        # A run that trains alone fills whole vectors, where one before it may have left NaN.
        self.memory.fill(0)
        self._fill_ones()
        layout = self._layout
        self.memory[layout.boosts.start :][:2] = 1, layout.config.scale_rate
        self.set(queue=queue, waiting=len(queue), last_epoch=last_epoch, fewest=fewest)
        if layout.small and len(layout.widths) <= 5 and layout.seconds >= SPECIALISE_SECONDS:
            self.set(**layout.specialised)
        started = time.monotonic()
        self.run(seconds, cutoff)
        layout.seconds += time.monotonic() - started
