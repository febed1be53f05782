"""Standard errors and ties, against SciPy and against simulations with a known truth."""

import numpy as np
import pytest
from scipy import stats

from sweeps.planning.settings import Replicate, Setting
from sweeps.results.ranking import Metric, rank, score
from sweeps.results.row_luck import RowLuck
from sweeps.results.uncertainty import compare, t_quantile
from sweeps.tracking.store import Stored
from tests.results.test_ranking import RMSE, entry

CONVERGENCE = Metric("train_rmse", False, tolerance=True, by_convergence=True)


def compared(*entries, metric=RMSE, rows=None):
    ranked = rank(entries, metric)
    compare(ranked, metric, rows)
    return ranked


def test_mean_and_standard_error_over_seeds():
    scores = np.random.default_rng(0).normal(5, 1, 12).tolist()
    [found] = compared(entry("a", scores))
    assert (found.score, found.error) == pytest.approx((np.mean(scores), stats.sem(scores)))


def test_one_run_has_no_error_until_the_rows_give_one():
    assert compared(entry("a", [3.0]))[0].error is None
    assert compared(entry("a", [3.0]), rows=RowLuck("", [0], [4.0], [0.0], 29))[0].error == 2


@pytest.mark.parametrize("seeds", [1, 8, 64])
def test_seeds_add_no_folds(seeds):
    folds = np.array([52.0, 55, 58, 61, 49])
    scores = folds + np.random.default_rng(0).normal(0, 0.1, (seeds, 5))
    [found] = compared(entry("a", scores.ravel().tolist(), folds=5))
    assert found.error == pytest.approx(stats.sem(folds), rel=0.05)


def test_seeds_add_no_row_orders():
    orders = [50.0, 53, 59]
    pairs = [(seed, order) for seed in range(20) for order in range(3)]
    replicates = tuple(Replicate((("seed", s), ("shuffle_seed", o)), 0) for s, o in pairs)
    stored = {str(p): Stored("", "completed", {"val_rmse": orders[p[1]]}) for p in pairs}
    setting = Setting("a", {"epochs": 1}, frozenset(), replicates, (*stored,))
    assert compared(score(setting, stored, RMSE))[0].error == pytest.approx(stats.sem(orders))


@pytest.mark.parametrize(("share", "least"), [(0.975, 2), (0.995, 3)])
def test_t_quantile(share, least):
    freedom = np.array([least, 4, 9, 30, 1000])
    assert t_quantile(share, freedom) == pytest.approx(stats.t.ppf(share, freedom), rel=0.01)


@pytest.mark.parametrize("folds", [1, 5])
def test_a_tie_between_two_follows_the_t_test(folds):
    rng, verdicts = np.random.default_rng(1), []
    for _ in range(200):
        hardness = np.tile(rng.normal(0, 5, folds), 10 // folds)
        noise = (np.tile(rng.normal(shift, 1, 10 // (1 + folds // 5)), 2)[:10] for shift in (0, 1))
        a, b = (hardness + each for each in noise)
        if folds == 1:
            p = stats.ttest_ind(a, b, equal_var=False).pvalue
        else:
            p = stats.ttest_rel(*(v.reshape(-1, folds).mean(0) for v in (a, b))).pvalue
        _, second = compared(entry("a", a.tolist(), folds), entry("b", b.tolist(), folds))
        verdicts.append((second.tied, p > 0.05))
    assert sum(ours == theirs for ours, theirs in verdicts) >= 197
    assert 40 < sum(ours for ours, _ in verdicts) < 160


def test_a_winner_without_variance_does_not_cap_that_of_others():
    assert compared(entry("a", [1, 1, 1, 1]), entry("b", [0.9, 1.11, 0.9, 1.11]))[1].tied


def test_a_wild_setting_is_not_tied_with_a_steady_winner():
    assert not compared(entry("a", [1.0, 1.1, 0.9]), entry("b", [1, 1, 900]))[1].tied


def test_equal_scores_tie():
    assert compared(entry("a", [2.0]), entry("b", [2.0]))[1].tied


@pytest.mark.parametrize(("gap_variance", "tied"), [(0.01, False), (1.0, True)])
def test_rows_count_by_what_they_do_to_the_gap_and_not_to_each_score(gap_variance, tied):
    rows = RowLuck("", [0, 1], [16.0, 16.0], [0.0, gap_variance], 29)
    _, second = compared(entry("a", [50, 50.1]), entry("b", [51, 51.1]), rows=rows)
    assert (second.tied, second.error) == (tied, pytest.approx(4, rel=0.001))


@pytest.mark.parametrize("settings", [2, 10, 40])
def test_the_best_is_marked_even_if_all_its_rivals_are_next_to_equal(settings):
    rng, held = np.random.default_rng(settings), 0
    for _ in range(200):
        entries = [entry(str(n), rng.normal(9, 1, 8).tolist()) for n in range(settings)]
        held += compared(*entries)[0] is entries[0] or entries[0].tied
    assert held >= 180


def converging(name, epochs):
    """`epochs` has a number for each run that converged, and an outcome for each other."""
    replicates = tuple(Replicate((("seed", seed),), 0) for seed in range(len(epochs)))
    stored = {
        f"{name}{seed}": Stored("", each, {} if each == "diverged" else {"train_rmse": 0.5})
        if isinstance(each, str)
        else Stored("", "converged", {"train_rmse": 0.1 - 1e-6 * each, "epochs_run": each})
        for seed, each in enumerate(epochs)
    }
    setting = Setting(name, {"epochs": 9999}, frozenset(), replicates, (*stored,))
    return score(setting, stored, CONVERGENCE)


def test_convergence_ranks_by_share_and_then_by_epochs():
    soon, late = [100, 114, 130, 90] * 4, [2400, 2502, 2700, 2300] * 4
    ranked = compared(
        converging("never", ["completed"] * 16),
        converging("seldom", [*soon[:4], *["completed"] * 12]),
        converging("late", late),
        converging("nearly always", [*soon[:15], "diverged"]),
        converging("soon", soon),
        metric=CONVERGENCE,
    )
    assert [(each.setting.identity, each.tied) for each in ranked] == [
        ("soon", False),
        ("late", False),
        ("nearly always", True),
        ("seldom", False),
        ("never", False),
    ]
    assert (len(ranked[2].converged), ranked[0].median_epochs) == (15, 107)
