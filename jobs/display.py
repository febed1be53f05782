"""Firings as plain text. Lines are never wrapped or cut, so links stay whole."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

from gdbase.wording import aligned, printable
from jobs.firing import Cause, Firing, GridRun


class Row(NamedTuple):
    cells: Sequence[str]
    details: Sequence[str] = ()  # indented lines under the row


def table(header: Sequence[str], rows: Iterable[Row]) -> str:
    all_rows = [Row(header), *rows]
    lines = []
    for line, row in zip(aligned([r.cells for r in all_rows]).split("\n"), all_rows, strict=True):
        lines += [line, *(f"    {printable(detail)}" for detail in row.details if detail)]
    return "\n".join(lines)


def minute(time: datetime) -> str:
    return f"{time:%a %Y-%m-%d %H:%M %z}"


def history_table(firings: Iterable[Firing]) -> str:
    header = ("Job", "Due", "Status", "Grid", "Rows", "Runs", "Score", "Change")
    return table(header, (row for firing in firings for row in _rows(firing)))


def sentence(firing: Firing) -> str:
    """One line for the service's log and for chat rooms."""
    parts = [f"{firing.job}: {firing.status}.", firing.note]
    for sweep in firing.sweeps:
        facts = [
            str(sweep.status) if len(firing.sweeps) > 1 else "",
            "" if sweep.rows is None else f"{sweep.rows:,} rows",
            _score(sweep),
            _change(sweep) if sweep.change else "",
        ]
        known = ", ".join(filter(None, facts))
        parts += [f"{sweep.grid}:", known and f"{known}.", sweep.error or "", _registration(sweep)]
    return printable(" ".join(filter(None, parts)))


def _rows(firing: Firing) -> Iterator[Row]:
    start = (firing.job, minute(firing.due))
    cause = "" if firing.cause is Cause.SCHEDULE else f" ({firing.cause})"
    finished = firing.ended is not None
    for index, sweep in enumerate(firing.sweeps, start=1):
        yield Row(
            (
                *start,
                f"{sweep.status}{cause}",
                sweep.grid,
                "" if sweep.rows is None else f"{sweep.rows:,}",
                "" if sweep.planned is None else f"{sweep.planned:,} ({sweep.trained:,} new)",
                _score(sweep),
                _change(sweep),
            ),
            (
                sweep.error or "",
                _attempts(sweep),
                _registration(sweep),
                sweep.link or "",
                firing.note if finished and index == len(firing.sweeps) else "",
            ),
        )
    if not finished:
        yield Row((*start, f"{firing.status}{cause}", *[""] * 5), [firing.note])


def _score(sweep: GridRun) -> str:
    return "" if sweep.score is None else f"{sweep.metric} {sweep.score:.5g}"


def _change(sweep: GridRun) -> str:
    if not sweep.change:
        return "" if sweep.change is None else "none"
    return f"{sweep.change:+.3g} {'better' if sweep.better else 'worse'}"


def _attempts(sweep: GridRun) -> str:
    if len(sweep.logs) > 1 or (sweep.logs and sweep.error):
        return f"Log of attempt {len(sweep.logs)}: {sweep.logs[-1]}"
    return ""


def _registration(sweep: GridRun) -> str:
    if not (version := sweep.registered):
        return ""
    standing = "is the champion" if version["champion"] else "is not the champion"
    return f"{version['name']} version {version['version']} {standing}: {version['reason']}."
