"""The best score over two axes at once, with the cells that diverged marked."""

from collections.abc import Iterator
from html import escape
from itertools import pairwise

import numpy as np

from sweeps.report.markup import section, shortened, svg, text_at
from sweeps.report.scales import Floats, number
from sweeps.report.study import Factor, Indices, Study

_MOST_COLUMNS, _MOST_ROWS = 20, 16
_TOP, _WIDTH, _ROW_HEIGHT = 24, 860, 30
_WIDEST_CELL = 72
_CHARACTER_WIDTH = 7
_SHADES = np.array([(12, 59, 124), (72, 143, 208), (236, 243, 251)])  # best to worst


def heatmap_section(study: Study, factors: list[Factor]) -> str:
    """Draw the first two factors."""
    if len(factors) < 2 or not (study.scored | study.diverged).any():
        return ""
    down, across = sorted(factors[:2], key=lambda factor: len(factor.levels))
    caption = (
        f"The best {study.metric.name} in each cell. Darker is better, and the "
        "winner is outlined. An empty cell has no result."
    )
    if study.diverged.any():
        caption += " Red marks divergence: a cross if it left no score, otherwise a corner."
    title = f"{across.name} and {down.name}"
    if study.board.metric.by_convergence:
        title += f": {study.metric.name}"
    return section(title, caption, _heatmap(study, across, down))


def _heatmap(study: Study, across: Factor, down: Factor) -> str:
    # Sampled settings are scattered, and would leave a fine map nearly empty.
    most = _MOST_COLUMNS if study.board.method == "grid" else int(len(study.costs) ** 0.5 / 1.5)
    column_bins = across.bins(min(max(most, 4), _MOST_COLUMNS))
    row_bins = down.bins(min(max(most, 4), _MOST_ROWS))
    column_names, row_names = _names(across, column_bins), _names(down, row_bins)
    columns, rows = len(column_names), len(row_names)
    cell_of = row_bins[down.codes] * columns + column_bins[across.codes]
    best = study.best_by(cell_of, rows * columns)
    diverged = np.bincount(cell_of[study.diverged], minlength=rows * columns)
    shades = _shades(best)
    width, bottom = min(_WIDTH // columns, _WIDEST_CELL), _TOP + rows * _ROW_HEIGHT
    row_labels = [shortened(name, 20) for name in row_names]
    left = 16 + max(map(len, [down.name, *row_labels])) * _CHARACTER_WIDTH

    def corner(cell: int) -> tuple[int, int]:
        return left + cell % columns * width, bottom - (cell // columns + 1) * _ROW_HEIGHT

    parts = [text_at(left - 8, 14, down.name, "title end")]
    for cell in np.flatnonzero(np.isfinite(best) | (diverged > 0)).tolist():
        where = f"{across.name} {column_names[cell % columns]}, "
        where += f"{down.name} {row_names[cell // columns]}"
        score = study.scores(best[cell])
        parts += _cell(*corner(cell), width, where, score, shades[cell], diverged[cell])
    if study.scored[0]:
        x, y = corner(cell_of[0])
        parts.append(f'<path class="chosen" d="M{x} {y}h{width}v{_ROW_HEIGHT}h-{width}z"/>')
    for row, name in enumerate(row_labels):
        parts.append(text_at(left - 8, corner(row * columns)[1] + 19, name, "end"))
    labels = [shortened(name.partition(" to ")[0], 19) for name in column_names]
    stride = -(-(max(map(len, labels)) + 1) * _CHARACTER_WIDTH // width)
    for column in range(0, columns, stride):
        parts.append(text_at(left + (column + 0.5) * width, bottom + 17, labels[column]))
    title = across.name if columns == len(across.levels) else f"{across.name}, from"
    parts.append(text_at(left + columns * width / 2, bottom + 38, title, "title"))
    label = f"Heat map of {across.name} and {down.name}"
    return svg(left + columns * width + 24, bottom + 46, label, parts, "heat")


def _cell(
    x: int, y: int, width: int, where: str, score: float, shade: float, diverged: int
) -> Iterator[str]:
    scored = np.isfinite(score)
    red, green, blue = (np.interp(shade, (0, 0.5, 1), channel) for channel in _SHADES.T)
    fill = f"rgb({red:.0f},{green:.0f},{blue:.0f})" if scored else "#fdecea"
    facts = [number(score)] * bool(scored) + [f"{diverged:,} diverged"] * bool(diverged)
    yield (
        f"<g><title>{escape(where)}: {', '.join(facts)}</title>"
        f'<rect x="{x + 1}" y="{y + 1}" width="{width - 2}" height="{_ROW_HEIGHT - 2}" '
        f'fill="{fill}"/>'
    )
    middle = x + width // 2
    if not scored:
        yield f'<path class="diverged" d="M{middle - 5} {y + 10}l10 10m0 -10l-10 10"/>'
    elif len(label := number(score, 4 if width > 60 else 3)) * _CHARACTER_WIDTH < width:
        yield text_at(middle, y + 19, label, "light" if shade < 0.55 else "dark")
    if scored and diverged:
        yield f'<path class="some-diverged" d="M{x + width - 1} {y + 1}v11l-11 -11z"/>'
    yield "</g>"


def _shades(costs: Floats) -> Floats:
    """From 0 for the best to 1 for the worst. By rank, so that no outlier takes all the range."""
    ranked = np.unique(costs[np.isfinite(costs)])
    return np.searchsorted(ranked, costs) / max(len(ranked) - 1, 1)


def _names(factor: Factor, bins: Indices) -> list[str]:
    firsts = np.searchsorted(bins, np.arange(bins[-1] + 2)).tolist()
    return [
        " to ".join(dict.fromkeys([factor.label(first), factor.label(end - 1)]))
        for first, end in pairwise(firsts)
    ]
