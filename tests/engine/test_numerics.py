"""The kernels against plain NumPy, finite differences and published figures."""

import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from gdengine import Config, Layer, Network, train
from tests.engine import reference
from tests.engine.cases import LAYOUTS, assert_follows_reference, bits, table

ENDS = [
    ("linear", "mse"),
    ("linear", "half_sse"),
    ("sigmoid", "mse"),
    ("sigmoid", "cross_entropy"),
    ("softmax", "half_sse"),
    ("softmax", "cross_entropy"),
]


@st.composite
def problems(draw):
    output, loss = draw(st.sampled_from(ENDS))
    classes = output != "linear"
    config = Config(
        alpha=0.004,
        epochs=2,
        seed=draw(st.integers(0, 1000)),
        hidden=tuple(draw(st.lists(st.integers(1, 12) | st.integers(30, 90), max_size=3))),
        activation=draw(st.sampled_from(["sigmoid", "tanh", "relu", "linear"])),
        output=output,
        loss=loss,
        batch_size=draw(st.integers(1, 6) | st.integers(7, 150) | st.just("full")),
        shuffle=draw(st.booleans()),
        shuffle_seed=draw(st.none() | st.integers(0, 2**32 - 1)),
        optimizer=draw(st.sampled_from(["sgd", "momentum", "adam"])),
        momentum=0.5,
        weight_decay=draw(st.sampled_from([0.0, 0.1])),
        decay=draw(st.sampled_from([1.0, 0.7])),
        scale_rate=draw(st.sampled_from([0.0, 0.0, 3.0])),
        bias=draw(st.booleans()),
        class_weight=draw(st.sampled_from([None, "balanced"])) if classes else None,
        dtype="float64",
    )
    outputs = draw(st.integers(2 if output == "softmax" else 1, 11))
    return config, *table(draw(st.integers(1, 160)), draw(st.integers(1, 20)), outputs, classes)


@given(problems(), st.sampled_from([0, 21]))
def test_random_shapes_and_options_follow_numpy(problem, neighbours):
    assert_follows_reference(*problem, neighbours)


@given(problems())
def test_random_shapes_give_the_same_bits_alone_and_in_a_pack(problem):
    config, x, y, validation = problem
    pack = [replace(config, seed=config.seed + 21 - index) for index in range(22)]
    (alone,), together = (train(each, x, y, validation=validation) for each in (pack[:1], pack))
    assert bits(alone) == bits(together[0])


@given(problems())
def test_a_step_is_the_gradient_by_central_differences(problem):
    config, x, y, _ = problem
    plain = {"optimizer": "sgd", "weight_decay": 0.0, "scale_rate": 0.0, "batch_size": "full"}
    smooth = config.activation.replace("relu", "tanh")  # zero biases put a relu on its kink
    config = replace(config, **plain, activation=smooth, epochs=1)
    before, after = train([replace(config, epochs=0), config], x, y)
    rng, weights = np.random.default_rng(0), reference.row_weights(config, y, y)
    for index, part in np.ndindex(len(before.weights), 2 if config.bias else 1):
        start = before.weights[index][part]
        direction = rng.normal(size=start.shape)
        losses = []
        for step in (1e-6, -1e-6):
            layers = [list(layer) for layer in before.weights]
            layers[index][part] = start + step * direction
            losses.append(reference.loss(config, layers, x, y, weights))
        gradient = (start - after.weights[index][part]) / config.alpha
        assert_allclose((gradient * direction).sum(), (losses[0] - losses[1]) / 2e-6, 1e-5, 1e-7)


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize(
    "options",
    [{}, {"activation": "tanh", "output": "softmax", "optimizer": "adam", "alpha": 0.001}],
    ids=["sgd", "adam"],
)
def test_float32_follows_numpy(layout, options):
    config = Config(epochs=3, weight_decay=0.01, **layout, **options)
    assert_follows_reference(config, *table(outputs=3, classes=True), neighbours=20)


def test_sums_longer_than_one_pass_follow_numpy():
    config = Config(hidden=(300,), activation="relu", epochs=2, batch_size=140, dtype="float64")
    assert_follows_reference(config, *table(rows=300, inputs=530, outputs=1))


@pytest.mark.parametrize("hidden", [(), (45, 37)])
def test_a_huge_batch_loses_no_precision_in_float32(hidden):
    config = Config(hidden=hidden, epochs=1, batch_size="full")
    assert_follows_reference(config, *table(rows=100_000 if hidden else 1_000_000))


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("unit", ["sigmoid", "tanh"])
def test_units_are_accurate_from_tiny_to_huge_sums(unit, dtype):
    sizes = np.concatenate([np.geomspace(1e-20, 1e30, 2000), np.linspace(0, 30, 2000)])
    z = np.concatenate([sizes, -sizes]).astype(dtype)[:, None]
    one = Layer(np.ones((1, 1), dtype), None)
    with np.errstate(over="ignore"):
        expected = reference.UNITS[unit](z.astype(float))
    error = abs(Network((one, one), unit, "linear").predict(z) - expected)
    # Rounding z itself would already move e^z by |z| units in the last place.
    allowed = np.finfo(dtype).eps * (6 + np.minimum(abs(z), 100)) * abs(expected)
    assert (error <= allowed + 1e-34).all()


@pytest.mark.parametrize("output", ["sigmoid", "softmax"])
def test_cross_entropy_stays_finite_for_confident_mistakes(output):
    layers = [Layer(np.array([[1000.0], [-1000.0]]), None)]
    config = Config(output=output, loss="cross_entropy", epochs=0)
    (result,) = train([config], [[1]], [[0, 1]], initial_weights=layers)
    assert result.loss[0] == pytest.approx(2000 if output == "softmax" else 1000)


def test_the_delta_rule_network_gives_its_published_figures():
    x, y = [[0.2, 2.3, 1.2]], [[8, 46, 0.1]]
    initial = [Layer([[7.1, 1.1, 4.4], [5.7, 3, 9.1], [2.2, 5.3, 7]], None)]
    config = Config(alpha=0.2, bias=False, loss="half_sse", tolerance=1e-6, dtype="float64")
    configs = [replace(config, epochs=epochs) for epochs in (0, 1, 100)]
    start, first, last = train(configs, x, y, initial_weights=initial)
    assert_allclose(start.predict(x), [[9.23, 18.96, 21.03]], rtol=1e-12)
    after_one = [[7.0508, 0.5342, 4.1048], [6.7816, 15.4384, 15.5896], [1.3628, -4.3278, 1.9768]]
    assert_allclose(first.weights[0].weight, after_one, rtol=1e-12)
    settled = [[7.0636, 0.6814, 4.1816], [6.4988, 12.1862, 13.8928], [1.5816, -1.8116, 3.2896]]
    assert_allclose(last.weights[0].weight, settled, atol=0.002)
    assert (last.outcome, last.epochs_run) == ("converged", 10)


def test_the_2_2_1_network_follows_the_chain_rule_neuron_by_neuron():
    x, y = [(-1, -5.5), (-3.5, -2), (5, 6.5), (3, 1.5)], [0.98, 0.95, 0.01, 0.2]
    online = {"batch_size": 1, "shuffle": False, "dtype": "float64"}
    config = Config(
        alpha=0.15, epochs=1000, hidden=(2,), output="sigmoid", init="gaussian", **online
    )
    start, result = train([replace(config, epochs=0), config], x, y)

    def flat(layers):
        return [number for layer in layers for part in layer for number in part.ravel().tolist()]

    def sigmoid(z):
        return 1 / (1 + math.exp(-z))

    w1, w2, w3, w4, b1, b2, w5, w6, b3 = flat(start.weights)
    for (x1, x2), target in list(zip(x, y, strict=True)) * 1000:
        h1, h2 = sigmoid(w1 * x1 + w2 * x2 + b1), sigmoid(w3 * x1 + w4 * x2 + b2)
        out = sigmoid(w5 * h1 + w6 * h2 + b3)
        step = 0.15 * 2 * (out - target) * out * (1 - out)
        step1, step2 = step * w5 * h1 * (1 - h1), step * w6 * h2 * (1 - h2)
        w1, w2, b1 = w1 - step1 * x1, w2 - step1 * x2, b1 - step1
        w3, w4, b2 = w3 - step2 * x1, w4 - step2 * x2, b2 - step2
        w5, w6, b3 = w5 - step * h1, w6 - step * h2, b3 - step
    assert_allclose(flat(result.weights), [w1, w2, w3, w4, b1, b2, w5, w6, b3], rtol=0, atol=1e-9)


def test_xor_needs_a_large_alpha():
    x, y = [[0, 0], [0, 1], [1, 0], [1, 1]], np.array([[0], [1], [1], [0]])
    config = Config(epochs=2000, hidden=(4,), output="sigmoid", batch_size="full")

    def solved(alpha):
        results = train([replace(config, alpha=alpha, seed=seed) for seed in range(32)], x, y)
        return sum(abs(result.predict(x) - y).max() < 0.2 for result in results)

    assert solved(2.0) >= 28
    assert solved(0.1) == 0


@pytest.mark.parametrize(
    ("init", "weight_variance", "bias_variance", "kurtosis"),
    [("xavier", 2 / 2100, 0, 1.8), ("he", 2 / 100, 0, 3), ("gaussian", 1, 1, 3)],
)
def test_initialisers_have_their_moments(init, weight_variance, bias_variance, kurtosis):
    configs = [Config(hidden=(2000,), init=init, epochs=0, seed=seed) for seed in (0, 1)]
    first, second = (each.weights[0] for each in train(configs, np.ones((9, 100)), np.ones(9)))
    assert (first.weight**2).mean() == pytest.approx(weight_variance, rel=0.02)
    assert (first.weight**4).mean() / weight_variance**2 == pytest.approx(kurtosis, rel=0.05)
    assert (first.bias**2).mean() == pytest.approx(bias_variance, rel=0.1)
    assert abs(np.corrcoef(first.weight.ravel(), second.weight.ravel())[0, 1]) < 0.01
    assert abs(first.weight.mean()) < 0.01 * weight_variance**0.5


def test_zeros_start_at_the_loss_of_predicting_zero():
    x, y, _ = table()
    (result,) = train([Config(init="zeros", epochs=0)], x, y)
    assert result.loss[0] == pytest.approx((y**2).mean())
