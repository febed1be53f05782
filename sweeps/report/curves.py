"""The loss curves of the top settings, with bands over their seeds and folds."""

from collections.abc import Mapping
from html import escape
from typing import NamedTuple

import numpy as np

from sweeps.planning.trials import Curve
from sweeps.report.markup import Chart, panels, section, shortened
from sweeps.report.scales import Floats, Scale
from sweeps.results.ranking import Entry, Leaderboard

_COLOURS = ("#1f66c1", "#e08a1e", "#1b9470", "#b0509b", "#6b7684")
_MOST_POINTS = 150
_LOG_PAST = 4


class Band(NamedTuple):
    steps: Floats
    low: Floats
    median: Floats
    high: Floats


def band(curves: list[Curve]) -> Band:
    """Summarise runs whose curves differ in length. One that has ended keeps its last value."""
    steps = np.unique(np.concatenate([curve.steps for curve in curves]))
    picked = np.linspace(0, len(steps) - 1, min(len(steps), _MOST_POINTS)).round().astype(int)
    at = steps[picked].astype(np.float64)
    values = np.array([np.interp(at, curve.steps, curve.values) for curve in curves])
    return Band(at, values.min(axis=0), np.median(values, axis=0), values.max(axis=0))


def curves_section(board: Leaderboard, curves: Mapping[str, Mapping[str, Curve]]) -> str:
    top = dict(zip(_COLOURS, board.entries, strict=False))
    bands = {
        name: {colour: band(own) for colour in top if (own := _own(top[colour], curves[name]))}
        for name in sorted(curves, reverse=True)
    }
    charts = [_chart(name, by_colour) for name, by_colour in bands.items() if by_colour]
    if not charts:
        return ""
    legend = "".join(
        f'<li><i style="background:{colour}"></i>{rank}. '
        f"{escape(shortened(entry.setting.label(board.axes), 120) or 'the only setting')}</li>"
        for rank, (colour, entry) in enumerate(top.items(), start=1)
        if any(colour in by_colour for by_colour in bands.values())
    )
    caption = (
        "The top settings, in training units. A line is the median over seeds and folds, and its "
        "band runs from the lowest to the highest. A run that stopped early keeps its last value."
    )
    return section("Loss curves", caption, f'<ul class="legend">{legend}</ul>{panels(charts)}')


def _own(entry: Entry, curves: Mapping[str, Curve]) -> list[Curve]:
    found = (curves.get(run.run_id) for run in entry.runs if run)
    return [curve for curve in found if curve and len(curve.steps)]


def _chart(name: str, bands: dict[str, Band]) -> str:
    last = max(float(band.steps[-1]) for band in bands.values())
    extremes = np.concatenate([edge for band in bands.values() for edge in (band.low, band.high)])
    chart = Chart(Scale(0, max(last, 1)), Scale.around(extremes, _LOG_PAST), "epoch", name)
    for colour, (steps, low, _, high) in bands.items():
        chart.band(steps, low, high, colour)
    for colour in reversed(bands):  # the winner on top
        chart.line(bands[colour].steps, bands[colour].median, colour=colour)
    return chart.svg()
