"""Which times fire, on an injected clock."""

from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import pytest

from jobs.claims import MAX_MISSES_LISTED, claim_due
from jobs.spec import read_jobs


def fired(project, start, hours, every_minutes=10):
    """The due times that are claimed while the clock runs, with a restart at every step."""
    jobs = list(read_jobs(project.file).values())
    times = []
    for minutes in range(0, hours * 60, every_minutes):
        now = datetime.fromisoformat(start) + timedelta(minutes=minutes)
        for firing, lock in claim_due(project.history, jobs, now):
            if lock:
                lock.close()
                times.append(firing.due.isoformat(timespec="minutes"))
    assert "missed" not in project.statuses()
    return times


@pytest.mark.parametrize(
    ("start", "expected"),
    [
        ("2027-03-27T12:00Z", ["2027-03-28T03:00+02:00", "2027-03-29T02:30+02:00"]),
        ("2027-10-30T12:00Z", ["2027-10-31T02:30+02:00", "2027-11-01T02:30+01:00"]),
        ("2027-10-31T01:10Z", ["2027-11-01T02:30+01:00"]),  # started in the repeated hour
    ],
)
def test_a_nightly_job_runs_once_on_the_days_that_clocks_change(project, start, expected):
    project.write("Europe/Berlin", cron="30 2 * * *")
    assert fired(project, start, hours=48) == expected


def test_an_hourly_job_runs_in_both_passes_of_a_repeated_hour(project):
    project.write("Europe/Berlin", cron="@hourly")
    assert fired(project, "2027-10-31T00:00Z", hours=3) == [
        "2027-10-31T02:00+02:00",
        "2027-10-31T02:00+01:00",
        "2027-10-31T03:00+01:00",
    ]


@pytest.mark.parametrize(
    ("cron", "days"),
    [
        ("0 0 * * 0", [10, 17]),  # 4 January 2027 is a Monday
        ("0 0 * * 7", [10, 17]),
        ("0 0 * * sun", [10, 17]),
        ("0 0 13 * 5", [8, 13, 15]),  # the 13th or a Friday
    ],
)
def test_weekdays(project, cron, days):
    project.write(cron=cron)
    times = fired(project, "2027-01-04T00:00Z", hours=14 * 24, every_minutes=12 * 60)
    assert times == [f"2027-01-{day:02}T00:00+00:00" for day in days]


def test_five_hours_down_and_two_restarts_give_one_catch_up(project):
    for now in ("12:00:01", "17:20", "17:21"):
        project.once(f"2027-01-04T{now}Z")
    assert len(project.calls()) == 2
    assert [(f.due.hour, f.status, f.cause) for f in project.history.firings()] == [
        (12, "ok", "schedule"),
        *[(hour, "missed", "schedule") for hour in (13, 14, 15, 16)],
        (17, "data unchanged", "catch-up"),
    ]


def test_a_long_downtime_is_counted_in_a_bounded_number_of_lines(project):
    project.once("2027-01-04T11:30Z")
    (firing,) = project.once("2027-01-14T11:30Z")
    first, *others = project.history.firings()
    assert firing.note == "Catches up after 239 missed."
    assert first.note == "So were the 139 before it."
    assert len(others) == MAX_MISSES_LISTED


def test_a_new_or_changed_schedule_does_not_fire_for_the_past(project):
    project.write(cron="0 2 * * *")
    assert project.once("2027-01-04T03:00Z") == []
    project.write(cron="0 9 * * *")
    assert project.once("2027-01-04T12:00Z") == []
    assert len(project.once("2027-01-05T09:00Z")) == 1


def test_a_clock_set_back_repeats_nothing(project):
    for now in ("12:00", "11:00", "12:00"):
        project.once(f"2027-01-04T{now}Z")
    assert project.statuses() == ["ok"]


def test_schedulers_that_start_together_fire_a_job_once(project):
    with ThreadPoolExecutor(6) as threads:
        list(threads.map(project.once, ["2027-01-04T12:00Z"] * 6))
    assert project.statuses() == ["ok"]
    assert len(project.calls()) == 1
