"""Sparse inputs, staircases of bins, and learned scales."""

from dataclasses import replace

import numpy as np
import pytest

from gdengine import Config, State, sparse, train
from gdengine.examples import Examples
from tests.engine.cases import LAYOUTS, assert_follows_reference, bits, table


def encoded(bins, rows=150, seed=0):
    """Return x, y and a validation pair: numbers with their centred bins, and one-hot labels."""
    rng = np.random.default_rng(seed)
    numbers = rng.random((rows + 20, 3))
    columns = [np.eye(count)[rng.integers(count, size=rows + 20)] for count in (30, 7, 41)]
    for number in numbers.T:
        steps = np.clip(number[:, None] * bins - np.arange(bins), 0, 1) / 2
        columns += [number[:, None], steps - steps[:rows].mean(axis=0)]
    x, y = np.hstack(columns), np.sin(5 * numbers[:, :2])
    x[-1] = rng.normal(size=x.shape[1])  # held-out rows need follow no pattern
    return x[:rows], y[:rows], (x[rows:], y[rows:])


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("bins", [0, 4, 24])
def test_a_row_costs_its_columns_however_many_inputs_they_make(bins, dtype):
    found = Examples(*encoded(bins), dtype).sparse
    # The bias, three labels, three numbers, and two steps of each one's bins.
    assert found.training.shape[1] == 1 + 3 + 3 + (6 if bins else 0)
    assert (found.stairs is None) == (bins == 0)


def test_dense_rows_stay_dense():
    assert Examples(*table(inputs=60), "float32").sparse is None


@pytest.mark.parametrize("bins", [0, 24])
@pytest.mark.parametrize(
    "options",
    [
        {"hidden": (37,), "batch_size": 19},
        {"hidden": (70, 5), "batch_size": 140, "optimizer": "adam", "scale_rate": 5.0},
    ],
    ids=["sgd", "adam"],
)
def test_sparse_inputs_follow_numpy(bins, options):
    config = Config(alpha=0.003, epochs=3, weight_decay=0.01, dtype="float64", **options)
    assert_follows_reference(config, *encoded(bins))


def test_centred_bins_follow_numpy_in_float32():
    config = Config(hidden=(32,), activation="tanh", epochs=3, scale_rate=5.0)
    assert_follows_reference(config, *encoded(24))


@pytest.mark.parametrize("batch_size", [19, 140])
def test_skipping_zeros_changes_no_bit(batch_size, monkeypatch):
    x, y, validation = encoded(bins=0)
    configs = [Config(hidden=(37,), epochs=3, batch_size=batch_size)]
    (skipping,) = train(configs, x, y, validation=validation)
    monkeypatch.setattr(sparse, "ENTRY_COST", 1000)
    assert bits(skipping) == bits(train(configs, x, y, validation=validation)[0])


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_scales_are_saved_and_the_same_in_any_pack(layout):
    x, y, validation = table()
    config = Config(epochs=6, optimizer="adam", scale_rate=5.0, patience=2, **layout)
    pack = train([replace(config, seed=seed) for seed in range(20)], x, y, validation=validation)
    (half,) = train([replace(config, epochs=3)], x, y, validation=validation, keep_state=True)
    state = State.from_bytes(half.state.to_bytes())
    assert bits(train([config], x, y, validation=validation, resume=[state])[0]) == bits(pack[0])
