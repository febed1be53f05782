"""Gather from the store what the leaderboard and the report show."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from sweeps.model.files import WEIGHTS_PATH
from sweeps.model.model import Evaluation, Model
from sweeps.planning.settings import new_epochs
from sweeps.results.advice import advise, never_predicted
from sweeps.results.ensemble import Blend, choose_blend
from sweeps.results.ranking import Entry, Leaderboard, Metric, Step
from sweeps.results.row_luck import RowLuck, row_luck
from sweeps.results.uncertainty import compare
from sweeps.results.winner import evaluate, finished_ids
from sweeps.running.blending import read_blend
from sweeps.running.choice import Choice
from sweeps.running.damage import noticing
from sweeps.table.dataset import Dataset
from sweeps.tracking.store import Store

TOP = 5  # settings whose curves are drawn and compared
TOP_RUNS = 40  # of each


class Findings(NamedTuple):
    choice: Choice
    board: Leaderboard
    evaluation: Callable[[], Evaluation | None]  # of the model; on demand, as it loads kernels
    kept: dict[str, Any]  # for the summary run: what can't be found again without the table


def gather(
    choice: Choice,
    store: Store,
    load: Callable[[str], Model],
    dataset: Dataset | None,
    recorded: Mapping[str, Any] = {},
    blend: Blend | None = None,
) -> Findings:
    """`dataset` is None if the table has changed since. `recorded` is an earlier `kept`.

    `blend` saves choosing it again, if it was made just now.
    """
    plan, winner, load = choice.plan, choice.ranked[0], cache(load)
    metric, basis, method = plan.metric, plan.space.basis, plan.grid.spec.search.method
    curves = store.curves(finished_ids(winner)[:TOP_RUNS], "val_loss" if basis.held_out else "loss")

    @cache
    def evaluation() -> Evaluation | None:
        if dataset is None or choice.model is None:
            return None
        if dataset.test_rows or not choice.blended:
            return evaluate(dataset, choice.model, winner, metric, load)
        if blend is None and any(entry.missing for entry in choice.searched):
            return None  # the runs that are left might make another blend
        chosen = blend or choose_blend(choice.ranked, load, dataset, metric)
        return chosen.evaluation if chosen else None

    earlier = recorded.get("row_luck")
    rows = row_luck(
        choice.ranked, metric, dataset, partial(load_all, store), earlier and RowLuck(**earlier)
    )
    compare(choice.ranked, metric, rows)
    advice = advise(choice.ranked, plan.space, metric, [*curves.values()], rows is not None)
    notes = [*choice.gaps, *advice]
    test_scores, test_baselines = (recorded.get(k, {}) for k in ("test_scores", "test_baselines"))
    unpredicted = recorded.get("never_predicted")
    if dataset and choice.model:
        load(choice.model.run_id)  # a damaged model must be noticed, even if nothing scores it
        if dataset.test_rows and (seen := evaluation()):
            test_scores = {f"test_{name}": value for name, value in seen.scores.items()}
            test_baselines = dataset.test_baseline(choice.model.fold)
        if dataset.classes and unpredicted is None and (seen := evaluation()):
            unpredicted = [*never_predicted(seen)]
    notes += unpredicted or []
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
        blend=read_blend(store, choice.model.run_id, metric.name)
        if choice.model and choice.blended
        else None,
    )
    kept = {
        "test_scores": test_scores,
        "test_baselines": test_baselines,
        "never_predicted": unpredicted,
    }
    return Findings(choice, board, evaluation, kept | {"row_luck": rows and rows._asdict()})


def load_all(store: Store, run_ids: list[str]) -> list[Model]:
    """Unlike `load`, it scores no model a second time: these make no prediction for a user."""
    models = []
    for run_id, content in zip(run_ids, store.read_files(run_ids, WEIGHTS_PATH), strict=True):
        with noticing(run_id):  # a file that is missing is read again, for the cause
            models.append(Model.from_bytes(content or store.read_file(run_id, WEIGHTS_PATH)))
    return models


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
