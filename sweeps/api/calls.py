"""`sweeps.run` and `sweeps.load`."""

import logging
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import Any

from sweeps.api.bar import NotebookBar
from sweeps.api.grids import GridLike, Overrides, grid_of
from sweeps.api.results import Results
from sweeps.running import driver
from sweeps.running.ending import Ended, describe_outcome
from sweeps.running.progress import Progress
from sweeps.running.recall import findings_of, recall
from sweeps.running.sweep import open_sweep, store_of

log = logging.getLogger("sweeps")


def run(
    grid: GridLike,
    *,
    data: Any = None,
    tracking_uri: str | None = None,
    address: str | None = None,
    workers: int | None = None,
    overrides: Overrides = (),
    register: str | None = None,
    ray: bool = True,
    time_limit: float | None = None,
    on_progress: Callable[[Progress], None] | None = None,
    on_note: Callable[[str], None] = log.info,
    on_warning: Callable[[str], None] = log.warning,
) -> Results:
    """Train the runs of a grid that the store lacks, and rank its settings.

    `grid` is the path of a grid file, or a dict with the same keys. `data` is a pandas or Polars
    frame or an Arrow table, in place of `data.path`. The other arguments are those of `sweep run`;
    `overrides` is `--set`, and `time_limit` is in seconds.

    Raises `InputError` for bad input and `ServiceError` if Ray or MLflow fails. Runs that fail
    or diverge raise nothing: they are counted in the outcome.
    """
    with closing(NotebookBar()) as bar:
        ended = driver.run(
            grid_of(grid, overrides, framed=data is not None),
            replace(driver.choose_placement(address, workers, ray), keep_warm=True),
            frame=data,
            tracking_uri=tracking_uri,
            register=register,
            time_limit=time_limit,
            on_progress=on_progress or bar.update,
            on_note=on_note,
            on_warning=on_warning,
        )
    return Results.of(ended)


def load(
    grid: GridLike, *, data: Any = None, tracking_uri: str | None = None, overrides: Overrides = ()
) -> Results:
    """Return what `run` returned for these arguments, from the store, training nothing."""
    sweep = open_sweep(grid_of(grid, overrides, framed=data is not None), data)
    with closing(store_of(sweep.grid, tracking_uri)) as store:
        recalled = recall(sweep.grid, sweep, store, log.warning)
        findings = findings_of(recalled, store)
        outcome = describe_outcome(findings, store, sweep.dataset.rows)
    return Results.of(Ended(outcome, findings, recalled.dataset, store.destination))
