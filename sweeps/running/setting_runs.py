"""The runs that stand for a leaderboard's lines, so that MLflow's UI compares settings."""

import json
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from sweeps.planning.settings import digest, show
from sweeps.planning.trials import Curve
from sweeps.report.tabulation import result_columns
from sweeps.results.ranking import Entry, Leaderboard
from sweeps.results.winner import finished_ids
from sweeps.running.records import numbers_of, run_name
from sweeps.running.sweep import Plan
from sweeps.tracking.links import members_link
from sweeps.tracking.store import GRID_TAG, KIND_TAG, NOTE_TAG, SETTING, Run, Store

SUMMARY_TAG = "sweep.summary"  # the key of the summary run whose leaderboard it is
MOST_SETTINGS = 100  # as many as the UI loads at once
MOST_RUNS = 100  # of a setting, whose curves are averaged and to which its description leads

type ReadCurves = Callable[[Sequence[str], str], Mapping[str, Curve]]


def shown_digest(board: Leaderboard) -> str:
    """Identify all that a leaderboard's setting runs would show."""
    lines = [
        [entry.setting.identity, entry.error, entry.tied, [r and r.run_id for r in entry.runs]]
        for entry in board.entries[:MOST_SETTINGS]
    ]
    return digest(json.dumps([board.metric.rank_by, board.metric.name, lines]))


def setting_runs(
    plan: Plan, board: Leaderboard, summary: Run, store: Store, read: ReadCurves
) -> list[Run]:
    """They start just before the summary, one after another, as the UI lists the newest first."""
    entries, metric = board.entries[:MOST_SETTINGS], board.metric
    members = [finished_ids(entry)[:MOST_RUNS] for entry in entries]
    every = [run_id for ids in members for run_id in ids]
    names = ["val_loss", "loss"] if plan.space.basis.held_out else ["loss"]
    curves = {name: read(every, name) for name in names}
    tags = plan.tags | {KIND_TAG: SETTING, SUMMARY_TAG: summary.key}
    tags[GRID_TAG] = summary.tags[GRID_TAG]
    runs = []
    for rank, (entry, ids) in enumerate(zip(entries, members, strict=True), 1):
        values = entry.setting.parameters()
        # MLflow's comparison page plots whichever metric was logged first.
        figures = {
            metric.name: entry.score,
            "std_err": entry.error,
            **entry.convergence(metric),
            "rank": rank,
            "runs": len(entry.scores),
            "diverged": entry.diverged,
            **numbers_of(values, plan.axes),
        }
        own = {name: [each[i] for i in ids if i in each] for name, each in curves.items()}
        runs.append(
            Run(
                key=f"{summary.key}-{rank}",
                name=f"{rank}{'~' * entry.tied}. {standing(board, entry)}",
                params={name: show(value) for name, value in values.items()},
                tags=tags | {NOTE_TAG: _description(entry, board, store)},
                metrics={name: float(n) for name, n in figures.items() if n is not None},
                curves={name: mean_curve(each) for name, each in own.items() if each},
                files={},
                start_ms=summary.start_ms - rank,
                end_ms=summary.start_ms,
                failed=bool(entry.diverged),
            )
        )
    return runs


def standing(board: Leaderboard, entry: Entry) -> str:
    """A setting's swept values and what ranks it: `alpha=0.1 (val_rmse 56.8)`."""
    values = entry.setting.values
    name = run_name({axis: values[axis] for axis in board.axes if axis in values})
    result, [figure] = next(iter(result_columns(board, [entry]).items()))
    outcome = (
        f"{result} {figure}" if entry.complete else "diverged" if entry.diverged else "unfinished"
    )
    return f"{name or 'the only setting'} ({outcome})"


def mean_curve(curves: Sequence[Curve]) -> Curve:
    """At the steps of the longest. A run that has ended keeps its last value."""
    steps = max(curves, key=lambda curve: curve.steps[-1]).steps
    return Curve(steps, np.mean([np.interp(steps, *curve) for curve in curves], axis=0))


def _description(entry: Entry, board: Leaderboard, store: Store) -> str:
    ids = [run.run_id for run in entry.runs if run][:MOST_RUNS]
    if not ids:
        return "None of this setting's runs has finished."
    link = members_link(store, ids, board.metric.name, not board.metric.higher_is_better)
    return f"The mean over this setting's seeds and folds. [Open its runs]({link})"
