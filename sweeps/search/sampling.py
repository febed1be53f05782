"""Grid and random search: one round, of every setting or of a scrambled Sobol sample."""

from sweeps.grid.axes import Choices
from sweeps.planning.settings import Setting
from sweeps.planning.space import Space
from sweeps.search.rounds import Round, Search

DRAW = 256  # points at a time; Sobol's balance holds for powers of two
MAX_FRUITLESS_DRAWS = 8


def search(space: Space, trials: int | None, seed: int) -> Search:
    yield Round(candidates(space, trials, seed))


def candidates(space: Space, trials: int | None, seed: int) -> list[Setting]:
    """Every setting, or up to `trials` distinct ones. Raising `trials` only adds to the end."""
    if trials is None:
        return space.settings()
    from scipy.stats.qmc import Sobol

    names = [name for name in space.swept if name in space.blocks[0]]
    blocks = Choices(tuple(range(len(space.blocks))))
    sobol = Sobol(len(names) + 1, rng=seed)
    found: dict[str, Setting] = {}
    fruitless = 0
    while len(found) < trials and fruitless < MAX_FRUITLESS_DRAWS:
        before = len(found)
        for *coordinates, last in sobol.random(DRAW).tolist():
            block, positions = blocks.at(last), dict(zip(names, coordinates, strict=True))
            point = {n: axis.at(positions.get(n, 0)) for n, axis in space.blocks[block].items()}
            setting = space.setting(block, point)
            found.setdefault(setting.identity, setting)
        fruitless = fruitless + 1 if len(found) == before else 0
    return list(found.values())[:trials]
