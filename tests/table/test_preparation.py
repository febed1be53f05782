"""Robust scaling, bins and transformed targets, against their formulas."""

from itertools import pairwise

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from gdbase.errors import InputError
from sweeps.table.preparation import Preparation
from tests.table.support import columns_text, load_file, noise, write


def table_of(x, y=None, **keys):
    return load_file(write(columns_text(x=x, y=noise(len(x), 1) if y is None else y)), "y", **keys)


def parts(dataset, values, fold=0):
    return (values[dataset.rows_of(part, fold).indices] for part in ("train", "validation"))


def test_robust_scaling_uses_the_training_rows_quartiles_and_tames_outliers():
    x = np.random.default_rng(0).standard_cauchy(126)
    x[:20:2] *= 1e30
    dataset = table_of(x)
    known, held_out = parts(dataset, x)
    assert len(known) == 101  # so that each quartile is one of the values
    low, median, high = np.percentile(known, [25, 50, 75])
    split = dataset.split(0, "linear", "float64", Preparation("robust"))
    for values, inputs in [(known, split.x), (held_out, split.validation[0])]:
        scaled = (values - median) / (high - low)
        assert_allclose(inputs[:, 0], 3 * np.sin(np.arctan(scaled / 3)), atol=1e-12)


@pytest.mark.parametrize("seed", range(6))
def test_bins_are_centred_ramps_between_the_training_rows_quantiles(seed):
    rng = np.random.default_rng(seed)
    x = rng.lognormal(size=200).round(seed % 3)  # with many ties, or few
    dataset, bins = table_of(x, folds=4), int(rng.integers(4, 40))
    known, held_out = parts(dataset, x, seed % 4)
    split = dataset.split(seed % 4, "linear", "float32", Preparation(bins=bins))
    edges = np.array(split.encoding.features[0].edges)
    assert (edges[0], edges[-1]) == (known.min(), known.max())
    between = [np.sum((low < known) & (known < high)) for low, high in pairwise(edges)]
    assert len(edges) <= bins + 1 and max(between) <= len(known) / bins

    def ramps(values):
        return ((values[:, None] - edges[:-1]) / np.diff(edges)).clip(0, 1)

    for values, inputs in [(known, split.x), (held_out, split.validation[0])]:
        assert_allclose(inputs[:, 1:], ramps(values) - ramps(known).mean(axis=0), atol=1e-4)
    assert_array_equal(split.x[:, 0], dataset.split(seed % 4, "linear", "float32").x[:, 0])
    assert dataset.shape(seed % 4, "linear", Preparation(bins=bins)).inputs == len(edges)


@pytest.mark.parametrize(
    "x", [[0, 1] * 20, [0] * 38 + [5, 9], [""] * 38 + [1, 2], [1e-320, 0] * 20]
)
def test_awkward_columns_give_finite_inputs(x):
    dataset = table_of(x, folds=5)
    for fold in range(5):
        split = dataset.split(fold, "linear", "float32", Preparation("robust", 256))
        assert np.isfinite(split.x).all() and np.isfinite(split.validation[0]).all()
        assert split.x.shape[1] <= 3


def test_too_many_bins_are_refused(monkeypatch):
    monkeypatch.setattr("sweeps.table.dataset.MAX_CELLS", 2_000)
    with pytest.raises(InputError, match="bins: 30"):
        table_of(noise(100)).shape(0, "linear", Preparation(bins=30))


@pytest.mark.parametrize(("transform", "shift"), [("log", 0), ("log1p", 1)])
def test_a_transformed_target_is_scored_in_its_own_units(transform, shift):
    y = np.random.default_rng(0).lognormal(3, 2, size=50)
    dataset = table_of(noise(50), y, transform=transform)
    known, held_out = parts(dataset, y)
    logs = np.log(known + shift)
    split = dataset.split(0, "linear", "float64")
    assert_allclose(split.y[:, 0], (logs - logs.mean()) / logs.std())
    scores = split.scores(np.zeros((1, len(held_out), 1)))
    assert_allclose(scores["val_mae"], np.abs(held_out + shift - np.exp(logs.mean())).mean())
    assert dataset.fingerprint != table_of(noise(50), y).fingerprint


def test_targets_without_a_logarithm_are_refused():
    with pytest.raises(InputError, match=r"line 4.* is 0.*log1p"):
        table_of(noise(30), [1.5, 2.5, 0, *range(1, 28)], transform="log")
    with pytest.raises(InputError, match="classes"):
        table_of(noise(30), "ab" * 15, transform="log")
