"""The leaderboard's order, and its advice."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import sweeps
from sweeps.planning.settings import Replicate, Setting
from sweeps.results.ranking import Metric, rank, score
from sweeps.tracking.store import Stored
from tests.support import write_grid

RMSE = Metric("val_rmse", False)


def entry(name, scores, folds=1, metric=RMSE, epochs=1):
    """`scores` holds a number, "diverged" or None (missing) for each seed and fold."""
    replicates = [Replicate((("seed", i // folds),), i % folds) for i in range(len(scores))]
    keys = tuple(f"{name}{index}" for index in range(len(scores)))
    stored = {
        key: Stored(key, "diverged", {})
        if isinstance(value, str)
        else Stored(key, "completed", {metric.name: value})
        for key, value in zip(keys, scores, strict=True)
        if value is not None
    }
    setting = Setting(name, {"epochs": epochs}, frozenset(), tuple(replicates), keys)
    return score(setting, stored, metric)


def names(entries, metric=RMSE):
    return [entry.setting.identity for entry in rank(entries, metric)]


def test_a_lucky_seed_does_not_win():
    assert names([entry("lucky", [0.1, 9, 9]), entry("steady", [2, 2, 2])]) == ["steady", "lucky"]


def test_incomplete_settings_rank_below_all_complete_ones():
    entries = [
        entry("lost", ["diverged"] * 2),
        entry("part", [0.1, "diverged"]),
        entry("waiting", [0.2, None]),
        entry("poor", [50, 60]),
    ]
    assert names(entries) == ["poor", "part", "waiting", "lost"]


def test_higher_can_be_better():
    r2 = Metric("val_r2", True)
    assert names([entry("a", [0.1], metric=r2), entry("b", [0.9], metric=r2)], r2) == ["b", "a"]


@given(st.permutations([("a", 9), ("b", 5), ("c", 5)]))
def test_exact_ties_go_to_the_cheaper_setting_in_any_order(settings):
    assert names([entry(name, [1.0], epochs=epochs) for name, epochs in settings]) == [*"bca"]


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
    ],
)
def test_advice(grid, said, unsaid):
    notes = " ".join(sweeps.run(write_grid(grid), ray=False).leaderboard.notes)
    assert all(words in notes for words in said), notes
    assert not any(words in notes for words in unsaid), notes
