"""The leaderboard's order."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gdbase.errors import InputError
from sweeps.planning.settings import Replicate, Setting
from sweeps.results.ranking import Metric, rank, score
from sweeps.tracking.store import Stored
from tests.support import DIABETES, run_grid, write_grid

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
    ("validation", "rank_by", "chosen"),
    [
        (0, None, "convergence"),
        (0, "train_r2", "train_r2"),
        (0.2, None, "val_rmse"),
        (0.2, "convergence", "convergence"),
    ],
)
def test_convergence_ranks_by_default_only_if_nothing_is_held_out(validation, rank_by, chosen):
    grid = {"alpha": [0.001, 0.01], "tolerance": 0.6, "epochs": 50}
    path = write_grid(grid, DIABETES | {"validation": validation}, rank_by=rank_by)
    printed = run_grid(path).to_json()
    assert (printed["rank_by"], printed["best"]["converged"]) == (chosen, 1)


def test_convergence_needs_a_tolerance():
    with pytest.raises(InputError, match=r"rank_by.*Add `tolerance`"):
        run_grid(write_grid({"epochs": 1}, rank_by="convergence"))
