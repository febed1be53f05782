"""The memory that a kernel works in, and the calls into it."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gdengine.architecture import Widths, layer_views
from gdengine.kernels import machine_code
from gdengine.kernels.layouts import CACHE_LINE, KernelLayout, TrainingLayout, prediction
from gdengine.kernels.records import JOB

Array = NDArray[Any]

# Python handles signals only between calls, so one expected to take longer gets its own thread.
BLOCKING_SECONDS = 0.1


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
        self.set(**layout.assembled, workspace=self.memory, itemsize=padded.itemsize)
        self.set(chunk_rows=layout.chunk_rows, row_shift=layout.rows_per_vector.bit_length() - 1)
        self._fill_ones()

    def set(self, **fields: int | Array) -> None:
        """Fill in fields of the job. An array gives its address, and is kept alive."""
        for name, value in fields.items():
            if isinstance(value, np.ndarray):
                self._held[name], value = value, value.ctypes.data
            self._job[name] = value

    def run(self, seconds: float) -> None:
        """Call the kernel, which is expected to take about that long."""
        if seconds < BLOCKING_SECONDS:
            self._kernel(self._address)
            return
        with ThreadPoolExecutor(1) as thread:
            try:
                thread.submit(self._kernel, self._address).result()
            except BaseException:
                self.set(cancelled=1)
                raise

    def _fill_ones(self) -> None:
        for part in self._layout.ones:
            self.memory[part] = 1


class PredictionWorkspace(Workspace):
    def __init__(self, widths: Widths, activation: str, output: str, dtype: str) -> None:
        super().__init__(prediction(widths, activation, output, dtype), "predict")

    def predict(self, networks: Array, x: Array, seconds: float) -> Array:
        """Return (networks, rows, outputs) from (networks, weights) and (rows, inputs)."""
        shape = (len(networks), len(x), self._layout.widths[-1])
        predictions = np.empty(shape, x.dtype)
        self.set(networks=networks, run_count=len(networks), x=x, training_rows=len(x))
        self.set(predictions=predictions, prediction_bytes=predictions[0].nbytes)
        self.set(in_order=np.arange(max(len(networks), len(x))))
        self.run(seconds)
        return predictions


class Trainer(Workspace):
    """Trains one pack after another. The caller sets the job's data and epochs."""

    def __init__(self, layout: TrainingLayout) -> None:
        super().__init__(layout, "train")
        self.lanes = lanes = layout.runs
        self._widths = layout.widths
        self._rates = self.memory[layout.rates.start :][: 3 * lanes].reshape(3, lanes)
        marks = self.memory[layout.marks.start :]
        self.set(alphas=self._rates, marks=marks)
        self._totals = np.zeros((2, lanes))
        self.set(training_totals=self._totals[0], validation_totals=self._totals[1])

        slots = self.memory[layout.slots_start :].reshape(-1, layout.slot_size)[: layout.slots]
        self._layers = []  # as `layer_views` gives them for (runs, slots, weights)
        for weights, fan_in, fan_out in zip(
            layout.weights, self._widths, self._widths[1:], strict=False
        ):
            start = weights.start - layout.slots_start
            block = slots[:, start : start + (fan_in + 1) * weights.down]
            block = block.reshape(len(slots), fan_in + 1, -1, lanes)[:, :, :fan_out]
            block = block.transpose(3, 0, 2, 1)
            self._layers.append((block[..., 1:], block[..., 0]))

    def train(self, runs: Array, parameters: Array, seconds: float) -> None:
        """Advance a pack, changing its records and (runs, slots, weights) parameters in place."""
        count = len(runs)
        self.memory.fill(0)  # nothing that an earlier pack left, such as NaN, may reach this one
        self._totals.fill(0)
        self._fill_ones()
        pairs = [
            (inside[:count], outside)
            for ours, theirs in zip(
                self._layers, layer_views(parameters, self._widths), strict=True
            )
            for inside, outside in zip(ours, theirs, strict=True)
        ]
        for inside, outside in pairs:
            inside[...] = outside
        self._rates[1, :count], self._rates[2, :count] = runs["weight_decay"], runs["momentum"]
        self.set(runs=runs, run_count=count)
        self.run(seconds)
        for inside, outside in pairs:
            outside[...] = inside
