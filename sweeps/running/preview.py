"""What `sweep plan` shows: a sweep's size and cost, found without training."""

import math
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from sweeps.execution.cores import local_cores
from sweeps.execution.estimate import START_SECONDS, training_seconds
from sweeps.execution.packs import make_packs
from sweeps.planning.settings import Setting, new_epochs
from sweeps.running.budget import Budget, budget, storing_seconds
from sweeps.running.sweep import Sweep
from sweeps.search.methods import METHODS

_ANY_CORES = 100_000
_ROUND_SECONDS = 0.01  # in which no core trains


class Preview(NamedTuple):
    settings: int
    runs: int
    epochs: int  # at most: runs may stop early
    cost: Budget  # its seconds are of the whole command
    usable_cores: int  # more would not make it quicker


def preview(sweep: Sweep, workers: int | None) -> Preview:
    """Play the search through as if every setting scored the same."""
    method = METHODS[sweep.grid.spec.search.method]
    search = sweep.search(method.like)
    settings: dict[str, Setting] = {}
    with suppress(StopIteration), sweep.grid.document.locating():
        round_ = next(search)
        while True:
            settings |= {setting.identity: setting for setting in round_.settings}
            round_ = search.send([0.0] * len(round_.settings))
    trials = [s.trial(index) for s in settings.values() for index in range(len(s.keys))]
    added = zip(settings.values(), new_epochs(settings.values()), strict=True)
    cores = workers or local_cores()
    # A search that waits for each batch's scores can't train more at once.
    size = (method.batch or len(settings)) * -(-len(trials) // len(settings))
    rounds = [
        make_packs(sweep.dataset, trials[first : first + size], cores)
        for first in range(0, len(trials), size)
    ]
    cost = budget(sweep.dataset, [*chain(*rounds)], cores, sweep.curve_points)

    def training(cores: int) -> float:
        times = (training_seconds(packs, cores) for packs in rounds)
        return sum(times) + _ROUND_SECONDS * (len(rounds) - 1)

    storing = storing_seconds(sweep.dataset, trials, sweep.curve_points)
    choosing = method.seconds(len(settings), len(sweep.axes))
    # The driver stores while the workers train, on the same cores.
    seconds = START_SECONDS + choosing + max(storing, training(cores) + storing / cores)
    return Preview(
        settings=len(settings),
        runs=len(trials),
        epochs=sum(epochs * len(setting.keys) for setting, epochs in added),
        cost=cost._replace(seconds=seconds),
        usable_cores=math.ceil(training(1) / max(training(_ANY_CORES), storing)),
    )
