"""Which sweeps a store holds."""

import csv
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path, PurePath
from typing import NamedTuple

from gdbase.errors import InputError
from gdbase.yamlfile.document import from_text
from sweeps.grid.axes import HYPERPARAMETERS
from sweeps.grid.spec import check_grid
from sweeps.running.pruning import size_of
from sweeps.running.summary import read_state, read_text
from sweeps.tracking.connect import open_store
from sweeps.tracking.store import Listed, Store


class Holding(NamedTuple):
    """A grid file's runs on one table. What only a finished sweep has is None before that."""

    experiment: str
    grid: str
    end_ms: int
    fingerprint: str
    runs: int
    disk_bytes: int
    table: str | None = None
    targets: list[str] | None = None
    winner: dict[str, str] | None = None  # its swept values
    metric: str | None = None
    score: float | None = None
    run_id: str | None = None  # of its model


def holdings(uri: str, artifacts: str | None) -> list[Holding]:
    """Newest first. A run that several grids share counts for the one that trained it."""
    with closing(open_store(uri, "Default", artifacts)) as store:
        names = store.experiments()
    found: list[Holding] = []
    for name in names:
        with closing(open_store(uri, name, artifacts)) as store:
            found += _of_experiment(store)
    return sorted(found, key=lambda holding: -holding.end_ms)


def _of_experiment(store: Store) -> Iterator[Holding]:
    groups: dict[tuple[str, str], list[Listed]] = defaultdict(list)
    files: dict[str, str] = {}
    for run in store.listing():
        if run.source not in files:
            files[run.source] = PurePath(run.source).name
        groups[files[run.source], run.data].append(run)
    for (grid, data), runs in groups.items():
        runs.sort(key=lambda run: run.end_ms)
        # Summaries and blends are few and large, so a sample of all runs would miss them.
        kinds = defaultdict(list)
        for run in runs:
            kinds[run.kind].append(run.run_id)
        size = sum(size_of(store, ids) for ids in kinds.values())
        name, count = store.destination.experiment, len(kinds["trial"])
        holding = Holding(name, grid, runs[-1].end_ms, data, count, size)
        with suppress(InputError):  # a damaged summary, or a grid that can't be given today
            for summary in kinds["summary"][-1:]:
                holding = _with_result(holding, store, summary)
        yield holding


def _with_result(holding: Holding, store: Store, summary: str) -> Holding:
    state = read_state(store, summary)
    best = next(csv.DictReader(read_text(store, summary, "leaderboard.csv").splitlines()))
    winner = {name: value for name, value in best.items() if name in HYPERPARAMETERS and value}
    metric = next(name for name in best if name.startswith(("val_", "train_")))
    document = from_text(Path(holding.grid), read_text(store, summary, "grid.yaml"))
    data = check_grid(document, state["overrides"]).spec.data
    return holding._replace(
        table=data.path or data.dataset,
        targets=state["basis"]["targets"],
        winner=winner,
        metric=metric,
        score=float(best[metric]) if best[metric] else None,
        run_id=state["winner"],
    )
