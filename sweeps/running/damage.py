"""Notice damage to a run's files, so that they are never used and the run trains again.

Reading commands change nothing in the store. They leave the run's id in the cache, for the next
sweep to find.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from gdbase.errors import DamagedError, InputError
from gdengine.cache import cache_folder
from sweeps.model.files import WEIGHTS_PATH
from sweeps.model.model import Model
from sweeps.tracking.store import Store


class DamagedRunError(InputError):
    def __init__(self, run_id: str, cause: Exception) -> None:
        super().__init__(
            f"Run {run_id} has a damaged file. Make it again with `sweep run`. ({cause})"
        )
        self.run_id = run_id


class PrunedError(InputError):
    """Weights are needed that `sweep prune` has freed."""

    def __init__(self, run_ids: set[str]) -> None:
        super().__init__("The weights that this needs were pruned. `sweep run` trains them again.")
        self.run_ids = run_ids


@contextmanager
def noticing(run_id: str, *signs: type[Exception]) -> Iterator[None]:
    """Blame this run for a `DamagedError`, or any of these other signs of damage."""
    damage: tuple[type[Exception], ...] = (DamagedError, *signs)
    try:
        yield
    except damage as error:
        with suppress(OSError):
            (cache_folder("damaged") / run_id).touch()
        raise DamagedRunError(run_id, error) from None


def noticed() -> set[str]:
    """The runs, of any store, in which a command on this machine has found damage."""
    return {path.name for path in cache_folder("damaged").iterdir()}


def discard(store: Store, run_ids: set[str]) -> None:
    store.discard([*run_ids])
    for run_id in run_ids:
        (cache_folder("damaged") / run_id).unlink(missing_ok=True)


def load_model(store: Store, run_id: str) -> Model:
    with noticing(run_id):
        return Model.from_bytes(store.read_file(run_id, WEIGHTS_PATH))
