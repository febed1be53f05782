"""Runs tasks on the Ray that this process is connected to."""

import math
import sys
import time
from collections.abc import Sequence
from itertools import count
from typing import Any

import ray
from ray import exceptions

from gdbase.errors import ServiceError
from sweeps.execution.pool import Lost

_SURVEY_SECONDS = 1
_MOST_WANTED = 4_096
_NOTABLE_BYTES = 2**28  # a task that needs less reserves no memory
_LOSSES = {
    exceptions.OutOfMemoryError: "out of memory: Ray killed the worker to save its node",
    exceptions.WorkerCrashedError: "the worker died: it crashed, was killed or ran out of memory",
    exceptions.NodeDiedError: "the worker's node died",
    exceptions.ObjectLostError: "the result was lost with its node",
}


class RayPool:
    """With `may_grow`, an autoscaler is asked for the cores that are wanted."""

    def __init__(self, most_cores: int | None, *, may_grow: bool) -> None:
        def train(task: bytes, *shared: Any) -> bytes:
            from sweeps.execution.task import perform  # here, a failed import is the task's error

            return perform(task, *shared)

        # Ray's own retries have no bound when it kills a task for memory.
        self._train = ray.remote(num_cpus=1, max_retries=0)(train)
        self._most_cores = most_cores or sys.maxsize
        self._most_wanted = min(self._most_cores, _MOST_WANTED) if may_grow else 0
        self._requests: list[ray.ObjectRef] = []
        self._nodes: set[str] = set()
        self._tickets = count()
        self._running: dict[ray.ObjectRef, int] = {}
        self._surveyed = -math.inf
        self._cores = 0
        self._memories: list[float] = []  # of each node that has cores

    def cores(self) -> int:
        if time.monotonic() - self._surveyed > _SURVEY_SECONDS:
            _check_running()
            alive = {node["NodeID"]: node["Resources"] for node in ray.nodes() if node["Alive"]}
            if alive.keys() != self._nodes:
                self._withdraw(0)
                self._nodes = set(alive)
            nodes = [resources for resources in alive.values() if "CPU" in resources]
            self._cores = sum(int(node["CPU"]) for node in nodes)
            self._memories = [node.get("memory", 0) for node in nodes]
            self._surveyed = time.monotonic()
        return min(self._cores, self._most_cores)

    def window(self) -> int:
        # A second task for each core hides the driver's latency.
        return min(2 * max(self.cores(), 1), self._most_cores)

    def want(self, cores: int) -> None:
        """Keep an empty task waiting for each missing core, on any node but the present ones.

        Unlike `request_resources`, tasks add to what others ask for, and end with their driver.
        """
        missing = max(min(cores, self._most_wanted) - self.cores(), 0)
        self._withdraw(missing)
        if len(self._requests) < missing:
            request = ray.remote(
                num_cpus=0.999,  # their own shape, as Ray cancels by shape what no node can run
                max_retries=0,
                label_selector={"ray.io/node-id": f"!in({','.join(self._nodes)})"},
            )(lambda: None)
            self._requests += [request.remote() for _ in range(missing - len(self._requests))]

    def _withdraw(self, kept: int) -> None:
        while len(self._requests) > kept:
            ray.cancel(self._requests.pop())

    def share(self, value: Any) -> Any:
        _check_running()
        return ray.put(value)

    def submit(self, task: bytes, shared: Sequence[Any], memory: float) -> int:
        _check_running()
        train = self._train
        if memory >= _NOTABLE_BYTES and self._memories:
            # Asking for more than any node has would wait for ever, where trying gives an answer.
            fits = memory <= max(self._memories)
            train = train.options(memory=int(memory if fits else min(self._memories)))
        self._running[train.remote(task, *shared)] = ticket = next(self._tickets)
        return ticket

    def collect(self, timeout: float) -> list[tuple[int, bytes | Lost]]:
        _check_running()
        ended, _ = ray.wait(list(self._running), timeout=timeout)
        if ended:
            ended, _ = ray.wait(list(self._running), num_returns=len(self._running), timeout=0)
        return [(self._running.pop(result), _reply(result)) for result in ended]

    def cancel(self) -> None:
        self._withdraw(0)
        while self._running and ray.is_initialized():
            ray.cancel(self._running.popitem()[0], force=True)  # nothing gentler stops a kernel


def _check_running() -> None:
    """Ray answers a call after its shutdown by starting a default head, which calls out."""
    if not ray.is_initialized():
        raise ServiceError("This process's Ray was shut down while the sweep was using it.")


def _reply(result: ray.ObjectRef) -> bytes | Lost:
    try:
        return ray.get(result)
    except exceptions.RayError as error:
        cause = getattr(error, "cause", error)
        last_line = (str(cause).strip() or "?").splitlines()[-1][:300]
        if isinstance(cause, ImportError | exceptions.RuntimeEnvSetupError):
            raise ServiceError(
                f"Ray's workers can't load gdsweep: {last_line}. "
                "Install this version of gdsweep, with its dependencies, on every node."
            ) from None
        reasons = (reason for kind, reason in _LOSSES.items() if isinstance(cause, kind))
        return Lost(next(reasons, f"{type(cause).__name__}: {last_line}"))
