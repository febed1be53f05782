"""How much the leaderboard owes to which rows were held out, measured from stored weights.

The held-out rows are dealt into blocks, and some settings are scored again with each block left
out: a jackknife, which serves for any score. All are scored on the same blocks, so the luck that
two settings share drops out of the gap between them. The work is bounded, whatever the sweep.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sweeps.model.model import Model, predict_together
from sweeps.planning.settings import digest
from sweeps.results.ranking import Entry, Metric
from sweeps.table.dataset import Dataset
from sweeps.table.hashing import mix
from sweeps.table.rows import Rows
from sweeps.table.scores import Floats, score

MOST_SETTINGS = 32  # half are the best, and the others are spread over the remaining ranks
MOST_RUNS = 4  # of a setting on one fold
MOST_FOLDS = 5
MOST_FILES = 320
MOST_ROWS = 4_000  # over all folds
_MOST_CELLS = 1 << 22  # predicted on one fold
_BLOCKS = 30  # over all folds


class RowLuck(NamedTuple):
    """Variances due to the held-out rows, for some places on one leaderboard. All is JSON."""

    of: str  # a digest of the score and the runs that were measured
    places: list[int]  # among its complete settings, ascending from 0
    own: list[float]  # of each one's score
    gap: list[float]  # of its difference from the winner's
    freedom: int


def row_luck(
    ranked: Sequence[Entry],
    metric: Metric,
    dataset: Dataset | None,
    load: Callable[[list[str]], list[Model]],
    kept: RowLuck | None = None,
) -> RowLuck | None:
    """Return `kept` if it is of this leaderboard, and otherwise measure.

    `dataset` is None if the table has changed or gone. `load` reads the models of run ids.
    Returns None if no rows are held out, or if they can't be had.
    """
    ranked = [entry for entry in ranked if entry.complete]
    if not ranked or not metric.name.startswith("val_"):
        return None
    chosen = _choose(ranked)
    keys = (ranked[p].setting.keys[i] for by in chosen.values() for p in by for i in by[p])
    places = [*next(iter(chosen.values()))]
    of = digest(" ".join([metric.name, str(places), *keys]))
    if kept and kept.of == of:
        return kept
    if dataset is None:
        return None
    folds = []
    for fold, by_place in chosen.items():
        runs = (ranked[place].runs[i] for place, indices in by_place.items() for i in indices)
        models = load([run.run_id for run in runs if run])
        rows = dataset.rows_of("validation", fold)
        by_run = _deviations(models, rows, metric.name.removeprefix("val_"), len(chosen))
        ends = np.cumsum([len(indices) for indices in by_place.values()])
        folds.append([each.mean(axis=0) for each in np.split(by_run, ends[:-1])])
    deviations = np.hstack(folds) / np.sqrt(len(chosen) * dataset.folds)  # of a mean over folds
    if not (freedom := deviations.shape[1] - len(chosen)):
        return None
    own, gap = (np.square(d).sum(axis=1).tolist() for d in (deviations, deviations - deviations[0]))
    return RowLuck(of, places, own, gap, freedom)


def _choose(ranked: Sequence[Entry]) -> dict[int, dict[int, list[int]]]:
    """The runs to measure, as indices among a setting's runs, by fold and then by place."""
    count = len(ranked)
    places = [*range(min(count, MOST_SETTINGS))]
    if count > MOST_SETTINGS:
        half = MOST_SETTINGS // 2
        places[half:] = sorted({round(place) for place in np.geomspace(half, count - 1, half)})
    every = sorted({fold or 0 for _, fold in ranked[0].setting.replicates})
    folds = every[:: -(-len(every) // MOST_FOLDS)]
    runs = min(MOST_RUNS, MOST_FILES // (len(places) * len(folds)))

    def first_runs(entry: Entry, fold: int) -> list[int]:
        replicates = entry.setting.replicates
        on_fold = [index for index, replicate in enumerate(replicates) if replicate.fold == fold]
        return sorted(on_fold, key=replicates.__getitem__)[:runs]

    return {fold: {place: first_runs(ranked[place], fold) for place in places} for fold in folds}


def _deviations(models: Sequence[Model], rows: Rows, name: str, folds: int) -> Floats:
    """(models, blocks), whose squares add up to the variance of each model's score on `rows`."""
    cells = len(models) * max(model.encoding.target.width for model in models)
    most_rows = min(MOST_ROWS // folds, max(_MOST_CELLS // cells, _BLOCKS))
    blocks, share = _deal(rows, _BLOCKS // folds, most_rows)
    truth, predicted = predict_together(models, rows.take(blocks >= 0))
    blocks = blocks[blocks >= 0]
    labels = np.flatnonzero(np.bincount(blocks))
    without = [blocks != label for label in labels] if len(labels) > 1 else []
    with np.errstate(all="ignore"):
        scores = [score(rows.roles.task, truth[rest], predicted[:, rest]) for rest in without]
    # A block can hold all the rows of a class, without which some scores have no value.
    valued = [each[name] for each in scores if np.isfinite(each.get(name, np.nan)).all()]
    if (count := len(valued)) < 2:
        return np.zeros((len(models), 1))
    left_out = np.column_stack(valued)
    return (left_out - left_out.mean(axis=1, keepdims=True)) * np.sqrt(share * (count - 1) / count)


def _deal(rows: Rows, count: int, most_rows: int) -> tuple[NDArray[np.intp], float]:
    """Each row's block, or -1 if it is not used; and the share of the units that the blocks hold.

    A unit is what goes into a block whole: a row, a group, or a stretch of time.
    """
    group, time = rows.roles.group, rows.roles.time
    if time is not None:
        _, moments = np.unique(time.values[rows.indices], return_inverse=True)
        # Neighbours in time are alike, so a stretch is long as well as whole.
        stretches = min(count, max(int((moments.max() + 1) ** 0.5), 2))
        units = moments * stretches // (moments.max() + 1)
    elif group is not None:
        _, units = np.unique(group.values[rows.indices], return_inverse=True)
    else:
        units = np.arange(len(rows))
    total = int(units.max()) + 1
    used = min(total, max(total * most_rows // len(rows), count))
    turns = _shuffled(total)[units]  # a table is often sorted, and blocks must not be balanced
    blocks = np.where(turns < used, turns % count, -1)
    # Units too large to score whole are thinned, which can only overstate the variance.
    held = np.flatnonzero(blocks >= 0)
    blocks[held[_shuffled(len(held)) >= most_rows]] = -1
    return blocks, used / total


def _shuffled(count: int) -> NDArray[np.intp]:
    return np.argsort(mix(np.arange(1, count + 1, dtype=np.uint64)))
