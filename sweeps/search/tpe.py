"""Optuna's tree-structured Parzen estimator, asked for a batch of settings at a time."""

import math
import warnings
from typing import TYPE_CHECKING, Any

from sweeps.grid.axes import Axis, Interval
from sweeps.planning.settings import Setting
from sweeps.planning.space import Space
from sweeps.search.rounds import Round, Search

if TYPE_CHECKING:
    from optuna import Study, Trial

# Settings to a round: with their seeds, enough to fill vector lanes. A constant, because the
# search must not depend on the machine or the worker count.
BATCH = 16
MAX_TRIALS = 10_000  # each proposal costs time in proportion to those before it


def search(space: Space, trials: int | None, seed: int) -> Search:
    assert trials is not None
    study = _study(seed)
    for done in range(0, trials, BATCH):
        asked = [study.ask() for _ in range(min(BATCH, trials - done))]
        costs = yield Round([_propose(space, trial) for trial in asked])
        for trial, cost in zip(asked, costs, strict=True):
            # The sampler uses ranks alone, so infinity only says "not here".
            study.tell(trial, math.inf if cost is None else cost)


def seconds(trials: int, axes: int) -> float:
    """Roughly what Optuna takes to load, and to propose this many settings."""
    return 0.2 + trials * (1 + axes) * (3e-4 + 6e-7 * trials)


def _study(seed: int) -> Study:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
        sampler = optuna.samplers.TPESampler(
            seed=seed, n_startup_trials=BATCH, multivariate=True, group=True, constant_liar=True
        )
    return optuna.create_study(sampler=sampler)


def _propose(space: Space, trial: Trial) -> Setting:
    block = trial.suggest_categorical("block", range(len(space.blocks)))
    assert isinstance(block, int)
    axes = space.blocks[block]
    return space.setting(block, {n: _suggest(trial, f"{block}.{n}", axes[n]) for n in axes})


def _suggest(trial: Trial, name: str, axis: Axis) -> Any:
    if isinstance(axis, Interval):
        return axis.at(trial.suggest_float(name, 0, 1))
    values = axis.values
    if len(values) == 1:
        return values[0]
    if all(type(value) in (int, float) for value in values):
        return sorted(values)[trial.suggest_int(name, 0, len(values) - 1)]
    index = trial.suggest_categorical(name, range(len(values)))
    assert isinstance(index, int)
    return values[index]
