"""A group of child processes and their folder, which end with this process however it ends."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

# Reads the group's id, then waits for the end of its input, which even SIGKILL brings about.
_JANITOR = """
trap '' HUP INT TERM
read -r group && { read -r _; kill -s KILL -- "-$group"; }
rm -rf -- "$1" || { sleep 1; rm -rf -- "$1"; }
"""
_LONGEST_FOLDER = 39  # bytes; Ray puts Unix sockets under it, and their paths are limited
_EXIT_SECONDS = 5


class ProcessGroup:
    """Processes that signals from the terminal don't reach, with a folder only this user can open.

    Their own children are members too, unless they leave the group.
    """

    def __init__(self) -> None:
        short = (
            len(os.fsencode(tempfile.gettempdir())) + len("/gdsweep-12345678") <= _LONGEST_FOLDER
        )
        self.folder = Path(tempfile.mkdtemp(prefix="gdsweep-", dir=None if short else "/tmp"))
        self._children: list[subprocess.Popen[bytes]] = []
        reading, self._lifeline = os.pipe()
        self._janitor = subprocess.Popen(
            ["/bin/sh", "-c", _JANITOR, "gdsweep-janitor", self.folder],
            stdin=reading,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        os.close(reading)

    def spawn(self, command: Sequence[str]) -> subprocess.Popen[bytes]:
        """Start a member, with this process's environment and none of its streams."""
        child = subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            process_group=self._children[0].pid if self._children else 0,
        )
        if not self._children:
            os.write(self._lifeline, b"%d\n" % child.pid)
        self._children.append(child)
        return child

    def is_whole(self) -> bool:
        """Return whether every process that `spawn` started still runs."""
        return all(child.poll() is None for child in self._children)

    def close(self) -> None:
        """Kill every member, and once they are gone remove the folder."""
        members = []
        for child in self._children:
            with suppress(psutil.Error):
                members += psutil.Process(child.pid).children(recursive=True)
        if self._children:
            with suppress(ProcessLookupError, PermissionError):  # macOS: only zombies are left
                os.killpg(self._children[0].pid, signal.SIGKILL)
        for child in self._children:
            child.wait()
        deadline = time.monotonic() + _EXIT_SECONDS
        while any(map(_alive, members)) and time.monotonic() < deadline:
            time.sleep(0.002)
        shutil.rmtree(self.folder, ignore_errors=True)
        self._janitor.kill()
        self._janitor.wait()
        os.close(self._lifeline)


def _alive(process: psutil.Process) -> bool:
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
