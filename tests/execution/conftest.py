from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from sweeps.table.dataset import load
from sweeps.table.spec import DataSpec
from tests.execution.support import (
    HOLDABLE,
    HOLDABLE_RUNS,
    Command,
    Sabotage,
    stored_trials,
    write_grid,
    write_table,
)


@pytest.fixture(scope="session")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    write_table(folder / "d.csv")
    return load(DataSpec(path="d.csv", target="y", folds=3), folder)


@pytest.fixture
def sabotage(tmp_path):
    return Sabotage(tmp_path / "sabotage")


@pytest.fixture(scope="session")
def undisturbed(tmp_path_factory):
    """The trials of the `HOLDABLE` grid, trained without Ray."""
    folder = tmp_path_factory.mktemp("undisturbed")
    Command(folder, write_grid(folder, HOLDABLE), "--no-ray").finish()
    trials = stored_trials(folder)
    assert len(trials) == HOLDABLE_RUNS
    return trials


@pytest.fixture
def short_folder():
    """A folder whose path is short enough for Ray's sockets."""
    with TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder:
        yield Path(folder)
