"""Where the sweep's model is wrong: its residuals or confusion matrix, and what it relies on."""

from collections.abc import Iterator
from html import escape
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from sweeps.report.chances import chances_section
from sweeps.report.markup import Chart, cells, panels, section, shortened
from sweeps.report.scales import Floats, Scale, number
from sweeps.results.reliance import reliance

if TYPE_CHECKING:
    from sweeps.model.model import Evaluation

_MOST_TARGETS = 4
_MOST_CLASSES = 20
_MOST_COLUMNS = 15


def fit_section(evaluation: Evaluation, part: str) -> str:
    """`part` names the rows: test, validation or training."""
    scores = ", ".join(f"{name} {number(value)}" for name, value in evaluation.scores.items())
    caption = f"On {len(evaluation.actual):,} {part} rows: {scores}."
    return _mistakes(evaluation, caption) + _columns(evaluation)


def _mistakes(evaluation: Evaluation, caption: str) -> str:
    whose = "blend's" if any(model.members[1:] for model, _ in evaluation.sources) else "winner's"
    if evaluation.classes:
        matrix = section(f"The {whose} confusion matrix", caption, _confusion(evaluation))
        if evaluation.probabilities is None:
            return matrix
        return matrix + chances_section(
            evaluation.actual, evaluation.probabilities, evaluation.classes
        )
    if len(evaluation.targets) > _MOST_TARGETS:
        caption += f" The first {_MOST_TARGETS} of {len(evaluation.targets):,} targets are drawn."
    charts = (
        chart
        for index, target in enumerate(evaluation.targets[:_MOST_TARGETS])
        for chart in _residuals(target, evaluation.actual[:, index], evaluation.predicted[:, index])
    )
    return section(f"The {whose} residuals", caption, panels(charts))


def _columns(evaluation: Evaluation) -> str:
    rises = reliance(evaluation.sources) if evaluation.sources else {}
    if len(rises) < 2 or not 0 < (largest := max(rises.values())) < np.inf:
        return ""
    rows = "".join(
        f"<tr><td>{escape(shortened(name, 24))}</td>"
        f'<td><i style="width:{max(rise, 0) / largest * 70:.1f}%"></i>{number(rise, 2)}</td></tr>'
        for name, rise in islice(rises.items(), _MOST_COLUMNS)
    )
    caption = (
        f"The rise in {'log loss' if evaluation.classes else 'RMSE'} when one column's values are "
        "shuffled among a sample of those rows. It shows what the model uses, not what causes "
        "the target, and columns that repeat each other share their credit."
    )
    if len(rises) > _MOST_COLUMNS:
        caption += f" These are the first {_MOST_COLUMNS} of {len(rises):,}."
    return section("Which columns matter", caption, f'<table class="shares">{rows}</table>')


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
