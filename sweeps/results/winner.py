"""Which model stands for the winning setting, and how it does on rows that it never saw."""

import math
import statistics
from collections.abc import Callable, Iterable
from typing import NamedTuple

from sweeps.model.model import Evaluation, Model, pooled
from sweeps.planning.settings import Replicate, Setting
from sweeps.planning.space import Space
from sweeps.planning.trials import Curve
from sweeps.results.ranking import Entry, Metric
from sweeps.table.dataset import Dataset


class ModelRun(NamedTuple):
    """A run that holds a model."""

    run_id: str
    fold: int | None  # whose training rows it learned from; None for all but the test rows


def finished_ids(entry: Entry) -> list[str]:
    return [run.run_id for run in entry.runs if run and run.outcome != "diverged"]


def best_run(entry: Entry, metric: Metric) -> ModelRun | None:
    best = entry.best_run(metric)
    return best and ModelRun(best[0], best[1].fold)


def refit_of(winner: Setting, space: Space, val_losses: Iterable[Curve]) -> Setting:
    """The training on all but the test rows. `val_losses` are needed only under patience."""
    changes: dict[str, int | None] = {}
    if winner.values.get("patience"):
        best = statistics.median(int(c.steps[c.values.argmin()]) for c in val_losses)
        changes = {"patience": None, "epochs": math.ceil(best)}
    seeds = min(replicate.seeds for replicate in winner.replicates)
    return space.varied(winner, changes, [Replicate(seeds, None)])


def evaluate(
    dataset: Dataset, model: ModelRun, winner: Entry, metric: Metric, load: Callable[[str], Model]
) -> Evaluation:
    """The winner's predictions on the test rows, or else on the best rows there are."""
    if dataset.test_rows:
        return load(model.run_id).evaluate(dataset.rows_of("test", model.fold))
    if not dataset.has_validation:
        return load(model.run_id).evaluate(dataset.rows_of("train", model.fold))
    if dataset.folds > 1 and winner.complete:
        # The refit saw every row, so take each fold's rows from a model that didn't.
        runs = zip(finished_ids(winner), winner.setting.replicates, strict=True)
        by_fold = {fold: run_id for run_id, (_, fold) in reversed([*runs])}
    else:
        run_id, fold = best_run(winner, metric) or model
        by_fold = {fold: run_id}
    parts = [
        load(run_id).evaluate(dataset.rows_of("validation", fold))
        for fold, run_id in by_fold.items()
    ]
    return pooled(parts)
