"""The settings that a grid file allows, on given data."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import product
from types import SimpleNamespace
from typing import Any

from gdengine.config import default_loss
from sweeps.grid.axes import DEFAULTS, HYPERPARAMETERS, SEEDS, Axis, Block, Choices
from sweeps.planning.settings import Basis, Replicate, Setting, digest, identify


class Space:
    """A union of blocks, each the product of its axes, repeated over seeds and folds.

    `shuffle_seed` is for blocks that give none; None follows each run's `seed`.
    """

    def __init__(
        self, blocks: Sequence[Block], basis: Basis, shuffle_seed: int | None = None
    ) -> None:
        self.basis = basis
        self._classes = basis.task == "classification"
        self._prefix = f"{basis.numerics}|{basis.fingerprint}|{basis.weights}"
        named = {name for block in blocks for name in block.axes}
        defaults = DEFAULTS | {"output": "softmax" if self._classes else "linear", "loss": None}
        defaults["shuffle_seed"] = shuffle_seed
        # Every block gets every key, so a key that a setting lacks is one with no effect.
        filled = [
            {
                name: block.axes.get(name, Choices((defaults[name],)))
                for name in HYPERPARAMETERS
                if name in named or name in ("epochs", "output", *SEEDS)
            }
            for block in blocks
        ]
        #: The axes of each block, without the seeds.
        self.blocks: list[dict[str, Axis]] = [
            {name: axis for name, axis in axes.items() if name not in SEEDS} for axes in filled
        ]
        self._seeds = [{name: axes[name].values for name in SEEDS} for axes in filled]
        #: The keys that take more than one value, seeds included.
        self.swept = tuple(
            name
            for name in filled[0]
            if len({value for axes in filled for value in axes[name].values[:2]}) > 1
        )
        self._replicates = cache(self._list_replicates)

    def repeats(self, block: int) -> int:
        """The most runs that a setting of this block has."""
        return math.prod(map(len, self._seeds[block].values())) * self.basis.folds

    def points(self, block: int) -> int:
        """The size of a block's product, before settings that train alike are merged."""
        return math.prod(len(axis.values) for axis in self.blocks[block].values())

    def settings(self) -> list[Setting]:
        """Every setting once, in the order written."""
        found: dict[str, Setting] = {}
        for block, axes in enumerate(self.blocks):
            for values in product(*(axis.values for axis in axes.values())):
                setting = self.setting(block, dict(zip(axes, values, strict=True)))
                first = found.setdefault(setting.identity, setting)
                if first.replicates != setting.replicates:
                    merged = dict.fromkeys(first.replicates + setting.replicates)
                    found[first.identity] = self.varied(first, {}, merged)
        return list(found.values())

    def setting(self, block: int, point: Mapping[str, Any]) -> Setting:
        """The setting at a point of a block, with that block's seeds."""
        identity, values, inert = self._resolve(point)
        return self._keyed(block, identity, values, inert, self._replicates(block, inert))

    def varied(
        self,
        setting: Setting,
        changes: Mapping[str, Any],
        replicates: Iterable[Replicate] | None = None,
    ) -> Setting:
        """A setting with other values or replicates."""
        repeats = setting.replicates if replicates is None else tuple(replicates)
        return self._keyed(setting.block, *self._resolve({**setting.values, **changes}), repeats)

    def _resolve(self, point: Mapping[str, Any]) -> tuple[str, dict[str, Any], frozenset[str]]:
        point = dict(point)
        if point.get("loss") is None:
            point["loss"] = default_loss(point["output"], classes=self._classes)
        effective = DEFAULTS | point
        if effective["batch_size"] != "full" and effective["batch_size"] >= self.basis.rows:
            effective["batch_size"] = "full"
        view: Any = SimpleNamespace(**effective)
        names = [name for name, parameter in HYPERPARAMETERS.items() if not parameter.applies(view)]
        inert = _shared(*names, *(("init", "seed") if self.basis.weights else ()))
        values = {name: value for name, value in point.items() if name not in inert}
        named = {*values, "batch_size"}
        return identify((name, effective[name]) for name in named), values, inert

    def _list_replicates(self, block: int, inert: frozenset[str]) -> tuple[Replicate, ...]:
        pairs = (
            zip(SEEDS, (seed, seed if order is None else order), strict=True)
            for seed, order in product(*self._seeds[block].values())
        )
        distinct = dict.fromkeys(tuple(s for s in pair if s[0] not in inert) for pair in pairs)
        return tuple(Replicate(s, fold) for s in distinct for fold in range(self.basis.folds))

    def _keyed(
        self,
        block: int,
        identity: str,
        values: dict[str, Any],
        inert: frozenset[str],
        replicates: tuple[Replicate, ...],
    ) -> Setting:
        stem = f"{self._prefix}|{identity}|"
        keys = tuple([digest(stem + _spelled(replicate)) for replicate in replicates])
        return Setting(identity, values, inert, replicates, keys, block)


@cache
def _shared(*names: str) -> frozenset[str]:
    return frozenset(names)


@cache
def _spelled(replicate: Replicate) -> str:
    seeds = " ".join(f"{name}={seed}" for name, seed in replicate.seeds if seed)
    return f"{seeds}|{replicate.fold}"
