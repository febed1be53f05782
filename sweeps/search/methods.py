"""The search methods, by name. To add one, write its module and list it here."""

from collections.abc import Callable
from importlib.util import find_spec
from typing import Literal, NamedTuple

from gdbase.errors import InputError
from gdbase.wording import nearest, shown
from sweeps.grid.axes import MAX_RUNS
from sweeps.grid.spec import SearchSpec
from sweeps.planning.space import Space
from sweeps.search import halving, sampling, tpe
from sweeps.search.rounds import Search


class Method(NamedTuple):
    search: Callable[[Space, int | None, int], Search]  # from the space, trials and seed
    trials: Literal["required", "optional", "refused"]
    varies: tuple[str, ...] = ()  # keys that it changes by itself
    like: str | None = None  # a method of about the same cost that is quicker to plan
    most_trials: int = MAX_RUNS
    slow: bool = False  # to replay, so that its summary run keeps the settings that it chose
    batch: int | None = None  # the most settings in a round
    seconds: Callable[[int, int], float] = lambda trials, axes: 0.0  # that choosing them takes
    needs: str | None = None  # an optional package


METHODS = {
    "grid": Method(sampling.search, "refused"),
    "random": Method(sampling.search, "required"),
    "halving": Method(halving.search, "optional", varies=("epochs",)),
    "tpe": Method(
        tpe.search,
        "required",
        like="random",
        most_trials=tpe.MAX_TRIALS,
        slow=True,
        batch=tpe.BATCH,
        seconds=tpe.seconds,
        needs="optuna",
    ),
}


def check_search(search: SearchSpec) -> None:
    name, trials = search.method, search.trials
    if name not in METHODS:
        message = f"there is no method {shown(name)}. {nearest(name, METHODS)}"
        raise InputError(message, key=("search", "method"))
    method, key = METHODS[name], ("search", "trials")
    if method.trials == "required" and trials is None:
        raise InputError(f"{name} needs `trials`, such as `trials: 200`.", key=key)
    if method.trials == "refused" and trials is not None:
        message = f"method {name} trains every point. Remove trials, or add `method: random`."
        raise InputError(message, key=key)
    if trials and trials > method.most_trials:
        message = f"is past {name}'s limit of {method.most_trials:,}. Lower it, or use halving."
        raise InputError(message, key=key)
    if method.needs and not find_spec(method.needs):
        message = f"{name} needs another package. Install it with `pip install {method.needs}`."
        raise InputError(message, key=("search", "method"))
