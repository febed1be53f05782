"""Settings, the runs that repeat them, and the keys that identify those runs."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from gdengine.config import Config
from sweeps.grid.axes import DEFAULTS, HYPERPARAMETERS, SEEDS
from sweeps.planning.trials import Trial
from sweeps.table.preparation import PLAIN, Preparation


@dataclass(frozen=True)
class Basis:
    """All that planning and ranking need of the data. A summary run keeps it."""

    fingerprint: str
    weights: str  # digest of the given initial weights, or empty
    numerics: int  # the engine's version
    task: str
    targets: list[str]
    folds: int
    rows: int  # the most that any run trains on
    held_out: bool  # whether there are validation rows
    baseline: dict[str, float]


class Replicate(NamedTuple):
    """What tells the runs of one setting apart."""

    seeds: tuple[tuple[str, int], ...]  # those that have an effect
    fold: int | None  # None for the refit


@dataclass(frozen=True, slots=True)
class Setting:
    """A grid point without its seeds: the thing that is ranked."""

    identity: str  # equal for settings that train alike
    values: dict[str, Any]  # of the keys that the grid names, where they have an effect
    inert: frozenset[str]  # keys that have none
    replicates: tuple[Replicate, ...]
    keys: tuple[str, ...]  # one for each replicate
    block: int = 0  # the mapping of the grid that it comes from

    def parameters(self) -> dict[str, Any]:
        """Every hyperparameter that has an effect, except the seeds."""
        return {
            name: self.values.get(name, DEFAULTS[name])
            for name in HYPERPARAMETERS
            if name not in self.inert and name not in SEEDS
        }

    def label(self, axes: Iterable[str]) -> str:
        """Name it by its values on these axes: `alpha=0.1 hidden=[16]`."""
        return label({name: self.values[name] for name in axes if name in self.values})

    def trial(self, index: int) -> Trial:
        seeds, fold = self.replicates[index]
        values: dict[str, Any] = self.values | dict(seeds)
        prepared = {name: values.pop(name) for name in Preparation._fields if name in values}
        preparation = Preparation(**prepared) if prepared else PLAIN
        return Trial(self.keys[index], Config(**values), fold, preparation)


def new_epochs(settings: Iterable[Setting]) -> Iterator[int]:
    """The epochs that each run of each setting adds: one that continues another adds the rest."""
    reached: dict[tuple[Any, ...], int] = {}
    for setting in settings:
        training = tuple(item for item in setting.values.items() if item[0] != "epochs")
        before, epochs = reached.get(training, 0), setting.values["epochs"]
        reached[training] = max(before, epochs)
        yield max(epochs - before, 0)


def identify(values: Iterable[tuple[str, Any]]) -> str:
    """Spell out what differs from the defaults, so that a new hyperparameter changes no key."""
    return " ".join(sorted(f"{n}={value!r}" for n, value in values if value != DEFAULTS[n]))


def digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]


def show(value: Any, digits: int | None = None) -> str:
    """Write a hyperparameter's value as a grid file would."""
    if isinstance(value, float):
        return repr(value) if digits is None else f"{value:.{digits}g}"
    return str(list(value)) if isinstance(value, tuple) else str(value).lower()


def label(values: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={show(value, 6)}" for name, value in values.items())
