"""The search methods, by name. To add one, write its module and list it here."""

from collections.abc import Callable
from typing import Literal, NamedTuple

from sweeps.planning.space import Space
from sweeps.search import halving, sampling, tpe
from sweeps.search.rounds import Search


class Method(NamedTuple):
    search: Callable[[Space, int | None, int], Search]  # from the space, trials and seed
    trials: Literal["required", "optional", "refused"]
    varies: tuple[str, ...] = ()  # keys that it changes by itself
    like: str | None = None  # a method of about the same cost that is quicker to plan


METHODS = {
    "grid": Method(sampling.search, "refused"),
    "random": Method(sampling.search, "required"),
    "halving": Method(halving.search, "optional", varies=("epochs",)),
    "tpe": Method(tpe.search, "required", like="random"),
}
