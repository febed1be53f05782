"""Grid and random search: one round, of every setting or of a scrambled Sobol sample."""

from sweeps.grid.axes import Choices
from sweeps.planning.settings import Setting
from sweeps.planning.space import Space
from sweeps.search.rounds import Round, Search
from sweeps.search.sobol import sobol

MOST_REPEATS = 2048  # in a row, after which a small space counts as used up


def search(space: Space, trials: int | None, seed: int) -> Search:
    yield Round(candidates(space, trials, seed))


def candidates(space: Space, trials: int | None, seed: int) -> list[Setting]:
    """Every setting, or up to `trials` distinct ones. Raising `trials` only adds to the end."""
    if trials is None:
        return space.settings()
    names = [name for name in space.swept if name in space.blocks[0]]
    blocks = Choices(tuple(range(len(space.blocks))))
    found: dict[str, Setting] = {}
    repeats = 0
    for *coordinates, last in sobol(len(names) + 1, seed):
        block, positions = blocks.at(last), dict(zip(names, coordinates, strict=True))
        point = {n: axis.at(positions.get(n, 0)) for n, axis in space.blocks[block].items()}
        setting = space.setting(block, point)
        repeats = repeats + 1 if setting.identity in found else 0
        found.setdefault(setting.identity, setting)
        if len(found) == trials or repeats > max(MOST_REPEATS, 4 * len(found)):
            break
    return list(found.values())
