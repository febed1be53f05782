"""Run a sweep from its grid file to its summary."""

import logging
import os
import re
import time
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from gdbase.clock import now_ms
from gdbase.errors import InputError
from gdbase.wording import counted
from sweeps.execution.placement import Placement
from sweeps.execution.ray.addresses import host_and_port
from sweeps.grid.spec import read_grid
from sweeps.results.outcome import Outcome
from sweeps.results.ranking import score
from sweeps.running.choice import choose, load_model
from sweeps.running.ending import describe_outcome
from sweeps.running.findings import gather
from sweeps.running.summary import summaries, summary_run
from sweeps.running.sweep import open_sweep, store_of
from sweeps.running.training import Dispatcher, Progress
from sweeps.search.rounds import Round
from sweeps.tracking.spool import replay
from sweeps.tracking.store import DATA_TAG

log = logging.getLogger("sweeps")

MODEL_NAME = re.compile(r"\w[\w .-]{0,199}")  # what a `models:/NAME@champion` URI can hold


def run(
    grid: str | os.PathLike[str],
    *,
    tracking_uri: str | None = None,
    address: str | None = None,
    workers: int | None = None,
    overrides: Sequence[str] = (),
    register: str | None = None,
    ray: bool = True,
    time_limit: float | None = None,
    on_progress: Callable[[Progress], None] = lambda progress: None,
    on_note: Callable[[str], None] = log.info,
    on_warning: Callable[[str], None] = log.warning,
) -> Outcome:
    """Train the runs of a grid file that the store lacks, and rank its settings.

    The arguments are those of `sweep run`; `overrides` is `--set`, and `time_limit` is in seconds.
    Raises `InputError` for bad input and `ServiceError` if Ray or MLflow fails. Runs that fail
    or diverge raise nothing: they are counted in the outcome.
    """
    start_ms = now_ms()
    deadline = None if time_limit is None else time.monotonic() + time_limit
    placement = choose_placement(address, workers, ray)
    if placement.is_job:
        raise InputError("Only the `sweep run` command submits to an http address. Use host:port.")
    if register is not None and not MODEL_NAME.fullmatch(register):
        raise InputError(
            f'--register: "{register}" can\'t name a model. Use up to 200 letters, digits, '
            "spaces, dots, dashes and underscores."
        )
    sweep = open_sweep(read_grid(Path(grid), overrides))
    for note in sweep.describe_data():
        on_note(note)
    with closing(store_of(sweep.grid, tracking_uri)) as store:
        if replayed := replay(store):
            on_note(f"Stored {counted(replayed, 'run')} that an earlier sweep had left on disk.")
        stored = sweep.stored(store)
        dispatcher = Dispatcher(sweep, store, stored, placement, on_progress, on_warning)
        with dispatcher:
            searched = sweep.explore(stored, partial(dispatcher.train, deadline=deadline))
            dispatcher.flush()
            if dispatcher.trained:  # only now do those runs have ids
                searched = [score(entry.setting, stored, sweep.metric) for entry in searched]
            choice = choose(sweep, store, stored, searched)
            if choice.refit and choice.refit.keys[0] not in stored:
                dispatcher.train(Round([choice.refit]))
                dispatcher.flush()
                choice = choose(sweep, store, stored, searched)
        findings = gather(choice, store, partial(load_model, store), sweep.dataset)
        this_data = {DATA_TAG: sweep.space.basis.fingerprint}
        killed = choice.model and not summaries(sweep.grid, store, **this_data)
        if dispatcher.trained or replayed or killed:
            store.write([summary_run(findings, store, list(overrides), start_ms)])
        registration = None
        if register and dispatcher.failures:
            on_warning("Nothing was registered, because a run that failed might have won.")
        elif register and choice.model:
            from sweeps.running import champion

            registration = champion.register(sweep, store, choice.model, register)
        trained, failures = dispatcher.trained, dispatcher.failures
        return describe_outcome(
            findings, store, sweep.dataset.rows, trained, failures, registration
        )


def choose_placement(address: str | None, workers: int | None, ray: bool) -> Placement:
    """A flag beats the environment."""
    address = address or (os.environ.get("RAY_ADDRESS") if ray else None) or None
    if address not in (None, "local", "auto"):
        host_and_port(str(address))  # a malformed one is refused before anything is written
    return Placement(None if address == "local" else address, workers, ray)
