"""The loss curves of the top settings, with bands over their seeds and folds."""

from collections.abc import Mapping
from html import escape
from typing import NamedTuple

import numpy as np

from sweeps.planning.trials import Curve
from sweeps.report.markup import Chart, panels, section, shortened
from sweeps.report.scales import Floats, Scale
from sweeps.results.ranking import Entry, Leaderboard

_COLOURS = {"loss": "#1f66c1", "val_loss": "#d9730d"}
_MOST_SETTINGS = 5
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
    """A panel for each setting: together, short runs would be squeezed and like ones hidden."""
    top = [
        {name: band(own) for name in curves if (own := _own(entry, curves[name]))}
        for entry in board.entries[:_MOST_SETTINGS]
    ]
    edges = [edge for bands in top for each in bands.values() for edge in (each.low, each.high)]
    if not edges:
        return ""
    y = Scale.around(np.concatenate(edges), _LOG_PAST)
    figures = (
        f"<figure><figcaption>{rank}. "
        f"{escape(shortened(entry.setting.label(board.axes), 120) or 'the only setting')}"
        f"</figcaption>{_chart(bands, y)}</figure>"
        for rank, (entry, bands) in enumerate(zip(board.entries, top, strict=False), start=1)
        if bands
    )
    legend = "".join(
        f'<li><i style="background:{_COLOURS[name]}"></i>{name}</li>' for name in curves
    )
    caption = (
        "The top settings, in training units and on one scale. A line is the median over seeds "
        "and folds, and its band runs from the lowest to the highest. A run that stopped early "
        "keeps its last value."
    )
    return section("Loss curves", caption, f'<ul class="legend">{legend}</ul>{panels(figures)}')


def _own(entry: Entry, curves: Mapping[str, Curve]) -> list[Curve]:
    found = (curves.get(run.run_id) for run in entry.runs if run)
    return [curve for curve in found if curve and len(curve.steps)]


def _chart(bands: dict[str, Band], y: Scale) -> str:
    last = max(float(band.steps[-1]) for band in bands.values())
    chart = Chart(Scale(0, max(last, 1)), y, "epoch", " and ".join(bands))
    for name, (steps, low, _, high) in bands.items():
        chart.band(steps, low, high, _COLOURS[name])
    for name, (steps, _, median, _) in bands.items():
        # Dashes let the training loss show through where the two agree.
        chart.line(steps, median, "line dashed" if name == "val_loss" else "line", _COLOURS[name])
    return chart.svg()
