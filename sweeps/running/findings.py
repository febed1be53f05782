"""Gather from the store what the leaderboard and the report show."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, NamedTuple

from sweeps.model.model import Evaluation, Model
from sweeps.planning.settings import new_epochs
from sweeps.results.advice import advise, never_predicted
from sweeps.results.ranking import Entry, Leaderboard, Metric, Step
from sweeps.results.row_luck import RowLuck, row_luck
from sweeps.results.uncertainty import compare
from sweeps.results.winner import evaluate, finished_ids
from sweeps.running.choice import Choice
from sweeps.running.damage import load_model
from sweeps.table.dataset import Dataset
from sweeps.tracking.store import Store

TOP = 5  # settings whose curves are drawn and compared
TOP_RUNS = 40  # of each
REQUESTS_AT_ONCE = 8


class Findings(NamedTuple):
    choice: Choice
    board: Leaderboard
    evaluation: Callable[[], Evaluation | None]  # of the winner; on demand, as it loads kernels
    kept: dict[str, Any]  # for the summary run: what can't be found again without the table


def gather(
    choice: Choice,
    store: Store,
    load: Callable[[str], Model],
    dataset: Dataset | None,
    recorded: Mapping[str, Any] = {},
) -> Findings:
    """`dataset` is None if the table has changed since. `recorded` is an earlier `kept`."""
    plan, winner, load = choice.plan, choice.ranked[0], cache(load)
    metric, basis, method = plan.metric, plan.space.basis, plan.grid.spec.search.method
    curves = store.curves(finished_ids(winner)[:TOP_RUNS], "val_loss" if basis.held_out else "loss")

    def load_all(run_ids: list[str]) -> list[Model]:
        """Unlike `load`, it scores no model a second time: these make no prediction for a user."""
        read = partial(load_model, store)
        if store.folder:
            return [*map(read, run_ids)]
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as pool:
            return [*pool.map(read, run_ids)]

    @cache
    def evaluation() -> Evaluation | None:
        if dataset is None or choice.model is None:
            return None
        return evaluate(dataset, choice.model, winner, metric, load)

    earlier = recorded.get("row_luck")
    rows = row_luck(choice.ranked, metric, dataset, load_all, earlier and RowLuck(**earlier))
    compare(choice.ranked, metric, rows)
    advice = advise(choice.ranked, plan.space, metric, [*curves.values()], rows is not None)
    notes = [*choice.gaps, *advice]
    test_scores, test_baselines = (recorded.get(k, {}) for k in ("test_scores", "test_baselines"))
    if dataset and choice.model:
        load(choice.model.run_id)  # a damaged model must be noticed, even if nothing scores it
        if dataset.test_rows and (seen := evaluation()):
            test_scores = {f"test_{name}": value for name, value in seen.scores.items()}
            test_baselines = dataset.test_baseline(choice.model.fold)
        if dataset.classes and (seen := evaluation()):
            notes += never_predicted(seen)
    by_score_over_time = method != "grid" and not metric.by_convergence
    board = Leaderboard(
        experiment=plan.grid.experiment,
        method=method,
        metric=metric,
        axes=plan.axes,
        entries=choice.ranked,
        baseline=basis.baseline.get(metric.name),
        progress=_progress(choice.searched, metric) if by_score_over_time else [],
        notes=notes,
        test_scores=test_scores,
        test_baseline=test_baselines.get(metric.test_name),
    )
    kept = {"test_scores": test_scores, "test_baselines": test_baselines}
    return Findings(choice, board, evaluation, kept | {"row_luck": rows and rows._asdict()})


def report_of(findings: Findings, store: Store) -> str:
    from sweeps.report.page import render

    choice, board, evaluation = findings.choice, findings.board, findings.evaluation()
    ids = [run_id for entry in choice.ranked[:TOP] for run_id in finished_ids(entry)[:TOP_RUNS]]
    names = ["loss", "val_loss"] if choice.plan.space.basis.held_out else ["loss"]
    return render(board, {name: store.curves(ids, name) for name in names}, evaluation)


def _progress(searched: Sequence[Entry], metric: Metric) -> list[Step]:
    steps: list[Step] = []
    spent = 0
    for entry, epochs in zip(searched, new_epochs(e.setting for e in searched), strict=True):
        spent += epochs * (len(entry.runs) - entry.missing)
        if entry.score is None or not entry.complete:
            continue
        if not steps or metric.cost(entry.score) < metric.cost(steps[-1].best):
            steps.append(Step(spent, entry.score))
    return [*steps, Step(spent, steps[-1].best)] if steps else []
