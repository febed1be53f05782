"""The foreground service: follow the jobs file, and fire what is due."""

import logging
import time
from concurrent.futures import Future
from pathlib import Path
from typing import NoReturn

from gdbase.errors import InputError, ServiceError
from jobs.firing import Firing
from jobs.scheduler import Scheduler
from jobs.spec import Job, read_jobs

logger = logging.getLogger(__name__)

_TICK_SECONDS = 1.0


class FollowedFile:
    """A jobs file that may be edited. Only its first reading raises InputError."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._stamp = self._current_stamp()
        self._jobs = read_jobs(path)
        self._complaint: str | None = None

    def jobs(self) -> dict[str, Job]:
        """The jobs of the last good version."""
        stamp = self._current_stamp()
        # A broken version is read again though unchanged, as its missing grid may have arrived.
        if stamp != self._stamp or self._complaint:
            self._stamp = stamp
            try:
                self._jobs, self._complaint = read_jobs(self._path), None
                logger.info("Read %s again: %s", self._path, ", ".join(self._jobs))
            except InputError as error:
                if str(error) != self._complaint:
                    logger.error("Keeping the last good jobs file. %s", error)
                self._complaint = str(error)
        return self._jobs

    def _current_stamp(self) -> tuple[int, ...] | None:
        try:
            status = self._path.stat()
        except OSError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def serve(scheduler: Scheduler, file: FollowedFile) -> NoReturn:
    """Run until interrupted. A history that can't be used is fatal only at the start."""
    started = scheduler.fire_due(file.jobs())
    complaint = None
    while True:
        for future in started:
            future.add_done_callback(_log_failure)
        time.sleep(_TICK_SECONDS)
        try:
            started, complaint = scheduler.fire_due(file.jobs()), None
        except ServiceError as error:
            if str(error) != complaint:
                logger.error("%s", error)
            started, complaint = [], str(error)


def _log_failure(future: Future[Firing]) -> None:
    if error := future.exception():
        logger.error("%s", error, exc_info=None if isinstance(error, ServiceError) else error)
