"""The notes under the leaderboard say only what the runs support."""

from types import SimpleNamespace

import numpy as np
import pytest

from sweeps.cli.boards import print_outcome
from sweeps.grid.axes import Choices
from sweeps.grid.spec import read_grid
from sweeps.results.advice import advise
from sweeps.running.sweep import open_sweep
from tests.report.boards import board_of, full_grid
from tests.support import DIABETES, EXAMPLES, run_grid, write_grid

ALPHAS = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3)


def notes_on(means, spreads=(0.1,) * 6):
    """Six alphas with these mean scores, over four seeds."""

    def scoring(point, seed, fold):
        place = ALPHAS.index(point["alpha"])
        return means[place] + spreads[place] * (-1) ** seed

    board = board_of(full_grid(alpha=ALPHAS), scoring, seeds=4)
    basis = SimpleNamespace(baseline={}, held_out=False, folds=1)
    space = SimpleNamespace(basis=basis, blocks=[{"alpha": Choices(ALPHAS)}])
    return [*advise(board.entries, space, board.metric, [], rows_counted=False)]


def test_a_clear_winner_is_called_so():
    assert notes_on([9, 8, 5, 7, 8, 9]) == [
        "The winner is clear: every other setting is worse, allowing for the luck of seeds."
    ]


def test_a_gap_in_the_marks_is_explained():
    assert notes_on([9, 5.05, 5, 5.3, 5.35, 9], [0.1, 0.1, 0.1, 0.01, 0.3, 0.1]) == [
        "2 settings can't be told from the winner (marked ~), allowing for the luck of seeds. "
        "The other 3 are worse.",
        "Rank 3 has no ~ though rank 4 has: it trails more steadily.",
    ]


@pytest.mark.parametrize(
    ("means", "advised"),
    [([9, 8, 7, 6, 5.01, 5], True), ([5.01, 5.01, 7, 7, 7, 5], False)],
)
def test_going_beyond_an_edge_is_advised_only_if_all_that_tie_are_near_it(means, advised):
    assert any("Try beyond" in note for note in notes_on(means)) == advised


@pytest.mark.parametrize(
    ("grid", "said", "unsaid"),
    [
        (
            {"alpha": [1e-5, 1e-4, 1e-3], "epochs": 20},
            ["alpha=0.001 is at the upper end", "still improving", "merit from luck"],
            [],
        ),
        ({"alpha": [1e-6, 0.02, 50], "epochs": 300, "seed": [0, 1]}, [], ["end of", "improving"]),
        ({"alpha": 1e-9, "init": "gaussian", "epochs": 1}, ["no better than the baseline"], []),
        ({"epochs": [1, 9], "seed": [0, 1], "shuffle_seed": 0}, ["share one row order"], []),
        ({"epochs": 2, "tolerance": 0}, ["No run reached `tolerance`. "], []),
    ],
)
def test_advice(grid, said, unsaid):
    notes = " ".join(run_grid(write_grid(grid)).leaderboard.notes)
    assert all(words in notes for words in said), notes
    assert not any(words in notes for words in unsaid), notes


def test_the_search_example_gets_sound_advice_and_a_baseline_of_its_test_rows(capsys):
    outcome = run_grid(EXAMPLES / "search.yaml")
    board, dataset = outcome.leaderboard, open_sweep(read_grid(EXAMPLES / "search.yaml")).dataset
    target = np.loadtxt(DIABETES["path"], delimiter=",", skiprows=1)[:, -1]
    train, test = (target[dataset.rows_of(part, 0).indices] for part in ("train", "test"))
    expected = np.sqrt(np.mean(np.square(test - train.mean())))
    print_outcome(outcome, 1)

    assert outcome.to_json()["test_baseline"] == pytest.approx(expected)
    assert f"The baseline on the test rows: test_rmse {expected:.5g}" in capsys.readouterr().out
    assert not any("Try beyond" in note for note in board.notes)
