"""The lock that a job holds while it runs.

It is the kernel's flock on an open file, so it can't go stale, and a child that inherits the file
keeps the job locked after the scheduler has died.
"""

import fcntl
import time
from pathlib import Path
from typing import BinaryIO

_TRIES = 10
_PAUSE_SECONDS = 0.01


def acquire(path: Path) -> BinaryIO | None:
    """Return the locked file, to be closed when the job ends, or None if the job is running."""
    path.parent.mkdir(exist_ok=True)
    file = path.open("ab")
    for _ in range(_TRIES):  # `is_held` takes the lock too, for an instant
        if _locked(file, fcntl.LOCK_EX):
            return file
        time.sleep(_PAUSE_SECONDS)
    file.close()
    return None


def is_held(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return not _locked(file, fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def _locked(file: BinaryIO, mode: int) -> bool:
    try:
        fcntl.flock(file, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
