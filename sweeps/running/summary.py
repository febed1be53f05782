"""The summary run: written after a sweep, and read to find it again once the data has changed."""

import io
import json
import platform
import uuid
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from importlib.metadata import version
from typing import Any

from gdbase.clock import now_ms
from gdbase.credentials import redact
from gdbase.errors import InputError
from sweeps.grid.spec import Grid
from sweeps.planning.settings import Basis, show
from sweeps.planning.space import Space
from sweeps.report.tabulation import write_csv
from sweeps.results.ranking import choose_metric
from sweeps.running.choice import Choice, choose, load_model
from sweeps.running.findings import Findings, gather, report_of
from sweeps.running.records import common_tags
from sweeps.running.sweep import Plan, Sweep
from sweeps.tracking.store import FORMAT_VERSION, KIND_TAG, Run, Store, Stored

GRID_TAG = "sweep.grid"  # the grid file's name
WINNER_TAG = "sweep.winner"  # the id of the run that holds the winner's model
PACKAGES = ("gdsweep", "duckdb", "mlflow", "numba", "numpy", "ray")


def summaries(grid: Grid, store: Store, **tags: str) -> list[Stored]:
    """The summary runs of this grid file, newest first."""
    tags |= {KIND_TAG: "summary", GRID_TAG: grid.document.path.name}
    return [*reversed(store.find(tags, []).values())]


def summary_run(findings: Findings, store: Store, overrides: list[str], start_ms: int) -> Run:
    choice, board, _ = findings
    sweep, winner = choice.plan, choice.model.run_id if choice.model else None
    state = {
        "format": int(FORMAT_VERSION),
        "basis": asdict(sweep.space.basis),
        "target": sweep.grid.spec.data.target,
        "overrides": [redact(override) for override in overrides],
        "winner": winner,
        "test_scores": board.test_scores,
        "versions": {"python": platform.python_version()} | {p: version(p) for p in PACKAGES},
    }
    leaderboard = io.StringIO()
    write_csv(board, leaderboard)
    files = {
        "grid.yaml": redact(sweep.grid.document.text),
        "leaderboard.csv": leaderboard.getvalue(),
        "report.html": report_of(findings, store),
        "sweep.json": json.dumps(state, indent=2),
    }
    tags = {KIND_TAG: "summary", GRID_TAG: sweep.grid.document.path.name}
    params, metrics = {"rank_by": board.metric.name}, dict(board.test_scores)
    if winner and board.winner and board.winner.score is not None:
        tags[WINNER_TAG] = winner
        params |= {f"best_{n}": show(v) for n, v in board.winner.setting.parameters().items()}
        metrics["best_score"] = board.winner.score
    return Run(
        key=uuid.uuid4().hex,
        name="summary",
        params=params,
        tags=common_tags(sweep) | tags,
        metrics=metrics,
        curves={},
        files={name: text.encode() for name, text in files.items()},
        start_ms=start_ms,
        end_ms=now_ms(),
    )


def last_sweep(grid: Grid, store: Store) -> dict[str, Any] | None:
    """The `sweep.json` of the grid file's newest summary for its target.

    A sweep for another target never stands in: its model would answer another question.
    """
    states = (
        json.loads(store.read_file(run.run_id, "sweep.json")) for run in summaries(grid, store)
    )
    return next((state for state in states if state["target"] == [*grid.spec.data.target]), None)


def read_findings(sweep: Sweep, store: Store, warn: Callable[[str], None]) -> Findings:
    """Find the grid's runs on its data or, if there are none, those of its last sweep."""
    choice, recorded = _choice(sweep, store), {}
    if choice is None and (state := last_sweep(sweep.grid, store)):
        then, now = Basis(**state["basis"]), sweep.space.basis
        if (then.targets, then.task) == (now.targets, now.task):
            name = sweep.metric.name
            metric = choose_metric(name if name in then.baseline else None, then)
            choice = _choice(Plan(sweep.grid, Space(sweep.grid.blocks, then), metric), store)
        if choice:
            if choice.model and choice.model.run_id == state["winner"]:
                recorded = state["test_scores"]
            same = then.fingerprint == now.fingerprint
            changed = "initial weights or engine have" if same else "data has"
            warn(f"The {changed} changed since the last sweep, whose results these are.")
    if choice is None:
        raise InputError(
            f"{sweep.grid.document.path}: {store.uri} has no runs of this grid. Train them with "
            "`sweep run`, or give the --tracking-uri and --set that you trained with."
        )
    current = choice.plan.space.basis.fingerprint == sweep.dataset.fingerprint
    dataset = sweep.dataset if current else None
    return gather(choice, store, partial(load_model, store), dataset, recorded)


def _choice(plan: Plan, store: Store) -> Choice | None:
    stored = plan.stored(store)
    searched = plan.explore(stored)
    if any(run is not None for entry in searched for run in entry.runs):
        return choose(plan, store, stored, searched)
    return None
