"""Gives a sweep a pool on the Ray that its placement names."""

import atexit
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from gdbase.errors import ServiceError
from sweeps.execution.placement import Placement
from sweeps.execution.pool import Pool
from sweeps.execution.ray.relay_pool import RelayedPool, relayed

WARM_SECONDS = 300


class _Idle(NamedTuple):
    placement: Placement
    pool: RelayedPool
    exits: ExitStack
    timer: threading.Timer


# By process, as a fork must leave its parent's alone. Whoever pops one has it to themselves.
_idle: dict[int, _Idle] = {}


@contextmanager
def connect(placement: Placement) -> Iterator[Pool]:
    """Yield a pool on Ray. A Ray that this process has already joined is used and left running."""
    if "ray" in sys.modules and sys.modules["ray"].is_initialized():
        from sweeps.execution.ray.pool import RayPool

        yield RayPool(placement.workers, may_grow=False)
        return
    with ExitStack() as exits:
        pool = _reuse(placement, exits) or exits.enter_context(relayed(placement))
        pool.start()
        try:
            yield pool
        finally:
            if placement.keep_warm and placement.address is None:
                pool.cancel()
                _keep(placement, pool, exits.pop_all())


def preload(placement: Placement) -> None:
    """Have a relay import Ray for a sweep that may follow. Ray starts only once that connects."""
    stop_warm_ray()
    exits = ExitStack()
    with suppress(ServiceError):  # a sweep that does need Ray will meet it again
        _keep(placement, exits.enter_context(relayed(placement)), exits)


@atexit.register
def stop_warm_ray() -> None:
    """Stop the private Ray that waits for this process's next sweep, if there is one."""
    if idle := _idle.pop(os.getpid(), None):
        idle.timer.cancel()
        idle.exits.close()


def _reuse(placement: Placement, exits: ExitStack) -> RelayedPool | None:
    if idle := _idle.pop(os.getpid(), None):
        idle.timer.cancel()
        exits.enter_context(idle.exits)
        if idle.placement == placement and (not idle.pool.is_started or idle.pool.answers()):
            return idle.pool
        exits.close()
    return None


def _keep(placement: Placement, pool: RelayedPool, exits: ExitStack) -> None:
    idle = _Idle(placement, pool, exits, threading.Timer(WARM_SECONDS, stop_warm_ray))
    idle.timer.daemon = True
    if pool.is_sound and _idle.setdefault(os.getpid(), idle) is idle:
        idle.timer.start()
    else:  # or another thread has left one
        exits.close()
