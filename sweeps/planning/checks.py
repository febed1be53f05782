"""Refuse a grid that makes no sense on its data, or is past a limit, before expanding it."""

from collections.abc import Iterator, Sequence
from itertools import pairwise, product
from typing import Any

from gdbase.errors import InputError
from gdbase.wording import counted
from gdengine import Layer
from gdengine.architecture import weight_count
from gdengine.config import MAX_WEIGHTS
from sweeps.grid.axes import DEFAULTS, MAX_RUNS
from sweeps.grid.spec import Grid
from sweeps.planning.settings import Basis, show
from sweeps.planning.space import Space
from sweeps.table.dataset import Dataset
from sweeps.table.preparation import Preparation


def check(grid: Grid, space: Space, dataset: Dataset, weights: Sequence[Layer] | None) -> None:
    trials, blocks = grid.spec.search.trials, range(len(space.blocks))
    if trials:
        runs = trials * max(map(space.repeats, blocks))
    else:
        runs = sum(space.points(block) * space.repeats(block) for block in blocks)
    if runs > MAX_RUNS:
        raise InputError(
            f"makes {runs:,} runs with its seeds and folds, past the limit of {MAX_RUNS:,}. "
            "Use fewer values, seeds, folds or trials.",
            key=("search", "trials") if trials else ("grid",),
        )
    if grid.spec.ensemble and not space.basis.held_out:
        raise InputError(
            "a blend is chosen on held-out rows, and there are none. Set `folds: 5` under data.",
            key=("ensemble",),
        )
    for block, axes in zip(grid.blocks, space.blocks, strict=True):
        values = {n: axes[n].values if n in axes else (DEFAULTS[n],) for n in DEFAULTS}
        values["loss"] = axes["loss"].values if "loss" in axes else ()
        for name, problem in _senseless(values, space.basis):
            raise InputError(problem, key=(*block.key, name))
        for output in values["output"]:
            shape = dataset.shape(0, output, Preparation(values["scaling"][0], max(values["bins"])))
            for hidden in values["hidden"]:
                widths = (shape.inputs, *hidden, shape.outputs)
                _check_size(widths, (*block.key, "hidden"))
                if weights is not None:
                    _check_weights(weights, widths, values["bias"])


def _senseless(values: dict[str, tuple[Any, ...]], basis: Basis) -> Iterator[tuple[str, str]]:
    if basis.task == "regression":
        remedy = "If the target holds classes, set `task: classification` under data."
        if "softmax" in values["output"]:
            yield "output", f"softmax is for classes, but the target is read as numbers. {remedy}"
        if any(values["class_weight"]):
            yield "class_weight", f"is for classes, but the target is read as numbers. {remedy}"
    if ("linear", "cross_entropy") in product(values["output"], values["loss"]):
        yield (
            "loss",
            "cross_entropy needs probabilities, which a linear output doesn't give. Use another "
            "output or loss; to pair them up, make `grid` a list of mappings.",
        )
    if any(values["patience"]) and not basis.held_out:
        yield (
            "patience",
            "watches val_loss, but no rows are held out. Set `validation: 0.2` under data, or "
            "stop with `tolerance`.",
        )


def _check_size(widths: tuple[int, ...], key: tuple[str | int, ...]) -> None:
    count = weight_count(widths)
    if count > MAX_WEIGHTS:
        raise InputError(
            f"makes a network of {count:,} weights, past the limit of {MAX_WEIGHTS:,}. "
            "Use narrower layers.",
            key=key,
        )


def _check_weights(layers: Sequence[Layer], widths: tuple[int, ...], bias: Sequence[bool]) -> None:
    if len(layers) != len(widths) - 1:
        hidden = [len(layer.weight) for layer in layers[:-1]]
        raise InputError(
            f"has {counted(len(layers), 'layer')}, but hidden is {show(widths[1:-1])}. "
            f"Set `hidden: {[hidden]}` under grid.",
            key=("initial_weights",),
        )
    for index, (layer, (inputs, outputs)) in enumerate(zip(layers, pairwise(widths), strict=True)):
        key = ("initial_weights", index)
        if layer.weight.shape != (outputs, inputs):
            rows, columns = layer.weight.shape
            raise InputError(
                f"has {rows} rows of {columns} weights, but the network "
                f"{'-'.join(map(str, widths))} needs {outputs} rows (one per output) of {inputs}.",
                key=key,
            )
        if layer.bias is None and any(bias):
            raise InputError("has no bias. Give one, or set `bias: false` under grid.", key=key)
        if layer.bias is not None and not all(bias):
            raise InputError("has a bias, but grid says `bias: false`. Remove one.", key=key)
