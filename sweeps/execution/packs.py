"""Cuts trials into packs: trainings that the engine advances together, on one core.

A training is a set of trials that differ only in `epochs`. They are its snapshots, and stay
together. How trials are packed decides speed alone, never a result.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import chain
from operator import attrgetter
from typing import TYPE_CHECKING

from gdengine.config import PARAMETERS
from sweeps.execution.costs import Family, families
from sweeps.trials import Trial

if TYPE_CHECKING:
    from sweeps.table.dataset import Dataset

_all_but_epochs = attrgetter(*(name for name in PARAMETERS if name != "epochs"))


@dataclass(slots=True, eq=False)
class Pack:
    family: Family
    trials: list[Trial]  # those still to finish
    seconds: float  # estimated, for what is left
    start_ms: int | None = None  # of its first slice
    failures: int = 0  # in a row
    suspect: bool = False  # it was in a task that failed, so it now gets a task of its own


def training_of(trial: Trial) -> Hashable:
    """Return what the snapshots of one training have in common. Its `repr` is stable."""
    return trial.fold, _all_but_epochs(trial.config)


def make_packs(dataset: "Dataset", trials: Sequence[Trial], cores: int) -> list[Pack]:
    """Return packs that hold each trial once, in the order of their first trials.

    Packs are full, unless there would then be too few to give each core one.
    """
    groups = families(dataset, trials)
    packs = [pack for family, members in groups for pack in _cut(family, members, 1)]
    if 0 < len(packs) < cores:
        total = sum(pack.seconds for pack in packs)
        packs = [
            piece
            for pack in packs
            for piece in _cut(pack.family, pack.trials, round(cores * pack.seconds / total))
        ]
    by_first = {pack.trials[0].key: pack for pack in packs}
    return [by_first[trial.key] for trial in trials if trial.key in by_first]


def _cut(family: Family, trials: list[Trial], at_least: int) -> list[Pack]:
    if len({trial.config.epochs for trial in trials}) == 1:
        size = min(family.pack_size, math.ceil(len(trials) / max(at_least, 1)))
        pieces = [trials[start : start + size] for start in range(0, len(trials), size)]
    else:
        trainings = _trainings(trials)
        size = min(family.pack_size, math.ceil(len(trainings) / max(at_least, 1)))
        pieces = [
            list(chain.from_iterable(trainings[start : start + size]))
            for start in range(0, len(trainings), size)
        ]
    return [Pack(family, piece, family.seconds(piece)) for piece in pieces]


def _trainings(trials: list[Trial]) -> list[list[Trial]]:
    """Group by training, longest first: a pack takes as long as its longest member."""
    # Hashes take a fraction of the memory, and a collision only makes one pack too full.
    trainings: dict[int, list[Trial]] = {}
    for trial in trials:
        trainings.setdefault(hash(training_of(trial)), []).append(trial)
    return sorted(trainings.values(), key=lambda group: -max(t.config.epochs for t in group))
