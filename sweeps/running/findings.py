"""Gather from the store what the leaderboard and the report show."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any, NamedTuple

from sweeps.model.files import WEIGHTS_PATH
from sweeps.model.model import Evaluation, Model
from sweeps.planning.settings import new_epochs
from sweeps.planning.trials import Curve
from sweeps.results.advice import advise, never_predicted
from sweeps.results.ensemble import Blend, choose_blend
from sweeps.results.ranking import Entry, Leaderboard, Metric, Step, score
from sweeps.results.row_luck import RowLuck, row_luck
from sweeps.results.uncertainty import compare
from sweeps.results.winner import evaluate, finished_ids
from sweeps.running.blending import read_blend
from sweeps.running.choice import Choice
from sweeps.running.damage import PrunedError, noticing
from sweeps.running.live import in_training
from sweeps.running.setting_runs import ReadCurves, shown_digest
from sweeps.table.dataset import Dataset
from sweeps.tracking.store import DATA_TAG, KIND_TAG, Store

TOP = 5  # settings whose curves are drawn and compared
TOP_RUNS = 40  # of each


class Findings(NamedTuple):
    choice: Choice
    board: Leaderboard
    evaluation: Callable[[], Evaluation | None]  # of the model; on demand, as it loads kernels
    kept: dict[str, Any]  # for the summary run: what can't be found again without the table
    summary: str | None  # the key of the summary whose setting runs show this very leaderboard


def gather(
    choice: Choice,
    store: Store,
    load: Callable[[str], Model],
    dataset: Dataset | None,
    recorded: Mapping[str, Any] = {},
    blend: Blend | None = None,
    *,
    can_train: bool = False,
) -> Findings:
    """`dataset` is None if the table has changed since. `recorded` is an earlier `kept`.

    `blend` saves choosing it again, if it was made just now. A caller that `can_train` is
    sent a `PrunedError` for runs that the account of luck needs; others go without it.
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
        with suppress(PrunedError):
            if chosen := blend or choose_blend(choice.ranked, load, dataset, metric):
                return chosen.evaluation
        return None

    earlier, rows = recorded.get("row_luck"), None
    try:
        measure = partial(load_all, choice, store)
        rows = row_luck(choice.ranked, metric, dataset, measure, earlier and RowLuck(**earlier))
    except PrunedError:
        if can_train:
            raise
    compare(choice.ranked, metric, rows)
    tried = partial(tried_elsewhere, choice, store)
    advice = advise(choice.ranked, plan.space, metric, [*curves.values()], rows is not None, tried)
    notes = [*in_training(plan, store, choice.searched), *choice.gaps, *advice]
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
    kept: dict[str, Any] = {
        "test_scores": test_scores,
        "test_baselines": test_baselines,
        "never_predicted": unpredicted,
    }
    kept |= {"row_luck": rows and rows._asdict(), "leaderboard": shown_digest(board)}
    same = recorded.get("leaderboard") == kept["leaderboard"]
    return Findings(choice, board, evaluation, kept, recorded["key"] if same else None)


def tried_elsewhere(choice: Choice, store: Store, name: str) -> list[Entry]:
    """The winner with other values of one number, as far as other grids left all their runs."""
    plan, winner = choice.plan, choice.ranked[0].setting
    own = sum(len(entry.runs) - entry.missing for entry in choice.searched)
    if sum(bool(run.outcome) for run in choice.stored.values()) <= own + bool(choice.refit):
        return []
    runs = store.find({DATA_TAG: plan.space.basis.fingerprint, KIND_TAG: "trial"}, [name])
    known, now = {entry.setting.identity for entry in choice.searched}, winner.values[name]
    entries = []
    for number in {run.metrics[name] for run in runs.values() if run.metrics}:
        value = (int(number),) if isinstance(now, tuple) else type(now)(number)
        if (setting := plan.space.varied(winner, {name: value})).identity not in known:
            entries.append(score(setting, choice.stored, plan.metric))
    return [entry for entry in entries if not entry.missing]


def load_all(choice: Choice, store: Store, run_ids: list[str]) -> list[Model]:
    """Unlike `load`, it scores no model a second time: these make no prediction for a user."""
    choice.require(run_ids)
    models = []
    for run_id, content in zip(run_ids, store.read_files(run_ids, WEIGHTS_PATH), strict=True):
        with noticing(run_id):  # a file that is missing is read again, for the cause
            models.append(Model.from_bytes(content or store.read_file(run_id, WEIGHTS_PATH)))
    return models


def report_of(findings: Findings, read: ReadCurves) -> str:
    from sweeps.report.page import render

    return render(findings.board, top_curves(findings.choice, read), findings.evaluation())


def top_curves(choice: Choice, read: ReadCurves) -> dict[str, Mapping[str, Curve]]:
    ids = [run_id for entry in choice.ranked[:TOP] for run_id in finished_ids(entry)[:TOP_RUNS]]
    names = ["loss", "val_loss"] if choice.plan.space.basis.held_out else ["loss"]
    return {name: read(ids, name) for name in names}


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
