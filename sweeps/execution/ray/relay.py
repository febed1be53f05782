"""The process that is Ray's driver on a sweep's behalf, and does what its `RelayedPool` asks.

It never shuts Ray down: its janitor kills it, and a cluster then frees all that it held.
"""

import gc
import os
import pickle
import signal
import socket
import sys
import threading
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any, BinaryIO

import ray

from gdbase.errors import ServiceError
from sweeps.execution.ray.addresses import TOKEN_REMEDY
from sweeps.execution.ray.pool import RayPool
from sweeps.execution.ray.shipping import copy_code


def _join(address: str, folder: Path) -> None:
    os.environ.pop("RAY_gcs_server_request_timeout_seconds")  # it was for joining alone
    # A job's workers already have the code that was shipped with it.
    in_job = "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ
    runtime_env = {} if in_job else {"py_modules": copy_code(folder)}
    try:
        ray.init(address, runtime_env=runtime_env, log_to_driver=False)
    except ray.exceptions.AuthenticationError:
        raise ServiceError(f"Ray at {address} needs its own token. {TOKEN_REMEDY}") from None
    except ConnectionError as error:
        if address == "auto" or "No node info" in str(error.__cause__):
            raise ServiceError(
                f"No Ray cluster at {address} has a node on this machine. Run this on one of its "
                "nodes, or use its Jobs API: --address http://HOST:8265."
            ) from None
        raise ServiceError(
            f"What listens at {address} doesn't answer as a Ray head. Its port is 6379 unless "
            "changed, and the Jobs API is written with its scheme: http://HOST:8265."
        ) from None


@dataclass
class _Unread:
    """A pickle that a worker gets as its value, with its arrays in shared memory."""

    pickled: bytes
    arrays: list[bytes]

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(pickle.loads, buffers=[*map(pickle.PickleBuffer, self.arrays)]), (
            self.pickled,
        )


def _serve(requests: BinaryIO, answers: BinaryIO, pool: RayPool) -> None:
    inbox: SimpleQueue[Any] = SimpleQueue()

    def listen() -> None:  # always, so that the sweep never waits to be heard
        while True:
            inbox.put(pickle.load(requests))

    threading.excepthook = lambda _: os._exit(1)
    threading.Thread(target=listen, daemon=True).start()
    shared: dict[int, Any] = {}
    tickets: dict[int, int] = {}  # the sweep's, by the pool's
    while True:
        match inbox.get():
            case "share", number, pickled, arrays:
                shared[number] = pool.share(_Unread(pickled, arrays))
                del arrays
            case "drop", number:
                del shared[number]
            case "submit", ticket, task, numbers, memory:
                tickets[pool.submit(task, [shared[number] for number in numbers], memory)] = ticket
            case "collect", timeout:
                replies = [(tickets.pop(ticket), reply) for ticket, reply in pool.collect(timeout)]
                pickle.dump((replies, pool.cores(), pool.window()), answers)
                answers.flush()
            case "want", cores:
                pool.want(cores)
            case ("cancel",):
                pool.cancel()


def main() -> None:
    descriptor, folder, address, cores = sys.argv[1:]
    channel = socket.socket(fileno=int(descriptor))
    requests = channel.makefile("rb")
    try:
        [os.environ["GDSWEEP_CACHE"]] = pickle.load(requests)  # the sign to start
        if address:
            _join(address, Path(folder))
        else:
            from sweeps.execution.ray.internals import start_private_ray

            start_private_ray(int(cores), Path(folder))
        gc.freeze()
        gc.enable()
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # it is for the sweep, which ends us in order
        pool = RayPool(int(cores) if address else None, may_grow=bool(address))
        _serve(requests, channel.makefile("wb"), pool)
    except Exception as error:
        if not isinstance(error, ServiceError):
            cause = (" ".join(str(error).split())[:300] or type(error).__name__).rstrip(".")
            error = ServiceError(
                f"Can't use Ray at {address}: {cause}. Check that its head is up, and that this "
                "command runs in the cluster's own environment."
                if address
                else f"Ray failed on this machine: {cause}. Check that there is free memory and "
                "space for temporary files, or use --no-ray."
            )
        channel.sendall(pickle.dumps(error))
        os._exit(1)
