"""From a sweep's stored runs to its order of settings and its model."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from gdbase.wording import counted
from sweeps.model.model import Model
from sweeps.planning.settings import Setting
from sweeps.results.ranking import Entry, rank
from sweeps.results.winner import ModelRun, best_run, finished_ids, refit_of
from sweeps.running.blending import blend_key
from sweeps.running.damage import PrunedError, load_model
from sweeps.running.rescoring import check_score
from sweeps.running.sweep import Plan
from sweeps.table.dataset import Dataset
from sweeps.tracking.store import Store, Stored


class Choice(NamedTuple):
    plan: Plan
    searched: list[Entry]  # in the order searched
    ranked: list[Entry]  # best first
    refit: Setting | None  # under folds, the training that makes the winner's model
    model: ModelRun | None  # the refit, or else the winner's best run; None if there is none
    gaps: list[str]  # sentences on what the winner was chosen or made without
    stored: Mapping[str, Stored]  # all runs on this data, also those of other grids
    pruned: set[str]  # the ids of those that have neither weights nor curves
    blended: bool = False  # whether `model` is a blend, in place of the winner's

    @property
    def why_no_model(self) -> str:
        if self.ranked[0].diverged and not self.ranked[0].scores:
            return "every run diverged, so there is no model. Lower alpha."
        return f"there is no model. {' '.join(self.gaps)}"

    def require(self, run_ids: Iterable[str]) -> None:
        if lacking := self.pruned.intersection(run_ids):
            raise PrunedError(lacking)


def choose(plan: Plan, store: Store, stored: Mapping[str, Stored], searched: list[Entry]) -> Choice:
    ranked = rank(searched, plan.metric)
    winner, refit, gaps = ranked[0], None, []
    pruned = {run.run_id for run in stored.values() if run.pruned}
    if missing := sum(entry.missing for entry in searched):
        gaps.append(f"There is no result yet for {counted(missing, 'run')}. Run the sweep again.")
        if plan.grid.spec.search.method != "grid":
            gaps.append("The search can't go on without them, so this is only the best so far.")
    if plan.grid.spec.ensemble and winner.complete:
        # A finished sweep's blend holds its own networks, so it outlives the runs.
        for whole in (True, False):
            if blend := stored.get(blend_key(plan, searched, whole=whole)):
                held = ModelRun(blend.run_id, None if plan.space.basis.folds > 1 else 0)
                gaps = [] if whole else gaps
                return Choice(plan, searched, ranked, None, held, gaps, stored, pruned, True)
        gaps.append("There is no blend yet, so the model is the winner's. Run the sweep again.")
    model = best_run(winner, plan.metric)
    if not pruned.isdisjoint(finished_ids(winner)):
        gaps.append("The winner's runs were pruned, so it has no model. Run the sweep again.")
        model = None
    if plan.space.basis.folds > 1 and model:
        refit = refit_for(winner, plan, store)
        if (run := stored.get(refit.keys[0])) and run.outcome != "diverged":
            model = ModelRun(run.run_id, None)
        else:
            gaps.append(
                "The winner's refit is missing or diverged, so its model is that of one fold."
            )
    return Choice(plan, searched, ranked, refit, model, gaps, stored, pruned)


def refit_for(entry: Entry, plan: Plan, store: Store) -> Setting:
    watched = finished_ids(entry) if entry.setting.values.get("patience") else []
    return refit_of(entry.setting, plan.space, store.curves(watched, "val_loss").values())


def loader(choice: Choice, store: Store, dataset: Dataset | None) -> Callable[[str], Model]:
    """Return what loads the model of a run of this sweep, once it has proved whole."""

    def load(run_id: str) -> Model:
        choice.require([run_id])
        model = load_model(store, run_id)
        if not model.checked and dataset:
            if choice.refit and choice.model == (run_id, None):
                check_score(store, model, choice.refit, 0, dataset)
            elif place := _place_of(run_id, choice.ranked):
                check_score(store, model, *place, dataset)
        return model

    return load


def _place_of(run_id: str, entries: list[Entry]) -> tuple[Setting, int] | None:
    for entry in entries:
        for index, run in enumerate(entry.runs):
            if run and run.run_id == run_id:
                return entry.setting, index
    return None
