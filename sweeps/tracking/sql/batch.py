"""Runs on their way into a database: their files are written while their rows are inserted."""

import itertools
import math
from collections.abc import Iterable, Mapping
from concurrent.futures import Future, wait

from sweeps.tracking.artifacts import ExperimentFiles
from sweeps.tracking.background import in_background
from sweeps.tracking.sql.database import Inserts
from sweeps.tracking.sql.rows import tables_of
from sweeps.tracking.store import Run

RUNS_PER_WRITER = 128  # fewer don't repay another connection


class Batch:
    def __init__(self, files: ExperimentFiles) -> None:
        self.runs: Mapping[str, Run] = {}  # by id
        self.parts: list[list[Inserts]] = []  # the rows, for each writer
        self._files = files
        self._filing: Future[None] | None = None

    def begin(self, runs: Mapping[str, Run]) -> None:
        self.runs = runs
        self._filing = in_background(self._files.write, {i: run.files for i, run in runs.items()})
        if self._files.is_remote:  # uploads take too long to hold the database's lock for
            self.await_files()

    def make_rows(self, experiment_id: int, location: str, timestamp: int, writers: int) -> None:
        size = max(math.ceil(len(self.runs) / writers), RUNS_PER_WRITER)
        self.parts = [
            tables_of(dict(some), experiment_id, location, timestamp + number * size)
            for number, some in enumerate(itertools.batched(self.runs.items(), size, strict=False))
        ]

    def await_files(self) -> None:
        if self._filing:
            self._filing.result()

    def discard(self, run_ids: Iterable[str]) -> None:
        """Remove the files of runs that were not recorded."""
        if self._filing:
            wait([self._filing])
        self._files.discard(list(run_ids))
