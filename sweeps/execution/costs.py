"""Rough costs of packs, from which tasks are cut and estimates made."""

import functools
from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gdengine import packing
from gdengine.architecture import weight_count
from gdengine.config import Config, pack_key
from sweeps.planning.trials import Trial
from sweeps.table.preparation import Preparation

if TYPE_CHECKING:
    from sweeps.table.dataset import Dataset, Shape

HELD_SPLIT_BYTES = 2**30  # past this in all, splits are worked through one after another

_RESULT_SECONDS = 2e-4  # to draw one run's weights, score it and make its files
_WEIGHT_SECONDS = 1e-8  # the same, for each of its weights
_POINT_SECONDS = 2e-7  # and for each epoch of its curves


class SplitKey(NamedTuple):
    """The arguments of `Dataset.split`."""

    fold: int | None
    output: str
    dtype: str
    preparation: Preparation

    @classmethod
    def of(cls, trial: Trial) -> SplitKey:
        return cls(trial.fold, trial.config.output, trial.config.dtype, trial.preparation)


@dataclass(frozen=True, slots=True, eq=False)
class Family:
    """What trials that can share a pack have in common."""

    split_bytes: int  # of one split
    pack_size: int  # trainings that fill a pack
    pack_bytes: int
    epoch_seconds: float  # of a full pack
    result_seconds: float  # of one trial

    def seconds(self, trials: Iterable[Trial], start: int = 0) -> float:
        """Return the time one core takes over a pack that has already trained `start` epochs."""
        epochs = [trial.config.epochs for trial in trials]
        results = len(epochs) * self.result_seconds + sum(epochs) * _POINT_SECONDS
        return max(max(epochs) - start, 1) * self.epoch_seconds + results


def families(dataset: Dataset, trials: Iterable[Trial]) -> list[tuple[Family, list[list[Trial]]]]:
    """Group trials by family, and within it by split. All keep the order given."""
    groups: defaultdict[Hashable, list[Trial]] = defaultdict(list)
    for trial in trials:
        groups[trial.fold, trial.preparation, pack_key(trial.config)].append(trial)
    shape_of = functools.cache(dataset.shape)  # each call goes through the rows
    found: dict[Hashable, tuple[Family, list[list[Trial]]]] = {}
    for key, group in groups.items():
        _, config, fold, preparation = group[0]
        shape = shape_of(fold, config.output, preparation)
        family = _family(config, shape)
        small = 8 * dataset.folds * family.split_bytes <= HELD_SPLIT_BYTES  # to hold all folds
        if small and (folds := packing.fold_key(config, *shape)):
            key = folds, pack_key(config)
        found.setdefault(key, (family, []))[1].append(group)
    return list(found.values())


def _family(config: Config, shape: Shape) -> Family:
    rows, validation_rows, inputs, outputs = shape
    weights = weight_count((inputs, *config.hidden, outputs))
    size = packing.pack_size(config, inputs, outputs)
    return Family(
        split_bytes=(rows + validation_rows) * (inputs + outputs) * np.dtype(config.dtype).itemsize,
        pack_size=size,
        pack_bytes=packing.pack_bytes(config, inputs, outputs) + 4 * rows * size,  # row orders
        epoch_seconds=packing.epoch_seconds(config, inputs, outputs, rows, validation_rows),
        result_seconds=_RESULT_SECONDS + weights * _WEIGHT_SECONDS,
    )
