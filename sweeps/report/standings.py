"""The headline figures and the leaderboard."""

from html import escape

from sweeps.report.markup import cells, section, shortened, svg
from sweeps.report.scales import Scale
from sweeps.report.tabulation import blend_text, result_columns, runs_text, value_columns, written
from sweeps.results.ranking import Entry, Leaderboard

_MOST_ROWS = 12
_BAR_WIDTH = 120


def headline(board: Leaderboard) -> str:
    """Cards for the winner, its results and its test score, then the notes."""
    cards = []
    metric = board.metric
    if winner := board.winner:
        results = {name: texts[0] for name, texts in result_columns(board, [winner]).items()}
        if name := winner.setting.label(board.axes):
            cards.append(_card("Winner", shortened(name, 300), "", "wide"))
        if metric.tolerance and winner.converged:
            remark = f"in a median of {results['median epochs']} epochs"
            cards.append(_card("Converged", results["converged"], remark))
        spread = "" if winner.error is None else f" ± {results['std err']}"
        remark = f"{'higher' if metric.higher_is_better else 'lower'} is better"
        cards.append(_card(metric.name, results[metric.name] + spread, remark, "", board.baseline))
    if board.blend:
        [figure] = written(["-" if board.blend.score is None else board.blend.score])
        cards.append(_card(f"The blend's {metric.name}", figure, blend_text(board)))
    if (test := board.test_scores.get(board.test_name)) is not None:
        [figure] = written([test])
        cards.append(_card(board.test_name, figure, "unbiased", "", board.test_baseline))
    notes = board.notes and f'<ul class="notes">{cells("li", board.notes)}</ul>'
    return f'<dl class="cards">{"".join(cards)}</dl>{notes or ""}\n'


def leaderboard_section(board: Leaderboard) -> str:
    """Results come before the axes, so that a narrow screen shows them."""
    entries = board.entries[:_MOST_ROWS]
    ends = [end for entry in entries if entry.complete for end in _interval(entry)]
    scale = Scale.around(ends or [0])
    ranks = [f"{'~ ' * entry.tied}{rank}" for rank, entry in enumerate(entries, 1)]
    left = {"rank": ranks, **result_columns(board, entries)}
    right = {**value_columns(board, _MOST_ROWS), "runs": [*map(runs_text, entries)]}
    rows = [f'<tr>{cells("th", left)}<th class="bar"></th>{cells("th", right)}</tr>']
    for place, entry in enumerate(entries):
        before, after = (
            cells("td", (shortened(texts[place], 30) for texts in side.values()))
            for side in (left, right)
        )
        style = "winner" if entry is board.winner else "" if entry.complete else "incomplete"
        bar = _bar(entry, scale) if entry.complete and not board.metric.by_convergence else ""
        rows.append(f'<tr class="{style}">{before}<td class="bar">{bar}</td>{after}</tr>')
    if board.metric.by_convergence:
        caption = "Settings by the share of their runs that converged, then by those runs' epochs."
    else:
        caption = (
            "Settings by their mean over seeds and folds, with one standard error either side. "
            "All are scored on the same rows, so bars can overlap where one is clearly better."
        )
    if any(entry.tied for entry in entries):
        caption += " ~ marks those that can't be told from the winner."
    if len(board.entries) > len(entries):
        caption += f" These are the first {len(entries)} of {len(board.entries):,}."
    return section("Leaderboard", caption, f'<table class="ranking">{"".join(rows)}</table>')


def _card(
    title: str, value: str, remark: str, style: str = "", baseline: float | None = None
) -> str:
    if baseline is not None:
        remark += f"; {written([baseline])[0]} if the inputs are ignored"
    return (
        f'<div class="{style}"><dt>{escape(title)}</dt>'
        f"<dd>{escape(value)}<small>{escape(remark)}</small></dd></div>"
    )


def _interval(entry: Entry) -> list[float]:
    score, error = entry.score or 0.0, entry.error or 0.0
    return [score - error, score, score + error]


def _bar(entry: Entry, scale: Scale) -> str:
    low, middle, high = scale.share(_interval(entry)) * _BAR_WIDTH
    parts = [
        f'<path class="line" d="M{low:.0f} 7H{high:.0f}"/>',
        f'<path class="best" d="M{middle:.0f} 7h0"/>',
    ]
    return svg(_BAR_WIDTH, 14, "mean and standard error", parts)
