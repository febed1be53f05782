"""Rank settings by their mean score over seeds and folds, or by how they converge."""

import math
import statistics
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from gdbase.errors import InputError
from gdbase.wording import either, shown
from sweeps.grid.axes import Block
from sweeps.planning.settings import Basis, Replicate, Setting
from sweeps.table.scores import SCORES

CONVERGENCE = "convergence"
_EPOCHS = "epochs_run"


class Scored(Protocol):
    """What ranking needs of a stored run."""

    @property
    def run_id(self) -> str: ...
    @property
    def outcome(self) -> str: ...
    @property
    def metrics(self) -> Mapping[str, float]: ...


class Metric(NamedTuple):
    """What orders settings."""

    name: str  # of the score, as in MLflow: val_rmse
    higher_is_better: bool
    tolerance: bool = False  # whether runs can converge
    by_convergence: bool = False  # if so, the score only breaks ties

    @property
    def rank_by(self) -> str:
        return CONVERGENCE if self.by_convergence else self.name

    @property
    def test_name(self) -> str:
        """The same score's name on the test rows."""
        return f"test_{self.name.partition('_')[2]}"

    @property
    def needs(self) -> list[str]:
        """The metrics to read of each run."""
        return [self.name, _EPOCHS] if self.tolerance else [self.name]

    def cost(self, score: float) -> float:
        """The score, turned so that lower is better."""
        return -score if self.higher_is_better else score


@dataclass(slots=True)
class Entry:
    """One setting's line on the leaderboard. `uncertainty.compare` sets `error` and `tied`."""

    setting: Setting
    runs: list[Scored | None]  # one for each of the setting's replicates; None if missing
    scores: list[float]  # of the runs that have one
    score: float | None  # their mean
    error: float | None = None  # its standard error, if anything shows it
    tied: bool = False  # it can't be told from the winner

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
    def converged(self) -> list[float]:
        """The epochs of each run that reached `tolerance`."""
        return [run.metrics[_EPOCHS] for run in self.runs if run and run.outcome == "converged"]

    @property
    def median_epochs(self) -> float | None:
        """Of the runs that converged."""
        return statistics.median(epochs) if (epochs := self.converged) else None

    def convergence(self, metric: Metric) -> dict[str, float | None]:
        """What JSON and CSV add under `tolerance`."""
        if not metric.tolerance:
            return {}
        return {"converged": len(self.converged), "median_epochs": self.median_epochs}

    def cost(self, metric: Metric) -> float | None:
        """One number that orders settings, lowest first; None for one that is out of the race."""
        if (
            metric.by_convergence
            and not self.missing
            and (epochs := self.median_epochs) is not None
        ):
            # One more run in a million that converges outweighs any number of epochs.
            return epochs - 1e14 * len(self.converged) / len(self.runs)
        return metric.cost(self.score) if self.complete and self.score is not None else None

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


class Blended(NamedTuple):
    """What a leaderboard shows of the sweep's blend."""

    score: float | None  # on held-out rows; None if some piece of them can't give it
    networks: int
    shares: Mapping[str, float]  # by the identity of a setting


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
    test_scores: dict[str, float]  # of the sweep's model, such as test_rmse
    test_baseline: float | None = None  # the baseline on those same rows
    blend: Blended | None = None  # if that is the sweep's model

    @property
    def test_name(self) -> str:
        return self.metric.test_name

    @property
    def winner(self) -> Entry | None:
        """None if no run has a score."""
        return self.entries[0] if self.entries and self.entries[0].scores else None


def choose_metric(rank_by: str | None, basis: Basis, blocks: Iterable[Block] = ()) -> Metric:
    """The baseline has just those scores that can be computed on every fold."""
    axes = (block.axes["tolerance"] for block in blocks if "tolerance" in block.axes)
    tolerance = any(value is not None for axis in axes for value in axis.values)
    prefix = "val_" if basis.held_out else "train_"
    name = prefix + ("rmse" if basis.task == "regression" else "log_loss")
    by_convergence = rank_by == CONVERGENCE if rank_by else tolerance and not basis.held_out
    if by_convergence and not tolerance:
        message = "no run can converge without a loss to reach. Add `tolerance` to the grid."
        raise InputError(message, key=("rank_by",))
    if rank_by and not by_convergence:
        name = rank_by
    if name not in basis.baseline:
        known = either([*basis.baseline, *[CONVERGENCE] * tolerance])
        raise InputError(f"these rows give no {shown(name)}. Use {known}.", key=("rank_by",))
    higher_is_better = SCORES[name.removeprefix(prefix)].higher_is_better
    return Metric(name, higher_is_better, tolerance, by_convergence)


def score(setting: Setting, stored: Mapping[str, Scored], metric: Metric) -> Entry:
    runs = [stored.get(key) for key in setting.keys]
    scores = [run.metrics[metric.name] for run in runs if run and metric.name in run.metrics]
    mean = math.fsum(scores) / len(scores) if scores else None  # fsum: the same in any order
    return Entry(setting, runs, scores, mean)


def rank(entries: Iterable[Entry], metric: Metric) -> list[Entry]:
    """Best first, and those out of the race last. Exact ties go to the cheaper setting."""

    def order(entry: Entry) -> tuple[object, ...]:
        values, cost = entry.setting.values, entry.cost(metric)
        by_score = math.inf if entry.score is None else metric.cost(entry.score)
        cheapness = sum(values.get("hidden", ())), values["epochs"]
        return math.inf if cost is None else cost, by_score, cheapness, entry.setting.identity

    return sorted(entries, key=order)
