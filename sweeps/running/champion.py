"""Register a sweep's winner, and decide fairly whether it replaces the champion."""

import io

import numpy as np

from gdbase.clock import now_ms
from gdbase.errors import InputError
from sweeps.planning.settings import digest
from sweeps.results.outcome import Registration
from sweeps.results.winner import ModelRun
from sweeps.running.damage import load_model
from sweeps.running.records import common_tags
from sweeps.running.sweep import Sweep
from sweeps.table.dataset import Rows
from sweeps.tracking.registry import Registry, Version
from sweeps.tracking.store import KIND_TAG, Run, Store

EVIDENCE_TAG = "sweep.training_rows"  # on a version: the run that holds ROWS_FILE
ROWS_FILE = "training_rows.npz"


def register(sweep: Sweep, store: Store, model: ModelRun, name: str) -> Registration:
    """Add the winner's model as a version of `name`, with a record of the rows it learned from."""
    run_id, fold = model
    trained_on = sweep.dataset.rows_of("train", fold)
    evidence = store.write([_evidence_run(sweep, run_id, trained_on)])[0]
    registry = Registry(store)
    version = registry.add(name, run_id, {EVIDENCE_TAG: evidence})
    champion = registry.champion(name)
    if champion is None:
        wins, reason = True, "there was no champion"
    elif champion.run_id == run_id:
        wins, reason = True, "it is the champion already"
    else:
        wins, reason = _contest(sweep, store, run_id, fold, trained_on, champion)
    if wins:
        registry.crown(version)
    return Registration(name, int(version.number), wins, reason)


def _evidence_run(sweep: Sweep, run_id: str, rows: Rows) -> Run:
    file = io.BytesIO()
    np.savez(file, columns=np.array(rows.columns), hashes=np.unique(rows.hashes(rows.columns)))
    now = now_ms()
    return Run(
        key=digest(f"registration|{run_id}"),
        name="registration",
        params={"model_run": run_id},
        tags=common_tags(sweep) | {KIND_TAG: "registration"},
        metrics={},
        curves={},
        files={ROWS_FILE: file.getvalue()},
        start_ms=now,
        end_ms=now,
    )


def _contest(
    sweep: Sweep, store: Store, run_id: str, fold: int | None, trained_on: Rows, champion: Version
) -> tuple[bool, str]:
    dataset, metric = sweep.dataset, sweep.metric
    rival = f"version {champion.number}"
    if not dataset.test_rows and (fold is None or not dataset.has_validation):
        return False, "no rows were held out to compare on; set `test: 0.2` under data"
    if EVIDENCE_TAG not in champion.tags:
        return False, f"the rows that {rival} was trained on are not recorded"
    rows = dataset.rows_of("test" if dataset.test_rows else "validation", fold)
    try:
        seen = np.load(io.BytesIO(store.read_file(champion.tags[EVIDENCE_TAG], ROWS_FILE)))
        rows = rows.take(
            ~np.isin(rows.hashes(seen["columns"].tolist()), seen["hashes"])
            & ~np.isin(rows.hashes(rows.columns), trained_on.hashes(rows.columns))
        )
        if not len(rows):
            return False, f"no held-out row is new to both it and {rival}"
        ours, theirs = (load_model(store, run).evaluate(rows) for run in (run_id, champion.run_id))
    except InputError as error:
        return False, f"{rival} can't be scored on this table: {error}"
    name = metric.name.partition("_")[2]
    if ours.targets != theirs.targets or name not in ours.scores.keys() & theirs.scores.keys():
        return False, f"it and {rival} have no {name} on the same target to compare"
    new, old = ours.scores[name], theirs.scores[name]
    reason = f"{name} {new:.5g} against {old:.5g} for {rival}, on {len(rows):,} rows new to both"
    return bool(metric.cost(new) < metric.cost(old)), reason
