"""The notes under the leaderboard say only what the runs support."""

from types import SimpleNamespace

import pytest

from sweeps.grid.axes import Choices
from sweeps.results.advice import advise
from tests.report.boards import board_of, full_grid
from tests.support import EXAMPLES, run_grid, write_grid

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


def test_the_search_example_gets_no_advice_that_its_ties_contradict():
    board = run_grid(EXAMPLES / "search.yaml").leaderboard
    assert not any("Try beyond" in note for note in board.notes)
