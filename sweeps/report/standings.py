"""The headline figures and the leaderboard."""

from html import escape

from sweeps.report.markup import cells, section, shortened, svg
from sweeps.report.scales import Scale, number
from sweeps.report.study import NO_EFFECT, spelled
from sweeps.results.ranking import Entry, Leaderboard

_MOST_ROWS = 12
_BAR_WIDTH = 120


def headline(board: Leaderboard) -> str:
    """Cards for the winner, its score, the baseline and the test score, then the notes."""
    cards = []
    metric = board.metric
    if (winner := board.winner) and winner.score is not None:
        spread = "" if winner.error is None else f"± {number(winner.error, 2)}; "
        direction = "higher" if metric.higher_is_better else "lower"
        if name := winner.setting.label(board.axes):
            cards.append(_card("Winner", shortened(name, 300), "", "wide"))
        cards.append(_card(metric.name, number(winner.score), f"{spread}{direction} is better"))
    test = f"test_{metric.name.partition('_')[2]}"
    if test in board.test_scores:
        cards.append(_card(test, number(board.test_scores[test]), "the unbiased score"))
    if board.baseline is not None:
        cards.append(_card("Baseline", number(board.baseline), "ignoring the inputs"))
    notes = board.notes and f'<ul class="notes">{cells("li", board.notes)}</ul>'
    return f'<dl class="cards">{"".join(cards)}</dl>{notes or ""}\n'


def leaderboard_section(board: Leaderboard) -> str:
    entries = board.entries[:_MOST_ROWS]
    ends = [end for entry in entries if entry.complete for end in _interval(entry)]
    scale = Scale.around(ends or [0])
    header = cells("th", ["Rank", *board.axes, board.metric.name, "Std err", "", "Runs"])
    rows = [_row(board, rank, entry, scale) for rank, entry in enumerate(entries, start=1)]
    if board.baseline is not None:
        texts = ["baseline", *[""] * len(board.axes), number(board.baseline, 5), "", "", ""]
        rows.append(f'<tr class="baseline">{cells("td", texts)}</tr>')
    caption = "Settings by their mean over seeds and folds, with one standard error either side."
    if any(entry.tied for entry in entries):
        caption += " ~ marks those within noise of the winner."
    if entries and entries[0].setting.replicates[-1].fold:
        caption += " Settings are compared fold by fold, so bars can overlap where one is better."
    if len(board.entries) > len(entries):
        caption += f" These are the first {len(entries)} of {len(board.entries):,}."
    body = f'<table class="ranking"><tr>{header}</tr>{"".join(rows)}</table>'
    return section("Leaderboard", caption, body)


def _card(title: str, value: str, remark: str, style: str = "") -> str:
    return (
        f'<div class="{style}"><dt>{escape(title)}</dt>'
        f"<dd>{escape(value)}<small>{escape(remark)}</small></dd></div>"
    )


def _row(board: Leaderboard, rank: int, entry: Entry, scale: Scale) -> str:
    values = entry.setting.values
    texts = [
        f"{'~ ' * entry.tied}{rank}",
        *(shortened(spelled(values.get(name, NO_EFFECT), 5), 30) for name in board.axes),
        "" if entry.score is None else number(entry.score, 5),
        "" if entry.error is None else number(entry.error, 2),
    ]
    gaps = {"diverged": entry.diverged, "missing": entry.missing}
    runs = ", ".join([f"{len(entry.scores):,}", *(f"{n:,} {why}" for why, n in gaps.items() if n)])
    style = "winner" if entry is board.winner else "" if entry.complete else "incomplete"
    bar = _bar(entry, scale) if entry.complete else ""
    return f'<tr class="{style}">{cells("td", texts)}<td>{bar}</td>{cells("td", [runs])}</tr>'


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
