import json
import sys
import time
from datetime import datetime
from pathlib import Path

import psutil

from jobs.history import History
from jobs.scheduler import Scheduler
from jobs.spec import read_jobs

SCRIPTED_SWEEP = (sys.executable, "-S", str(Path(__file__).with_name("scripted_sweep.py")))


class Project:
    """A folder with a jobs file of one job, "nightly", and grids for the scripted sweep."""

    def __init__(self, folder):
        self.folder = folder
        self.file = folder / "jobs.yaml"
        self.history = History(self.file)

    def write(self, timezone="UTC", **job):
        job = {"grid": "a.yaml", "cron": "0 * * * *", "retry_delay": 0.01} | job
        self.file.write_text(json.dumps({"timezone": timezone, "jobs": {"nightly": job}}))

    def script(self, *steps, grid="a.yaml"):
        (self.folder / grid).write_text(json.dumps(steps))

    def calls(self, grid="a"):
        path = self.folder / f"{grid}.calls"
        return list(map(json.loads, path.read_text().splitlines())) if path.exists() else []

    def scheduler(self, now="2027-01-04T12:00Z"):
        return Scheduler(self.history, lambda: datetime.fromisoformat(now), SCRIPTED_SWEEP)

    def once(self, now):
        """Start a scheduler whose clock reads `now`, and let it finish what is due."""
        with self.scheduler(now) as scheduler:
            return [future.result() for future in scheduler.fire_due(read_jobs(self.file))]

    def trigger(self):
        with self.scheduler() as scheduler:
            return scheduler.trigger(read_jobs(self.file)["nightly"]).result()

    def statuses(self):
        return [firing.status for firing in self.history.firings()]


def until(condition, seconds=60):
    """Wait for `condition` to give something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


def alive(pids):
    def is_alive(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    return list(filter(is_alive, pids))
