"""Give back the disk of a sweep's lesser runs. Their scores stay, and so does its leaderboard."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from sweeps.running.choice import Choice
from sweeps.running.damage import DamagedRunError
from sweeps.running.setting_runs import SUMMARY_TAG
from sweeps.running.summary import read_state
from sweeps.tracking.registry import Registry
from sweeps.tracking.store import GRID_TAG, KIND_TAG, SETTING, Store


class Pruning(NamedTuple):
    runs: list[str]  # also those that are pruned already, whose files a kill may have left
    new: int  # how many of them aren't
    settings: int  # that they belong to
    spared: int  # other runs of those settings, which hold a model that is in use
    outdated: list[str]  # the setting runs of the grid's earlier leaderboards
    size: int  # roughly, in bytes


def plan_pruning(choice: Choice, store: Store, keep: int) -> Pruning:
    """Find what would go if the best `keep` settings stayed whole. Nothing is changed."""
    lesser = choice.ranked[keep:]
    runs = [run.run_id for entry in lesser for run in entry.runs if run]
    used = _models_in_use(choice, store) if runs else set()
    going = [run_id for run_id in runs if run_id not in used]
    new = [run_id for run_id in going if run_id not in choice.pruned]
    outdated = _outdated(choice, store)
    size = size_of(store, new) + size_of(store, outdated)
    return Pruning(going, len(new), len(lesser), len(runs) - len(going), outdated, size)


def size_of(store: Store, run_ids: Sequence[str]) -> int:
    """About how much disk the runs take, from as many as the store measures in a moment."""
    count = min(len(run_ids), 2 * store.fewest_runs)
    sample = [run_ids[number * len(run_ids) // count] for number in range(count)]
    return count and store.size(sample) * len(run_ids) // count


def _models_in_use(choice: Choice, store: Store) -> set[str]:
    """The runs that hold the model of any of the experiment's sweeps, or a registered version."""
    used = {choice.model.run_id} if choice.model else set()
    for summary in store.find({KIND_TAG: "summary"}, []).values():
        try:
            used.add(read_state(store, summary.run_id)["winner"])
        except DamagedRunError:
            continue  # so no command can name that sweep's model by it
    return used | set(re.findall("[0-9a-f]{32}", " ".join(Registry(store).sources())))


def _outdated(choice: Choice, store: Store) -> list[str]:
    grid = {GRID_TAG: choice.plan.grid.document.path.name}
    newest = [*store.find(grid | {KIND_TAG: "summary"}, [])][-1:]
    current = store.find({SUMMARY_TAG: newest[0]}, []) if newest else {}
    every = store.find(grid | {KIND_TAG: SETTING}, [])
    return [run.run_id for key, run in every.items() if key not in current]
