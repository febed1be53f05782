"""Register a sweep's model, and decide fairly whether it replaces the champion."""

import io
from contextlib import suppress
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from gdbase.errors import DamagedError, InputError
from sweeps.model.files import MLMODEL_PATH, WEIGHTS_PATH, signed_mlmodel
from sweeps.model.model import Model
from sweeps.results.contest import UsedRows, contest
from sweeps.results.outcome import Registration
from sweeps.running.choice import Choice
from sweeps.running.findings import Findings
from sweeps.table.dataset import Dataset
from sweeps.tracking.registry import Registry, Version
from sweeps.tracking.store import Store

ROWS_FILE = "training_rows.npz"
USED_TAG = "sweep.used_rows"  # on a version that keeps ROWS_FILE: how many rows that lists
FORMAT_1_TAG = "sweep.training_rows"  # on a version of format 1: the run that holds ROWS_FILE


class Contender(NamedTuple):
    version: Version
    model: Model
    used: UsedRows | None  # None if that file is damaged


def register(findings: Findings, dataset: Dataset, store: Store, name: str) -> Registration:
    """Add the sweep's model as a version of `name`, with the rows that trained or chose it."""
    choice, board = findings.choice, findings.board
    assert choice.model is not None
    run_id, fold = choice.model
    runs = sum(len(entry.runs) for entry in choice.ranked)
    chosen = runs > 1 or choice.ranked[0].setting.values.get("patience")
    used = UsedRows.of(dataset.rows_of("train", None if chosen else fold))
    record = io.BytesIO()
    np.savez(record, columns=np.array(used.columns), hashes=used.hashes)
    model = Model.from_bytes(weights := store.read_file(run_id, WEIGHTS_PATH))
    files = {WEIGHTS_PATH: weights, MLMODEL_PATH: signed_mlmodel(model.members)}
    score = board.blend.score if board.blend else board.entries[0].score
    scores = ({} if score is None else {board.metric.name: score}) | board.test_scores
    tags = {name: f"{value:.6g}" for name, value in scores.items()}
    tags[USED_TAG] = str(len(used.hashes))
    registry = Registry(store)
    version = registry.add(name, run_id, tags, files | {ROWS_FILE: record.getvalue()}, scores)
    ours = Contender(version, model, used)
    while True:  # again if another sweep has moved the alias meanwhile
        champion = registry.champion(name)
        heir, reason = _succession(ours, champion, choice, dataset, registry, store)
        if heir is None or registry.crown(heir, champion):
            return Registration(name, version.number, heir == version, reason)


def _succession(
    ours: Contender,
    champion: Version | None,
    choice: Choice,
    dataset: Dataset,
    registry: Registry,
    store: Store,
) -> tuple[Version | None, str]:
    """The version that should take the alias, if any, and why."""
    if champion is None:
        return ours.version, "there was no champion"
    if champion.run_id == ours.version.run_id:
        return ours.version, "it is the champion already"
    name = f"version {champion.number}"
    if not champion.tags.keys() & {USED_TAG, FORMAT_1_TAG}:
        return None, f"the rows that {name} was trained on are not recorded"
    try:
        rival = _load(champion, registry, store)
    except DamagedError:
        return ours.version, f"{name} is damaged or gone"

    def judge(one: Contender) -> tuple[bool | None, str]:
        # Without the rival's record, rows that it has seen can only flatter it.
        used = [record for record in (one.used, rival.used) if record]
        return contest(one.model, rival.model, name, used, dataset, choice.plan.metric.name)

    wins, reason = judge(ours)
    if wins is None and (waiting := ours.version.number - 1) > champion.number:
        # The last version may have had no rows to be judged on either, and the table has grown.
        with suppress(InputError):
            last = _load(registry.resolve(f"models:/{champion.name}/{waiting}"), registry, store)
            if USED_TAG in last.version.tags and last.used and (verdict := judge(last))[0]:
                return last.version, f"{reason}. Version {waiting} takes the alias: {verdict[1]}"
    return ours.version if wins else None, reason


def _load(version: Version, registry: Registry, store: Store) -> Contender:
    model = Model.from_bytes(registry.read_file(version, WEIGHTS_PATH))
    with suppress(InputError, BadZipFile, EOFError, KeyError, ValueError):
        if holder := version.tags.get(FORMAT_1_TAG):
            content = store.read_file(holder, ROWS_FILE)
        else:
            content = registry.read_file(version, ROWS_FILE)
        arrays = np.load(io.BytesIO(content))
        return Contender(version, model, UsedRows(arrays["columns"].tolist(), arrays["hashes"]))
    return Contender(version, model, None)
