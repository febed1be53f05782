"""How long training will take and how much memory it needs, without starting anything."""

from collections.abc import Sequence
from typing import NamedTuple

from sweeps.execution.costs import HELD_SPLIT_BYTES
from sweeps.execution.packs import Pack

START_SECONDS = 1.5  # of Ray and its workers
_WORKER_BYTES = 200 * 2**20  # Python, Ray and the kernels
_EPOCH_BYTES = 32  # of one trial's curves
_CSV_EPOCH_BYTES = 250  # while one trial's curve.csv is made


class Estimate(NamedTuple):
    seconds: float  # if no run stops early; storing the runs is not included
    memory_bytes: int  # of all workers and the data that they share


def training_seconds(packs: Sequence[Pack], cores: int) -> float:
    seconds = [pack.seconds for pack in packs]
    return max(sum(seconds) / cores, *seconds, 0)


def estimate(packs: Sequence[Pack], cores: int) -> Estimate:
    if not packs:
        return Estimate(0.0, 0)
    needs = []
    for pack in packs:
        epochs = [trial.config.epochs for trial in pack.trials]
        curves = sum(epochs) * _EPOCH_BYTES + max(epochs) * _CSV_EPOCH_BYTES
        needs.append(pack.family.pack_bytes + curves)
    splits = {split: pack.family.split_bytes for pack in packs for split in pack.splits}.values()
    # A split is in the driver and in Ray's store at once, for a moment.
    data = min(sum(splits), max(HELD_SPLIT_BYTES, 2 * cores * max(splits))) + max(splits)
    return Estimate(
        START_SECONDS + training_seconds(packs, cores),
        cores * _WORKER_BYTES + sum(sorted(needs)[-cores:]) + data,
    )
