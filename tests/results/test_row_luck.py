"""The luck of held-out rows, in real sweeps on tables whose noise is known."""

import shutil
import sqlite3
from collections import Counter
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from sweeps.grid.spec import read_grid
from sweeps.results import row_luck
from sweeps.running import findings
from sweeps.running.recall import findings_of, recall
from sweeps.running.sweep import open_sweep, store_of
from sweeps.table.scores import SCORES, score
from tests.support import DIABETES, ROOT, run_grid, write_grid

LINEAR = {"alpha": 0.05, "epochs": 30, "batch_size": "full"}


def write_table(**columns):
    rows = np.column_stack([*columns.values()])
    np.savetxt("table.csv", rows, "%.6g", ",", header=",".join(columns), comments="")
    return {"path": "table.csv", "target": "y"}


def winner_of(data, grid=LINEAR, **more):
    return run_grid(write_grid(grid, data, **more)).leaderboard.winner


def recalled(*overrides):
    """The leaderboard as reading commands find it."""
    grid = read_grid(Path("grid.yaml"), overrides)
    sweep = open_sweep(grid) if grid.files["data.path"].exists() else None
    with closing(store_of(grid, None)) as store:
        return findings_of(recall(grid, sweep, store, print), store).board


@pytest.fixture
def reads(monkeypatch):
    """The ids of the runs whose weights were read to measure the rows' luck."""
    ids = []

    def watched(ranked, metric, dataset, load, kept):
        return row_luck.row_luck(ranked, metric, dataset, lambda r: ids.extend(r) or load(r), kept)

    monkeypatch.setattr(findings, "row_luck", watched)
    return ids


@pytest.mark.parametrize(
    ("rows", "split", "scored"),
    [(1_000, {}, 200), (1_000, {"folds": 10}, 1_000), (40_000, {"validation": 0.5}, 20_000)],
)
def test_the_error_of_an_rmse_is_that_of_normal_noise(rows, split, scored):
    """The table is sorted by its noise, which must not even out among the blocks."""
    x, noise = np.random.default_rng(0).normal(size=(2, rows))
    winner = winner_of(write_table(x=x, y=x + np.sort(noise)) | split)
    assert winner.error == pytest.approx((2 * scored) ** -0.5, rel=0.35)


@pytest.mark.parametrize("key", ["group", "time"])
def test_rows_that_share_their_noise_count_once(key):
    rng, units = np.random.default_rng(0), 400
    x, noise = rng.normal(size=units * 25), np.repeat(rng.normal(size=units), 25)
    unit = np.repeat(np.arange(units), 25) if key == "group" else np.arange(len(x))
    data = write_table(x=x, unit=unit, y=x + noise) | {key: "unit", "features": ["x"]}
    winner = winner_of(data | {"validation": 0.5})
    assert winner.error == pytest.approx(units**-0.5, rel=0.35)  # single rows would give a fifth


def test_a_single_held_out_group_shows_no_luck_and_the_notes_say_so():
    x = np.random.default_rng(0).normal(size=60)
    data = write_table(x=x, unit=np.arange(60) % 3, y=x) | {"group": "unit"}
    board = run_grid(write_grid(LINEAR, data)).leaderboard
    assert board.winner.error is None
    assert any("held-out rows is not counted" in note for note in board.notes)


@pytest.mark.parametrize("name", SCORES)
def test_every_score_gets_the_error_that_fresh_rows_would_show(name):
    rng, task = np.random.default_rng(0), SCORES[name].task

    def draw(rows):
        x, noise = rng.normal(size=(2, rows))
        if task == "regression":
            return x, x + noise, x[None, :, None]
        chance = 1 / (1 + np.exp(-2 * x))
        return x, (rng.random(rows) < chance) * 1, np.stack([1 - chance, chance], axis=-1)[None]

    x, y, _ = draw(1_000)
    data = write_table(x=x, y=y) | {"task": task, "validation": 0.5}
    winner = winner_of(data, LINEAR | {"alpha": 0.3, "epochs": 100}, rank_by=f"val_{name}")
    fresh = [
        score(task, y[:, None] if task == "regression" else y, ideal)[name][0]
        for _, y, ideal in (draw(500) for _ in range(200))
    ]
    assert winner.error == pytest.approx(np.std(fresh), rel=0.4)


def test_one_split_of_88_rows_counts_them_and_still_separates_in_pairs():
    grid = {"alpha": [1e-4, 0.004, 0.005], "epochs": 100, "seed": [0, 1, 2, 3]}
    first, second, last = run_grid(write_grid(grid)).leaderboard.entries
    assert first.error == pytest.approx(first.score / (2 * 88) ** 0.5, rel=0.3)
    assert first.error > 10 * stats.sem(first.scores)
    assert (second.tied, last.tied) == (True, False)


def test_the_work_is_bounded_and_the_result_outlives_the_table(reads):
    shutil.copy(DIABETES["path"], "table.csv")
    alphas = {"from": 1e-3, "to": 0.1, "count": 40, "log": True}
    grid = {"alpha": alphas, "epochs": 3, "seed": {"from": 0, "to": 5}}
    outcome = run_grid(write_grid(grid, DIABETES | {"path": "table.csv"}))
    assert 0 < len(reads) <= row_luck.MOST_SETTINGS * row_luck.MOST_RUNS
    assert max(Counter(reads).values()) == 1
    expected = [(entry.error, entry.tied) for entry in outcome.leaderboard.entries]

    reads.clear()
    lines = Path("table.csv").read_text().splitlines(keepends=True)
    for change in (Path.touch, lambda path: path.write_text("".join(lines[:-9])), Path.unlink):
        change(Path("table.csv"))
        board = recalled()
        assert [(entry.error, entry.tied) for entry in board.entries] == expected
        assert board.notes == outcome.leaderboard.notes
    assert not reads


def test_what_was_kept_for_one_score_is_not_used_for_another():
    run_grid(write_grid({"epochs": 20}))
    assert recalled().winner.error > 2
    assert recalled("rank_by=val_r2").winner.error < 0.3


def test_a_sweep_of_format_1_is_measured_from_its_weights_while_its_table_lasts():
    shutil.copytree(ROOT / "tests" / "fixtures" / "store-format-1", ".", dirs_exist_ok=True)
    Path("artifacts").rename("mlruns")
    with closing(sqlite3.connect("mlflow.db")) as db:
        db.executescript(Path("mlflow.sql").read_text().replace("/FOLDER", str(Path.cwd())))
    with_rows = recalled()
    table = Path("table.csv")
    table.write_text("".join(table.read_text().splitlines(keepends=True)[:-1]))
    without = recalled()
    assert with_rows.winner.error > (without.winner.error or 0)
    unknown = ["rows is not counted" in " ".join(board.notes) for board in (with_rows, without)]
    assert unknown == [False, True]


def test_the_order_of_a_grid_changes_nothing():
    def board(step, name):
        grid = {"alpha": [0.003, 0.01, 0.03][::step], "seed": [*range(6)][::step], "epochs": 20}
        entries = run_grid(write_grid(grid, name=name)).leaderboard.entries
        return [(e.setting.identity, e.score, pytest.approx(e.error), e.tied) for e in entries]

    assert board(1, "forwards") == board(-1, "backwards")


@pytest.mark.parametrize("name", ["auc", "f1", "average_precision", "balanced_accuracy"])
def test_a_class_with_one_held_out_row_leaves_the_error_finite(name):
    x = np.random.default_rng(0).normal(size=100)
    data = write_table(x=x, y=np.arange(100) < 5) | {"task": "classification"}
    assert 0 <= winner_of(data, rank_by=f"val_{name}").error < 1
