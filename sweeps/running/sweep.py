"""A grid file joined to its data and its store: where every command starts."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from gdbase.wording import counted
from gdengine import NUMERICS_VERSION, Layer
from sweeps.grid.axes import SEEDS
from sweeps.grid.spec import Grid
from sweeps.planning.checks import check
from sweeps.planning.settings import Basis
from sweeps.planning.space import Space
from sweeps.planning.weights import read_weights, weights_digest
from sweeps.results.ranking import Entry, Metric, choose_metric, score
from sweeps.search.methods import METHODS, check_search
from sweeps.search.rounds import Round, Search
from sweeps.table.dataset import Dataset, load
from sweeps.table.sources import Source
from sweeps.tracking.connect import open_store
from sweeps.tracking.store import DATA_TAG, Store, Stored
from sweeps.tracking.tags import source_tags

DEFAULT_STORE = "sqlite:///mlflow.db"
NAMED = 60  # columns listed by name among those that were read alike


@dataclass(frozen=True)
class Plan:
    """Which runs a grid file asks for, and how they are ranked. It needs no table."""

    grid: Grid
    space: Space
    metric: Metric

    @property
    def swept(self) -> tuple[str, ...]:
        """The keys whose values differ between runs, seeds included."""
        varied = METHODS[self.grid.spec.search.method].varies
        return tuple(dict.fromkeys(self.space.swept + varied))

    @property
    def axes(self) -> tuple[str, ...]:
        """The keys whose values differ between settings."""
        return tuple(name for name in self.swept if name not in SEEDS)

    @cached_property
    def tags(self) -> dict[str, str]:
        """What every run of the sweep is tagged with, whatever its kind."""
        return source_tags(self.grid.document.path) | {DATA_TAG: self.space.basis.fingerprint}

    @property
    def curve_points(self) -> int | None:
        points = self.grid.spec.tracking.curve_points
        return None if points == "all" else points

    def search(self, method: str | None = None) -> Search:
        options = self.grid.spec.search
        return METHODS[method or options.method].search(self.space, options.trials, options.seed)

    def stored(self, store: Store) -> dict[str, Stored]:
        """The store's runs on this data, by key."""
        return store.find({DATA_TAG: self.space.basis.fingerprint}, self.metric.needs)

    def explore(
        self, stored: Mapping[str, Stored], train: Callable[[Round], None] | None = None
    ) -> list[Entry]:
        """Follow the search for as long as its runs are in `stored`, and score its settings.

        `train` is called before each round is scored, and may add to `stored`.
        """
        entries: dict[str, Entry] = {}
        search, costs = self.search(), None
        with suppress(StopIteration), self.grid.document.locating():
            while True:
                round_ = next(search) if costs is None else search.send(costs)
                if train is not None:
                    train(round_)
                scored = [score(setting, stored, self.metric) for setting in round_.settings]
                for entry in scored:
                    entries.setdefault(entry.setting.identity, entry)
                if any(entry.missing for entry in scored):
                    break
                costs = [entry.cost(self.metric) for entry in scored]
        return list(entries.values())


@dataclass(frozen=True)
class Sweep(Plan):
    """A plan, with all that its runs train on."""

    dataset: Dataset
    initial_weights: tuple[Layer, ...] | None

    def describe_data(self) -> Iterator[str]:
        """Say how the table was read and split, a line at a time."""
        data = self.dataset
        shape = data.shape(0, "linear")
        parts = {"train": shape.rows, "validation": shape.validation_rows, "test": data.test_rows}
        split = ", ".join(f"{count:,} {part}" for part, count in parts.items() if count)
        folds = f" in the first of {data.folds} folds" if data.folds > 1 else ""
        rows, inputs = counted(data.rows, "row"), counted(shape.inputs, "input")
        yield f"{rows} ({split}{folds}), {inputs}, {data.task}"
        alike = defaultdict(list)
        for name, reading in data.columns:
            alike[reading].append(name)
        for reading, names in alike.items():
            more = f" and {len(names) - NAMED:,} more" if len(names) > NAMED else ""
            yield f"  {', '.join(names[:NAMED])}{more}: {reading}"
        yield from data.notes


def open_sweep(grid: Grid, frame: Any = None) -> Sweep:
    """Read the grid's data and check the two against each other. Nothing is written.

    `frame` is a table in memory, in place of the one that the grid names.
    """
    with grid.document.locating():
        check_search(grid.spec.search)
        weights = read_weights(grid.spec.initial_weights, grid.folder)
        spec = grid.spec.data
        if frame is None:
            dataset = load(spec, grid.folder)
        else:
            from sweeps.table.reading.frames import read_frame

            dataset = Dataset(Source(read_frame(frame, spec)), spec)
        basis = Basis(
            fingerprint=dataset.fingerprint,
            weights=weights_digest(weights),
            numerics=NUMERICS_VERSION,
            task=dataset.task,
            targets=list(dataset.targets),
            folds=dataset.folds,
            rows=dataset.shape(0 if dataset.folds == 1 else None, "linear").rows,
            held_out=dataset.has_validation,
            baseline=dataset.baseline(),
        )
        space = Space(grid.blocks, basis)
        check(grid, space, dataset, weights)
        metric = choose_metric(grid.spec.rank_by, basis, grid.blocks)
    return Sweep(grid, space, metric, dataset, weights)


def open_if_there(grid: Grid) -> Sweep | None:
    """None if the table or the initial weights are gone."""
    return open_sweep(grid) if all(file.exists() for file in grid.files.values()) else None


def tracking_uri(flag: str | None, grid: Grid | None = None) -> str:
    """A flag beats the environment, which beats the file."""
    in_file = grid.spec.tracking.uri if grid else None
    return flag or os.environ.get("MLFLOW_TRACKING_URI") or in_file or DEFAULT_STORE


def store_of(grid: Grid, flag: str | None) -> Store:
    with grid.document.locating():
        return open_store(tracking_uri(flag, grid), grid.experiment, grid.artifacts)
