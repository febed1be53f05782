"""Run a sweep from its grid file to its summary."""

import os
import re
import time
from collections.abc import Callable
from contextlib import closing
from functools import cache
from typing import Any

from gdbase.clock import now_ms
from gdbase.errors import InputError, ServiceError
from gdbase.wording import counted
from sweeps.execution.placement import Placement
from sweeps.execution.ray.addresses import host_and_port
from sweeps.grid.spec import Grid
from sweeps.results.ensemble import Blend, blended_model, candidate_runs, choose_blend
from sweeps.results.ranking import score
from sweeps.results.winner import finished_ids
from sweeps.running.blending import blend_key, blend_run
from sweeps.running.choice import Choice, choose, loader, refit_for
from sweeps.running.damage import DamagedRunError, PrunedError, discard, noticed
from sweeps.running.ending import Ended, describe_outcome
from sweeps.running.findings import Findings, gather
from sweeps.running.live import clear_stand_ins
from sweeps.running.progress import Progress
from sweeps.running.recall import recorded_search
from sweeps.running.rescoring import rescorer
from sweeps.running.summary import current_summary, is_latest, write_summary
from sweeps.running.sweep import Sweep, open_sweep, store_of
from sweeps.running.training import Dispatcher
from sweeps.search.rounds import Round
from sweeps.tracking.spool import replay
from sweeps.tracking.store import Store

MODEL_NAME = re.compile(r"\w[\w .-]{0,199}")  # what a `models:/NAME@champion` URI can hold


def run(
    grid: Grid,
    placement: Placement,
    *,
    frame: Any = None,
    tracking_uri: str | None,
    register: str | None,
    time_limit: float | None,
    on_progress: Callable[[Progress], None],
    on_note: Callable[[str], None],
    on_warning: Callable[[str], None],
) -> Ended:
    """Train the runs of a grid that the store lacks, and rank its settings."""
    deadline = None if time_limit is None else time.monotonic() + time_limit
    if placement.is_job:
        raise InputError("Only the `sweep run` command submits to an http address. Use host:port.")
    if register is not None and not MODEL_NAME.fullmatch(register):
        raise InputError(
            f'--register: "{register}" can\'t name a model. Use up to 200 letters, digits, '
            "spaces, dots, dashes and underscores."
        )
    sweep = open_sweep(grid, frame)
    for note in sweep.describe_data():
        on_note(note)
    with closing(store_of(sweep.grid, tracking_uri)) as store:
        if replayed := replay(store, deadline):
            on_note(f"Stored {counted(replayed, 'run')} that an earlier sweep had left on disk.")
        stored = sweep.stored(store)
        clear_stand_ins(sweep, store, stored)
        with Dispatcher(sweep, store, stored, placement, on_progress, on_warning) as dispatcher:
            findings = _repairing(sweep, store, dispatcher, deadline, on_warning)
        trained, failures, registration = dispatcher.trained, dispatcher.failures, None
        if register and (failures or any(entry.missing for entry in findings.choice.searched)):
            on_warning("Nothing was registered, because the sweep is unfinished. Run it again.")
        elif register and findings.choice.model:
            from sweeps.running import champion

            registration = champion.register(findings, sweep.dataset, store, register)
        rows = sweep.dataset.rows
        outcome = describe_outcome(
            findings, store, rows, trained, failures, registration, writing=True
        )
    return Ended(outcome, findings, sweep.dataset, store.destination)


def _repairing(
    sweep: Sweep,
    store: Store,
    dispatcher: Dispatcher,
    deadline: float | None,
    warn: Callable[[str], None],
) -> Findings:
    """Finish the sweep, training again each run that is damaged, or pruned and needed."""
    damaged = noticed() & {run.run_id for run in dispatcher.stored.values()}
    while True:
        if damaged:
            warn(f"Damaged, and so made again: run {', '.join(sorted(damaged))}.")
            discard(store, damaged)
            dispatcher.forget(damaged)
        try:
            return _finish(sweep, store, dispatcher, deadline)
        except PrunedError as error:
            store.discard([*error.run_ids])
            dispatcher.forget(error.run_ids)
            damaged = set()
        except DamagedRunError as error:
            if error.run_id in damaged or dispatcher.made(error.run_id):
                raise ServiceError(
                    f"{store.uri} doesn't give back the files of run {error.run_id} as they were "
                    "written. Check its disk or artifact store."
                ) from None
            damaged = {error.run_id}


def _finish(sweep: Sweep, store: Store, dispatcher: Dispatcher, deadline: float | None) -> Findings:
    stored = dispatcher.stored
    rescore = rescorer(store, stored, sweep.dataset, sweep.metric.name)

    def complete(round_: Round) -> None:
        rescore(round_)
        dispatcher.train(round_, deadline)

    searched = recorded_search(sweep, store, stored) or sweep.explore(stored, complete)
    unstored = bool(dispatcher.trained)
    dispatcher.flush(deadline)
    if unstored:  # only now do those runs have ids
        searched = [score(entry.setting, stored, sweep.metric) for entry in searched]
    choice, blend = choose(sweep, store, stored, searched), None
    if not choice.blended:
        choice.require(finished_ids(choice.ranked[0]))
    if sweep.grid.spec.ensemble and not choice.blended:
        choice.require(candidate_runs(choice.ranked, sweep.metric, sweep.dataset.folds))
        blend = _store_blend(choice, sweep, store, dispatcher)
        choice = choose(sweep, store, stored, searched)
    if choice.refit and choice.refit.keys[0] not in stored:
        dispatcher.train(Round([choice.refit]))
        dispatcher.flush()
        choice = choose(sweep, store, stored, searched)
    dispatcher.close()
    current = None if dispatcher.trained else current_summary(choice, store)
    load = loader(choice, store, sweep.dataset)
    if choice.model:
        load(choice.model.run_id)
    recorded = current.state if current else {}
    findings = gather(choice, store, load, sweep.dataset, recorded, blend, can_train=True)
    holds = current and current.holds(findings.kept) and is_latest(current, sweep, store)
    if dispatcher.trained or (choice.model and not holds):
        return write_summary(findings, store, dispatcher.curves)
    return findings


def _store_blend(
    choice: Choice, sweep: Sweep, store: Store, dispatcher: Dispatcher
) -> Blend | None:
    start_ms, load = now_ms(), cache(loader(choice, store, sweep.dataset))
    blend = choose_blend(choice.ranked, load, sweep.dataset, sweep.metric)
    if blend is None:
        return None
    refits = {}
    if sweep.grid.spec.data.time is not None and sweep.dataset.folds > 1:
        # No fold trains on the latest rows.
        settings = {e.setting.identity: refit_for(e, sweep, store) for e, _ in blend.shares}
        dispatcher.train(Round([*settings.values()]))
        dispatcher.flush()
        runs = {name: dispatcher.stored.get(each.keys[0]) for name, each in settings.items()}
        refits = {
            name: run.run_id for name, run in runs.items() if run and run.outcome != "diverged"
        }
    key = blend_key(sweep, choice.searched)
    dispatcher.add(blend_run(sweep, key, blend, blended_model(blend, load, refits), start_ms))
    return blend


def choose_placement(address: str | None, workers: int | None, ray: bool) -> Placement:
    """A flag beats the environment."""
    address = address or (os.environ.get("RAY_ADDRESS") if ray else None) or None
    if address not in (None, "local", "auto"):
        host_and_port(str(address))  # a malformed one is refused before anything is written
    return Placement(None if address == "local" else address, workers, ray)
