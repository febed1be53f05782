"""Run a command, and leave none of its processes behind: `python -m jobs.guard COMMAND...`.

The scheduler holds the other end of our standard input. When that closes, because the time is up
or because the scheduler died, even by SIGKILL, the command is asked to stop and then killed.
"""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import threading
import time

import psutil

GRACE_SECONDS = 20  # for a sweep to store its finished runs and stop Ray

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def guard(command: list[str], grace: float = GRACE_SECONDS) -> int:
    """Return the command's exit code, as a shell would give it."""
    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stopping.set())
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)  # orphaned descendants become our children
    child = subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        process_group=0,
        preexec_fn=lambda: _prctl(_PR_SET_PDEATHSIG, signal.SIGTERM),  # in case we are killed
    )

    def await_end_of_input() -> None:
        os.read(sys.stdin.fileno(), 1)
        stopping.set()

    def stop_when_asked() -> None:
        stopping.wait()
        child.terminate()
        time.sleep(grace)
        child.kill()

    for task in (await_end_of_input, stop_when_asked):
        threading.Thread(target=task, daemon=True).start()
    code = child.wait()
    _kill_leftovers(child.pid)
    return code if code >= 0 else 128 - code


def _kill_leftovers(group: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(group, signal.SIGKILL)
    while leftovers := psutil.Process().children(recursive=True):
        for process in leftovers:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
        psutil.wait_procs(leftovers, timeout=0.1)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)


if __name__ == "__main__":
    sys.exit(guard(sys.argv[1:]))
