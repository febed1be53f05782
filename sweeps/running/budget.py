"""What a sweep will cost, and whether this machine has room for it."""

import shutil
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import psutil

from gdbase.errors import InputError
from gdengine.architecture import weight_count
from gdengine.config import MAX_EPOCHS
from sweeps.execution.estimate import estimate
from sweeps.execution.packs import Pack
from sweeps.planning.trials import Trial
from sweeps.table.dataset import Dataset
from sweeps.tracking.store import ROW_BYTES

# Measured on a SQLite store and an ext4 disk.
RUN_BYTES = 28_000  # a run's rows without its curves, and its folders
CSV_POINT_BYTES = 14
RUN_SECONDS = 5e-4  # for the driver to store those
POINT_SECONDS = 2.5e-6


class Budget(NamedTuple):
    seconds: float
    memory_bytes: int
    disk_bytes: int


def budget(dataset: Dataset, packs: Sequence[Pack], cores: int, curve_points: int | None) -> Budget:
    """Estimate the cost of packs, supposing that no run stops early."""
    curves, shape_of = 1 + dataset.has_validation, cache(dataset.shape)
    disk = 0
    for trial in (trial for pack in packs for trial in pack.trials):
        config, shape = trial.config, shape_of(0, trial.config.output, trial.preparation)
        weights = weight_count((shape.inputs, *config.hidden, shape.outputs))
        disk += RUN_BYTES + weights * (4 if config.dtype == "float32" else 8)
        if curve_points is not None and config.epochs > curve_points:
            disk += curves * (curve_points * ROW_BYTES + config.epochs * CSV_POINT_BYTES)
        else:
            disk += curves * config.epochs * ROW_BYTES
    seconds, memory = estimate(packs, cores)
    return Budget(seconds, memory, disk)


def storing_seconds(dataset: Dataset, trials: Sequence[Trial], curve_points: int | None) -> float:
    points = sum(min(trial.config.epochs, curve_points or MAX_EPOCHS) for trial in trials)
    return len(trials) * RUN_SECONDS + (1 + dataset.has_validation) * points * POINT_SECONDS


def check_room(cost: Budget, *, trains_here: bool, store_folder: Path | None) -> None:
    memory = psutil.virtual_memory().total
    if trains_here and cost.memory_bytes > memory:
        raise InputError(
            f"needs about {size(cost.memory_bytes)} of memory, and this machine has "
            f"{size(memory)}. Use fewer --workers, smaller networks or batches, or a cluster.",
            key=("grid",),
        )
    if store_folder is not None:
        folder = next(path for path in (store_folder, *store_folder.parents) if path.exists())
        free = shutil.disk_usage(folder).free
        if cost.disk_bytes > free:
            raise InputError(
                f"needs about {size(cost.disk_bytes)} of disk, and {folder} has {size(free)} free. "
                "Free some, or lower the runs, epochs or tracking.curve_points.",
                key=("grid",),
            )


def size(count: int) -> str:
    return f"{count / 1e9:,.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"
