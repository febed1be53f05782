"""One page that sets several sweeps side by side."""

import math
from collections.abc import Mapping, Sequence
from html import escape
from typing import NamedTuple

from sweeps.planning.trials import Curve
from sweeps.report.curves import curves_section
from sweeps.report.markup import cells, section, shortened
from sweeps.report.page import page
from sweeps.report.standings import headline, leaderboard_section
from sweeps.report.tabulation import written
from sweeps.results.ranking import Leaderboard

_CLEAR = 2  # standard errors


class Compared(NamedTuple):
    name: str
    board: Leaderboard
    curves: Mapping[str, Mapping[str, Curve]]
    rows: str  # identifies the rows that scored it


def render_comparison(sweeps: Sequence[Compared]) -> str:
    parts = [_overview(sweeps)]
    for name, board, curves, _ in sweeps:
        parts += f"<h1>{escape(name)}</h1>", headline(board), leaderboard_section(board)
        parts.append(curves_section(board, curves))
    return page(" and ".join(each.name for each in sweeps), verdict(sweeps), parts)


def verdict(sweeps: Sequence[Compared]) -> str:
    """Say which winner is best, or why the scores can't say."""
    first = sweeps[0]
    if other := next((each for each in sweeps if each.rows != first.rows), None):
        return (
            f"{first.name} and {other.name} were scored on different rows, so their scores can't "
            "be compared. Give them the same table, target and split."
        )
    metric = first.board.metric
    if other := next((e for e in sweeps if e.board.metric.rank_by != metric.rank_by), None):
        return (
            f"{first.name} is ranked by {metric.rank_by} and {other.name} by "
            f"{other.board.metric.rank_by}. Compare them with --set rank_by={metric.rank_by}."
        )
    costs = sorted(
        (cost, place)
        for place, each in enumerate(sweeps)
        if (cost := each.board.entries[0].cost(metric)) is not None
    )
    same = "All were scored on the same rows."
    if len(costs) < 2:
        return f"{same} Fewer than two have a winner that finished."
    (lowest, best), (second, rival) = ((cost, sweeps[place]) for cost, place in costs[:2])
    if lowest == second:
        return f"{same} The winners of {best.name} and {rival.name} do equally well."
    if metric.by_convergence:
        return f"{same} The winner of {best.name} converges most often, or soonest."
    errors = [each.board.entries[0].error for each in (best, rival)]
    [gap] = written([second - lowest], 2)
    lead = f"{same} The winner of {best.name} leads that of {rival.name} by {gap} in {metric.name}"
    if None in errors:
        return f"{lead}."
    clear = second - lowest > _CLEAR * math.hypot(*filter(None, errors))
    return f"{lead}, which is {'more' if clear else 'less'} than {_CLEAR} standard errors."


def _overview(sweeps: Sequence[Compared]) -> str:
    boards, rows = [each.board for each in sweeps], [*dict.fromkeys(each.rows for each in sweeps)]
    figures = {
        "winner's score": [board.entries[0].score for board in boards],
        "std err": [board.entries[0].error for board in boards],
        "blend's score": [board.blend and board.blend.score for board in boards],
        "test score": [board.test_scores.get(board.test_name) for board in boards],
    }
    columns = {
        "sweep": [each.name for each in sweeps],
        "rows": [f"set {rows.index(each.rows) + 1}" for each in sweeps],
        "score": [board.metric.name for board in boards],
        **{
            name: written(["-" if n is None else n for n in column], 2 if "err" in name else 5)
            for name, column in figures.items()
            if any(n is not None for n in column)
        },
        "settings": [f"{len(board.entries):,}" for board in boards],
        "winner": [shortened(b.entries[0].setting.label(b.axes), 120) or "-" for b in boards],
    }
    lines = (f"<tr>{cells('td', line)}</tr>" for line in zip(*columns.values(), strict=True))
    table = f'<table class="ranking"><tr>{cells("th", columns)}</tr>{"".join(lines)}</table>'
    caption = "Only sweeps with the same set of rows and the same score can be compared."
    return section("Side by side", caption, table)
