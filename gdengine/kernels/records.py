"""The records that Python, the Numba kernels and the vector routines share."""

import numpy as np

RUNNING, CONVERGED, STOPPED_EARLY, DIVERGED = range(4)

# A call in a program: the routine's address, then its arguments. Address 0 ends the program.
CALL_WORDS = 24


def _record(integers: list[str], floats: list[str]) -> np.dtype:
    fields = [(name, "i8") for name in integers] + [(name, "f8") for name in floats]
    return np.dtype(fields, align=True)


# One training, as the kernel follows it from epoch to epoch.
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

# The arguments of one call to a kernel, and its place in the data.
JOB = _record(
    [
        # Addresses of programs.
        "enter",
        "leave",
        "accumulate",  # add a chunk's gradient to the batch's
        "update",  # take a step
        "measure",  # add a chunk's loss to `totals`
        "keep",  # copy aside the weights of the runs marked in `marks`
        "fetch",  # bring in the next network to predict with
        "predict",
        # Addresses of arrays.
        "workspace",
        "runs",
        "alphas",
        "training_totals",  # each run's loss, summed over rows
        "validation_totals",
        "marks",
        "networks",
        "predictions",
        "training_x",
        "training_y",
        "validation_x",
        "validation_y",
        "in_order",  # 0, 1, 2...
        "shuffled",  # room for an order of the training rows; 0 to leave them in order
        # Sizes.
        "run_count",
        "itemsize",
        "training_rows",
        "validation_rows",
        "batch_rows",
        "chunk_rows",
        "batches",  # in an epoch
        "row_shift",  # log2 of the rows in a vector
        "first_epoch",
        "last_epoch",
        "shuffle_seed",
        "prediction_bytes",  # of one network
        # The chunk at hand.
        "x",
        "y",
        "totals",
        "order",  # address of its row numbers
        "rows",
        "row_vectors",
        # Others.
        "float_mode",  # the caller's, to be restored
        "cancelled",  # another thread sets it to end the call
    ],
    [
        "row_share",  # 1 / rows in the batch at hand
        "step",  # steps taken, counting the one at hand
    ],
)
