"""The commands, as a user types them."""

import csv
import io
import os
import pty
import shutil
import subprocess
from contextlib import suppress
from functools import partial
from importlib.metadata import version
from pathlib import Path

import pytest

from tests import support
from tests.support import EXAMPLES, SWEEP, runs, write_grid

sweep = partial(support.sweep, own_process=True)
sweep_json = partial(support.sweep_json, own_process=True)


def test_from_a_table_to_predictions_in_three_commands():
    shutil.copy(EXAMPLES / "penguins.csv", ".")
    sweep("init", "penguins.csv", "--target", "species")
    ran = sweep("run", "penguins.yaml", "--no-ray")
    assert "island" in ran.stderr
    assert "The blend, which is the model: val_log_loss" in ran.stdout
    predicted = sweep("predict", "penguins.yaml", "penguins.csv").stdout
    with open("penguins.csv") as truth:
        pairs = zip(csv.DictReader(io.StringIO(predicted)), csv.DictReader(truth), strict=True)
        assert sum(ours["species"] == row["species"] for ours, row in pairs) > 335

    sweep("export", "penguins.yaml", "-o", "model.safetensors")
    assert sweep("predict", "model.safetensors", "penguins.csv").stdout == predicted
    before = Path("penguins.csv").read_bytes()
    sweep("predict", "penguins.yaml", "penguins.csv", "-o", "penguins.csv", code=2)
    assert Path("penguins.csv").read_bytes() == before


def test_plan_counts_runs_and_writes_nothing():
    assert sweep_json("plan", EXAMPLES / "diabetes.yaml")["planned"] == 16 * 2 * 8 * 3
    printed = sweep("plan", EXAMPLES / "penguins.yaml", "--set", "grid.seed=7").stdout
    assert all(words in printed for words in ["50 runs of 10 settings", "island", "of disk"])
    assert not [*Path().iterdir()]


def test_reading_commands():
    grid = write_grid({"alpha": [0.001, 0.01, 1e6], "seed": [0, 1], "hidden": [[], [3, 2]]})
    assert "sweep run" in sweep("best", grid, code=2).stderr
    assert not Path("mlflow.db").exists()
    best = sweep_json("run", grid, "--no-ray")["best"]

    listed = sweep_json("best", grid)
    assert listed["best"] == best
    rows = [*csv.DictReader(io.StringIO(sweep("best", grid, "--csv").stdout))]
    assert len(rows) == len(listed["leaderboard"]) == 6
    assert float(rows[0]["val_rmse"]) == listed["leaderboard"][0]["score"] == best["score"]
    assert (rows[-1]["val_rmse"], rows[-1]["diverged"]) == ("", "2")
    assert "4 more settings" in sweep("best", grid, "--top", 2).stdout

    assert sweep("report", grid).stdout == "grid.html\n"
    assert "<svg" in Path("grid.html").read_text()

    table = EXAMPLES / "diabetes.csv"
    other = runs(where="metrics.alpha = 0.001")[0].info.run_id
    winner, chosen, another = (
        sweep("predict", grid, table, *run).stdout
        for run in ([], ["--run", best["run_id"]], ["--run", other])
    )
    assert winner == chosen != another
    assert "absent" in sweep("predict", grid, table, "--run", "absent", code=2).stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["run", "absent.yaml"], "absent.yaml"),
        (["run", "grid.yaml", "--set", "grid.alfa=1"], '"alpha"'),
        (["run", "grid.yaml", "--time-limit", "soon"], "--time-limit"),
        (["run", "grid.yaml", "--address", "head"], "HOST:6379"),
        (["plan", "grid.yaml", "--set", "search={method: tpe, trials: 20000}"], "10,000"),
        (["run", "grid.yaml", "--detach"], "--address"),
        (["run", "grid.yaml", "--workers", "0"], "--workers"),
        (["run", "grid.yaml", "--register", "a/b"], "a/b"),
    ],
)
def test_bad_input_exits_with_two_and_writes_nothing(arguments, words):
    write_grid({})
    done = sweep(*arguments, code=2)
    assert words in done.stderr
    assert (done.stdout, os.listdir()) == ("", ["grid.yaml"])


def test_a_terminal_gets_a_progress_bar():
    grid = write_grid("{alpha: {from: 0.01, to: 0.1, count: 600}, hidden: 16, epochs: 500}")
    screen, terminal = pty.openpty()
    env = os.environ | {"TERM": "xterm", "COLUMNS": "120"}
    with subprocess.Popen(
        [*SWEEP, "run", grid, "--no-ray"], stdout=subprocess.DEVNULL, stderr=terminal, env=env
    ):
        os.close(terminal)
        shown = b""
        with suppress(OSError), open(screen, "rb", buffering=0) as file:
            while chunk := file.read(65536):
                shown += chunk
    assert all(words in shown.decode() for words in ["━", "/600 runs", " left", "best val_rmse"])


def test_version_and_completion():
    assert sweep("--version").stdout == f"gdsweep {version('gdsweep')}\n"
    asking = {"_SWEEP_COMPLETE": "complete_bash", "COMP_WORDS": "sweep p", "COMP_CWORD": "1"}
    assert sweep(env=os.environ | asking).stdout.split() == ["plan", "predict", "prune"]
