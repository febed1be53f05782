"""Starts or joins the Ray that a placement names."""

import os
import platform
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from ipaddress import ip_address
from pathlib import Path
from tempfile import TemporaryDirectory

import ray
from ray.exceptions import AuthenticationError, RayError

from gdbase.errors import ServiceError
from sweeps.execution.cores import local_cores
from sweeps.execution.placement import Placement
from sweeps.execution.ray import internals
from sweeps.execution.ray.addresses import TOKEN_REMEDY, reach
from sweeps.execution.ray.pool import RayPool
from sweeps.execution.ray.process_group import ProcessGroup
from sweeps.execution.ray.shipping import copy_code


@contextmanager
def connect(placement: Placement) -> Iterator[RayPool]:
    """Yield a pool on Ray. A Ray that this process has already joined is used and left running."""
    with ExitStack() as exits:
        own_processes = None
        if not ray.is_initialized():
            if placement.address is None:
                own_processes = _start_local(exits, placement.workers)
            else:
                _join(exits, placement.address)
        pool = RayPool(placement.workers, own_processes)
        exits.callback(pool.cancel)
        yield pool


def _start_local(exits: ExitStack, workers: int | None) -> ProcessGroup:
    local = ExitStack()

    @exits.callback
    def stop() -> None:
        with _signals_deferred():
            local.close()

    try:
        with _signals_deferred():
            return local.enter_context(internals.local_ray(workers or local_cores()))
    except (OSError, RuntimeError, ValueError, RayError) as error:
        raise ServiceError(
            f"Ray didn't start on this machine: {_sentence(error)} "
            "Check that there is free memory and space for temporary files, or use --no-ray."
        ) from error


def _join(exits: ExitStack, address: str) -> None:
    if address == "auto" and not (address := internals.nearby_cluster() or ""):
        raise ServiceError(
            "Ray's address is auto, but no cluster has a node on this machine. "
            "Start one with `ray start`, or give no address to train on this machine's cores."
        )
    loopback = ip_address(reach(address)).is_loopback
    _check_head(address)
    with TemporaryDirectory(prefix="gdsweep-code-") as folder:
        # A job's workers already have the code that was shipped with it.
        in_job = "RAY_JOB_CONFIG_JSON_ENV_VAR" in os.environ
        runtime_env = {} if in_job else {"py_modules": copy_code(Path(folder))}
        try:
            exits.enter_context(internals.cluster_ray(address, runtime_env, loopback=loopback))
        except ConnectionError:
            raise ServiceError(
                f"The Ray cluster at {address} has no node on this machine, which HOST:PORT needs. "
                "Run this on one of its nodes, or use its Jobs API: --address http://HOST:8265."
            ) from None
        except (RuntimeError, RayError) as error:
            raise ServiceError(f"Couldn't join Ray at {address}: {_sentence(error)}") from None


def _check_head(address: str) -> None:
    try:
        theirs = internals.cluster_versions(address)
    except AuthenticationError:
        raise ServiceError(f"Ray at {address} needs its own token. {TOKEN_REMEDY}") from None
    except RayError:
        raise ServiceError(
            f"What listens at {address} doesn't answer as a Ray head. Its port is 6379 unless "
            "changed, and the Jobs API is written with its scheme: http://HOST:8265."
        ) from None
    ours = ray.__version__, platform.python_version()
    if theirs[0] != ours[0] or theirs[1].split(".")[:2] != ours[1].split(".")[:2]:
        raise ServiceError(
            f"The cluster at {address} runs Ray {theirs[0]} on Python {theirs[1]}, and this "
            f"command Ray {ours[0]} on Python {ours[1]}. They must match: run it in the cluster's "
            "own environment."
        )


@contextmanager
def _signals_deferred() -> Iterator[None]:
    """Hold back Ctrl-C and SIGTERM until the end: half a Ray can't be stopped cleanly."""
    held: list[int] = []
    handlers = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            if callable(signal.getsignal(number)):
                handlers[number] = signal.signal(number, lambda number, _: held.append(number))
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        if held:
            signal.raise_signal(held[0])


def _sentence(error: Exception) -> str:
    return (" ".join(str(error).split())[:300] or type(error).__name__).rstrip(".") + "."
