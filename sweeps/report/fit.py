"""Where the winner's model is wrong: its residuals, or its confusion matrix."""

from collections.abc import Iterator
from html import escape
from typing import TYPE_CHECKING

import numpy as np

from sweeps.report.markup import Chart, cells, panels, section, shortened
from sweeps.report.scales import Floats, Scale, number

if TYPE_CHECKING:
    from sweeps.model.model import Evaluation

_MOST_TARGETS = 4
_MOST_CLASSES = 20


def fit_section(evaluation: Evaluation, part: str) -> str:
    """`part` names the rows: test, validation or training."""
    scores = ", ".join(f"{name} {number(value)}" for name, value in evaluation.scores.items())
    caption = f"On {len(evaluation.actual):,} {part} rows: {scores}."
    if evaluation.classes:
        return section("The winner's confusion matrix", caption, _confusion(evaluation))
    if len(evaluation.targets) > _MOST_TARGETS:
        caption += f" The first {_MOST_TARGETS} of {len(evaluation.targets):,} targets are drawn."
    charts = (
        chart
        for index, target in enumerate(evaluation.targets[:_MOST_TARGETS])
        for chart in _residuals(target, evaluation.actual[:, index], evaluation.predicted[:, index])
    )
    return section("The winner's residuals", caption, panels(charts))


def _residuals(target: str, actual: Floats, predicted: Floats) -> Iterator[str]:
    finite = np.isfinite(predicted)
    if not finite.any():
        return
    actual, predicted = actual[finite], predicted[finite]
    ends = [min(actual.min(), predicted.min()), max(actual.max(), predicted.max())]
    chart = Chart(Scale.around(ends), Scale.around(ends), f"predicted {target}", f"actual {target}")
    chart.marks(predicted, actual, "dots")
    chart.line(ends, ends, "reference")
    yield chart.svg()

    residuals = actual - predicted
    reach = np.abs(residuals).max()
    x, y = Scale.around(predicted), Scale.around([-reach, reach])
    chart = Chart(x, y, f"predicted {target}", "actual minus predicted")
    chart.marks(predicted, residuals, "dots")
    chart.level(0)
    yield chart.svg()


def _confusion(evaluation: Evaluation) -> str:
    names, actual, predicted = list(evaluation.classes), evaluation.actual, evaluation.predicted
    if len(names) > _MOST_CLASSES:
        by_size = np.argsort(-np.bincount(actual, minlength=len(names)), kind="stable")
        kept = np.sort(by_size[: _MOST_CLASSES - 1])
        merged = np.full(len(names), len(kept))
        merged[kept] = np.arange(len(kept))
        names = [*(names[index] for index in kept), f"{len(names) - len(kept):,} others"]
        actual, predicted = merged[actual], merged[predicted]
    size = len(names)
    counts = np.bincount(actual * size + predicted, minlength=size * size).reshape(size, size)
    names = [shortened(name, 40) for name in names]
    rows = "".join(
        f"<tr><th>{escape(name)}</th>"
        + "".join(_count(n, sum(row), column == index) for column, n in enumerate(row))
        + "</tr>"
        for index, (name, row) in enumerate(zip(names, counts.tolist(), strict=True))
    )
    target = escape(shortened(evaluation.targets[0], 40))
    return (
        f'<table class="confusion"><thead><tr><th></th><th colspan="{size}">predicted {target}</th>'
        f"</tr><tr>{cells('th', ['actual', *names])}</tr></thead><tbody>{rows}</tbody></table>"
    )


def _count(count: int, of: int, right: bool) -> str:
    if not count:
        return '<td style="background:#f5f6f8;color:#8a94a3">0</td>'
    colour = "31,102,193" if right else "194,53,43"
    return f'<td style="background:rgba({colour},{0.12 + 0.4 * count / of:.2f})">{count:,}</td>'
