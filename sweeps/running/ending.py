"""How a sweep ended: its counts, its best setting and its links."""

from collections.abc import Sequence, Set
from typing import NamedTuple

from sweeps.planning.trials import Failure
from sweeps.results.outcome import Best, Outcome, Registration
from sweeps.results.ranking import Metric
from sweeps.results.winner import best_run
from sweeps.running.findings import TOP, Findings
from sweeps.running.setting_runs import SUMMARY_TAG
from sweeps.table.dataset import Dataset
from sweeps.tracking.links import compare_link, runs_link
from sweeps.tracking.store import DATA_TAG, KIND_TAG, Destination, Store


class Ended(NamedTuple):
    outcome: Outcome
    findings: Findings
    dataset: Dataset | None  # None if the runs are not of the table as it is now
    destination: Destination


def describe_outcome(
    findings: Findings,
    store: Store,
    rows: int,
    trained: Set[str] = frozenset(),
    failures: Sequence[Failure] = (),
    registered: Registration | None = None,
    *,
    writing: bool = False,
) -> Outcome:
    """Only a command that is `writing` to the store saves the view that its link opens."""
    choice, board = findings.choice, findings.board
    entries, winner, metric = choice.searched, choice.ranked[0], board.metric
    best, link, fingerprint = None, "", choice.plan.space.basis.fingerprint
    if choice.model and winner.score is not None:
        test_score = board.test_scores.get(board.test_name)
        best = Best(choice.model.run_id, winner.setting.parameters(), winner.score, test_score)
    leaders = [run.run_id for entry in choice.ranked[:TOP] if (run := best_run(entry, metric))]
    columns = [*_result_columns(metric), *(f"params.{name}" for name in board.axes)]
    tags = {SUMMARY_TAG: findings.summary or ""}
    if lines := findings.summary and store.find(tags, []):
        link = runs_link(store, tags, "rank", True, columns=columns, save=writing)
        leaders = [run.run_id for run in reversed(lines.values())][: len(leaders)]
    elif store.experiment_id is not None:  # this leaderboard has no setting runs
        tags = {DATA_TAG: fingerprint, KIND_TAG: "trial"}
        link = runs_link(store, tags, metric.name, not metric.higher_is_better)
    planned = sum(len(entry.runs) for entry in entries)
    new = sum(key in trained for entry in entries for key in entry.setting.keys) if trained else 0
    incomplete = [entry for entry in entries if not entry.complete]
    return Outcome(
        experiment=board.experiment,
        planned=planned,
        trained=new,
        reused=planned - new - sum(entry.missing for entry in incomplete),
        diverged=sum(entry.diverged for entry in incomplete),
        best=best,
        rows=rows,
        fingerprint=fingerprint,
        link=link,
        comparison_link=compare_link(store, leaders) if len(leaders) > 1 else None,
        registered=registered,
        leaderboard=board,
        failures=failures,
    )


def _result_columns(metric: Metric) -> list[str]:
    names = [metric.name, "std_err", *["converged", "median_epochs"] * metric.tolerance]
    return [f"metrics.{name}" for name in names]
