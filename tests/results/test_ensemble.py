"""The choice of a blend, and which columns a model relies on, against known truths."""

import functools
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose

from gdengine import Layer, Network
from sweeps.model.files import Member
from sweeps.model.model import Model, mixture
from sweeps.planning.settings import Replicate, Setting
from sweeps.results import ensemble
from sweeps.results.ensemble import blended_model, choose_blend
from sweeps.results.ranking import Metric, rank, score
from sweeps.results.reliance import reliance
from sweeps.table.scores import usual_loss
from sweeps.tracking.store import Stored
from tests.model.support import fit_unlike
from tests.table.support import PENGUINS, columns_text, load_file, write

RMSE = Metric("val_rmse", False)


def table_of(x, y, **keys):
    columns = {f"x{n}": column for n, column in enumerate(x.T)}
    return load_file(write(columns_text(**columns, y=y)), "y", standardize=False, **keys)


@functools.cache
def split_of(dataset, fold, output):
    return dataset.split(fold, output, "float64")


def linear(dataset, weights, bias=0.0, fold=0):
    output = "sigmoid" if dataset.classes else "linear"
    network = Network((Layer(np.array([weights], float), np.array([bias])),), "linear", output)
    return Model((Member(network, split_of(dataset, fold, output).encoding),))


def sweep_of(dataset, settings, metric=RMSE, seeds=1):
    """Ranked settings whose runs have the given (weights, bias), and what loads their models."""
    replicates = [Replicate((("seed", s),), f) for s in range(seeds) for f in range(dataset.folds)]
    models, stored, entries = {}, {}, []
    for name, parameters in settings.items():
        keys = tuple(f"{name}.{number}" for number in range(len(replicates)))
        for key, (_, fold) in zip(keys, replicates, strict=True):
            models[key] = linear(dataset, *parameters, fold)
            split = split_of(dataset, fold, models[key].network.output)
            scores = split.scores(models[key].network.predict(split.validation[0])[None])
            stored[key] = Stored(key, "completed", {n: each[0] for n, each in scores.items()})
        setting = Setting(name, {"epochs": 1}, frozenset(), tuple(replicates), keys)
        entries.append(score(setting, stored, metric))
    return rank(entries, metric), models.__getitem__


def shares_of(blend):
    return {entry.setting.identity: share for entry, share in blend.shares}


@pytest.mark.parametrize("split", [{"folds": 3}, {"validation": 0.5}])
def test_the_true_mixture_is_found(split):
    x = np.random.default_rng(0).normal(size=(600, 3))
    dataset = table_of(x, x @ [0.7, 0.3, 0], **split)
    ranked, load = sweep_of(dataset, {n: (w, 0) for n, w in zip("abc", np.eye(3), strict=True)})
    blend = choose_blend(ranked, load, dataset, RMSE)
    assert shares_of(blend) == {"a": 0.7, "b": 0.3}
    assert blend.evaluation.scores["rmse"] < 1e-9
    assert len(blended_model(blend, load).members) == 2 * dataset.folds
    every = dataset.rows_of("train", None)
    assert blended_model(blend, load).evaluate(every).scores["rmse"] < 1e-9
    assert len(blended_model(blend, load, {"a": "c.0"}).members) == 1 + dataset.folds


def test_the_score_is_not_flattered_by_the_choice():
    """The target is noise of variance 1, so weights w have a true squared error of 1 + |w|²."""
    printed, in_sample, true = [], [], []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        x, y = rng.normal(size=(90, 40)), rng.normal(size=90)
        dataset = table_of(x, y / np.sqrt(np.mean(y**2)), folds=3)
        weights = {f"{n}": w for n, w in enumerate([*np.eye(40), *-np.eye(40)])}
        ranked, load = sweep_of(dataset, {name: (w, 0) for name, w in weights.items()})
        blend = choose_blend(ranked, load, dataset, RMSE)
        printed.append(blend.evaluation.scores["rmse"])
        every = dataset.rows_of("train", None)
        in_sample.append(blended_model(blend, load).evaluate(every).scores["rmse"])
        mixed = sum(share * weights[name] for name, share in shares_of(blend).items())
        true.append(np.sqrt(1 + mixed @ mixed))
    assert np.mean(in_sample) < 0.9 * np.mean(true)
    assert np.mean(printed) == pytest.approx(np.mean(true), rel=0.04)


def test_the_blend_serves_the_score_that_ranks():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2_000, 1))
    rare = rng.random(2_000) < 1 / (1 + np.exp(3 - x[:, 0]))
    dataset = table_of(x, np.where(rare, "yes", "no"), folds=2)
    settings = {"calibrated": ([1], -3), "balanced": ([1], -0.3)}
    for metric, wanted in [
        (Metric("val_log_loss", False), "calibrated"),
        (Metric("val_balanced_accuracy", True), "balanced"),
    ]:
        blend = choose_blend(*sweep_of(dataset, settings, metric), dataset, metric)
        assert shares_of(blend)[wanted] > 0.7


@pytest.mark.parametrize(("limit", "value"), [("MAX_NETWORKS", 25), ("MAX_WEIGHTS", 150)])
def test_a_blend_stays_small(monkeypatch, limit, value):
    monkeypatch.setattr(ensemble, limit, value)
    x = np.random.default_rng(0).normal(size=(100, 6))
    dataset = table_of(x, x.mean(axis=1), folds=2)
    ranked, load = sweep_of(dataset, {f"{n}": (w, 0) for n, w in enumerate(np.eye(6))}, seeds=6)
    model = blended_model(choose_blend(ranked, load, dataset, RMSE), load)
    assert len(model.members) == 24
    assert sum(member.share for member in model.members) == pytest.approx(1)


def test_incomplete_settings_take_no_part():
    x = np.random.default_rng(0).normal(size=(40, 1))
    dataset = table_of(x, x[:, 0], folds=2)
    (right, wrong), load = sweep_of(dataset, {"right": ([1], 0), "wrong": ([2], 0)})
    right = replace(right, runs=[right.runs[0], None], scores=right.scores[:1])
    assert shares_of(choose_blend([wrong, right], load, dataset, RMSE)) == {"wrong": 1}
    assert choose_blend([right], load, dataset, RMSE) is None


def test_reliance_follows_the_known_weights():
    x = np.random.default_rng(0).normal(size=(2_000, 3))
    dataset = table_of(x, x @ [1, 0, 3], validation=0.5)
    rises = reliance([(linear(dataset, [1, 0, 3]), dataset.rows_of("validation", 0))])
    assert list(rises) == ["x2", "x0", "x1"]
    assert_allclose(list(rises.values()), np.sqrt(2) * np.array([3, 1, 0]), rtol=0.07, atol=1e-9)


def test_reliance_equals_shuffling_the_table_itself():
    model = mixture(fit_unlike(PENGUINS, "species"))
    rows = load_file(PENGUINS, "species", folds=4).rows_of("validation", 0)
    order = rows.sample(len(rows)).indices

    def loss(shuffled=None):
        columns = [
            replace(c, values=c.values[np.roll(order, int(c.name == shuffled))])
            for c in rows.roles.features
        ]
        predicted = sum(term for *_, term in model.terms(columns, np.arange(len(order))))
        return usual_loss("classification", rows.roles.targets[0].values[order], predicted[None])[0]

    expected = {column.name: loss(column.name) - loss() for column in rows.roles.features}
    assert reliance([(model, rows)]) == pytest.approx(expected, abs=1e-5)
