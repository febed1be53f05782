"""Starts a relay, and passes a sweep's tasks through it.

Ray's driver takes over its process: signals, standard output, variables, and its very life when
the head is lost. So the driver is a child, which runs `relay.py`.
"""

import os
import pickle
import re
import select
import socket
import sys
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from subprocess import DEVNULL
from typing import Any

from gdbase.errors import ServiceError
from gdbase.janitor import supervised
from sweeps.execution.cores import local_cores
from sweeps.execution.placement import Placement
from sweeps.execution.pool import Lost
from sweeps.execution.ray.addresses import reach

# Importing makes many objects and almost no garbage.
_PROGRAM = "import gc; gc.disable(); from sweeps.execution.ray.relay import main; main()"
_RELAY = (sys.executable, "-P", "-c", _PROGRAM)
_RELAY_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_AUTO_CONNECT": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # or `uv run` has Ray upload the working folder
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this keeps loopback as it is
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
_IMPATIENT = {
    # Ray would try to join for minutes.
    "RAY_NUM_REDIS_GET_RETRIES": "1",
    "RAY_nums_py_gcs_reconnect_retry": "1",
    "RAY_py_gcs_connect_timeout_s": "5",
    "RAY_gcs_server_request_timeout_seconds": "5",
    # And it would wait 7 minutes for the tasks of a silent node, even one that it knows is dead.
    "RAY_grpc_client_keepalive_time_ms": "10000",
    "RAY_grpc_client_keepalive_timeout_ms": "30000",
}
# Ray puts its folder into command lines and Unix sockets' addresses, which take little else.
_PLAIN_PATH = re.compile(r"[A-Za-z0-9_./-]{1,22}")
_SILENT_SECONDS = 75  # Ray itself gives a head that restarts 60
_ANSWER_SECONDS = 5
_GONE = (
    "Ray is gone: its head is lost or silent, or a process of its own was killed, perhaps for lack "
    "of memory. Finished runs are kept: run the sweep again to continue."
)


@contextmanager
def relayed(placement: Placement) -> Iterator[RelayedPool]:
    """Yield a pool at once, while its relay imports Ray."""
    if placement.address not in (None, "auto"):
        reach(str(placement.address))
    suitable = _PLAIN_PATH.fullmatch(tempfile.gettempdir())
    try:
        folder = tempfile.mkdtemp(prefix="gdsweep-", dir=None if suitable else "/tmp")
    except OSError as error:
        raise ServiceError(f"Ray gets no folder: {error}. Set TMPDIR, or use --no-ray.") from None
    private = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": os.urandom(32).hex()}
    path = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    ours, theirs = socket.socketpair()
    cores = placement.workers or (0 if placement.address else local_cores())
    with (
        ours,
        supervised(
            [*_RELAY, str(theirs.fileno()), folder, placement.address or "", str(cores)],
            folder=folder,
            env=os.environ
            | _RELAY_ENVIRONMENT
            | path
            | (_IMPATIENT if placement.address else private),
            pass_fds=[theirs.fileno()],
            stdout=DEVNULL,
            stderr=DEVNULL,
        ),
    ):
        theirs.close()
        yield RelayedPool(ours)


@dataclass(eq=False)
class _Handle:
    number: int


class RelayedPool:
    """A `RayPool` in the relay. Only `collect` has an answer, so a silent Ray holds nothing up."""

    def __init__(self, channel: socket.socket) -> None:
        self.is_sound = True  # until Ray fails, or an interrupt cuts a message short
        self._channel = channel
        self._answers = channel.makefile("rb")
        self._numbers = count()
        self._open: set[int] = set()
        self._dropped: list[int] = []
        self._cores = self._window = 0
        self.is_started = self._asked = False
        self._waited = 0.0  # for this answer

    def start(self) -> None:
        """Have the relay start or join Ray, unless it has, and wait for that."""
        from gdengine.cache import cache_folder  # which imports NumPy: not before the relay runs

        if not self.is_started:
            # If the cache is a temporary one, workers share it and leave none of their own.
            self._send(str(cache_folder("kernels").parent))
            self._send("collect", 0)
            self.collect(_SILENT_SECONDS)
            self.is_started = True

    def answers(self) -> bool:
        """Return whether the Ray of an idle pool still does."""
        with suppress(ServiceError):
            self.collect(_ANSWER_SECONDS)  # this one may be the answer to an old question
            self.collect(_ANSWER_SECONDS)
            return not self._asked
        return False

    def cores(self) -> int:
        return self._cores

    def window(self) -> int:
        return self._window

    def want(self, cores: int) -> None:
        self._send("want", cores)

    def share(self, value: Any) -> _Handle:
        handle = _Handle(next(self._numbers))
        weakref.finalize(handle, self._dropped.append, handle.number)
        arrays: list[pickle.PickleBuffer] = []
        pickled = pickle.dumps(value, buffer_callback=arrays.append)
        self._send("share", handle.number, pickled, arrays)
        return handle

    def submit(self, task: bytes, shared: Sequence[_Handle], memory: float) -> int:
        self._open.add(ticket := next(self._numbers))
        self._send("submit", ticket, task, [handle.number for handle in shared], memory)
        return ticket

    def collect(self, timeout: float) -> list[tuple[int, bytes | Lost]]:
        if not self._asked:
            self._send("collect", timeout)
        if not select.select([self._channel], [], [], timeout)[0]:
            self._waited += timeout
            if self._waited >= _SILENT_SECONDS:
                raise ServiceError(_GONE)
            return []
        was_sound, self.is_sound = self.is_sound, False
        try:
            answer = pickle.load(self._answers)
        except EOFError, OSError, pickle.UnpicklingError:
            raise ServiceError(_GONE) from None
        if isinstance(answer, ServiceError):
            raise answer
        self._asked, self._waited, self.is_sound = False, 0, was_sound
        replies, self._cores, self._window = answer
        replies = [(ticket, reply) for ticket, reply in replies if ticket in self._open]
        self._open -= {ticket for ticket, _ in replies}
        return replies

    def cancel(self) -> None:
        self._open.clear()
        self._send("cancel")

    def _send(self, *message: Any) -> None:
        was_sound, self.is_sound = self.is_sound, False
        # Of a relay that has ended, `collect` tells.
        with suppress(ConnectionError), self._channel.makefile("wb") as stream:
            while self._dropped:
                pickle.dump(("drop", self._dropped.pop()), stream)
            pickle.dump(message, stream)
        self._asked |= message[0] == "collect"
        self.is_sound = was_sound
