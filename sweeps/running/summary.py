"""The summary run: written after a sweep, and read to find that sweep again."""

import io
import json
import platform
import uuid
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import version
from typing import Any, NamedTuple

from gdbase.clock import now_ms
from gdbase.credentials import redact
from gdbase.errors import DamagedError, InputError, ServiceError
from gdbase.yamlfile.document import from_text
from sweeps.grid.spec import Grid, GridSpec, check_grid
from sweeps.planning.settings import Basis, show
from sweeps.report.tabulation import write_csv
from sweeps.running.choice import Choice
from sweeps.running.damage import noticing
from sweeps.running.findings import Findings, report_of
from sweeps.running.setting_runs import MOST_SETTINGS, ReadCurves, setting_runs, standing
from sweeps.running.sweep import Plan
from sweeps.search.methods import METHODS
from sweeps.tracking.links import run_link
from sweeps.tracking.store import FORMAT_VERSION, GRID_TAG, KIND_TAG, NOTE_TAG, Run, Store

WINNER_TAG = "sweep.winner"  # the id of the run that holds the winner's model
_WINNER = "Winner of the last sweep: "
PACKAGES = ("gdsweep", "mlflow", "numba", "numpy", "pyarrow", "ray")


class Summary(NamedTuple):
    run_id: str
    spec: GridSpec  # as that sweep was given it, with its overrides
    basis: Basis
    state: dict[str, Any]  # all of sweep.json

    def holds(self, kept: Mapping[str, Any]) -> bool:
        return json.dumps([*kept.values()]) == json.dumps([*map(self.state.get, kept)])

    def is_of(self, grid: Grid) -> bool:
        """Whether that sweep asked for the same runs and ranking, wherever they went."""
        then, now = (spec.model_dump(exclude={"tracking"}) for spec in (self.spec, grid.spec))
        return then == now


def summaries(grid: Grid, store: Store, **tags: str) -> Iterator[Summary]:
    """The summary runs of this grid file, newest first."""
    tags |= {KIND_TAG: "summary", GRID_TAG: grid.document.path.name}
    given = redact(grid.document.text), [*map(redact, grid.overrides)]
    for run in reversed(store.find(tags, []).values()):
        state, text = read_state(store, run.run_id), read_text(store, run.run_id, "grid.yaml")
        spec = grid.spec
        if (text, state["overrides"]) != given:
            try:
                spec = check_grid(from_text(grid.document.path, text), state["overrides"]).spec
            except InputError:
                continue  # a grid that can't be given today isn't today's
        yield Summary(run.run_id, spec, Basis(**state["basis"]), state)


def current_summary(choice: Choice, store: Store) -> Summary | None:
    """The grid's newest summary, if it is whole and still tells this sweep's result."""
    plan = choice.plan
    newest = next((s for s in summaries(plan.grid, store) if s.is_of(plan.grid)), None)
    if not (newest and choice.model and newest.state["winner"] == choice.model.run_id):
        return None
    for name in ("leaderboard.csv", "report.html"):
        read_text(store, newest.run_id, name)
    return newest


def is_latest(summary: Summary, plan: Plan, store: Store) -> bool:
    """Whether no sweep of the same file, as with another `--set`, has come since."""
    found = store.find({KIND_TAG: "summary", GRID_TAG: plan.grid.document.path.name}, [])
    return [run.run_id for run in found.values()][-1:] == [summary.run_id]


def write_summary(findings: Findings, store: Store, curves: ReadCurves) -> Findings:
    """Store the summary, after the setting runs that it vouches for."""
    summary = _summary_run(findings, curves)
    store.write(setting_runs(findings.choice.plan, findings.board, summary, store, curves))
    [run_id] = store.write([summary])
    _describe_experiment(store, findings, run_id)
    return findings._replace(summary=summary.key)


def _summary_run(findings: Findings, curves: ReadCurves) -> Run:
    choice, board = findings.choice, findings.board
    sweep, winner = choice.plan, choice.model.run_id if choice.model else None
    key, name = uuid.uuid4().hex, "summary"
    state = {
        "format": int(FORMAT_VERSION),
        "key": key,
        "basis": asdict(sweep.space.basis),
        "target": sweep.grid.spec.data.target,
        "overrides": [redact(override) for override in sweep.grid.overrides],
        "winner": winner,
        **findings.kept,
        "versions": {"python": platform.python_version()} | {p: version(p) for p in PACKAGES},
    }
    if METHODS[board.method].slow:
        state["settings"] = [(e.setting.block, e.setting.values) for e in choice.searched]
    leaderboard = io.StringIO()
    write_csv(board, leaderboard)
    files = {
        "grid.yaml": redact(sweep.grid.document.text),
        "leaderboard.csv": leaderboard.getvalue(),
        "report.html": report_of(findings, curves),
        "sweep.json": json.dumps(state, indent=2),
    }
    tags = {KIND_TAG: "summary", GRID_TAG: sweep.grid.document.path.name}
    params, metrics = {"rank_by": board.metric.rank_by}, dict(board.test_scores)
    if winner and board.winner and board.winner.score is not None:
        tags[WINNER_TAG] = winner
        params |= {f"best_{n}": show(v) for n, v in board.winner.setting.parameters().items()}
        name = f"summary: {standing(board, board.winner)}"
        metrics["best_score"] = board.winner.score
    # The UI lists the newest first, and the setting runs must fit between this and the trials.
    start_ms = now_ms() + min(len(board.entries), MOST_SETTINGS)
    return Run(
        key=key,
        name=name,
        params=params,
        tags=sweep.tags | tags,
        metrics=metrics,
        curves={},
        files={path: text.encode() for path, text in files.items()},
        start_ms=start_ms,
        end_ms=start_ms,
    )


def read_state(store: Store, run_id: str) -> dict[str, Any]:
    with noticing(run_id, ValueError):
        return json.loads(read_text(store, run_id, "sweep.json"))


def read_text(store: Store, run_id: str, name: str) -> str:
    with noticing(run_id, ValueError):
        text = store.read_file(run_id, name).decode()
        if "\0" in text:
            raise DamagedError(f"Part of its {name} is zeroed.")
    return text


def _describe_experiment(store: Store, findings: Findings, run_id: str) -> None:
    """Name the winner and link the report above the experiment's runs, unless a user's text is."""
    board = findings.board
    with suppress(ServiceError):  # this user may log runs, and not edit the experiment
        if board.winner and store.experiment_tags().get(NOTE_TAG, _WINNER).startswith(_WINNER):
            report = run_link(store, run_id, "report.html")
            text = f"{_WINNER}`{standing(board, board.winner)}` [Report]({report})"
            store.tag_experiment(NOTE_TAG, text)
