"""Say what a leaderboard alone doesn't: ties, edges of ranges and unfinished learning."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gdbase.wording import counted
from gdengine.config import PARAMETERS
from sweeps.grid.axes import Interval
from sweeps.planning.settings import show
from sweeps.planning.space import Space
from sweeps.planning.trials import Curve
from sweeps.results.ranking import Entry, Metric

EDGE = 0.05  # the outer share of a continuous range that counts as its edge
STILL_FALLING = 0.002  # the relative drop in loss over the last fifth of the epochs


def advise(
    entries: Sequence[Entry], space: Space, metric: Metric, curves: Sequence[Curve]
) -> Iterator[str]:
    """`entries` are ranked; `curves` are the winner's val_loss, or loss if none is held out."""
    winner = entries[0]
    if winner.score is None:
        if winner.diverged:
            yield "Every run diverged. Try a smaller alpha."
        return
    if not winner.complete:
        yield "No setting finished on all its seeds and folds, so this winner is not reliable."
    baseline = space.basis.baseline.get(metric.name)
    if (
        baseline is not None
        and space.basis.rows > 1
        and metric.cost(winner.score) >= metric.cost(baseline)
    ):
        yield "The winner is no better than the baseline, which ignores the inputs."
    if ties := sum(entry.tied for entry in entries):
        others = "1 other setting is" if ties == 1 else f"{ties:,} other settings are"
        yield f"{others} within noise of the winner (marked ~)."
    if len(entries) > 1 and len(winner.runs) == 1 and "seed" not in winner.setting.inert:
        yield "One run per setting can't tell merit from luck. Add `seed: {from: 0, to: 4}`."
    if not 0 < ties == len(entries) - 1:  # if all are alike, the winner's place says nothing
        for name, value in winner.setting.values.items():
            if name != "epochs" and (edge := _edge(space, name, value)):
                yield f"{name}={show(value, 6)} is at the {edge} end of its range. Try beyond it."
    if _still_improving(entries, curves):
        epochs = counted(winner.setting.values["epochs"], "epoch")
        yield f"The winner was still improving after {epochs}. Try more."


def _still_improving(entries: Sequence[Entry], curves: Sequence[Curve]) -> bool:
    winner, values = entries[0], entries[0].setting.values
    ran_out = sum(run is not None and run.outcome == "completed" for run in winner.runs)
    if ran_out * 2 <= len(winner.runs) or not curves:
        return False
    others = (entry.setting.values for entry in entries)
    longer = (other for other in others if other["epochs"] > values["epochs"])
    if any(other | {"epochs": 0} == values | {"epochs": 0} for other in longer):
        return False  # more epochs were tried, and lost
    return bool(np.median([*map(_drop, curves)]) > STILL_FALLING)


def _edge(space: Space, name: str, value: Any) -> str | None:
    parameter = PARAMETERS[name]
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
