"""Print a sweep's outcome for a person."""

import sys
from collections import defaultdict
from collections.abc import Mapping

from gdbase.wording import aligned, counted
from sweeps.planning.settings import label
from sweeps.report.tabulation import blend_text, result_columns, runs_text, value_columns, written
from sweeps.results.outcome import Outcome
from sweeps.results.ranking import Leaderboard


def print_outcome(outcome: Outcome, top: int) -> None:
    board = outcome.leaderboard
    counts = {name: getattr(outcome, name) for name in ("trained", "reused", "diverged", "failed")}
    tally = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    print(f"{outcome.experiment}: {counted(outcome.planned, 'run')} ({tally or 'none finished'})\n")
    print(_table(board, top))
    if len(board.entries) > top:
        print(f"... and {counted(len(board.entries) - top, 'more setting')} (sweep best --top N)")
    print()
    if board.baseline is not None and not board.metric.by_convergence:
        print(f"Baseline, ignoring the inputs: {_scores({board.metric.name: board.baseline})}")
    if board.blend:
        score = (
            f"{_scores({board.metric.name: board.blend.score})}; "
            if board.blend.score is not None
            else ""
        )
        print(f"The blend, which is the model: {score}{blend_text(board)}")
    if board.test_scores:
        whose = "blend" if board.blend else "winner"
        print(f"The {whose} on the test rows (unbiased): {_scores(board.test_scores)}")
    if board.test_baseline is not None:
        print(f"The baseline on the test rows: {_scores({board.test_name: board.test_baseline})}")
    for note in board.notes:
        print(note)
    if outcome.best:
        print(f"\nModel:   runs:/{outcome.best.run_id}/model")
    if outcome.registered:
        name, version, champion, reason = outcome.registered
        standing = "the champion" if champion else "not the champion"
        print(f"         registered as {name} version {version}, {standing}: {reason}")
    if outcome.link:
        print(f"Runs:    {outcome.link}")
    if outcome.comparison_link:
        print(f"Compare: {outcome.comparison_link}")
    if outcome.link.startswith(("http://127.0.0.1:5000/", "http://localhost:5000/")):
        print("The links open while `sweep ui` runs.")


def print_failures(outcome: Outcome) -> None:
    """List on stderr each run that failed, under its reason."""
    by_reason = defaultdict(list)
    for trial, reason in outcome.failures:
        by_reason[reason].append(trial)
    names = dict.fromkeys(("alpha", "epochs", *outcome.leaderboard.axes, "seed"))
    for reason, trials in by_reason.items():
        print(f"Failed: {reason}", file=sys.stderr)
        for trial in trials:
            values = label({name: trial.value(name) for name in names})
            print(f"  {values} fold={'all' if trial.fold is None else trial.fold}", file=sys.stderr)


def _table(board: Leaderboard, top: int) -> str:
    entries = board.entries[:top]
    columns = {
        "": [f"{rank:>2}{'~' * entry.tied}" for rank, entry in enumerate(entries, 1)],
        **value_columns(board, top),
        **result_columns(board, entries),
        "runs": [runs_text(entry) for entry in entries],
    }
    return aligned([[*columns], *zip(*columns.values(), strict=True)])


def _scores(scores: Mapping[str, float]) -> str:
    return ", ".join(f"{name} {written([value])[0]}" for name, value in scores.items())
