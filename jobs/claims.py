"""Decide which firings to run, so that none is doubled, overlapped or silently lost."""

from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime, timedelta
from itertools import takewhile
from typing import BinaryIO, NamedTuple

from jobs import locks
from jobs.firing import Cause, Firing, Status
from jobs.history import History, Mark, Tables
from jobs.spec import Job

ON_TIME = timedelta(minutes=1)  # later is a catch-up; a new schedule also looks back this far
MAX_MISSES_LISTED = 100  # older misses of one downtime share a line


class Claim(NamedTuple):
    """A firing that this process must see through."""

    firing: Firing
    lock: BinaryIO | None = None  # None if the firing is over, and only remains to be reported


def overdue(tables: Tables, job: Job, now: datetime) -> datetime | None:
    """The first due time that no scheduler has dealt with, once one has seen the job."""
    mark = tables.mark(job.name)
    if mark is None or mark.schedule != str(job.schedule):
        return None
    return next(_due_times(job, mark.time, now - ON_TIME), None)


def claim_due(history: History, jobs: list[Job], now: datetime) -> list[Claim]:
    """Claim one firing of each job that is due, and record the earlier ones as missed."""
    with ExitStack() as unless_committed:
        with history.writing() as tables:
            claims = [Claim(tables.save(firing)) for firing in history.abandoned(tables)]
            for job in jobs:
                if firing := _take_due(tables, job, now):
                    claims += _start(history, tables, job, firing, now, unless_committed)
        unless_committed.pop_all()
    return claims


def claim_now(history: History, job: Job, now: datetime) -> list[Claim]:
    """Claim a firing outside the schedule. It is the last of the claims returned."""
    firing = Firing(
        job=job.name, due=job.schedule.local(now), cause=Cause.TRIGGER, status=Status.RUNNING
    )
    with ExitStack() as unless_committed:
        with history.writing() as tables:
            claims = _start(history, tables, job, firing, now, unless_committed)
        unless_committed.pop_all()
    return claims


def _due_times(job: Job, after: datetime, until: datetime) -> Iterator[datetime]:
    return takewhile(lambda time: time <= until, job.schedule.after(after))


def _take_due(tables: Tables, job: Job, now: datetime) -> Firing | None:
    schedule = job.schedule
    mark = tables.mark(job.name)
    if mark is None or mark.schedule != str(schedule):
        start = now - ON_TIME
        mark = Mark(str(schedule), max(start, mark.time) if mark else start)
        tables.set_mark(job.name, mark)
    times = deque(enumerate(_due_times(job, mark.time, now)), maxlen=MAX_MISSES_LISTED + 1)
    if not times:
        return None
    misses, due = times.pop()
    tables.set_mark(job.name, Mark(mark.schedule, due))
    firing = Firing(
        job=job.name, due=schedule.local(due), cause=Cause.SCHEDULE, status=Status.RUNNING
    )
    for position, (earlier, time) in enumerate(times):
        missed = replace(firing, due=schedule.local(time), status=Status.MISSED)
        if earlier and not position:
            missed = missed.noting(f"So were the {earlier:,} before it.")
        tables.save(missed)
    if misses or now - due > ON_TIME:
        firing = replace(firing, cause=Cause.CATCH_UP)
    return firing.noting(f"Catches up after {misses:,} missed.") if misses else firing


def _start(
    history: History, tables: Tables, job: Job, firing: Firing, now: datetime, cleanup: ExitStack
) -> list[Claim]:
    lock = locks.acquire(history.lock_path(job.name))
    if lock is None:
        skipped = replace(firing, status=Status.SKIPPED).noting("The job was still running.")
        return [Claim(tables.save(skipped))]
    cleanup.enter_context(lock)
    dead = [other.abandoned() for other in tables.running() if other.job == job.name]
    return [
        *(Claim(tables.save(other)) for other in dead),
        Claim(tables.save(replace(firing, started=job.schedule.local(now))), lock),
    ]
