"""A leaderboard as arrays with one item for each setting, in the order of its entries."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sweeps.planning.settings import show
from sweeps.report.scales import Floats, number
from sweeps.results.ranking import Leaderboard, Metric

Indices = NDArray[np.intp]

NO_EFFECT = "n/a"  # stands for the value of a key that a setting doesn't use


def spelled(value: Any, digits: int = 3) -> str:
    """A hyperparameter's value, short enough for a label."""
    return number(value, digits) if isinstance(value, float) else show(value)


@dataclass(frozen=True)
class Factor:
    """An axis: its values in order, and which of them each setting has."""

    name: str
    levels: list[Any]
    codes: Indices

    def bins(self, most: int) -> Indices:
        """Sort the levels into at most `most` bins of neighbours, and give each level's bin."""
        count = len(self.levels)
        return np.arange(count) * min(most, count) // count

    def label(self, level: int) -> str:
        value = self.levels[level]
        neighbours = self.levels[max(level - 1, 0) : level + 2]
        distinct = len({spelled(other) for other in neighbours}) == len(neighbours)
        return spelled(value, 3 if distinct or len(self.levels) > 100 else 6)


@dataclass(frozen=True)
class Study:
    board: Leaderboard
    metric: Metric  # what is drawn
    baseline: float | None
    factors: list[Factor]  # the axes with more than one value
    costs: Floats  # the score, turned so that lower is better; infinite unless all runs have one
    diverged: NDArray[np.bool_]  # whether any run did
    ceiling: float  # the worst cost worth telling apart

    @property
    def scored(self) -> NDArray[np.bool_]:
        return np.isfinite(self.costs)

    def scores(self, costs: Any) -> Any:
        return self.metric.cost(costs)  # turning is its own inverse

    def best_by(self, groups: Indices, count: int) -> Floats:
        """The lowest cost in each group; infinite where no setting has one."""
        best = np.full(count, np.inf)
        np.minimum.at(best, groups, self.costs)
        return best


def study(board: Leaderboard) -> Study:
    """Of the score."""
    scores = [entry.score if entry.complete else None for entry in board.entries]
    return _study(board, board.metric, scores, board.baseline)


def convergence_studies(board: Leaderboard) -> list[Study]:
    """Of how often settings converge, and of how soon."""
    entries = board.entries
    shares = [None if e.missing else len(e.converged) / len(e.runs) for e in entries]
    epochs = [None if e.missing else e.median_epochs for e in entries]
    often = _study(board, Metric("share converged", higher_is_better=True), shares, None)
    soon = _study(board, Metric("median epochs", higher_is_better=False), epochs, None)
    return [
        replace(each, ceiling=each.costs[each.scored].max(initial=-1)) for each in (often, soon)
    ]


def _study(
    board: Leaderboard, metric: Metric, scores: list[float | None], baseline: float | None
) -> Study:
    costs = np.nan_to_num(np.array(scores, np.float64) * metric.cost(1), nan=np.inf)
    diverged = np.array([not e.complete and e.diverged > 0 for e in board.entries], bool)
    factors = [factor for name in board.axes if len((factor := _factor(board, name)).levels) > 1]
    ceiling = _ceiling(costs[np.isfinite(costs)], baseline and metric.cost(baseline))
    return Study(board, metric, baseline, factors, costs, diverged, ceiling)


def _factor(board: Leaderboard, name: str) -> Factor:
    values = [entry.setting.values.get(name, NO_EFFECT) for entry in board.entries]
    distinct = set(values)
    numbers = {value for value in distinct if isinstance(value, int | float)}
    levels = sorted(numbers) + sorted(distinct - numbers, key=_place)
    codes = {value: code for code, value in enumerate(levels)}
    return Factor(name, levels, np.array([codes[value] for value in values], np.intp))


def _place(value: Any) -> tuple[Any, ...]:
    """Layers by size, then words."""
    if isinstance(value, tuple):
        return 0, sum(value), value
    return 1, value == NO_EFFECT, str(value)


def _ceiling(costs: Floats, baseline: float | None) -> float:
    """A setting on the brink of diverging must not flatten all the others into one line."""
    if not len(costs):
        return np.inf
    best, median = costs.min(), np.sort(costs)[(len(costs) - 1) // 2]
    reach = 1.25 * (baseline - best) if baseline is not None and baseline > best else 0.0
    return float(min(costs.max(), best + (reach or 4 * (median - best) or np.inf)))
