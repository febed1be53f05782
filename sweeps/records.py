"""Describe a trained trial as an MLflow run: its name, params, tags and metrics."""

from sweeps.planning.settings import Setting, label, show
from sweeps.sweep import Sweep
from sweeps.tracking.store import DATA_TAG, KIND_TAG, OUTCOME_TAG, Run
from sweeps.tracking.tags import source_tags
from sweeps.trials import Trained


def common_tags(sweep: Sweep) -> dict[str, str]:
    """What every run of a sweep is tagged with, whatever its kind."""
    return source_tags(sweep.grid.document.path) | {DATA_TAG: sweep.space.basis.fingerprint}


class Describer:
    def __init__(self, sweep: Sweep) -> None:
        basis = sweep.space.basis
        self._swept = sweep.swept
        self._folds = basis.folds
        # Params sort as text, so numbers are logged as metrics too.
        self._numbers = {"alpha", "epochs", "seed", *sweep.swept}
        self._params = {"target": ", ".join(basis.targets), "task": basis.task}
        self._tags = common_tags(sweep)

    def describe(self, setting: Setting, index: int, trained: Trained) -> Run:
        """`index` says which of the setting's replicates was trained."""
        seeds, fold = setting.replicates[index]
        values = setting.parameters() | dict(seeds)
        fold_name = "all" if fold is None else str(fold)
        name = label({name: values[name] for name in self._swept if name in values})
        if self._folds > 1:
            name += " refit" if fold is None else f" fold={fold}"
        numbers = {name: _number(values.get(name)) for name in self._numbers}
        return Run(
            key=trained.key,
            name=name.strip() or label({"alpha": values["alpha"], "epochs": values["epochs"]}),
            params={n: show(v) for n, v in values.items()} | self._params | {"fold": fold_name},
            tags=self._tags
            | {KIND_TAG: "refit" if fold is None else "trial", OUTCOME_TAG: trained.outcome},
            metrics={n: v for n, v in numbers.items() if v is not None} | trained.metrics,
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
