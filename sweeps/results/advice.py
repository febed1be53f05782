"""Say what a leaderboard alone doesn't: what it can tell apart, and what to try next."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from gdbase.wording import counted, shown
from sweeps.grid.axes import HYPERPARAMETERS, SEEDS, Interval
from sweeps.model.model import Evaluation
from sweeps.planning.settings import show
from sweeps.planning.space import Space
from sweeps.planning.trials import Curve
from sweeps.results.ranking import Entry, Metric

EDGE = 0.05  # the outer share of a continuous range that counts as its edge
NEAR_EDGE = 1 / 3  # the outer share of an axis's values, which must hold all that tie
MANY_TIES = 10
STILL_FALLING = 0.002  # the relative drop in loss over the last fifth of the epochs


def advise(
    entries: Sequence[Entry],
    space: Space,
    metric: Metric,
    curves: Sequence[Curve],
    rows_counted: bool,
    tried: Callable[[str], Sequence[Entry]] = lambda name: (),
) -> Iterator[str]:
    """`entries` are ranked and compared; `rows_counted` says whether the rows' luck was known.

    `curves` are the winner's val_loss, or its loss if nothing is held out. `tried` gives the
    settings that other grids have stored, and that differ from the winner in one key alone.
    """
    winner = entries[0]
    if winner.score is None:
        if winner.diverged:
            yield "Every run diverged. Try a smaller alpha."
        return
    if winner.cost(metric) is None:
        yield "No setting finished on all its seeds and folds, so this winner is not reliable."
        return
    converging = metric.by_convergence and bool(winner.converged)
    if metric.tolerance and not any(entry.converged for entry in entries):
        ranking = f", so settings are ranked by {metric.name}" * metric.by_convergence
        yield f"No run reached `tolerance`{ranking}. Raise it, or try more epochs."
    baseline = space.basis.baseline.get(metric.name)
    if (
        baseline is not None
        and space.basis.rows > 1
        and not converging
        and metric.cost(winner.score) >= metric.cost(baseline)
    ):
        yield "The winner is no better than the baseline, which ignores the inputs."
    yield from _told_apart(entries, space, metric, rows_counted)
    group = [winner, *(entry for entry in entries if entry.tied)]
    for name, value in winner.setting.values.items():
        edge = name not in ("epochs", "tolerance") and _edge(space, name, value)
        if edge and _gathers_at(edge, name, group, entries):
            remedy = _beyond(winner, name, edge, tried(name), metric) or "Try beyond it."
            yield f"{name}={show(value, 6)} is at the {edge} end of its range. {remedy}"
    if not converging and _still_improving(entries, curves):
        epochs = counted(winner.setting.values["epochs"], "epoch")
        remedy = _beyond(winner, "epochs", "upper", tried("epochs"), metric) or "Try more."
        yield f"The winner was still improving after {epochs}. {remedy}"


def _beyond(winner: Entry, name: str, edge: str, tried: Sequence[Entry], metric: Metric) -> str:
    """Say what the store knows of values past an edge, if anything."""

    def reach(entry: Entry) -> float:
        return (_size(entry.setting.values.get(name)) or 0) * (1 if edge == "upper" else -1)

    def cost(entry: Entry) -> float:
        return math.inf if (known := entry.cost(metric)) is None else known

    past = [entry for entry in tried if reach(entry) > reach(winner)]
    if not past:
        return ""
    best = min(past, key=lambda entry: (cost(entry), reach(entry)))
    held = f"The store holds {best.setting.label([name])}, which"
    if cost(best) < cost(winner):
        return f"{held} does better: add it to the grid."
    return f"{held} {'diverges' if best.diverged else 'does no better'}."


def never_predicted(seen: Evaluation) -> Iterator[str]:
    if len(never := np.setdiff1d(seen.actual, seen.predicted)):
        yield (
            f"The model never predicts {shown(seen.classes[never[0]])}. Try "
            "`class_weight: balanced`, or use `sweep predict --probabilities`."
        )


def _told_apart(
    entries: Sequence[Entry], space: Space, metric: Metric, rows_counted: bool
) -> Iterator[str]:
    """Which settings are worse than the winner, allowing for which kinds of luck."""
    winner, basis = entries[0], space.basis
    rivals = [entry for entry in entries[1:] if entry.cost(metric) is not None]
    drawn = [dict(replicate.seeds) for replicate in winner.setting.replicates]
    draws = {name: len({each[name] for each in drawn}) for name in SEEDS if name in drawn[0]}
    converging = metric.by_convergence and bool(winner.converged)
    held_out = basis.held_out and not converging
    kinds = {
        "seeds": draws.get("seed", 0) > 1,
        "row orders": draws.get("shuffle_seed", 0) > 1,
        "held-out rows": held_out and (rows_counted or basis.folds > 1),
    }
    luck = _all_of([kind for kind, is_counted in kinds.items() if is_counted])
    allowing = luck and f", allowing for the luck of {luck}"
    if tied := [rank for rank, entry in enumerate(rivals, 2) if entry.tied]:
        worse = len(rivals) - len(tied)
        rest = f" The other {worse:,} are worse." if worse > 1 else " The other is worse." * worse
        others = counted(len(tied), "setting")
        yield f"{others} can't be told from the winner (marked ~){allowing}.{rest}"
        if tied[-1] > len(tied) + 1:
            steady = next(rank for rank, entry in enumerate(rivals, 2) if not entry.tied)
            yield f"Rank {steady} has no ~ though rank {tied[-1]} has: it trails more steadily."
        if kinds["held-out rows"] and basis.folds == 1 and len(tied) >= MANY_TIES:
            yield "`folds: 5` would score every row, and so tell more settings apart."
    elif rivals and (luck or not draws):
        finished = " that finished" * (len(rivals) < len(entries) - 1)
        how = "converges less often or later" if converging else "is worse"
        yield f"The winner is clear: every other setting{finished} {how}{allowing}."
    if rivals and draws and max(draws.values()) == 1:
        yield "One seed can't tell merit from luck. Add `seed: {from: 0, to: 4}`."
    elif rivals and draws.get("shuffle_seed") == 1:
        yield "All runs share one row order, so its luck is not counted and may pick the winner."
    if held_out and not kinds["held-out rows"]:
        yield (
            "The luck of the held-out rows is not counted: that takes the table as it was, with "
            "at least two held-out rows, groups or times, and runs that were not pruned."
        )


def _all_of(words: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def _still_improving(entries: Sequence[Entry], curves: Sequence[Curve]) -> bool:
    winner, values = entries[0], entries[0].setting.values
    ran_out = sum(run is not None and run.outcome == "completed" for run in winner.runs)
    if ran_out * 2 <= len(winner.runs) or not curves:
        return False
    # More epochs were tried and lost, or fewer did as well.
    against = (
        e.setting.values for e in entries if e.tied or e.setting.values["epochs"] > values["epochs"]
    )
    if any(other | {"epochs": 0} == values | {"epochs": 0} for other in against):
        return False
    return bool(np.median([*map(_drop, curves)]) > STILL_FALLING)


def _gathers_at(edge: str, name: str, group: Sequence[Entry], entries: Sequence[Entry]) -> bool:
    """Whether all of `group` lie near that edge. If one that ties doesn't, the best may not."""
    sizes = {_size(entry.setting.values.get(name)) for entry in entries}
    tried = sorted((size for size in sizes if size is not None), reverse=edge == "upper")
    near = set(tried[: max(round(len(tried) * NEAR_EDGE), 1)])
    values = (entry.setting.values for entry in group)
    return all(_size(each[name]) in near for each in values if name in each)


def _edge(space: Space, name: str, value: Any) -> str | None:
    parameter = HYPERPARAMETERS[name]
    axes = [block[name] for block in space.blocks if name in block]
    number = _size(value)
    sizes = {_size(value) for axis in axes for value in axis.values}
    numbers = [size for size in sizes if size is not None]
    intervals = [axis for axis in axes if isinstance(axis, Interval)]
    if number is None or (len(numbers) < 3 and not intervals):
        return None
    for edge, pick, inside, limit in (
        ("lower", min, EDGE, parameter.low),
        ("upper", max, 1 - EDGE, parameter.high),
    ):
        end = pick(numbers)
        reach = [_size(axis.at(inside)) or 0 for axis in intervals if end in (axis.low, axis.high)]
        open_ended = end not in (limit, 0) and not (edge == "upper" and None in sizes)
        if open_ended and pick(number, *reach or [end]) == number:
            return edge
    return None


def _size(value: Any) -> float | None:
    """A value's place on its axis; None for a word, such as `full`, that lies beyond numbers."""
    if isinstance(value, tuple):
        return sum(value)
    return value if type(value) in (int, float) else None


def _drop(curve: Curve) -> float:
    """By what share the best of the last fifth undercuts the best before it."""
    late = curve.steps > 0.8 * curve.steps[-1]
    if not late.any() or not (before := curve.values[~late].min()):
        return 0.0
    return float(1 - curve.values[late].min() / before)
