"""The standard error of each setting's score, and which settings can't be told from the winner.

A score's variance is what seeds and row orders add plus what the held-out rows add, and under
folds at least what the spread between folds shows. The gap between two settings has the same
parts, but with rows and folds taken in pairs.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from sweeps.planning.settings import Replicate
from sweeps.results.ranking import Entry, Metric
from sweeps.results.row_luck import RowLuck
from sweeps.table.scores import Floats

# Shared among the winner's rivals. Their tests overlap, as each holds the winner, so the chance
# of leaving the truly best setting unmarked comes to less: about 10% at worst.
RISK = 0.15
MOST_RISK_EACH = 0.025  # as in a two-sided test at 5%
MOST_RIVALS = 40  # more are near copies of these, and add little luck of their own
_WILD = 10  # how many times the usual variance a setting's runs may claim
_LEADERS = 9  # the settings that show what is usual
_LARGEST = 1e60  # a variance's square must be finite


class _Runs(NamedTuple):
    """What the runs' costs show, with an item for each setting."""

    variance: Floats  # of the mean, due to seeds and row orders
    freedom: Floats  # of that variance; 0 where there is nothing to measure it by
    by_fold: Floats  # (settings, folds) of means
    spread: Floats  # the variance of single runs
    best: Floats  # the lowest cost of a run


def compare(ranked: Sequence[Entry], metric: Metric, rows: RowLuck | None) -> None:
    """Set the `error` and `tied` of entries that are ranked best first."""
    complete = [entry for entry in ranked if entry.complete]
    if complete:
        runs = _summarise(complete, metric)
        own = runs.variance + (_at_every_place(rows, rows.own, runs) if rows else 0)
        errors = np.sqrt(np.maximum(own, _variance_of_mean(runs.by_fold)))
        known = (runs.freedom > 0) | (rows is not None) | (runs.by_fold.shape[1] > 1)
        for entry, error, is_known in zip(complete, errors.tolist(), known.tolist(), strict=True):
            entry.error = error if is_known else None
    if metric.by_convergence and ranked[0].converged:
        rivals = [entry for entry in ranked[1:] if entry.converged and not entry.missing]
        tied = _converge_alike(ranked[0], rivals)
    elif complete:
        rivals, tied = complete[1:], _score_alike(runs, rows)
    else:
        return
    for entry, verdict in zip(rivals, tied, strict=True):
        entry.tied = verdict


def _summarise(entries: Sequence[Entry], metric: Metric) -> _Runs:
    alike = defaultdict(list)  # settings mostly share one tuple of replicates
    for place, entry in enumerate(entries):
        alike[id(entry.setting.replicates)].append(place)
    folds = len({fold for _, fold in entries[0].setting.replicates})
    variance, freedom, spread, best = np.zeros((4, len(entries)))
    by_fold = np.zeros((len(entries), folds))
    for places in alike.values():
        replicates = entries[places[0]].setting.replicates
        scores = np.array([entries[place].scores for place in places])
        costs = np.clip(scores * metric.cost(1), -_LARGEST, _LARGEST)
        for draws in _draws(replicates):
            variance[places] += _variance_of_mean(_means(costs, draws))
            freedom[places] = max(draws)  # they come most first, so the fewest stays
        by_fold[places] = _means(costs, [fold or 0 for _, fold in replicates])
        spread[places], best[places] = costs.var(axis=1), costs.min(axis=1)
    return _Runs(variance, freedom, by_fold, spread, best)


def _draws(replicates: Sequence[Replicate]) -> list[tuple[int, ...]]:
    """For each kind of seed that varies by itself, which of its values each run has.

    Eight seeds by two row orders are not sixteen draws, but eight of one kind and two of another.
    """
    seeds = [dict(replicate.seeds) for replicate in replicates]
    kinds = set()
    for name in {name for each in seeds for name in each}:
        codes: dict[int | None, int] = {}
        kinds.add(tuple(codes.setdefault(each.get(name), len(codes)) for each in seeds))
    return sorted((kind for kind in kinds if any(kind)), key=lambda kind: (-max(kind), kind))


def _means(costs: Floats, groups: Sequence[int]) -> Floats:
    """(settings, groups) from (settings, runs)."""
    sizes = np.bincount(groups)
    in_order = costs[:, np.argsort(groups, kind="stable")]
    return np.add.reduceat(in_order, np.cumsum(sizes) - sizes, axis=1) / sizes


def _variance_of_mean(values: Floats) -> Floats:
    """Along the last axis; 0 for a single value."""
    return values.var(axis=-1) / max(values.shape[-1] - 1, 1)


def _at_every_place(rows: RowLuck, variances: list[float], runs: _Runs) -> Floats:
    """A setting that wasn't measured gets an error between its neighbours', by its score."""
    costs, errors = runs.by_fold.mean(axis=1), np.minimum(np.sqrt(variances), _LARGEST)
    ascending = np.argsort(costs[rows.places], kind="stable")  # convergence ranks otherwise
    found = np.interp(costs, costs[rows.places][ascending], errors[ascending])
    found[rows.places] = errors
    return np.square(found)


def _score_alike(runs: _Runs, rows: RowLuck | None) -> list[bool]:
    """For each setting after the first, whether luck can explain its gap to the first."""
    paired = runs.by_fold - runs.by_fold[0]
    # Being erratic earns no tie, unless the best run shows that the setting can win.
    leaders = np.sort(runs.spread[:_LEADERS])
    usual = max(runs.spread[0], leaders[(len(leaders) - 1) // 2])
    lead = np.maximum(runs.by_fold[0].mean() - runs.best, 0)
    allowed = _WILD * np.maximum(usual, np.square(lead))
    tamed = np.divide(allowed, runs.spread, out=np.ones(len(lead)), where=runs.spread > allowed)

    parts = [(runs.variance * tamed, runs.freedom), (runs.variance[0], runs.freedom[0])]
    if rows:
        parts.append((_at_every_place(rows, rows.gap, runs), rows.freedom))
    variance, freedom = _combined(parts)
    if (folds := paired.shape[1]) > 1:
        variance = np.maximum(variance, _variance_of_mean(paired) * tamed)
        freedom = freedom if rows else np.full(len(lead), folds - 1)
    return _within_luck(paired.mean(axis=1)[1:], variance[1:], freedom[1:])


def _converge_alike(winner: Entry, rivals: Sequence[Entry]) -> list[bool]:
    """Whether each rival converges neither clearly less often nor clearly later."""
    entries = [winner, *rivals]
    logs = [np.log1p(entry.converged) for entry in entries]
    hits, runs = np.array([(len(entry.converged), len(entry.runs)) for entry in entries], float).T
    pooled = (hits + hits[0]) / (runs + runs[0])
    variance = pooled * (1 - pooled) * (1 / runs + 1 / runs[0])
    rarer = hits[0] / runs[0] - hits / runs
    as_often = _within_luck(rarer[1:], variance[1:], np.full(len(rivals), math.inf))

    means, variances = np.array([(each.mean(), _variance_of_mean(each)) for each in logs]).T
    variance, freedom = _combined([(variances, hits - 1), (variances[0], hits[0] - 1)])
    as_soon = _within_luck((means - means[0])[1:], variance[1:], freedom[1:])
    return [often and soon for often, soon in zip(as_often, as_soon, strict=True)]


def _combined(parts: Sequence[tuple[Floats, Floats | int]]) -> tuple[Floats, Floats]:
    """The sum of independent variances, and its degrees of freedom by Welch and Satterthwaite."""
    total = np.sum(np.broadcast_arrays(*(variance for variance, _ in parts)), axis=0)
    scale = np.where(total > 0, total, 1)
    doubt = sum(np.square(variance / scale) / np.maximum(freedom, 1) for variance, freedom in parts)
    return total, 1 / np.where(total > 0, doubt, 1)


def _within_luck(gaps: Floats, variances: Floats, freedom: Floats) -> list[bool]:
    """One-sided t-tests. The winner was the luckiest of its rivals, so more of them widen it."""

    def passing(risk: float) -> NDArray[np.bool_]:
        return gaps <= t_quantile(1 - risk, freedom) * np.sqrt(variances)

    rivals = min(max(int(passing(MOST_RISK_EACH).sum()), 1), MOST_RIVALS)
    return passing(min(RISK / rivals, MOST_RISK_EACH)).tolist()


def t_quantile(share: float, freedom: Floats) -> Floats:
    """Student's t, by its series in 1 / freedom: importing SciPy would cost a second."""
    z = NormalDist().inv_cdf(share)
    terms = [
        z,
        (z**3 + z) / 4,
        (5 * z**5 + 16 * z**3 + 3 * z) / 96,
        (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384,
        (79 * z**9 + 776 * z**7 + 1482 * z**5 - 1920 * z**3 - 945 * z) / 92160,
    ]
    return np.polyval(terms[::-1], 1 / freedom).astype(np.float64)
