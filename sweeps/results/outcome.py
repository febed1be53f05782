"""What `sweeps.run` returns, and `sweep run --json` prints."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sweeps.planning.trials import Failure
from sweeps.results.ranking import Leaderboard


class Best(NamedTuple):
    run_id: str  # of the sweep's model: the blend, else the winner's refit, else its best run
    params: dict[str, Any]  # of the winning setting, so without the seeds
    score: float  # its mean over seeds and folds
    test_score: float | None


class Registration(NamedTuple):
    name: str
    version: int
    champion: bool  # whether this version now has the alias
    reason: str


@dataclass(frozen=True)
class Outcome:
    """The counts are of the grid's own runs: the winner's refit is not one of them."""

    experiment: str
    planned: int
    trained: int  # by this call, the diverged included
    reused: int
    diverged: int  # among the trained and the reused
    best: Best | None
    rows: int
    fingerprint: str
    link: str
    comparison_link: str | None
    registered: Registration | None
    leaderboard: Leaderboard = field(repr=False)
    failures: Sequence[Failure] = field(repr=False)

    @property
    def failed(self) -> int:
        return len(self.failures)

    def to_json(self) -> dict[str, Any]:
        names = ("experiment", "planned", "trained", "reused", "diverged", "failed")
        document = {name: getattr(self, name) for name in (*names, "rows", "fingerprint", "link")}
        board = self.leaderboard
        document["metric"], document["higher_is_better"], *_ = board.metric
        document["rank_by"] = board.metric.rank_by
        document["best"] = self.best and {
            name: value for name, value in self.best._asdict().items() if value is not None
        }
        if self.best:
            document["best"] |= board.entries[0].convergence(board.metric)
        if self.best and self.best.test_score is not None:
            document["test_score"] = self.best.test_score
            document["test_baseline"] = board.test_baseline
        if self.best and (blend := board.blend):
            document["ensemble"] = {
                "run_id": self.best.run_id,
                "score": blend.score,
                "settings": len(blend.shares),
                "networks": blend.networks,
            }
        if self.registered:
            document["registered"] = self.registered._asdict()
        return document | {"baseline": board.baseline, "notes": board.notes}
