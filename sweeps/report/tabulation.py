"""A leaderboard as rows of plain values, for CSV and JSON."""

import csv
from collections.abc import Iterator
from typing import Any, TextIO

from sweeps.planning.settings import show
from sweeps.results.ranking import Entry, Leaderboard, Metric


def standing(entry: Entry, metric: Metric) -> dict[str, Any]:
    best = entry.best_run(metric)
    return {
        "score": entry.score,
        "standard_error": entry.error,
        "runs": len(entry.scores),
        "diverged": entry.diverged,
        "missing": entry.missing,
        "within_noise": entry.tied,
        "best_run_id": best and best[0],
    }


def json_rows(board: Leaderboard, top: int | None) -> Iterator[dict[str, Any]]:
    for rank, entry in enumerate(board.entries[:top], 1):
        yield {"rank": rank, "params": entry.setting.parameters(), **standing(entry, board.metric)}


def write_csv(board: Leaderboard, out: TextIO, top: int | None = None) -> None:
    """Every cell is a number, an id or one of our own words, so none can act as a formula."""
    writer = csv.writer(out, lineterminator="\n")
    _, *columns = standing(board.entries[0], board.metric)
    writer.writerow(["rank", *board.axes, board.metric.name, *columns])
    for rank, entry in enumerate(board.entries[:top], 1):
        values = entry.setting.values
        axes = [show(values[name]) if name in values else "" for name in board.axes]
        writer.writerow([rank, *axes, *standing(entry, board.metric).values()])
