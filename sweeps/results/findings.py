"""What a sweep's stored runs amount to: the leaderboard, the winner's model and its evidence."""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from gdbase.wording import counted, shown
from sweeps.model.files import WEIGHTS_PATH
from sweeps.model.model import Evaluation, Model
from sweeps.planning.settings import Replicate, Setting, new_epochs
from sweeps.planning.sweep import Sweep
from sweeps.planning.trials import Curve
from sweeps.results.advice import advise
from sweeps.results.ranking import Entry, Leaderboard, Metric, Step, rank
from sweeps.tracking.links import compare_link, runs_link
from sweeps.tracking.store import DATA_TAG, KIND_TAG, Store, Stored

TOP = 5  # settings whose curves are drawn and compared
TOP_RUNS = 40  # of each


@dataclass(frozen=True)
class Findings:
    sweep: Sweep
    store: Store
    stored: Mapping[str, Stored]
    searched: list[Entry]  # in the order searched
    recorded_tests: Mapping[str, dict[str, float]] = field(default_factory=dict)  # by run id

    @property
    def current(self) -> bool:
        """Whether the runs are of the data as it is now."""
        return self.sweep.space.basis.fingerprint == self.sweep.dataset.fingerprint

    @cached_property
    def ranked(self) -> list[Entry]:
        return rank(self.searched, self.sweep.metric)

    @cached_property
    def refit(self) -> Setting | None:
        """Under folds, the training on all but the test rows that makes the winner's model."""
        winner = self.ranked[0]
        if self.sweep.space.basis.folds == 1 or not winner.scores:
            return None
        changes: dict[str, int | None] = {}
        if winner.setting.values.get("patience"):
            curves = self.store.curves(_ids(winner), "val_loss").values()
            best = statistics.median(int(c.steps[c.values.argmin()]) for c in curves)
            changes = {"patience": None, "epochs": math.ceil(best)}
        seeds = min(replicate.seeds for replicate in winner.setting.replicates)
        return self.sweep.space.varied(winner.setting, changes, [Replicate(seeds, None)])

    @cached_property
    def model_run(self) -> tuple[str, Replicate] | None:
        """The run that holds the winner's model: its refit, or else its best run."""
        refitted = self.stored.get(self.refit.keys[0]) if self.refit else None
        if self.refit and refitted and refitted.outcome != "diverged":
            return refitted.run_id, self.refit.replicates[0]
        return self.ranked[0].best_run(self.sweep.metric)

    @cached_property
    def evaluation(self) -> Evaluation | None:
        """The winner's predictions on the test rows, or else on the best rows there are."""
        dataset, winner = self.sweep.dataset, self.ranked[0]
        if self.model_run is None or not self.current:
            return None
        run_id, (_, fold) = self.model_run
        if dataset.test_rows:
            return load_model(self.store, run_id).evaluate(dataset.rows_of("test", fold))
        if not dataset.has_validation:
            return load_model(self.store, run_id).evaluate(dataset.rows_of("train", fold))
        if dataset.folds > 1 and winner.complete:
            # The refit saw every row, so take each fold's rows from a model that didn't.
            runs = zip(_ids(winner), winner.setting.replicates, strict=True)
            by_fold = {fold: run_id for run_id, (_, fold) in reversed([*runs])}
        else:
            run_id, (_, fold) = winner.best_run(self.sweep.metric) or self.model_run
            by_fold = {fold: run_id}
        parts = [
            load_model(self.store, run_id).evaluate(dataset.rows_of("validation", fold))
            for fold, run_id in by_fold.items()
        ]
        shared = [name for name in parts[0].scores if all(name in part.scores for part in parts)]
        return parts[0]._replace(
            scores={n: statistics.fmean(p.scores[n] for p in parts) for n in shared},
            actual=np.concatenate([part.actual for part in parts]),
            predicted=np.concatenate([part.predicted for part in parts]),
        )

    @property
    def gaps(self) -> Iterator[str]:
        """Say what the winner was chosen or made without."""
        if missing := sum(entry.missing for entry in self.searched):
            yield f"There is no result yet for {counted(missing, 'run')}. Run the sweep again."
            if self.sweep.grid.spec.search.method != "grid":
                yield "The search can't go on without them, so this is only the best so far."
        if self.refit and self.model_run and self.model_run[1].fold is not None:
            yield "The winner's refit is missing or diverged, so its model is that of one fold."

    @cached_property
    def board(self) -> Leaderboard:
        sweep, basis = self.sweep, self.sweep.space.basis
        watched = "val_loss" if basis.held_out else "loss"
        curves = self.store.curves(_ids(self.ranked[0])[:TOP_RUNS], watched)
        notes = [*self.gaps, *advise(self.ranked, sweep.space, sweep.metric, [*curves.values()])]
        if basis.task == "classification" and (seen := self.evaluation):
            never = sorted({*np.unique(seen.actual)} - {*np.unique(seen.predicted)})
            if never:
                notes.append(
                    f"The winner never predicts {shown(seen.classes[never[0]])}. Try "
                    "`class_weight: balanced`, or use `sweep predict --probabilities`."
                )
        method = sweep.grid.spec.search.method
        return Leaderboard(
            experiment=sweep.grid.experiment,
            method=method,
            metric=sweep.metric,
            axes=sweep.axes,
            entries=self.ranked,
            baseline=basis.baseline.get(sweep.metric.name),
            progress=[] if method == "grid" else _progress(self.searched, sweep.metric),
            notes=notes,
            test_scores=self._test_scores(),
        )

    @property
    def test_score(self) -> float | None:
        """The winner's model on the test rows, by the score that ranks."""
        return self.board.test_scores.get("test_" + self.sweep.metric.name.partition("_")[2])

    @property
    def link(self) -> str:
        """Opens the sweep's runs in MLflow's UI, best first. Empty if nothing is stored."""
        if self.store.experiment_id is None:
            return ""
        tags = {DATA_TAG: self.sweep.space.basis.fingerprint, KIND_TAG: "trial"}
        metric = self.sweep.metric
        return runs_link(self.store, tags, metric.name, not metric.higher_is_better)

    @property
    def comparison_link(self) -> str | None:
        """Compares the best run of each of the top settings."""
        runs = [run[0] for entry in self.ranked[:TOP] if (run := entry.best_run(self.sweep.metric))]
        return compare_link(self.store, runs) if len(runs) > 1 else None

    def report(self) -> str:
        from sweeps.report.page import render

        ids = [run_id for entry in self.ranked[:TOP] for run_id in _ids(entry)[:TOP_RUNS]]
        names = ["loss", "val_loss"] if self.sweep.space.basis.held_out else ["loss"]
        curves: dict[str, dict[str, Curve]] = {n: self.store.curves(ids, n) for n in names}
        return render(self.board, curves, self.evaluation)

    def _test_scores(self) -> dict[str, float]:
        if self.sweep.dataset.test_rows and self.evaluation:
            return {f"test_{name}": value for name, value in self.evaluation.scores.items()}
        return self.recorded_tests.get(self.model_run[0], {}) if self.model_run else {}


def load_model(store: Store, run_id: str) -> Model:
    return Model.from_bytes(store.read_file(run_id, WEIGHTS_PATH))


def _ids(entry: Entry) -> list[str]:
    return [run.run_id for run in entry.runs if run and run.outcome != "diverged"]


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
