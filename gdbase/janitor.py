"""Run a command so that none of its processes outlives the process that started it.

The janitor is the command's parent, and its standard input is a lifeline: even SIGKILL of the
starter ends that.
"""

import ctypes
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


@contextmanager
def supervised(
    command: Sequence[str], *, grace: float = 0, folder: str = "", **options: Any
) -> Iterator[subprocess.Popen[bytes]]:
    """Yield the janitor of a command, which exits as the command does. `options` are `Popen`'s.

    When the block or this process ends, the command gets SIGTERM and `grace` seconds. Then all
    that is left of it is killed, and `folder` is removed. The terminal's signals reach none of it.
    """
    program = [sys.executable, "-P", "-m", __name__, str(grace), folder, *command]
    janitor = subprocess.Popen(program, stdin=subprocess.PIPE, process_group=0, **options)
    starter = os.getpid()
    try:
        yield janitor
    finally:
        if os.getpid() == starter:  # a fork of ours holds the pipe too, so closing would not do
            janitor.communicate(b"\n")


def _supervise(grace: str, folder: str, *command: str) -> int:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)  # orphaned descendants become our children
    child = subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        close_fds=False,
        process_group=0,
        preexec_fn=lambda: _prctl(_PR_SET_PDEATHSIG, signal.SIGTERM),  # in case we are killed
    )

    def stop_when_asked() -> None:
        os.read(sys.stdin.fileno(), 1)
        child.terminate()
        time.sleep(float(grace))
        child.kill()

    threading.Thread(target=stop_when_asked, daemon=True).start()
    code = child.wait()
    with suppress(OSError):  # each loop ends by finding no process
        os.killpg(child.pid, signal.SIGKILL)
        while True:
            os.waitpid(-child.pid, 0)
    with suppress(OSError):
        while os.waitpid(-1, os.WNOHANG):
            import psutil  # rarely needed: some process has left the group

            for process in psutil.Process().children():
                process.kill()
    shutil.rmtree(folder, ignore_errors=True)
    return code if code >= 0 else 128 - code  # as a shell gives it


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)


if __name__ == "__main__":
    sys.exit(_supervise(*sys.argv[1:]))
