"""A leaderboard as rows: of plain values for CSV and JSON, and of text for people."""

import csv
import math
from collections.abc import Iterator, Sequence
from typing import Any, TextIO

from gdbase.wording import counted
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
        **entry.convergence(metric),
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


def value_columns(board: Leaderboard, top: int) -> dict[str, list[str]]:
    """The first settings' values on each axis, by heading. They can be copied into a grid."""
    settings = [entry.setting.values for entry in board.entries[:top]]
    return {name: written([each.get(name, "-") for each in settings]) for name in board.axes}


def result_columns(board: Leaderboard, entries: Sequence[Entry]) -> dict[str, list[str]]:
    """Some settings' results, by heading, starting with what ranks them."""
    metric = board.metric
    errors = [entry.error and float(f"{entry.error:.2g}") for entry in entries]
    figures = written(["-" if n is None else n for n in [*(e.score for e in entries), *errors]])
    scores = {metric.name: figures[: len(entries)], "std err": figures[len(entries) :]}
    if board.blend:
        shares = (board.blend.shares.get(entry.setting.identity) for entry in entries)
        scores["in blend"] = [f"{share:.0%}" if share else "-" for share in shares]
    if not metric.tolerance:
        return scores
    medians = ["-" if (n := entry.median_epochs) is None else n for entry in entries]
    convergence = {
        "converged": [f"{len(entry.converged)}/{len(entry.runs)}" for entry in entries],
        "median epochs": written(medians),
    }
    return convergence | scores if metric.by_convergence else scores | convergence


def blend_text(board: Leaderboard) -> str:
    """What the blend is made of, and how it compares with the winner."""
    assert board.blend and board.winner
    (score, networks, shares), alone = board.blend, board.winner.score
    text = f"{counted(networks, 'network')} of {counted(len(shares), 'setting')}"
    if score is None or not alone:
        return text
    gain = (board.metric.cost(alone) - board.metric.cost(score)) / abs(alone)
    if gain >= 0:
        return f"{text}, {gain:.1%} better than the winner"
    return f"{text}, {-gain:.1%} behind the winner, whose score is flattered by its being chosen"


def runs_text(entry: Entry) -> str:
    gaps = {"diverged": entry.diverged, "missing": entry.missing}
    return ", ".join([str(len(entry.scores)), *(f"{n} {why}" for why, n in gaps.items() if n)])


def written(values: Sequence[Any], digits: int = 5) -> list[str]:
    """Write values in one notation: with exponents only if a number would be unwieldy without."""
    sizes = [abs(value) for value in values if isinstance(value, float) and value]
    plain = all(1e-7 <= size < 1e12 for size in sizes)

    def write(value: float) -> str:
        places = max(digits - 1 - math.floor(math.log10(abs(value))), 0)
        text = f"{value:.{places}f}" if plain else f"{value:.{digits - 1}e}"
        figures, e, exponent = text.partition("e")
        return (figures.rstrip("0").rstrip(".") if "." in figures else figures) + e + exponent

    return [
        (write(value) if value else "0") if isinstance(value, float) else show(value)
        for value in values
    ]
