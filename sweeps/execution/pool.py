"""What the executor needs from whatever runs its tasks."""

from collections import deque
from collections.abc import Sequence
from itertools import count
from typing import Any, NamedTuple, Protocol


class Lost(NamedTuple):
    """A task that gave no reply."""

    reason: str


class Pool(Protocol):
    def cores(self) -> int:
        """Return how many tasks can run at once now. It may change, and may be 0."""

    def window(self) -> int:
        """Return how many tasks should be in flight now: at least 1."""

    def want(self, cores: int) -> None:
        """Say how many cores the work that is left could use, for an autoscaler to provide."""

    def share(self, value: Any) -> Any:
        """Return a handle that passes `value` to any number of tasks, until it is dropped."""

    def submit(self, task: bytes, shared: Sequence[Any], memory: float) -> int:
        """Start `perform(task, *shared)`, which needs `memory` bytes, and return its ticket.

        Infinite memory is all that a node has. A task is never retried.
        """

    def collect(self, timeout: float) -> list[tuple[int, bytes | Lost]]:
        """Return the tasks that have ended, after waiting up to `timeout` seconds for one."""

    def cancel(self) -> None:
        """Abandon every task that hasn't been collected."""


class InlinePool:
    """Runs each task in this process when it is collected, where a debugger can follow it."""

    def __init__(self) -> None:
        self._tickets = count()
        self._tasks: deque[tuple[int, bytes, Sequence[Any]]] = deque()

    def cores(self) -> int:
        return 1

    def window(self) -> int:
        return 1

    def want(self, cores: int) -> None:
        pass

    def share(self, value: Any) -> Any:
        return value

    def submit(self, task: bytes, shared: Sequence[Any], memory: float) -> int:
        self._tasks.append((ticket := next(self._tickets), task, shared))
        return ticket

    def collect(self, timeout: float) -> list[tuple[int, bytes | Lost]]:
        from sweeps.execution.task import perform  # Ray's relay has no use for the engine

        ticket, task, shared = self._tasks.popleft()
        return [(ticket, perform(task, *shared))]

    def cancel(self) -> None:
        self._tasks.clear()
