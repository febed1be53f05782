"""Find a grid's sweep in the store again, training nothing and changing nothing."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from gdbase.errors import InputError
from sweeps.grid.axes import HYPERPARAMETERS
from sweeps.grid.spec import Grid
from sweeps.planning.settings import Basis
from sweeps.planning.space import Space
from sweeps.results.ranking import Entry, choose_metric, score
from sweeps.running.choice import Choice, choose, loader
from sweeps.running.damage import DamagedRunError
from sweeps.running.findings import Findings, gather
from sweeps.running.live import in_training
from sweeps.running.rescoring import rescorer
from sweeps.running.summary import WINNER_TAG, Summary, summaries
from sweeps.running.sweep import Plan, Sweep
from sweeps.search.methods import METHODS
from sweeps.table.dataset import Dataset
from sweeps.tracking.store import DATA_TAG, Store, Stored

# A sweep that differs in one of these answers another question, so it never stands in.
_QUESTION = {"dataset", "target", "task", "features", "drop"}


class Recalled(NamedTuple):
    choice: Choice
    dataset: Dataset | None  # None if the runs are not of the table as it is now


def recall(grid: Grid, sweep: Sweep | None, store: Store, warn: Callable[[str], None]) -> Recalled:
    """Find the grid's runs on its table or, if there are none, those of its last sweep.

    `sweep` is None if the table is gone.
    """
    if sweep and (choice := _choice(sweep, store, warn)):
        return Recalled(choice, sweep.dataset)
    now = sweep and sweep.space.basis
    for then in _earlier_bases(grid, store):
        if now and (then.targets, then.task) != (now.targets, now.task):
            continue
        if choice := _choice(_plan_on(then, grid), store, warn):
            if sweep and then.fingerprint == sweep.dataset.fingerprint:
                warn("The initial weights or engine have changed since the last sweep, shown here.")
                return Recalled(choice, sweep.dataset)
            if sweep:
                warn("The data has changed since the last sweep, whose results these are.")
            return Recalled(choice, None)
    raise InputError(
        f"{grid.document.path}: {store.uri} has no runs of this grid. Train them with "
        "`sweep run`, or give the --tracking-uri and --set that you trained with."
    )


def findings_of(recalled: Recalled, store: Store) -> Findings:
    choice, dataset = recalled
    recorded: dict[str, Any] = {}
    if choice.model:
        with suppress(DamagedRunError):  # it only saves work, or adds the test scores
            found = summaries(choice.plan.grid, store, **{WINNER_TAG: choice.model.run_id})
            recorded = next((summary.state for summary in found), {})
    return gather(choice, store, loader(choice, store, dataset), dataset, recorded)


def recorded_search(plan: Plan, store: Store, stored: Mapping[str, Stored]) -> list[Entry] | None:
    """A finished search that is slow to replay, from its summary."""
    if not METHODS[plan.grid.spec.search.method].slow:
        return None
    for summary in summaries(plan.grid, store, **{DATA_TAG: plan.space.basis.fingerprint}):
        if summary.is_of(plan.grid) and "settings" in summary.state:
            settings = (
                plan.space.setting(
                    block, {n: HYPERPARAMETERS[n].parse(v) for n, v in values.items()}
                )
                for block, values in summary.state["settings"]
            )
            entries = [score(setting, stored, plan.metric) for setting in settings]
            return None if any(entry.missing for entry in entries) else entries
    return None


def _earlier_bases(grid: Grid, store: Store) -> Iterator[Basis]:
    """Newest first: sweeps with the same `data` section, then those that ask the same question."""
    alike: list[Summary] = []
    given = grid.spec.data.model_dump()
    for summary in summaries(grid, store):
        then = summary.spec.data.model_dump()
        if then == given:
            yield summary.basis
        elif all(then[key] == given[key] for key in _QUESTION):
            alike.append(summary)
    yield from (summary.basis for summary in alike)


def _plan_on(basis: Basis, grid: Grid) -> Plan:
    try:
        metric = choose_metric(grid.spec.rank_by, basis, grid.blocks)
    except InputError:
        metric = choose_metric(None, basis, grid.blocks)
    return Plan(grid, Space(grid.blocks, basis), metric)


def _choice(plan: Plan, store: Store, warn: Callable[[str], None]) -> Choice | None:
    stored = plan.stored(store)
    if not stored:
        return None
    dataset = plan.dataset if isinstance(plan, Sweep) else None
    rescore = rescorer(store, stored, dataset, plan.metric.name)
    searched = recorded_search(plan, store, stored) or plan.explore(stored, rescore)
    if any(entry.missing for entry in searched):
        # In format 1, a grid without `shuffle_seed` gave every run the row orders of 0, and a
        # search went by the score alone.
        space = Space(plan.grid.blocks, plan.space.basis, shuffle_seed=0)
        shared = Plan(plan.grid, space, plan.metric._replace(by_convergence=False))
        if _found(others := shared.explore(stored, rescore)) > _found(searched):
            warn("These runs share one row order. `sweep run` gives each seed its own.")
            plan, searched = Plan(plan.grid, space, plan.metric), others
    begun = _found(searched) or in_training(plan, store, searched)
    return choose(plan, store, stored, searched) if begun else None


def _found(entries: list[Entry]) -> int:
    return sum(len(entry.runs) - entry.missing for entry in entries)
