"""Finished runs waiting on disk for a store that is away.

Each sweep has its own folder, locked while it lives, with a file per batch. A later sweep on the
same store and experiment writes what it finds in folders that are no longer locked.
"""

import hashlib
import secrets
import shutil
import time
import zlib
from collections.abc import Sequence
from pathlib import Path

from gdbase.errors import InputError, ServiceError
from gdengine.cache import cache_folder
from sweeps.tracking.store import Run, Store


class Spool:
    """One sweep's batches, oldest first. The disk's failures are raised as `OSError`."""

    def __init__(self, folder: Path) -> None:
        """Take the folder. Raise `TimeoutError` if a live sweep has it."""
        from filelock import FileLock

        self.folder = folder
        self._lock = FileLock(folder / "lock", timeout=0, thread_local=False)
        self._lock.acquire()
        self._batches = sorted(folder.glob("*.runs"))

    @classmethod
    def new(cls, store: Store) -> Spool:
        return cls(_root() / f"{_name(store)}-{secrets.token_hex(8)}")

    def __bool__(self) -> bool:
        return bool(self._batches)

    def push(self, runs: Sequence[Run]) -> None:
        from sweeps.tracking.wire import encode

        self.folder.mkdir(parents=True, exist_ok=True)  # a cache may be emptied at any time
        partial = self.folder / "partial"
        try:
            partial.write_bytes(message := encode(runs))
            name = f"{time.time_ns()}-{zlib.crc32(message)}.runs"
            self._batches.append(partial.rename(self.folder / name))
        finally:
            partial.unlink(missing_ok=True)

    def peek(self) -> list[Run]:
        """Return the oldest batch. A damaged one reads as empty: its runs will train again."""
        from sweeps.tracking.wire import OtherFormatError, decode

        try:
            runs = decode(message := self._batches[0].read_bytes())
        except OtherFormatError as error:
            raise InputError(f"{self._batches[0]}: {error} Or delete the file.") from None
        except InputError, FileNotFoundError:
            return []
        checksum = self._batches[0].stem.partition("-")[2]  # release 0.1 wrote none
        return runs if checksum in ("", str(zlib.crc32(message))) else []

    def pop(self) -> None:
        self._batches.pop(0).unlink(missing_ok=True)

    def close(self) -> None:
        if not self._batches:
            shutil.rmtree(self.folder, ignore_errors=True)
        self._lock.release()


def replay(store: Store, deadline: float | None = None) -> int:
    """Write the runs that earlier sweeps left for this store, and return how many were written.

    Those that a `time.monotonic` deadline leaves no time for go on waiting.
    """
    count = 0
    for folder in sorted(_root().glob(f"{_name(store)}-*")):
        try:
            count += _drain(Spool(folder), store, deadline)
        except TimeoutError, FileNotFoundError:
            continue  # a live sweep has it, or has just emptied it
        except ServiceError as error:
            raise ServiceError(
                f"{error} Runs of an earlier sweep still wait in {folder}."
            ) from None
        except OSError as error:
            raise ServiceError(f"Can't read the runs waiting in {folder}: {error}.") from error
    return count


def _drain(spool: Spool, store: Store, deadline: float | None) -> int:
    count = 0
    try:
        while spool and (deadline is None or time.monotonic() < deadline):
            runs = spool.peek()
            while runs and (deadline is None or time.monotonic() < deadline):
                size = len(runs) if deadline is None else store.fewest_runs
                count += len(store.write(runs[:size]))
                del runs[:size]
            if runs:
                spool.push(runs)
            spool.pop()
    finally:
        spool.close()
    return count


def _root() -> Path:
    return cache_folder("spool")


def _name(store: Store) -> str:
    return hashlib.sha256(ascii((store.uri, store.destination.experiment)).encode()).hexdigest()[
        :16
    ]
