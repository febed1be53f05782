"""Tables as shops and offices export them, from the file to the advice and predictions."""

from pathlib import Path

import numpy as np
import pytest

from sweeps import InputError
from sweeps.grid.spec import read_grid
from sweeps.running.sweep import open_sweep
from tests.support import run_grid, sweep, write_grid

AMOUNTS = [5.0, 9.99, -19.99, 49.5] * 8


def table(target="y", grid=None, **columns):
    rows = zip(*([name, *cells] for name, cells in columns.items()), strict=True)
    Path("t.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return write_grid(grid or {"epochs": 2}, {"path": "t.csv", "target": target})


def fingerprint(grid):
    return open_sweep(read_grid(grid)).dataset.fingerprint


@pytest.mark.parametrize("form", ["${:.2f}", "{:.2f} €", "{}%", "USD {:.2f}", "{:.2f} EUR"])
def test_a_sign_that_every_amount_has_is_dropped(form):
    written = [form.format(amount).replace("$-", "-$") for amount in AMOUNTS]
    plain = fingerprint(table(x=[*AMOUNTS[1:], "NA"], y=AMOUNTS))
    assert fingerprint(table(x=[*written[1:], "NA"], y=written)) == plain


def test_mixed_currencies_are_refused():
    with pytest.raises(InputError, match="is not a number"):
        fingerprint(table(x=["$5", "€7"] * 16, y=AMOUNTS))


def test_ids_that_start_with_digits_are_named_as_ids():
    ids = [f"{5000 + 7 * row}-FHZAB" for row in range(32)]
    with pytest.raises(InputError, match="like an ID"):
        fingerprint(table(customer=ids, x=AMOUNTS, y=AMOUNTS))


def test_an_unlabelled_row_of_sums_is_refused():
    with pytest.raises(InputError, match="row of totals"):
        fingerprint(table(x=[*range(32), 496], y=[*AMOUNTS, sum(AMOUNTS)]))


def test_a_winner_that_ignores_a_rare_class_is_pointed_out():
    x = np.random.default_rng(0).normal(size=200)
    grid = table(grid={"alpha": 0.1}, x=x, y=["yes"] * 10 + ["no"] * 190)
    assert 'never predicts "yes"' in " ".join(run_grid(grid).leaderboard.notes)


def test_predict_points_out_unseen_labels_and_needs_no_training_table():
    run_grid(table(paperless=["True", "False"] * 16, y=AMOUNTS))
    Path("t.csv").unlink()
    Path("new.csv").write_text("paperless\nmaybe\nTrue\nnever\n")
    done = sweep("predict", "grid.yaml", "new.csv")
    assert len(done.stdout.splitlines()) == 4
    assert "2 of 3 rows have a label that training never saw" in done.stderr


def test_a_sweep_for_another_target_never_stands_in():
    columns = {"x": range(32), "y": AMOUNTS, "z": AMOUNTS[::-1]}
    run_grid(table(**columns))
    assert "no runs" in sweep("predict", table("z", **columns), "t.csv", code=2).stderr
