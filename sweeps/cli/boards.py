"""Print a sweep's outcome for a person."""

import sys
from collections import defaultdict
from collections.abc import Sequence

from gdbase.wording import counted
from sweeps.planning.settings import label, show
from sweeps.results.outcome import Outcome
from sweeps.results.ranking import Entry, Leaderboard


def print_outcome(outcome: Outcome, top: int) -> None:
    board = outcome.leaderboard
    counts = {name: getattr(outcome, name) for name in ("trained", "reused", "diverged", "failed")}
    tally = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    print(f"{outcome.experiment}: {counted(outcome.planned, 'run')} ({tally or 'none finished'})\n")
    header = ["", *board.axes, board.metric.name, "std err", "runs", ""]
    print_table([header, *(_row(board, *pair) for pair in enumerate(board.entries[:top], 1))])
    if len(board.entries) > top:
        print(f"... and {counted(len(board.entries) - top, 'more setting')} (sweep best --top N)")
    print()
    if board.baseline is not None:
        print(f"Baseline, ignoring the inputs: {board.metric.name} {board.baseline:.5g}")
    if board.test_scores:
        scores = ", ".join(f"{name} {value:.5g}" for name, value in board.test_scores.items())
        print(f"The winner on the test rows (unbiased): {scores}")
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
        for _, config, fold in trials:
            values = label({name: getattr(config, name) for name in names})
            print(f"  {values} fold={'all' if fold is None else fold}", file=sys.stderr)


def print_table(rows: Sequence[Sequence[str]]) -> None:
    """Align columns. Nothing is wrapped or cut, so a value can always be copied."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths, strict=True)).rstrip())


def _row(board: Leaderboard, rank: int, entry: Entry) -> list[str]:
    values = entry.setting.values
    gaps = {"diverged": entry.diverged, "missing": entry.missing}
    return [
        f"{rank:>2}{'~' if entry.tied else ''}",
        *(show(values[name], 5) if name in values else "-" for name in board.axes),
        "-" if entry.score is None else f"{entry.score:.5g}",
        "-" if entry.error is None else f"{entry.error:.2g}",
        str(len(entry.scores)),
        ", ".join(f"{count} {name}" for name, count in gaps.items() if count),
    ]
