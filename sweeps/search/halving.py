"""Successive halving: train every setting a little, and the better half twice as long."""

import math

from sweeps.planning.space import Space
from sweeps.search.rounds import Round, Search
from sweeps.search.sampling import candidates

# Each rung trains to `epochs` divided by this. In all that is 3/16 of the full grid's epochs.
RUNGS = (16, 8, 4, 2, 1)


def search(space: Space, trials: int | None, seed: int) -> Search:
    alive = candidates(space, trials, seed)
    for divisor in RUNGS:
        shortened = []
        for setting in alive:
            epochs = setting.values["epochs"]
            shortened.append(
                space.varied(setting, {"epochs": max(epochs // divisor, min(epochs, 1))})
            )
        costs = yield Round(shortened, continued=divisor > 1)
        # Diverged settings leave before the cut, so it falls where it would have without them.
        scored = [pair for pair in zip(costs, alive, strict=True) if pair[0] is not None]
        scored.sort(key=lambda pair: (pair[0], pair[1].identity))
        alive = [setting for _, setting in scored[: math.ceil(len(scored) / 2)]]
