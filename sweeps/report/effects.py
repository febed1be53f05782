"""The score against each axis, and against the work that a search has spent."""

import numpy as np

from sweeps.report import markup
from sweeps.report.markup import Chart, panels, section, shortened
from sweeps.report.scales import Scale
from sweeps.report.study import Factor, Study
from sweeps.results.ranking import Leaderboard

_LOG_PAST = 20
_MOST_BINS = 24
_LABEL_CHARACTERS = 40  # that fit along a chart
_LONGEST_LABEL = 16


def effects_section(study: Study, factors: list[Factor]) -> str:
    if not factors or not study.scored.any():
        return ""
    caption = (
        "A pale dot is a setting, a blue one the best-ranked there, and the ring the winner. "
        "An axis's values are spaced evenly, in order."
    )
    if (study.costs[study.scored] > study.ceiling).any():
        caption += " An arrow stands for scores off the chart."
    if study.diverged.any():
        caption += " A red cross marks where runs diverged."
    what = study.metric.name.capitalize() if study.board.metric.by_convergence else "Score"
    return section(f"{what} against each axis", caption, panels(_effect(study, f) for f in factors))


def progress_section(board: Leaderboard) -> str:
    if board.method == "grid" or not board.progress:
        return ""
    epochs, best = np.array(board.progress, np.float64).T
    chart = Chart(
        Scale.around([0, epochs[-1]]),
        Scale.around(best, _LOG_PAST),
        "epochs, summed over runs",
        f"best {board.metric.name}",
    )
    chart.line(np.repeat(epochs, 2)[1:], np.repeat(best, 2)[:-1])
    chart.marks(epochs[:-1], best[:-1], "best")
    caption = (
        f"The best mean score as the {board.method} search went on. "
        "If it was still improving at the end, more trials may pay."
    )
    return section("Best score against work spent", caption, panels([chart.svg()]))


def _effect(study: Study, factor: Factor) -> str:
    metric, codes = study.metric, factor.codes
    shown = study.costs <= study.ceiling
    scores = study.scores(study.costs)
    y = Scale.around([*study.scores(np.array([study.costs.min(), study.ceiling]))], _LOG_PAST)
    chart = Chart(_levels_scale(factor), y, factor.name, metric.name)
    if study.baseline is not None:
        chart.level(study.baseline, "baseline")
    chart.marks(codes[shown], scores[shown], "dots")
    worst_edge = study.scores(np.inf)
    arrow = markup.ARROW_DOWN if metric.higher_is_better else markup.ARROW_UP
    chart.marks(codes[study.scored & ~shown], worst_edge, "beyond", arrow)
    chart.marks(codes[study.diverged], worst_edge, "diverged", markup.CROSS)

    # Entries are ranked, so the first setting of each bin is its best.
    _, firsts = np.unique(factor.bins(_MOST_BINS)[codes], return_index=True)
    firsts = firsts[shown[firsts]]
    is_number = np.array([type(factor.levels[code]) in (int, float) for code in codes[firsts]])
    if is_number.sum() > 1:
        chart.line(codes[firsts[is_number]], scores[firsts[is_number]])
    chart.marks(codes[firsts], scores[firsts], "best")
    chart.marks(codes[:1][shown[:1]], scores[0], "chosen", markup.RING)
    return chart.svg()


def _levels_scale(factor: Factor) -> Scale:
    count = len(factor.levels)
    labels = [
        (level, shortened(factor.label(level), _LONGEST_LABEL))
        for level in np.linspace(0, count - 1, min(count, 16)).round().astype(int).tolist()
    ]
    room = _LABEL_CHARACTERS // (1 + max(len(label) for _, label in labels))
    margin = max(0.5, count / 40)
    kept = labels[:: -(-len(labels) // room)]
    return Scale(-margin, count - 1 + margin, labels=tuple(kept))
