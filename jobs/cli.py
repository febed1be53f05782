"""`sweep schedule`. Commands import what they need when called, to keep `--help` quick."""

import json
import logging
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gdbase.errors import InputError
from gdbase.wording import nearest, shown
from jobs import display

if TYPE_CHECKING:
    from jobs.spec import Job

app = typer.Typer(help="Run sweeps on a schedule.", no_args_is_help=True)

JobsFile = Annotated[Path, typer.Argument(metavar="JOBS", help="The jobs file.")]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON document.")]


@app.command()
def run(
    path: JobsFile,
    once: Annotated[bool, typer.Option("--once", help="Run what is due, then exit.")] = False,
) -> None:
    """Run the jobs at their times, in the foreground, following edits to the file.

    Example: sweep schedule run jobs.yaml
    """
    from jobs.history import History
    from jobs.scheduler import Scheduler
    from jobs.service import FollowedFile, serve

    file = FollowedFile(path)
    _log_to_stderr()
    with Scheduler(History(path)) as scheduler:
        if not once:
            for job in file.jobs().values():
                (time,) = _next_times(job, datetime.now(UTC), 1)
                logging.getLogger(__name__).info("%s: next at %s", job.name, display.minute(time))
            serve(scheduler, file)
        firings = [future.result() for future in scheduler.fire_due(file.jobs())]
    if firings:
        typer.echo(display.history_table(firings))
    if any(firing.ended and not firing.status.succeeded for firing in firings):
        raise typer.Exit(1)


@app.command()
def trigger(
    path: JobsFile,
    name: Annotated[str, typer.Argument(metavar="NAME", help="The job.")],
    as_json: Json = False,
) -> None:
    """Run one job now, and wait for it.

    Example: sweep schedule trigger jobs.yaml nightly
    """
    from jobs.history import History
    from jobs.scheduler import Scheduler
    from jobs.spec import read_jobs

    jobs = read_jobs(path)
    _check_name(path, name, list(jobs))
    _log_to_stderr()
    with Scheduler(History(path)) as scheduler:
        firing = scheduler.trigger(jobs[name]).result()
    typer.echo(json.dumps(firing.as_json()) if as_json else display.history_table([firing]))
    if not firing.status.succeeded:
        raise typer.Exit(1)


@app.command("list")
def list_jobs(
    path: JobsFile,
    start: Annotated[
        str | None,
        typer.Option(
            "--from",
            metavar="TIME",
            help="An ISO time; without an offset, in each job's zone. Default: now.",
        ),
    ] = None,
    count: Annotated[int, typer.Option(min=1, max=10_000, help="Times for each job.")] = 3,
    as_json: Json = False,
) -> None:
    """Check the jobs file, and show when each job is next due.

    Example: sweep schedule list jobs.yaml --from 2027-03-27 --count 5
    """
    from jobs.spec import read_jobs

    moment = datetime.now(UTC) if start is None else _parse_time(start)
    jobs = read_jobs(path)
    times = {name: _next_times(job, moment, count) for name, job in jobs.items()}
    if as_json:
        listed = [{"name": name, "next": [t.isoformat() for t in times[name]]} for name in jobs]
        typer.echo(json.dumps(listed))
        return
    rows = [
        display.Row((name, job.schedule.cron, str(job.schedule.zone), display.minute(time)))
        for name, job in jobs.items()
        for time in times[name]
    ]
    typer.echo(display.table(("Job", "Cron", "Time zone", "Next"), rows))


@app.command()
def history(
    path: JobsFile,
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="Only this job.")] = None,
    limit: Annotated[
        int, typer.Option(min=0, max=10**9, help="How many of the latest firings; 0 for all.")
    ] = 50,
    as_json: Json = False,
) -> None:
    """Show how each firing went, oldest first.

    Example: sweep schedule history jobs.yaml nightly
    """
    from jobs.claims import overdue
    from jobs.history import History
    from jobs.spec import read_jobs

    record = History(path)
    try:
        jobs = read_jobs(path)
    except InputError as error:
        if not record.folder.is_dir():
            raise
        jobs = {}  # a broken edit must not hide the history
        typer.echo(f"Warning: {error}", err=True)
    with record.reading() as tables:
        if name is not None:
            _check_name(path, name, [*jobs, *tables.job_names()])
        late = {job: overdue(tables, jobs[job], datetime.now(UTC)) for job in jobs}
    firings = record.firings(name, limit)
    if as_json:
        typer.echo(json.dumps([firing.as_json() for firing in firings]))
    else:
        typer.echo(display.history_table(firings) if firings else "No job has fired yet.")
    for job, time in late.items():
        if time and name in (None, job):
            since = display.minute(jobs[job].schedule.local(time))
            typer.echo(f"Warning: {job} is due since {since}. Is the scheduler running?", err=True)


def _check_name(path: Path, name: str, known: list[str]) -> None:
    if name not in known:
        raise InputError(f"{path}: there is no job {shown(name)}. {nearest(name, known)}")


def _parse_time(text: str) -> datetime:
    with suppress(ValueError):
        moment = datetime.fromisoformat(text)
        if 1970 <= moment.year <= 2999:
            return moment
    raise InputError(
        f"--from {shown(text)} is not a time between 1970 and 2999. "
        "Write it like 2027-03-28T01:00 or 2027-03-28T01:00+01:00."
    )


def _next_times(job: Job, moment: datetime, count: int) -> list[datetime]:
    schedule = job.schedule
    times = schedule.after(moment.replace(tzinfo=moment.tzinfo or schedule.zone))
    return [schedule.local(time) for time in islice(times, count)]


def _log_to_stderr() -> None:
    logging.basicConfig(format="%(asctime)s %(message)s", datefmt="%Y-%m-%dT%H:%M:%S%z")
    logging.getLogger("jobs").setLevel(logging.INFO)
