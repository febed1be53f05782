"""Random search, halving and TPE."""

import statistics
from collections import Counter
from itertools import islice

import numpy as np
import pytest
from scipy.stats import qmc

import sweeps
from sweeps.grid.axes import HYPERPARAMETERS
from sweeps.search.sobol import BITS, POLYNOMIALS, directions, sobol
from tests.support import client, runs, sweep_json, weights, write_grid

SPACE = {
    "alpha": {"from": 1e-4, "to": 1e-1, "log": True},
    "hidden": {"from": 2, "to": 6},
    "activation": ["tanh", "relu"],
    "epochs": 16,
    "seed": [0, 1],
}


def search(method, grid=SPACE, name="grid", **options):
    return sweeps.run(write_grid(grid, name=name, search={"method": method, **options}), ray=False)


def board(outcome):
    return [(entry.setting.identity, entry.score) for entry in outcome.leaderboard.entries]


def test_sobols_direction_numbers_are_scipys():
    dimensions = len(POLYNOMIALS) + 1
    assert dimensions > len(HYPERPARAMETERS)
    points = qmc.Sobol(dimensions, scramble=False).random(2**12)
    expected = points[2 ** np.arange(1, 13) - 1].T * 2**BITS  # where the Gray code has one bit
    assert [directions(dimension)[:12] for dimension in range(dimensions)] == expected.tolist()


@pytest.mark.parametrize("seed", range(3))
def test_scrambled_points_are_as_even_as_scipys(seed):
    points = np.array([*islice(sobol(6, seed), 256)])
    assert (np.arange(256) == np.sort((points * 256).astype(int), axis=0).T).all()
    assert qmc.discrepancy(points) < 1.5 * qmc.discrepancy(qmc.Sobol(6, rng=seed).random(256))


def test_random_search_spreads_evenly_and_repeats_each_setting_over_the_seeds():
    outcome = search("random", trials=32)
    entries = outcome.leaderboard.entries
    assert (len(entries), outcome.planned) == (32, 64)
    alphas = np.log10([entry.setting.values["alpha"] for entry in entries])
    assert np.histogram(alphas, 8, (-4, -1))[0].tolist() == [4] * 8
    assert {entry.setting.values["hidden"] for entry in entries} == {(n,) for n in range(2, 7)}
    assert board(search("random", trials=32, seed=1)) != board(outcome)


def test_random_search_of_a_small_union_ends_with_every_setting():
    grid = [{"alpha": [0.01, 0.1], "epochs": 2}, {"hidden": 2, "epochs": [2, 3]}]
    assert search("random", grid, trials=100).planned == 4


@pytest.mark.parametrize("method", ["random", "tpe"])
def test_raising_trials_reuses_what_is_stored(method):
    first = search(method, trials=20)
    more = search(method, trials=40)
    assert more.reused == first.planned
    assert board(more) == board(search(method, name="at once", trials=40))


def test_halving_keeps_the_better_half_and_its_runs_are_ordinary():
    grid = {"alpha": {"from": 1e-4, "to": 0.05, "count": 32, "log": True}, "seed": [0, 1]}
    grid |= {"hidden": 4, "epochs": 32, "optimizer": "adam"}
    search("halving", grid)
    scores = {}
    for run in runs():
        rung = scores.setdefault(int(run.data.params["epochs"]), {})
        rung.setdefault(run.data.params["alpha"], []).append(run.data.metrics["val_rmse"])
    assert {epochs: len(rung) for epochs, rung in scores.items()} == {
        2: 32,
        4: 16,
        8: 8,
        16: 4,
        32: 2,
    }
    for epochs in (2, 4, 8, 16):
        ranked = sorted(scores[epochs], key=lambda alpha: statistics.fmean(scores[epochs][alpha]))
        assert set(ranked[: len(ranked) // 2]) == set(scores[2 * epochs])
    assert sweep_json("plan", "grid.yaml")["epochs"] == 64 * 32 * 3 // 16

    continued = runs(where="metrics.epochs = 32 and metrics.seed = 0")[0]
    alpha = float(continued.data.params["alpha"])
    unbroken = search("grid", grid | {"alpha": alpha, "seed": 0}, name="unbroken")
    ours, theirs = weights(continued.info.run_id), weights(unbroken.best.run_id)
    assert all(ours[name].tobytes() == theirs[name].tobytes() for name in ours)


def test_halving_goes_on_as_if_diverged_settings_were_not_there():
    alphas = [0.001, 0.002, 0.004, 0.008, 0.016, 0.032]
    clean = search("halving", {"alpha": alphas, "epochs": 32}, name="clean")
    mixed = search("halving", {"alpha": [1e6, *alphas, 1e7, 1e8, 1e9], "epochs": 32})
    assert mixed.diverged == 4
    assert board(mixed)[:-4] == board(clean)


def test_tpe_learns_to_avoid_settings_that_diverge():
    outcome = search("tpe", {"alpha": {"from": 1e-3, "to": 1e6, "log": True}}, trials=80)
    assert outcome.best.params["alpha"] < 1
    order = sorted(runs(), key=lambda run: run.info.end_time)
    early, late = (Counter(r.info.status for r in part) for part in (order[:16], order[-32:]))
    assert early["FAILED"] / 16 > 0.5 > late["FAILED"] / 32


@pytest.mark.parametrize("method", ["halving", "tpe"])
def test_a_search_that_lost_its_later_runs_comes_to_the_same_end_on_any_workers(method):
    whole = search(method, name="whole", trials=40)
    search(method, trials=40)
    mlflow = client()
    for run in sorted(runs(), key=lambda run: run.info.end_time)[45:]:
        mlflow.delete_run(run.info.run_id)
    resumed = sweep_json("run", "grid.yaml", "--workers", 2)
    assert (resumed["reused"], resumed["planned"]) == (45, whole.planned)
    assert resumed["best"]["score"] == whole.best.score
    assert sweep_json("best", "grid.yaml")["best"] == resumed["best"]
