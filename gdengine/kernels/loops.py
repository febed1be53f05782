"""The Numba kernels: epochs, batches, row orders and the rules for stopping.

They work on raw addresses and allocate nothing, so their machine code needs no part of Numba to
run. This module is imported only to compile them.
"""

import math
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, register_jitable

from gdengine.kernels.records import (
    CALL_WORDS,
    CONVERGED,
    DIVERGED,
    JOB,
    RUN,
    RUNNING,
    STOPPED_EARLY,
)
from gdengine.kernels.scramble import mix, scramble

DIVERGENCE_FACTOR = 1e6
RUN_BYTES = RUN.itemsize
OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
compiled = register_jitable(**OPTIONS, forceinline=True, no_cfunc_wrapper=True)
compiled(mix)
compiled(scramble)


def _view_as(kind: Any) -> Any:
    """Make a function that reads an address as a pointer or record of the given type."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(kind))

    return intrinsic(lambda typing, address: (kind(types.int64), generate))


as_job, as_run = _view_as(numba.from_dtype(JOB)), _view_as(numba.from_dtype(RUN))
integers, floats, doubles = (
    _view_as(types.CPointer(kind)) for kind in (types.int64, types.float32, types.float64)
)


@intrinsic
def invoke(typing: Any, routine: Any, call: Any, job: Any) -> Any:
    """Call the vector routine at an address."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, *passed = arguments
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in passed])
        builder.call(builder.inttoptr(address, kind.as_pointer()), passed)

    return types.void(types.int64, types.int64, job), generate


def train(address: int) -> None:
    """Take the runs of a pack from `first_epoch` to `last_epoch`, or until all have stopped."""
    job = as_job(address)
    execute(job, job.enter)
    for epoch in range(job.first_epoch, job.last_epoch + 1):
        if epoch > 0:
            descend(job, epoch)
        job.x, job.y, job.totals = job.training_x, job.training_y, job.training_totals
        sweep(job, job.measure, job.in_order, job.training_rows)
        job.x, job.y, job.totals = job.validation_x, job.validation_y, job.validation_totals
        sweep(job, job.measure, job.in_order, job.validation_rows)
        if job.cancelled or not review(job, epoch):
            break
    execute(job, job.leave)


def predict(address: int) -> None:
    """Fill in the predictions of `run_count` networks for the training rows."""
    job = as_job(address)
    execute(job, job.enter)
    for network in range(job.run_count):
        job.order, job.rows = job.in_order + 8 * network, 1
        execute(job, job.fetch)
        sweep(job, job.predict, job.in_order, job.training_rows)
        job.predictions += job.prediction_bytes
    execute(job, job.leave)


@compiled
def execute(job: Any, program: int) -> None:
    while integers(program)[0]:
        invoke(integers(program)[0], program, job)  # type: ignore[call-arg]
        program += 8 * CALL_WORDS


@compiled
def sweep(job: Any, program: int, order: int, rows: int) -> None:
    """Run a program on the rows listed at `order`, in chunks whose activations fit the cache."""
    while rows > 0 and not job.cancelled:
        job.order, job.rows = order, min(rows, job.chunk_rows)
        job.row_vectors = ((job.rows - 1) >> job.row_shift) + 1
        execute(job, program)
        order += 8 * job.chunk_rows
        rows -= job.chunk_rows


@compiled
def descend(job: Any, epoch: int) -> None:
    """Train for one epoch."""
    for lane in range(job.run_count):
        run = as_run(job.runs + lane * RUN_BYTES)
        put(job, job.alphas, lane, run.alpha)
        run.alpha *= run.decay
    if job.shuffled:
        shuffle(job, epoch)
    order = job.shuffled if job.shuffled else job.in_order
    job.x, job.y = job.training_x, job.training_y
    job.step = (epoch - 1) * job.batches
    first = 0
    while first < job.training_rows and not job.cancelled:
        rows = min(job.batch_rows, job.training_rows - first)
        job.row_share = 1 / rows
        job.step += 1
        sweep(job, job.accumulate, order + 8 * first, rows)
        execute(job, job.update)
        first += rows


@compiled
def shuffle(job: Any, epoch: int) -> None:
    """Draw the epoch's row order, by Fisher and Yates, from the seed and the epoch alone."""
    order, half = integers(job.shuffled), np.uint64(32)
    stream = scramble(np.uint64(job.shuffle_seed) << half | np.uint64(epoch))
    for row in range(job.training_rows):
        place = (scramble(stream + np.uint64(row)) >> half) * np.uint64(row + 1) >> half
        order[row] = order[place]
        order[place] = row


@compiled
def review(job: Any, epoch: int) -> bool:
    """Record the epoch's losses, keep the weights worth keeping, and say if any run goes on."""
    training, validation = doubles(job.training_totals), doubles(job.validation_totals)
    training_share, validation_share = 1 / job.training_rows, 1 / max(job.validation_rows, 1)
    runs, is_last = job.runs, epoch == job.last_epoch
    running = keeping = False
    for lane in range(job.run_count):
        run = as_run(runs + lane * RUN_BYTES)
        if run.status == RUNNING:
            loss, val_loss = training[lane] * training_share, validation[lane] * validation_share
            curve = doubles(run.curve + 16 * epoch)
            curve[0], curve[1] = loss, val_loss
            judge(run, epoch, loss, val_loss, is_last)
            running |= run.status == RUNNING
            keeping |= run.best_epoch == epoch
        training[lane] = validation[lane] = 0
    if keeping:
        for lane in range(job.run_count):
            put(job, job.marks, lane, as_run(runs + lane * RUN_BYTES).best_epoch == epoch)
        execute(job, job.keep)
    return running


@compiled
def judge(run: Any, epoch: int, loss: float, val_loss: float, is_last: bool) -> None:
    """Stop a run that is done, and make this its best epoch if its weights are to be kept."""
    run.epoch = epoch
    if epoch == 0:
        run.limit = DIVERGENCE_FACTOR * max(loss, 1.0)
    if not (loss <= run.limit and loss + val_loss < math.inf):
        run.status = DIVERGED
    elif loss <= run.tolerance:
        run.status = CONVERGED
    if run.patience == 0:
        if is_last or run.status != RUNNING:
            run.best_epoch = epoch
    elif val_loss < run.best_loss:
        run.best_epoch, run.best_loss = epoch, val_loss
    elif run.status == RUNNING and epoch - run.best_epoch >= run.patience:
        run.status = STOPPED_EARLY


@compiled
def put(job: Any, vector: int, lane: int, value: float) -> None:
    """Set one lane of a vector of the job's dtype."""
    if job.itemsize == 4:
        floats(vector)[lane] = value
    else:
        doubles(vector)[lane] = value


def source(name: str) -> str:
    """Compile the kernel `train` or `predict`, and return its LLVM source under that name."""
    kernel = numba.cfunc(types.void(types.int64), **OPTIONS)(globals()[name])
    return kernel.inspect_llvm().replace(kernel.native_name, name)
