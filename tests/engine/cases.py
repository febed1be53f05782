"""Data and comparisons that the engine's tests share."""

from dataclasses import replace

import numpy as np
from numpy.testing import assert_allclose

import gdengine
from tests.engine import reference

# Hidden widths and batch sizes that lead to each layout, given a few inputs and outputs.
LAYOUTS = {
    "runs in lanes": {"hidden": (7,), "batch_size": 16},
    "interleaved": {"hidden": (3,), "batch_size": 1},
    "rows in lanes": {"hidden": (45, 37), "batch_size": 19},
    "units in lanes": {"hidden": (91, 75), "batch_size": 3},
}


def table(rows=50, inputs=5, outputs=2, classes=False, seed=0):
    """Return x, y and a validation pair. Classes are unbalanced."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows + 13, inputs))
    y = np.tanh(x @ rng.normal(size=(inputs, outputs))) + rng.normal(0.4, 0.5, (len(x), outputs))
    if classes:
        y = np.eye(outputs)[y.argmax(axis=1)] if outputs > 1 else 1.0 * (y > 0)
    return x[:rows], y[:rows], (x[rows:], y[rows:])


def bits(result):
    """Return everything about a result in a form that is equal only bit for bit."""
    arrays = [
        result.loss,
        result.val_loss,
        *(part for each in result.weights or () for part in each),
    ]
    contents = [None if array is None else array.tobytes() for array in arrays]
    return result.outcome, result.epochs_run, result.best_epoch, contents


def assert_follows_reference(config, x, y, validation, neighbours=0):
    """Train `config`, last of a pack, and compare all it gives with plain NumPy."""
    others = [replace(config, seed=config.seed + 1 + index) for index in range(neighbours)]
    configs = [*others, replace(config, epochs=0), config]
    *_, start, result = gdengine.train(configs, x, y, validation=validation)
    layers, curve = reference.train(config, start.weights, x, y, validation)
    tolerance = 1e-10 if config.dtype == "float64" else 2e-4
    close = {"rtol": tolerance, "atol": tolerance / 10}
    assert result.outcome == "completed"
    assert_allclose(np.column_stack([result.loss, result.val_loss]), curve, **close)
    for (weight, bias), layer in zip(layers, result.weights, strict=True):
        assert_allclose(layer.weight, weight, **close)
        if config.bias:
            assert_allclose(layer.bias, bias, **close)
        else:
            assert layer.bias is None
    assert_allclose(result.predict(x), reference.activations(config, layers, x)[-1], **close)
