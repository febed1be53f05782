"""Runs tasks on the Ray that this process is connected to."""

import math
import time
from collections.abc import Hashable, Sequence
from typing import Any

import ray
from ray import exceptions

from gdyaml.errors import ServiceError
from sweeps.execution.pool import Lost

_SURVEY_SECONDS = 1
_NOTABLE_BYTES = 2**28  # a task that needs less reserves no memory
_LOSSES = {
    exceptions.OutOfMemoryError: "out of memory: Ray killed the worker to save its node",
    exceptions.WorkerCrashedError: "the worker died: it crashed, was killed or ran out of memory",
    exceptions.NodeDiedError: "the worker's node died",
    exceptions.ObjectLostError: "the result was lost with its node",
}


class RayPool:
    def __init__(self, most_cores: int | None) -> None:
        def train(task: bytes, *shared: Any) -> bytes:
            from sweeps.execution.task import perform  # here, a failed import is the task's error

            return perform(task, *shared)

        # Ray's own retries have no bound when it kills a task for memory.
        self._train = ray.remote(num_cpus=1, max_retries=0)(train)
        self._most_cores = most_cores or math.inf
        self._running: list[ray.ObjectRef] = []
        self._surveyed = -math.inf
        self._cores = 0
        self._node_memory = 0.0

    def cores(self) -> int:
        if time.monotonic() - self._surveyed > _SURVEY_SECONDS:
            nodes = [n["Resources"] for n in ray.nodes() if n["Alive"] and "CPU" in n["Resources"]]
            self._cores = sum(int(node["CPU"]) for node in nodes)
            self._node_memory = max((node.get("memory", 0) for node in nodes), default=0)
            self._surveyed = time.monotonic()
        return int(min(self._cores, self._most_cores))

    def window(self) -> int:
        # A second task for each core hides the driver's latency, and tells an autoscaler to grow.
        cores = self.cores()
        return int(min(2 * max(cores, 1), self._most_cores if self._cores > cores else math.inf))

    def share(self, value: Any) -> Any:
        return None if value is None else ray.put(value)

    def submit(self, task: bytes, shared: Sequence[Any], memory: float) -> Hashable:
        train = self._train
        # Asking for more than any node has would wait for ever, where trying gives an answer.
        if (memory := min(memory, self._node_memory)) >= _NOTABLE_BYTES:
            train = train.options(memory=int(memory))
        self._running.append(ticket := train.remote(task, *shared))
        return ticket

    def collect(self, timeout: float) -> list[tuple[Hashable, bytes | Lost]]:
        ended, _ = ray.wait(self._running, timeout=timeout)
        if ended:
            ended, self._running = ray.wait(
                self._running, num_returns=len(self._running), timeout=0
            )
        return [(ticket, _reply(ticket)) for ticket in ended]

    def cancel(self) -> None:
        while self._running:
            ray.cancel(self._running.pop(), force=True)  # nothing gentler stops a kernel


def _reply(ticket: ray.ObjectRef) -> bytes | Lost:
    try:
        return ray.get(ticket)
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
