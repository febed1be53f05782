"""How many runs train together, and at roughly what cost."""

from collections.abc import Hashable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gdengine.architecture import Widths, weight_count
from gdengine.config import Config

MOMENTS = {"sgd": 0, "momentum": 1, "adam": 2}  # arrays that an optimizer keeps beside the weights

# A batch of at most this many rows is too short to fill vectors or to hide their latency.
FEW_ROWS = 4
INTERLEAVE = 4  # vectors of runs that train side by side, to hide latency and share the rows
INTERLEAVED_INPUTS, INTERLEAVED_ROWS = 32, 100_000  # at most, if each run has its own rows


class Room(NamedTuple):
    """The most bytes that a network's weights may take, a vector each, in a layout."""

    interleaved: int
    runs_in_lanes: int


ROOM = Room(2_000, 32_000)
ROOM_FOR_FEW_ROWS = Room(10_000, 80_000)
# Alone, a linear model with few outputs would spend its time transposing the inputs.
ROOM_FOR_THIN = Room(64_000, 960_000)

CYCLES_PER_SECOND = 3.3e9


def fold_key(
    config: Config, rows: int, validation_rows: int, inputs: int, outputs: int
) -> Hashable | None:
    """Return a value that is equal for folds that can share packs, or None if runs train alone."""
    batch = batch_rows(config, rows)
    if not registers((inputs, *config.hidden, outputs), batch):
        return None
    # Lanes take their steps together, and a very short batch has sums of its own.
    return inputs, outputs, -(-rows // batch), min(batch, FEW_ROWS + 1), validation_rows > 0


def pack_size(config: Config, inputs: int, outputs: int) -> int:
    """Return how many trainings fill a pack."""
    widths = (inputs, *config.hidden, outputs)
    return max(1, registers(widths, batch_rows(config, 2**62)) * _register_lanes(config.dtype))


def pack_bytes(config: Config, inputs: int, outputs: int) -> int:
    """Return roughly the memory that a pack works in, without the data and the curves."""
    widths = (inputs, *config.hidden, outputs)
    # The workspace with its gradients, the cohort's copy, a snapshot, and the initial draw.
    copies = 3 * (2 + MOMENTS[config.optimizer]) + 2
    numbers = copies * weight_count(widths) + 400 * sum(widths)
    return numbers * pack_size(config, inputs, outputs) * np.dtype(config.dtype).itemsize


def epoch_seconds(
    config: Config, inputs: int, outputs: int, rows: int, validation_rows: int
) -> float:
    """Return roughly how long one epoch of one full pack takes, with its losses."""
    widths = (inputs, *config.hidden, outputs)
    batch = batch_rows(config, rows)
    vectors = registers(widths, batch) or 1 / _register_lanes(config.dtype)
    weights = weight_count(widths)
    backward = 2 * weights - inputs * widths[1]
    update = weights * (10 if config.optimizer == "adam" else 2)
    cycles = (
        (2 * rows + validation_rows) * _forward_cycles(widths, config.activation)
        + rows * 0.6 * backward
        + -(-rows // batch) * update
    )
    # Each run also draws its row order, gathers its rows and records its losses.
    own = (4 * rows + 80) * pack_size(config, inputs, outputs)
    return (cycles * vectors + own + -(-rows // batch) * 100 * len(widths)) / CYCLES_PER_SECOND


def prediction_seconds(widths: Widths, activation: str, dtype: str, rows: int) -> float:
    """Return roughly how long one network takes to predict."""
    return rows * _forward_cycles(widths, activation) / _register_lanes(dtype) / CYCLES_PER_SECOND


def batch_rows(config: Config, rows: int) -> int:
    """Return the rows in a whole batch."""
    return rows if isinstance(config.batch_size, str) else min(config.batch_size, rows)


def registers(widths: Widths, batch: int) -> int:
    """Return how many vector registers of runs make a pack, or 0 if a run trains alone."""
    size = weight_count(widths) * _register_bytes()
    thin = len(widths) == 2 and widths[1] <= 4
    room = ROOM_FOR_FEW_ROWS if batch <= FEW_ROWS else ROOM_FOR_THIN if thin else ROOM
    return INTERLEAVE if size <= room.interleaved else int(size <= room.runs_in_lanes)


def arrangement(widths: Widths, batch: int, dtype: str, runs: int, apart: int) -> tuple[int, int]:
    """Return the registers of runs that suit `runs` trainings, and the fewest that they suit.

    The network and the batch alone decide the order of every sum, and so the bits of a result.
    This decides only how that arithmetic is spread over vectors. `apart` is the number of rows if
    each run needs an order and inputs of its own, which must then fit the cache, and otherwise 0.
    """
    most, lanes = registers(widths, batch), _register_lanes(dtype)
    roomy = not apart or (widths[0] <= INTERLEAVED_INPUTS and apart <= INTERLEAVED_ROWS)
    if most > 1 and roomy and runs > 2 * lanes:
        return most, 2 * lanes + 1
    alone = 0  # the most runs that are quicker one after another than in a half-empty pack
    if batch > FEW_ROWS and len(widths) > 2:
        alone = max(1, lanes // (2 if apart and min(widths[1:-1]) >= lanes else 4))
    elif batch <= FEW_ROWS:  # a step's time goes by its vectors of weights, and some for each layer
        vectors = sum((m + 1) * -(-n // lanes) + 60 for m, n in pairwise(widths))
        alone = min(weight_count(widths) // vectors, lanes // 2)
    return (1, alone + 1) if most and runs > alone else (0, 1)


def _forward_cycles(widths: Widths, activation: str) -> float:
    """Return the cycles that one vector takes through the network and the loss."""
    unit = 8 if activation in ("sigmoid", "tanh") else 1
    return 0.6 * weight_count(widths) + 2 * widths[0] + unit * sum(widths[1:-1]) + 10 * widths[-1]


def _register_bytes() -> int:
    from gdengine.kernels import target

    return target.host().vector_bytes


def _register_lanes(dtype: str) -> int:
    return _register_bytes() // np.dtype(dtype).itemsize
