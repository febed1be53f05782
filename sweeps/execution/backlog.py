"""Decides which packs go into the next task."""

import heapq
import itertools
from collections import deque
from collections.abc import Iterable

from sweeps.execution.packs import Pack

# A task costs the driver about a millisecond. Tasks shrink as the work runs out, so that all
# cores finish together.
_SHORTEST_TASK_SECONDS = 0.02
_LONGEST_TASK_SECONDS = 0.5
_TASKS_PER_CORE = 4
_MOST_TRIALS = 512
_DRIVER_CORES = 32  # past this, tasks grow with the cluster, so that no more reach the driver


class Backlog:
    """Packs that wait for a core.

    They leave in the order given, except that a pack goes first once it is so costly, beside the
    rest, that the other cores would otherwise end up waiting for it.
    """

    def __init__(self, packs: Iterable[Pack]) -> None:
        # A pack that left by one order stays in the other, under a ticket that is no longer valid.
        self._tickets = itertools.count()
        self._waiting = dict(zip(self._tickets, packs, strict=False))
        self._in_order = deque(self._waiting)
        self._by_cost = [(-pack.seconds, ticket) for ticket, pack in self._waiting.items()]
        heapq.heapify(self._by_cost)
        self._seconds = sum(pack.seconds for pack in self._waiting.values())

    def __len__(self) -> int:
        return len(self._waiting)

    def put_back(self, pack: Pack) -> None:
        """Let a pack that paused or failed go before those that haven't begun."""
        ticket = next(self._tickets)
        self._waiting[ticket] = pack
        self._in_order.appendleft(ticket)
        heapq.heappush(self._by_cost, (-pack.seconds, ticket))
        self._seconds += pack.seconds

    def take(self, cores: int) -> list[Pack]:
        """Remove and return the packs of the next task: at least one."""
        share = self._seconds / cores
        if cores > 1 and self._waiting[ticket := self._costliest()].seconds > max(
            share / 2, _SHORTEST_TASK_SECONDS
        ):
            return [self._remove(ticket)]
        scale = max(1, cores / _DRIVER_CORES)
        budget = max(share / _TASKS_PER_CORE, _SHORTEST_TASK_SECONDS * scale)
        budget = min(budget, _LONGEST_TASK_SECONDS * scale, share)
        task = [self._remove(self._first())]
        seconds, trials = task[0].seconds, len(task[0].trials)
        while self._waiting and not task[0].suspect:
            pack = self._waiting[ticket := self._first()]
            seconds, trials = seconds + pack.seconds, trials + len(pack.trials)
            if pack.suspect or seconds > budget or trials > _MOST_TRIALS * scale:
                break
            task.append(self._remove(ticket))
        return task

    def _first(self) -> int:
        while self._in_order[0] not in self._waiting:
            self._in_order.popleft()
        return self._in_order[0]

    def _costliest(self) -> int:
        while self._by_cost[0][1] not in self._waiting:
            heapq.heappop(self._by_cost)
        return self._by_cost[0][1]

    def _remove(self, ticket: int) -> Pack:
        pack = self._waiting.pop(ticket)
        self._seconds -= pack.seconds
        return pack
