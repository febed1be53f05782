"""Cuts trials into packs: trainings that the engine advances together, on one core.

A training is a set of trials that differ only in `epochs`. They are its snapshots, and stay
together. How trials are packed decides speed alone, never a result.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from itertools import batched, chain
from typing import TYPE_CHECKING

from gdengine.config import all_but_epochs
from sweeps.execution.costs import Family, SplitKey, families
from sweeps.planning.trials import Trial

if TYPE_CHECKING:
    from sweeps.table.dataset import Dataset

LONG_SECONDS = 1.0


@dataclass(slots=True, eq=False)
class Pack:
    family: Family
    trials: list[Trial]  # those still to finish
    seconds: float  # estimated, for what is left
    splits: tuple[SplitKey, ...] = ()
    start_ms: int | None = None  # of its first slice
    failures: int = 0  # in a row
    suspect: bool = False  # it was in a task that failed, so it now gets a task of its own

    @property
    def is_long(self) -> bool:
        """Whether a later sweep with more epochs should find where its trainings ended."""
        return self.start_ms is not None or self.seconds >= LONG_SECONDS


def training_of(trial: Trial) -> Hashable:
    """Return what the snapshots of one training have in common. Its `repr` is stable."""
    return trial.fold, trial.preparation, all_but_epochs(trial.config)


def make_packs(dataset: Dataset, trials: Sequence[Trial], cores: int) -> list[Pack]:
    """Return packs that hold each trial once, in the order of their first trials.

    Packs are full, unless there would then be too few to give each core one.
    """
    packs = [pack for group in families(dataset, trials) for pack in _fill(*group)]
    if len(packs) < cores:
        share = sum(pack.seconds for pack in packs) / cores
        packs = [piece for pack in packs for piece in _divide(pack, round(pack.seconds / share))]
    by_first = {pack.trials[0].key: pack for pack in packs}
    return [by_first[trial.key] for trial in trials if trial.key in by_first]


def _fill(family: Family, splits: list[list[Trial]]) -> list[Pack]:
    """Fill packs with runs that are always at the same rows, as those are quickest, then mix."""
    size = family.pack_size
    full: list[list[Trial]] = []
    rest: list[list[Trial]] = []
    for trials in splits:
        snapshots = len({trial.config.epochs for trial in trials}) > 1
        trainings = _trainings(trials) if snapshots else [[trial] for trial in trials]
        by_order: defaultdict[int, list[list[Trial]]] = defaultdict(list)
        for training in trainings:
            group = by_order[training[0].config.order_seed]
            group.append(training)
            if len(group) == size:
                full += group
                group.clear()
        left = {id(training) for group in by_order.values() for training in group}
        mixed = [training for training in trainings if id(training) in left]
        end = len(mixed) // size * size
        full += mixed[:end]
        rest += mixed[end:]
    return [_pack(family, part) for part in batched(full + rest, size, strict=False)]


def _divide(pack: Pack, pieces: int) -> list[Pack]:
    trainings = _trainings(pack.trials)
    pieces = min(max(pieces, 1), len(trainings))
    return [_pack(pack.family, trainings[first::pieces]) for first in range(pieces)]


def _pack(family: Family, groups: Sequence[list[Trial]]) -> Pack:
    trials = list(chain.from_iterable(groups))
    firsts = {(group[0].fold, group[0].preparation): group[0] for group in groups}
    return Pack(family, trials, family.seconds(trials), tuple(map(SplitKey.of, firsts.values())))


def _trainings(trials: list[Trial]) -> list[list[Trial]]:
    """Group by training, longest first: a pack takes as long as its longest member."""
    # Hashes take a fraction of the memory, and a collision only makes one pack too full.
    trainings: dict[int, list[Trial]] = {}
    for trial in trials:
        trainings.setdefault(hash(training_of(trial)), []).append(trial)
    return sorted(trainings.values(), key=lambda group: -max(t.config.epochs for t in group))
