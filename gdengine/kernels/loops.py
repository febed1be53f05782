"""The Numba kernels: lanes, epochs, batches and the rules for stopping.

They work on raw addresses and allocate nothing, so their machine code needs no part of Numba to
run. This module is imported only to compile them.
"""

import math
from typing import Any

import numba
from llvmlite import ir
from numba import config, types
from numba.extending import intrinsic, register_jitable

from gdengine.kernels import records
from gdengine.kernels.records import CONVERGED, DIVERGED, RUNNING, STOPPED_EARLY
from gdengine.kernels.vector import INT32, call

DIVERGENCE_FACTOR = 1e6
TICKET_BYTES = records.TICKET.itemsize
OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
compiled = register_jitable(**OPTIONS, forceinline=True, no_cfunc_wrapper=True)


def _view_as(kind: Any) -> Any:
    """Make a function that reads an address as a pointer or record of the given type."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(kind))

    return intrinsic(lambda typing, address: (kind(types.int64), generate))


as_job, as_run, as_ticket, as_part = (
    _view_as(numba.from_dtype(kind))
    for kind in (records.JOB, records.RUN, records.TICKET, records.PART)
)
integers, floats, doubles = (
    _view_as(types.CPointer(kind)) for kind in (types.int64, types.float32, types.float64)
)


@intrinsic
def invoke(typing: Any, routine: Any, row: Any, job: Any) -> Any:
    """Call the vector routine at an address."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address, *passed = arguments
        kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in passed])
        builder.call(builder.inttoptr(address, kind.as_pointer()), passed)

    return types.void(types.int64, types.int64, job), generate


@intrinsic
def prefetch(typing: Any, address: Any) -> Any:
    """Start bringing an address into the cache. Any address is safe."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer = builder.inttoptr(arguments[0], ir.IntType(8).as_pointer())
        call(builder, "llvm.prefetch.p0", ir.VoidType(), pointer, INT32(1), INT32(3), INT32(1))

    return types.void(types.int64), generate


def train(address: int) -> None:
    """Take the runs in the queue to `last_epoch`, giving the next a lane whenever one is free.

    A new run begins by measuring its initial weights, and so can't share a pack with older ones.
    """
    job = as_job(address)
    execute(job, job.enter)
    while not job.cancelled and refill(job):
        leader, same_fold, same_order = survey(job)
        ticket = as_ticket(integers(job.tickets)[leader])
        job.stairs = as_part(ticket.training).stairs
        execute(job, job.prepare)
        going = True
        while going and not job.cancelled:
            if as_run(ticket.run).epoch >= 0:
                descend(job, ticket.training, same_fold and same_order)
            job.totals, job.part_lanes = job.training_totals, job.training_lanes
            measure(job, ticket.training, same_fold, job.training_rows)
            job.totals, job.part_lanes = job.validation_totals, job.validation_lanes
            measure(job, ticket.validation, same_fold, job.validation_rows)
            going = review(job)
    for lane in range(job.lanes):
        retire(job, lane)
    execute(job, job.leave)


def predict(address: int) -> None:
    """Fill in the predictions of the waiting networks for the training rows."""
    job = as_job(address)
    execute(job, job.enter)
    for network in range(job.waiting):
        job.order, job.rows = job.in_order + 4 * network, 1
        execute(job, job.fetch)
        sweep(job, job.predict, job.in_order, job.training_rows)
        job.predictions += job.prediction_bytes
    execute(job, job.leave)


@compiled
def execute(job: Any, program: int) -> None:
    while integers(program)[0]:
        invoke(integers(program)[0], program, job)  # type: ignore[call-arg]
        program += 8 * records.CALL_WORDS


@compiled
def sweep(job: Any, program: int, order: int, rows: int) -> None:
    """Run a program on the rows listed at `order`, in chunks whose activations fit the cache."""
    while rows > 0 and not job.cancelled:
        job.order, job.rows = order, min(rows, job.chunk_rows)
        job.row_vectors = ((job.rows - 1) >> job.row_shift) + 1
        execute(job, program)
        order += 4 * job.orders * job.chunk_rows
        rows -= job.chunk_rows


@compiled
def refill(job: Any) -> bool:
    """Give the lanes of runs that are done to waiting ones, and say if enough are in use."""
    tickets, used, epoch = integers(job.tickets), 0, 0
    for lane in range(job.lanes):
        if tickets[lane]:
            run = as_run(as_ticket(tickets[lane]).run)
            if run.status == RUNNING and run.epoch < job.last_epoch:
                used, epoch = used + 1, run.epoch
            else:
                retire(job, lane)
    in_step = job.shuffled != 0 and job.shuffle_apart == 0  # all lanes share each epoch's order
    for lane in range(job.lanes):
        if job.waiting and not tickets[lane]:
            run = as_run(as_ticket(job.queue).run)
            if in_step and used and run.epoch != epoch:
                break
            admit(job, lane)
            used, epoch = used + 1, run.epoch
    return used >= job.fewest or job.waiting > 0


@compiled
def admit(job: Any, lane: int) -> None:
    """Give a lane to the first run in the queue."""
    ticket = as_ticket(job.queue)
    integers(job.tickets)[lane] = job.queue
    job.queue, job.waiting = job.queue + TICKET_BYTES, job.waiting - 1
    job.lane, job.parameters = lane, ticket.parameters
    execute(job, job.admit)
    run = as_run(ticket.run)
    integers(job.keys)[lane] = ticket.order_seed << 32 | max(run.epoch, 0)
    for lanes, address in (
        (job.training_lanes, ticket.training),
        (job.validation_lanes, ticket.validation),
    ):
        part, entries = as_part(address), integers(lanes + 8 * lane)
        entries[0], entries[job.lanes], entries[2 * job.lanes] = part.x, part.y, part.rows
    rows = as_part(ticket.training).rows
    put(job, records.WEIGHT_DECAY, lane, run.weight_decay)
    put(job, records.MOMENTUM, lane, run.momentum)
    put(job, records.SHARE, lane, 1 / job.batch_rows)
    put(job, records.LAST_SHARE, lane, 1 / (rows - (job.batches - 1) * job.batch_rows))


@compiled
def retire(job: Any, lane: int) -> None:
    if integers(job.tickets)[lane]:
        job.lane, job.parameters = lane, as_ticket(integers(job.tickets)[lane]).parameters
        execute(job, job.retire)
        integers(job.tickets)[lane] = 0


@compiled
def survey(job: Any) -> tuple[int, bool, bool]:
    """Return the first lane in use, and whether all in use share its fold and its row orders."""
    tickets, keys, leader = integers(job.tickets), integers(job.keys), 0
    while not tickets[leader]:
        leader += 1
    same_fold = same_order = True
    for lane in range(job.lanes):
        if tickets[lane]:
            same_fold &= as_ticket(tickets[lane]).training == as_ticket(tickets[leader]).training
            same_order &= keys[lane] == keys[leader] or not job.shuffled
        else:  # a shared order is drawn from the first lane's key
            keys[lane] = keys[leader]
    return leader, same_fold, same_order


@compiled
def descend(job: Any, address: int, together: bool) -> None:
    """Train for one epoch, on the part at `address` if the lanes go together."""
    for lane in range(job.lanes):
        integers(job.keys)[lane] += 1
        if integers(job.tickets)[lane]:
            run = as_run(as_ticket(integers(job.tickets)[lane]).run)
            put(job, records.ALPHA, lane, run.alpha)
            run.alpha *= run.decay
    part = as_part(address)
    job.x, job.y, job.entries, job.part_lanes = part.x, part.y, part.entries, job.training_lanes
    job.rows = rows = part.rows if together else job.training_rows
    order, job.orders = job.in_order, 1
    if job.shuffled:
        execute(job, job.shuffle if together else job.shuffle_apart)
        order, job.orders = job.shuffled, 1 if together else job.lanes
    program, job.batch = job.accumulate if together else job.accumulate_apart, 0
    while rows > 0 and not job.cancelled:
        job.batch += 1
        job.share = records.SHARE if job.batch < job.batches else records.LAST_SHARE
        sweep(job, program, order, min(rows, job.batch_rows))
        execute(job, job.update)
        order += 4 * job.orders * job.batch_rows
        rows -= job.batch_rows


@compiled
def measure(job: Any, address: int, together: bool, most_rows: int) -> None:
    part = as_part(address)
    job.x, job.y, job.entries, job.orders = part.x, part.y, part.entries, 1
    program = job.measure if together else job.measure_apart
    sweep(job, program, job.in_order, part.rows if together else most_rows)


@compiled
def review(job: Any) -> bool:
    """Record the epoch's losses, keep the weights worth keeping, and say if all runs go on."""
    training, validation = doubles(job.training_totals), doubles(job.validation_totals)
    going, keeping, tickets, last_epoch = True, False, integers(job.tickets), job.last_epoch
    for lane in range(job.lanes):
        if tickets[lane]:
            ticket = as_ticket(tickets[lane])
            run = as_run(ticket.run)
            epoch = run.epoch + 1
            loss = training[lane] * as_part(ticket.training).share
            val_loss = validation[lane] * as_part(ticket.validation).share
            curve = doubles(run.curve + 16 * epoch)
            curve[0], curve[1] = loss, val_loss
            prefetch(run.curve + 16 * epoch + 64)  # type: ignore[call-arg]
            judge(run, epoch, loss, val_loss, epoch == last_epoch)
            going &= run.status == RUNNING and epoch < last_epoch
            keeping |= run.best_epoch == epoch
        training[lane] = validation[lane] = 0
    if keeping:
        for lane in range(job.lanes):
            if tickets[lane]:
                run = as_run(as_ticket(tickets[lane]).run)
                put(job, records.MARK, lane, 1.0 if run.best_epoch == run.epoch else 0.0)
        execute(job, job.keep)
    return going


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
def put(job: Any, rate: int, lane: int, value: float) -> None:
    """Set one of a lane's rates, which are of the job's dtype."""
    if job.itemsize == 4:
        floats(job.rates)[rate * job.lanes + lane] = value
    else:
        doubles(job.rates)[rate * job.lanes + lane] = value


def source(name: str) -> str:
    """Compile the kernel `train` or `predict`, and return its LLVM source under that name."""
    # NUMBA_DISABLE_JIT is for debugging in Python, where these kernels can't run.
    settings = vars(config)
    disabled, settings["DISABLE_JIT"] = settings["DISABLE_JIT"], False
    try:
        kernel = numba.cfunc(types.void(types.int64), **OPTIONS)(globals()[name])
    finally:
        settings["DISABLE_JIT"] = disabled
    return kernel.inspect_llvm().replace(kernel.native_name, name)
