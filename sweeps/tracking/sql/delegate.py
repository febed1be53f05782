"""A child process that makes a large sweep's rows and files, so that its driver needn't."""

import os
import pickle
import subprocess
import sys
import weakref
from collections.abc import Sequence
from contextlib import suppress

from gdbase.errors import InputError, ServiceError
from sweeps.tracking import entries
from sweeps.tracking.background import in_background, start_module
from sweeps.tracking.sql.bulk import BulkStore
from sweeps.tracking.sql.postgres import PostgresDatabase
from sweeps.tracking.store import Destination, Run

WORTH_A_PROCESS = 512  # runs, which cost the driver about what starting one costs


class DelegatingStore(BulkStore):
    """Writes its first runs itself. The child ends with this object, or with this process."""

    _child: subprocess.Popen[bytes] | None = None
    _count = 0

    def write(self, runs: Sequence[Run]) -> list[str]:
        from sweeps.tracking import wire

        with self._writing:
            self._count += len(runs)
            if self._count <= WORTH_A_PROCESS:
                return super().write(runs)
            if not self._prepared:
                self.prepare()
            batches = entries.batches(runs, wire.MOST_RUNS, wire.MOST_BYTES)
            return [run_id for batch in batches for run_id in self._hand_over(wire.encode(batch))]

    def _hand_over(self, message: bytes) -> list[str]:
        try:
            if self._child is None:
                # In a session of its own it is spared Ctrl-C, and writes what the driver holds.
                self._child = start_module(__name__, stdin=subprocess.PIPE, start_new_session=True)
                self._end_child = weakref.finalize(self, _end, self._child)
            assert self._child.stdin and self._child.stdout
            pickle.dump((self.destination, message), self._child.stdin)
            self._child.stdin.flush()
            reply = pickle.load(self._child.stdout)
        except (OSError, EOFError, pickle.UnpicklingError) as error:
            if self._child:
                self._end_child()
            self._child = None
            raise ServiceError(f"The process that writes to {self.uri} ended ({error}).") from None
        if isinstance(reply, BaseException):
            raise reply
        return reply


def _end(child: subprocess.Popen[bytes]) -> None:
    child.kill()
    with suppress(OSError), child:
        pass


def _serve() -> None:
    from sweeps.tracking import wire

    stores: dict[Destination, BulkStore] = {}
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # whatever a storage plugin prints is no reply

    def answer(destination: Destination, message: bytes) -> None:
        if destination not in stores:
            stores[destination] = BulkStore(destination, PostgresDatabase(destination.secret_uri))
        try:
            reply = pickle.dumps(stores[destination].write(wire.decode(message)))
        except (InputError, ServiceError) as error:
            reply = pickle.dumps(error)
        except Exception as error:
            reply = pickle.dumps(RuntimeError(repr(error)))
        replies.write(reply)
        replies.flush()

    with suppress(EOFError, pickle.UnpicklingError):
        while True:  # this thread only reads, so that it sees the driver go
            in_background(answer, *pickle.load(sys.stdin.buffer))


if __name__ == "__main__":
    _serve()
    os._exit(0)
