"""What `sweep plan` shows: a sweep's size and cost, found without training."""

from contextlib import suppress
from typing import NamedTuple

from sweeps.planning.settings import Setting, new_epochs
from sweeps.running.budget import Budget, budget
from sweeps.running.sweep import Sweep
from sweeps.search.methods import METHODS


class Preview(NamedTuple):
    settings: int
    runs: int
    epochs: int  # at most: runs may stop early
    cost: Budget


def preview(sweep: Sweep, workers: int | None) -> Preview:
    """Play the search through as if every setting scored the same."""
    search = sweep.search(METHODS[sweep.grid.spec.search.method].like)
    settings: dict[str, Setting] = {}
    with suppress(StopIteration), sweep.grid.document.locating():
        round_ = next(search)
        while True:
            settings |= {setting.identity: setting for setting in round_.settings}
            round_ = search.send([0.0] * len(round_.settings))
    trials = [s.trial(index) for s in settings.values() for index in range(len(s.keys))]
    added = zip(settings.values(), new_epochs(settings.values()), strict=True)
    return Preview(
        settings=len(settings),
        runs=len(trials),
        epochs=sum(epochs * len(setting.keys) for setting, epochs in added),
        cost=budget(sweep.dataset, trials, workers, sweep.curve_points),
    )
