"""The summary run: written after a sweep, and read to find that sweep again."""

import io
import json
import platform
import uuid
from collections.abc import Iterator, Mapping
from dataclasses import asdict
from importlib.metadata import version
from typing import Any, NamedTuple

from gdbase.clock import now_ms
from gdbase.credentials import redact
from gdbase.errors import DamagedError, InputError
from gdbase.yamlfile.document import from_text
from sweeps.grid.spec import Grid, GridSpec, check_grid
from sweeps.planning.settings import Basis, show
from sweeps.report.tabulation import write_csv
from sweeps.running.choice import Choice
from sweeps.running.damage import noticing
from sweeps.running.findings import Findings, report_of
from sweeps.running.records import common_tags
from sweeps.search.methods import METHODS
from sweeps.tracking.store import FORMAT_VERSION, KIND_TAG, Run, Store

GRID_TAG = "sweep.grid"  # the grid file's name
WINNER_TAG = "sweep.winner"  # the id of the run that holds the winner's model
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
        with noticing(run.run_id, ValueError):
            state = json.loads(_text(store, run.run_id, "sweep.json"))
            text = _text(store, run.run_id, "grid.yaml")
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
    with noticing(newest.run_id, ValueError):
        for name in ("leaderboard.csv", "report.html"):
            _text(store, newest.run_id, name)
    return newest


def summary_run(findings: Findings, store: Store, start_ms: int) -> Run:
    choice, board = findings.choice, findings.board
    sweep, winner = choice.plan, choice.model.run_id if choice.model else None
    state = {
        "format": int(FORMAT_VERSION),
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
        "report.html": report_of(findings, store),
        "sweep.json": json.dumps(state, indent=2),
    }
    tags = {KIND_TAG: "summary", GRID_TAG: sweep.grid.document.path.name}
    params, metrics = {"rank_by": board.metric.rank_by}, dict(board.test_scores)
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


def _text(store: Store, run_id: str, name: str) -> str:
    text = store.read_file(run_id, name).decode()
    if "\0" in text:
        raise DamagedError(f"Part of its {name} is zeroed.")
    return text
