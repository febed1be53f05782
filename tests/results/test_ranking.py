"""The leaderboard's arithmetic against SciPy, and its advice."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import sweeps
from sweeps.planning.settings import Replicate, Setting
from sweeps.results.ranking import Metric, _t_quantile, rank, score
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


def test_mean_and_standard_error():
    scores = np.random.default_rng(0).normal(5, 1, 12).tolist()
    found = entry("a", scores)
    assert (found.score, found.error) == pytest.approx((np.mean(scores), stats.sem(scores)))


@pytest.mark.parametrize("freedom", [1, 2, 3, 4, 9, 30, 1000])
def test_t_quantile(freedom):
    assert _t_quantile(freedom) == pytest.approx(stats.t.ppf(0.975, freedom), rel=0.003)


@pytest.mark.parametrize("folds", [1, 5])
def test_ties_within_noise_follow_the_t_test(folds):
    rng, verdicts = np.random.default_rng(1), []
    for _ in range(200):
        hardness = np.tile(rng.normal(0, 5, folds), 10 // folds)
        a, b = (hardness + rng.normal(shift, 1, 10) for shift in (0, 1))
        if folds == 1:
            p = stats.ttest_ind(a, b).pvalue
        else:
            p = stats.ttest_rel(*(v.reshape(-1, folds).mean(0) for v in (a, b))).pvalue
        _, second = rank([entry("a", a.tolist(), folds), entry("b", b.tolist(), folds)], RMSE)
        verdicts.append((second.tied, p > 0.05))
    assert sum(ours == theirs for ours, theirs in verdicts) >= 197
    assert 40 < sum(ours for ours, _ in verdicts) < 160


def test_a_wild_setting_is_not_tied_with_a_steady_winner():
    assert not rank([entry("a", [1.0, 1.1, 0.9]), entry("b", [1, 1, 900])], RMSE)[1].tied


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
