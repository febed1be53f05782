"""One `sweep run` as a child process."""

import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from gdbase.janitor import supervised
from jobs.firing import Status
from jobs.spec import Job

# -P: a jobs.py or random.py beside the jobs file must not be imported in place of the real one.
SWEEP = (sys.executable, "-P", "-m", "sweeps")
GRACE_SECONDS = 20  # for a sweep to store its finished runs and stop Ray

_BAD_INPUT = 2
_SIGNALLED = (130, 143)
_POLL_SECONDS = 0.1
_LONGEST_ERROR = 1_000


class Attempt(NamedTuple):
    status: Status
    summary: dict[str, Any]  # what `sweep run --json` printed, if it got that far
    error: str | None = None
    worth_retrying: bool = False


def run_attempt(
    sweep: Sequence[str], job: Job, grid: Path, log: Path, lock: BinaryIO, stop: threading.Event
) -> Attempt:
    """Run a grid until it ends, times out or `stop` is set. No process of it is left on return."""
    try:
        for folder in (log.parent.parent, log.parent):  # but no project that has been moved away
            folder.mkdir(exist_ok=True)
        with log.open("ab") as errors, tempfile.TemporaryFile() as output:
            with supervised(
                [*sweep, *_arguments(job, grid)],
                grace=GRACE_SECONDS,
                cwd=job.folder,
                env=_environment(job),
                stdout=output,
                stderr=errors,
                pass_fds=[lock.fileno()],
            ) as child:
                timed_out = _wait(child, job.spec.timeout, stop)
            output.seek(0)
            printed = output.read()
        last_words = _last_line(log)
        with log.open("ab") as file:
            file.write(printed)
    except OSError as error:
        return Attempt(Status.FAILED, {}, f"The sweep can't be run: {error}", worth_retrying=True)

    code, summary = child.returncode, _summary(printed)
    if code == 0 and summary:
        return Attempt(Status.OK, summary)
    if timed_out:
        reason = f"Stopped at the timeout of {job.spec.timeout:g} s."
        return Attempt(Status.TIMED_OUT, summary, reason, worth_retrying=True)
    if stop.is_set() or code in _SIGNALLED:
        return Attempt(Status.INTERRUPTED, summary, "Stopped by a signal.")
    return Attempt(Status.FAILED, summary, _failure(code, summary, last_words), code != _BAD_INPUT)


def _arguments(job: Job, grid: Path) -> list[str]:
    spec = job.spec
    flags = {"register": spec.model, "address": spec.address, "workers": spec.workers}
    return [
        "run",
        str(grid),
        "--json",
        *(f"--{name}={value}" for name, value in flags.items() if value is not None),
        *(f"--set={k}={json.dumps(v, ensure_ascii=False)}" for k, v in spec.overrides.items()),
    ]


def _environment(job: Job) -> dict[str, str]:
    """The tracking URI may hold a password, and any user can read a process's arguments."""
    uri = job.spec.tracking_uri
    return {**os.environ, **({"MLFLOW_TRACKING_URI": uri.get_secret_value()} if uri else {})}


def _wait(child: subprocess.Popen[bytes], timeout: float | None, stop: threading.Event) -> bool:
    """Wait for the child's end, `stop` or the timeout, and say whether it was the timeout."""
    start = time.monotonic()
    while child.poll() is None and not stop.wait(_POLL_SECONDS):
        if timeout is not None and time.monotonic() - start >= timeout:
            return True
    return False


def _summary(printed: bytes) -> dict[str, Any]:
    try:
        return json.loads(printed)
    except ValueError:
        return {}


def _last_line(log: Path) -> str:
    with log.open("rb") as file:
        file.seek(max(0, log.stat().st_size - _LONGEST_ERROR))
        return file.read().decode(errors="replace").strip().rpartition("\n")[2]


def _failure(code: int, summary: dict[str, Any], last_words: str) -> str:
    if summary.get("failed"):
        return f"{summary['failed']:,} of {summary['planned']:,} runs failed."
    if summary and summary["best"] is None:
        return "Every run diverged."
    if code in (1, _BAD_INPUT) and last_words:
        return last_words
    return f"The sweep ended with exit code {code}."
