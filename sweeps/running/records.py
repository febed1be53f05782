"""Describe a trained trial as an MLflow run: its name, params, tags and metrics."""

from collections.abc import Iterable, Mapping
from typing import Any

from sweeps.planning.settings import Setting, show
from sweeps.planning.trials import Trained
from sweeps.running.sweep import Sweep
from sweeps.tracking.store import KIND_TAG, OUTCOME_TAG, Run


def run_name(values: Mapping[str, Any]) -> str:
    """Values are written as in the params, so that a name's part can be searched for."""
    return " ".join(f"{name}={show(value)}" for name, value in values.items())


def numbers_of(values: Mapping[str, Any], names: Iterable[str]) -> dict[str, float]:
    """Params sort as text, so numbers are logged as metrics too."""
    return {name: n for name in names if (n := _number(values.get(name))) is not None}


class Describer:
    def __init__(self, sweep: Sweep) -> None:
        basis = sweep.space.basis
        self._swept = sweep.swept
        self._folds = basis.folds
        self._metric = sweep.metric.name
        self._numbers = dict.fromkeys(("alpha", "epochs", "seed", *sweep.swept))
        self._params = {"target": ", ".join(basis.targets), "task": basis.task}
        self._tags = sweep.tags
        # A setting's replicates arrive together, so spell out its parameters once for them all.
        self._last: tuple[Setting, dict[str, Any], dict[str, str]] | None = None

    def describe(self, setting: Setting, index: int, trained: Trained) -> Run:
        """`index` says which of the setting's replicates was trained."""
        if self._last is None or self._last[0] is not setting:
            values = setting.parameters()
            self._last = setting, values, {n: show(v) for n, v in values.items()} | self._params
        seeds, fold = setting.replicates[index]
        values = self._last[1] | dict(seeds)
        params = self._last[2] | {name: str(seed) for name, seed in seeds}
        params["fold"] = "all" if fold is None else str(fold)
        # A seed that draws no weights still draws the row orders.
        shown = ("shuffle_seed" if n == "seed" and n not in values else n for n in self._swept)
        name = run_name({name: values[name] for name in shown if name in values})
        if self._folds > 1:
            name += " refit" if fold is None else f" fold={fold}"
        # MLflow's comparison page plots whichever metric was logged first.
        metrics = {n: v for n, v in trained.metrics.items() if n == self._metric} | trained.metrics
        metrics |= numbers_of(values, self._numbers)
        kind = "refit" if fold is None else "trial"
        return Run(
            key=trained.key,
            name=name.strip() or run_name({"alpha": values["alpha"], "epochs": values["epochs"]}),
            params=params,
            tags=self._tags | {KIND_TAG: kind, OUTCOME_TAG: trained.outcome},
            metrics=metrics,
            curves=trained.curves,
            files=trained.files,
            start_ms=trained.start_ms,
            end_ms=trained.end_ms,
            failed=trained.outcome == "diverged",
        )


def _number(value: object) -> float | None:
    if type(value) is tuple and len(value) == 1:  # the width of a single hidden layer
        value = value[0]
    return float(value) if type(value) is int or type(value) is float else None
