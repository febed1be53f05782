"""Choose a blend of a sweep's runs by their predictions on held-out rows.

Settings are added greedily, with replacement, as in Caruana and others, "Ensemble Selection from
Libraries of Models" (2004). A setting's share is spread evenly over its runs.
"""

import functools
import statistics
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sweeps.model.model import Evaluation, Model, mixture, pooled, predict_together
from sweeps.results.ranking import Entry, Metric
from sweeps.table.dataset import Dataset
from sweeps.table.rows import Rows
from sweeps.table.scores import Floats, score, usual_loss

STEPS = 20  # so each share is a multiple of 5%
CANDIDATES = 24  # the best settings, among which a blend is chosen
RUNS = 8  # of one setting at most, unless there are more folds
MAX_NETWORKS = 100
MAX_WEIGHTS = 8_000_000  # either limit is passed only by a blend of one setting
_MAX_CELLS = 40_000  # held-out rows times outputs, on which the shares are chosen

type Load = Callable[[str], Model]


class Blend(NamedTuple):
    shares: list[tuple[Entry, float]]  # the largest first
    evaluation: Evaluation  # on held-out rows, each under shares that were chosen without it


class _Piece(NamedTuple):
    """Held-out rows that are scored together."""

    fold: int
    rows: Rows


def choose_blend(
    ranked: Sequence[Entry], load: Load, dataset: Dataset, metric: Metric
) -> Blend | None:
    """Return None if no setting is complete. `dataset` must have validation rows.

    Scoring the chosen shares on the rows that chose them would flatter. So the whole choice, from
    the shortlist on, is made again without each piece of those rows, and scored on that piece.
    """
    entries = [entry for entry in ranked if entry.complete]
    if not entries:
        return None
    load = functools.cache(load)
    pieces = _pieces(dataset)
    everything, *shortlists = _shortlists(entries, metric, dataset.folds)
    shortlists = shortlists or [everything] * len(pieces)
    listed = sorted({*everything}.union(*shortlists))

    def model(shares: Iterable[tuple[int, float]], fold: int | None) -> Model:
        return _mixed(((member_runs(entries[index], fold), share) for index, share in shares), load)

    most = max(_MAX_CELLS // len(pieces) // len(dataset.classes or dataset.targets), 100)
    samples = [rows.sample(most) for _, rows in pieces]
    predicted = [
        predict_together([model([(index, 1)], fold) for index in listed], rows)[1]
        for (fold, _), rows in zip(pieces, samples, strict=True)
    ]
    sizes = np.array([_size(model([(index, 1)], None)) for index in listed])

    def choose(shortlist: list[int], without: int | None) -> list[tuple[int, float]]:
        kept = [number for number in range(len(pieces)) if number != without] or [0]
        places = np.searchsorted(listed, shortlist)
        counts = select(
            np.concatenate([predicted[number][places] for number in kept], axis=1),
            _cost(dataset.task, np.concatenate([samples[n].truth() for n in kept]), metric),
            sizes[places],
        )
        return [(shortlist[place], count / STEPS) for place, count in counts.most_common()]

    parts = [
        model(choose(shortlists[number], number), fold).evaluate(rows, own=True)
        for number, (fold, rows) in enumerate(pieces)
    ]
    shares = [(entries[index], share) for index, share in choose(everything, None)]
    return Blend(shares, pooled(parts))


def candidate_runs(ranked: Sequence[Entry], metric: Metric, folds: int) -> list[str]:
    """The ids of the runs whose weights `choose_blend` reads."""
    entries = [entry for entry in ranked if entry.complete]
    places = set[int]().union(*_shortlists(entries, metric, folds))
    return [run_id for place in places for run_id in member_runs(entries[place])]


def blended_model(blend: Blend, load: Load, refits: Mapping[str, str] = {}) -> Model:
    """`refits` may name, by a setting's identity, a run that stands in for its fold models."""
    return _mixed(
        (
            (
                [refit] if (refit := refits.get(entry.setting.identity)) else member_runs(entry),
                share,
            )
            for entry, share in blend.shares
        ),
        load,
    )


def select(
    predicted: Floats, cost: Callable[[Floats], Floats], sizes: NDArray[Any]
) -> Counter[int]:
    """Count how often each candidate is the best one to add, in `STEPS` steps.

    `predicted` is (candidates, rows, outputs), and `cost` maps such an array to (candidates,).
    `sizes` is (candidates, 2): the networks and the weights of each.
    """
    counts: Counter[int] = Counter()
    total = np.zeros(predicted.shape[1:])
    for step in range(1, STEPS + 1):
        costs = cost((total + predicted) / step)
        if chosen := list(counts):
            too_large = (sizes + sizes[chosen].sum(axis=0) > (MAX_NETWORKS, MAX_WEIGHTS)).any(1)
            too_large[chosen] = False
            costs[too_large] = np.inf
        best = int(costs.argmin())
        counts[best] += 1
        total += predicted[best]
    return counts


def _cost(task: str, truth: NDArray[Any], metric: Metric) -> Callable[[Floats], Floats]:
    """The score that ranks. The usual loss breaks its ties, or stands in where it has no value."""
    name = metric.name.partition("_")[2]

    def cost(predicted: Floats) -> Floats:
        loss = usual_loss(task, truth, predicted)
        if name in ("rmse", "log_loss"):
            return loss
        scores = score(task, truth, predicted).get(name, np.zeros_like(loss))
        order = np.lexsort([loss, -scores if metric.higher_is_better else scores])
        return order.argsort().astype(np.float64)

    return cost


def _pieces(dataset: Dataset) -> list[_Piece]:
    """Each fold's held-out rows, or the two halves of the only ones."""
    pieces = [_Piece(fold, dataset.rows_of("validation", fold)) for fold in range(dataset.folds)]
    if dataset.folds > 1:
        return pieces
    rows = pieces[0].rows
    half = np.empty(len(rows), np.intp)
    half[np.argsort(rows.truth(), kind="stable") if dataset.classes else slice(None)] = (
        np.arange(len(rows)) % 2
    )
    return [_Piece(0, rows.take(half == side)) for side in np.unique(half)]


def _shortlists(entries: Sequence[Entry], metric: Metric, folds: int) -> list[list[int]]:
    """By all folds and then, if there are several, without each."""
    return [_shortlist(entries, metric, fold) for fold in [None, *range(folds * (folds > 1))]]


def _shortlist(entries: Sequence[Entry], metric: Metric, without: int | None) -> list[int]:
    """The places of the best settings by their scores on all other folds."""

    def cost(place: int) -> float:
        scores = zip(entries[place].scores, entries[place].setting.replicates, strict=True)
        return metric.cost(statistics.fmean(each for each, run in scores if run.fold != without))

    return sorted(range(len(entries)), key=cost)[:CANDIDATES]


def member_runs(entry: Entry, fold: int | None = None) -> list[str]:
    """The ids of a setting's first few runs on one fold, or on each."""
    by_fold: dict[int | None, list[str]] = {}
    for run, replicate in zip(entry.runs, entry.setting.replicates, strict=True):
        assert run is not None
        by_fold.setdefault(replicate.fold, []).append(run.run_id)
    seeds = max(RUNS // len(by_fold), 1)
    return [run for each, ids in by_fold.items() if fold in (None, each) for run in ids[:seeds]]


def _mixed(shares: Iterable[tuple[list[str], float]], load: Load) -> Model:
    return mixture((load(run_id), share / len(ids)) for ids, share in shares for run_id in ids)


def _size(model: Model) -> tuple[int, int]:
    layers = [layer for member in model.members for layer in member.network.layers]
    return len(model.members), sum(layer.weight.size for layer in layers)
