"""`-o` never lands on something stored."""

from pathlib import Path

import pytest

from gdbase.errors import InputError
from sweeps.cli.outputs import replacing
from sweeps.tracking.connect import open_store
from tests.tracking.runs import WEIGHTS, make_run


def test_stores_their_files_and_histories_are_refused():
    [run_id] = open_store("sqlite:///runs.html", "e").write([make_run(0)])
    Path("link").symlink_to("mlruns/1")
    Path("jobs.yaml.history/logs").mkdir(parents=True)
    Path("jobs.yaml.history/history.db").touch()
    for name in (
        *("runs.html", "runs.html-wal", "runs.html-shm", "mlruns/../runs.html-journal"),
        *(f"mlruns/1/{run_id}/artifacts/{WEIGHTS}", f"link/{run_id}/artifacts/report.html"),
        *("jobs.yaml.history/history.db", "jobs.yaml.history/logs/1.log"),
    ):
        with pytest.raises(InputError, match="must not touch"), replacing(Path(name), []):
            pytest.fail(name)


@pytest.mark.parametrize("name", ["old.csv", "artifacts/report.html", "new-wal", "-wal"])
def test_other_files_are_written(name):
    Path("artifacts").mkdir()
    Path("old.csv").write_text("old")
    with replacing(Path(name), []) as draft:
        draft.write_text("new")
    assert Path(name).read_text() == "new"
