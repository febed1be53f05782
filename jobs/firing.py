"""What the history says of each time that a job was due."""

from dataclasses import asdict, dataclass, replace
from datetime import datetime
from enum import StrEnum
from typing import Any


class Status(StrEnum):
    """From best to worst: a batch takes the worst status among its sweeps."""

    OK = "ok"
    DATA_UNCHANGED = "data unchanged"
    DATA_SHRANK = "data shrank"
    RUNNING = "running"
    MISSED = "missed"
    SKIPPED = "skipped"
    TIMED_OUT = "timed out"
    FAILED = "failed"
    INTERRUPTED = "interrupted"

    @property
    def succeeded(self) -> bool:
        return self in (Status.OK, Status.DATA_UNCHANGED)

    @property
    def finished(self) -> bool:
        return self.succeeded or self is Status.DATA_SHRANK


class Cause(StrEnum):
    SCHEDULE = "schedule"
    CATCH_UP = "catch-up"
    TRIGGER = "trigger"


@dataclass(frozen=True, kw_only=True)
class GridRun:
    """One grid's part in a firing. The figures are those of its last attempt."""

    grid: str
    status: Status
    logs: list[str]  # one for each attempt, relative to the jobs file's folder
    error: str | None = None
    experiment: str | None = None
    fingerprint: str | None = None
    rows: int | None = None
    planned: int | None = None
    trained: int | None = None
    metric: str | None = None
    score: float | None = None
    change: float | None = None  # since this grid last finished in this job
    better: bool | None = None  # None if there is no change
    run_id: str | None = None
    link: str | None = None
    registered: dict[str, Any] | None = None  # name, version, champion and reason


@dataclass(frozen=True, kw_only=True)
class Firing:
    """One time that a job was due or triggered. Times carry the offset of the job's zone."""

    id: int | None = None  # given by the history
    job: str
    due: datetime
    cause: Cause
    status: Status
    started: datetime | None = None
    ended: datetime | None = None
    note: str = ""
    sweeps: tuple[GridRun, ...] = ()

    def noting(self, sentence: str) -> Firing:
        return replace(self, note=f"{self.note} {sentence}".strip())

    def abandoned(self) -> Firing:
        """What a running firing turns out to be once no process is running it."""
        return replace(self, status=Status.INTERRUPTED).noting("The scheduler died mid-job.")

    def as_json(self) -> dict[str, Any]:
        return {
            name: value.isoformat() if isinstance(value, datetime) else value
            for name, value in asdict(self).items()
        }
