"""The report's page. It holds no script, and loads nothing."""

from collections.abc import Iterable, Iterator, Mapping
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING

from sweeps.planning.trials import Curve
from sweeps.report.curves import curves_section
from sweeps.report.effects import effects_section, progress_section
from sweeps.report.fit import fit_section
from sweeps.report.heatmap import heatmap_section
from sweeps.report.standings import headline, leaderboard_section
from sweeps.report.study import convergence_studies, study
from sweeps.report.variance import decompose, variance_section
from sweeps.results.ranking import Leaderboard

if TYPE_CHECKING:
    from sweeps.model.model import Evaluation

_PAGE = """\
<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}: sweep report</title>
<style>{style}</style>
<main>
<h1>{title}</h1>
<p>{subtitle}</p>
{body}</main>
</html>
"""


def render(
    board: Leaderboard,
    curves: Mapping[str, Mapping[str, Curve]],
    evaluation: Evaluation | None,
) -> str:
    """Return the page. A section with nothing to show is left out.

    `curves` holds loss and val_loss by run id, for the top settings. `evaluation` is the model's
    on the test rows if the board has test scores, and otherwise on the rows that rank.
    """
    sections = [
        headline(board),
        leaderboard_section(board),
        curves_section(board, curves),
        progress_section(board),
        *_axis_sections(board),
        fit_section(evaluation, _scored_rows(board)) if evaluation else "",
    ]
    return page(board.experiment, _subtitle(board), sections)


def page(title: str, subtitle: str, sections: Iterable[str]) -> str:
    return _PAGE.format(
        title=escape(title),
        style=Path(__file__).with_name("style.css").read_text(encoding="utf-8"),
        subtitle=escape(subtitle),
        body="".join(sections),
    )


def _axis_sections(board: Leaderboard) -> Iterator[str]:
    """What each axis does to the score, or to convergence if that is what ranks."""
    if 1 < len(board.axes) >= len(board.entries):
        return  # the axes change together, so none can be credited
    if board.metric.by_convergence and board.entries[0].converged:
        for facts in convergence_studies(board):
            yield effects_section(facts, facts.factors)
            yield heatmap_section(facts, facts.factors)
        return
    facts = study(board)
    shares = decompose(facts)
    strongest_first = sorted(facts.factors, key=lambda f: -shares.axes[f.name] if shares else 0)
    yield variance_section(facts, shares)
    yield effects_section(facts, strongest_first)
    yield heatmap_section(facts, strongest_first)


def _scored_rows(board: Leaderboard) -> str:
    if board.test_scores:
        return "test"
    return "validation" if board.metric.name.startswith("val_") else "training"


def _subtitle(board: Leaderboard) -> str:
    incomplete = [entry for entry in board.entries if not entry.complete]
    missing = sum(entry.missing for entry in incomplete)
    diverged = sum(entry.diverged for entry in incomplete)
    runs = sum(len(entry.runs) for entry in board.entries) - missing
    settings = len(board.entries)
    parts = [
        f"{board.method} search",
        f"{settings:,} setting{'s' * (settings != 1)}",
        f"{runs:,} run{'s' * (runs != 1)}",
        f"{diverged:,} diverged" if diverged else "",
        f"{missing:,} missing" if missing else "",
    ]
    return " · ".join(filter(None, parts))
