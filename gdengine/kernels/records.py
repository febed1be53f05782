"""The records that Python, the Numba kernels and the vector routines share."""

import numpy as np

RUNNING, CONVERGED, STOPPED_EARLY, DIVERGED = range(4)

# A call in a program: the routine's address, then its arguments. Address 0 ends the program.
CALL_WORDS = 32

# The numbers that each run of a pack has to itself, in the order of a layout's `rates`.
ALPHA, WEIGHT_DECAY, MOMENTUM, MARK, SHARE, LAST_SHARE = RATES = range(6)


def _record(integers: list[str], floats: list[str], *others: tuple[str, np.dtype]) -> np.dtype:
    fields = [(name, "i8") for name in integers] + [(name, "f8") for name in floats]
    return np.dtype([*fields, *others], align=True)


# One training, as the kernel follows it from epoch to epoch. Saved states hold this record.
RUN = _record(
    [
        "status",
        "epoch",  # the last one measured; -1 before the initial weights are
        "best_epoch",  # of the weights kept
        "patience",  # 0 for none
        "curve",  # address of its (epochs, 2) losses: training and validation
    ],
    [
        "alpha",  # for the next epoch
        "decay",
        "weight_decay",
        "momentum",
        "tolerance",  # negative for none
        "limit",  # a loss above this has diverged
        "best_loss",
    ],
)

# A training that waits for a lane, or has one.
TICKET = _record(
    [
        "run",  # address of its RUN
        "parameters",  # address of its (slots, weights)
        "training",  # addresses of its PARTs
        "validation",
        "order_seed",
    ],
    [],
)

# The training or the validation rows of a fold.
PART = _record(
    [
        "x",
        "y",
        "rows",
        "entries",  # in a row of a sparse x
        "stairs",  # address of the `Stairs` of a sparse x
    ],
    ["share"],  # 1 / rows
)

# The arguments of one call to a kernel, and its place in the data.
JOB = _record(
    [
        # Addresses of programs. Those that end in `apart` give each lane its own rows.
        "enter",
        "leave",
        "admit",  # copy a run's parameters into its lane
        "retire",  # and back
        "prepare",  # derive from the parameters what the forward pass reads
        "shuffle",
        "shuffle_apart",
        "accumulate",  # add a chunk's gradient to the batch's
        "accumulate_apart",
        "update",  # take a step
        "measure",  # add a chunk's loss to `totals`
        "measure_apart",
        "keep",  # copy aside the weights of the runs that are marked
        "fetch",  # bring in the next network to predict with
        "predict",
        # Addresses of arrays.
        "workspace",
        "rates",
        "queue",  # of TICKETs
        "networks",
        "predictions",
        "in_order",  # 0, 1, 2...
        "shuffled",  # room for each lane's order of the training rows; 0 to leave them in order
        # Addresses of arrays with an entry for each lane.
        "tickets",  # 0 in an idle lane
        "keys",  # the order seed in the upper half, and the epoch at hand in the lower
        "training_totals",  # its loss, summed over rows
        "validation_totals",
        "training_lanes",  # (3, lanes): x, y and rows
        "validation_lanes",
        # Sizes.
        "lanes",  # runs at a time
        "waiting",  # runs in the queue, or networks to predict with
        "fewest",  # once none is waiting, the call ends if fewer runs than this have a lane
        "last_epoch",
        "itemsize",
        "training_rows",  # the most of any fold
        "validation_rows",
        "batch_rows",
        "chunk_rows",
        "batches",  # in an epoch
        "row_shift",  # log2 of the rows in a vector
        "prediction_bytes",  # of one network
        # The run at hand.
        "lane",
        "parameters",
        # The chunk at hand.
        "x",
        "y",
        "entries",
        "stairs",
        "part_lanes",  # training_lanes or validation_lanes
        "totals",
        "order",  # address of its row numbers
        "orders",  # row numbers at each position: 1, or one for each lane
        "rows",
        "row_vectors",
        "batch",  # counted from 1 in each epoch
        "share",  # SHARE, or LAST_SHARE: 1 / rows in the batch
        # Others.
        "float_mode",  # the caller's, to be restored
        "cancelled",  # another thread sets it to end the call
    ],
    [],
)
