"""Rank settings by their mean score over seeds and folds."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gdbase.errors import InputError
from gdbase.wording import either, shown
from sweeps.planning.settings import Basis, Replicate, Setting
from sweeps.table.scores import SCORES
from sweeps.tracking.store import Stored


class Metric(NamedTuple):
    """The score that orders settings."""

    name: str  # as in MLflow: val_rmse
    higher_is_better: bool

    def cost(self, score: float) -> float:
        """The score, turned so that lower is better."""
        return -score if self.higher_is_better else score


@dataclass(slots=True)
class Entry:
    """One setting's line on the leaderboard."""

    setting: Setting
    runs: list[Stored | None]  # one for each of the setting's replicates; None if missing
    scores: list[float]  # of the runs that have one
    score: float | None  # their mean
    tied: bool = False  # within noise of the winner

    @property
    def complete(self) -> bool:
        return len(self.scores) == len(self.runs)

    @property
    def missing(self) -> int:
        return self.runs.count(None)

    @property
    def diverged(self) -> int:
        return sum(run is not None and run.outcome == "diverged" for run in self.runs)

    @property
    def error(self) -> float | None:
        """The standard error of the mean; None for fewer than two scores."""
        return math.sqrt(_variance_of_mean(self.scores)) if len(self.scores) > 1 else None

    def best_run(self, metric: Metric) -> tuple[str, Replicate] | None:
        """The id and replicate of the run with the best score, if any has one."""
        scored = [
            (metric.cost(run.metrics[metric.name]), replicate, run.run_id)
            for run, replicate in zip(self.runs, self.setting.replicates, strict=True)
            if run and metric.name in run.metrics
        ]
        if not scored:
            return None
        _, replicate, run_id = min(scored)
        return run_id, replicate


class Step(NamedTuple):
    """How a search stood after a setting was scored."""

    epochs: int  # budgeted so far, summed over runs
    best: float


@dataclass(frozen=True)
class Leaderboard:
    experiment: str
    method: str  # of the search
    metric: Metric
    axes: tuple[str, ...]  # the swept keys, without the seeds
    entries: list[Entry]  # best first
    baseline: float | None  # the score of predicting the mean, or the class shares
    progress: list[Step]  # each improvement in the order searched, then the end
    notes: list[str]  # sentences that qualify the result
    test_scores: dict[str, float]  # of the winner's model, such as test_rmse

    @property
    def winner(self) -> Entry | None:
        """None if no run has a score."""
        return self.entries[0] if self.entries and self.entries[0].scores else None


def choose_metric(rank_by: str | None, basis: Basis) -> Metric:
    """The baseline has just those scores that can be computed on every fold."""
    prefix = "val_" if basis.held_out else "train_"
    name = rank_by or prefix + ("rmse" if basis.task == "regression" else "log_loss")
    if name not in basis.baseline:
        known = either(basis.baseline)
        raise InputError(f"these rows give no {shown(name)}. Use {known}.", key=("rank_by",))
    return Metric(name, SCORES[name.removeprefix(prefix)].higher_is_better)


def score(setting: Setting, stored: Mapping[str, Stored], metric: Metric) -> Entry:
    runs = [stored.get(key) for key in setting.keys]
    scores = [run.metrics[metric.name] for run in runs if run and metric.name in run.metrics]
    return Entry(setting, runs, scores, _mean(scores) if scores else None)


def order(entry: Entry, metric: Metric) -> tuple[object, ...]:
    """Sort key: complete settings first, then by score; exact ties go to the cheaper setting."""
    values = entry.setting.values
    cost = math.inf if entry.score is None else metric.cost(entry.score)
    size = sum(values.get("hidden", ()))
    return not entry.complete, cost, size, values["epochs"], entry.setting.identity


def rank(entries: Iterable[Entry], metric: Metric) -> list[Entry]:
    """Sort entries best first, and mark those that can't be told from the winner."""
    ranked = sorted(entries, key=lambda entry: order(entry, metric))
    for entry in ranked[1:]:
        if not entry.complete:
            break
        entry.tied = entry.score == ranked[0].score or _within_noise(entry, ranked[0])
    return ranked


def _within_noise(entry: Entry, winner: Entry) -> bool:
    """Whether a two-sided t-test at 5% fails to separate two complete settings."""
    if winner.setting.replicates[-1].fold:
        # Both saw the same folds, and a hard fold is hard for both: compare fold by fold.
        best = _by_fold(winner)
        gaps = [a - b for a, b in zip(_by_fold(entry), best, strict=True)]
        gap, variance, freedom = _mean(gaps), _variance_of_mean(gaps), len(gaps) - 1
    else:
        best = winner.scores
        gap = _mean(entry.scores) - _mean(best)
        variance = _variance_of_mean(entry.scores) + _variance_of_mean(best)
        freedom = len(entry.scores) + len(best) - 2
    # A setting whose runs are all over the place is not the winner's equal on that account.
    variance = min(variance, 10 * _variance_of_mean(best))
    return freedom > 0 and abs(gap) <= _t_quantile(freedom) * math.sqrt(variance)


def _by_fold(entry: Entry) -> list[float]:
    folds = defaultdict(list)
    for replicate, value in zip(entry.setting.replicates, entry.scores, strict=True):
        folds[replicate.fold].append(value)
    return [_mean(values) for values in folds.values()]


def _mean(values: Sequence[float]) -> float:
    return math.fsum(values) / len(values)  # fsum: the same in any order


def _variance_of_mean(values: Sequence[float]) -> float:
    count, mean = len(values), _mean(values)
    squares = sum((value - mean) * (value - mean) for value in values)
    return squares / (count * (count - 1)) if count > 1 else 0.0


def _t_quantile(freedom: int) -> float:
    """Student's t at 97.5%, by its series in 1/freedom: importing SciPy would cost a second."""
    if freedom == 1:
        return 12.706
    return 1.96 + 2.372 / freedom + 2.822 / freedom**2 + 2.556 / freedom**3 + 2.1 / freedom**4
