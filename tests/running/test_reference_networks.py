"""The examples that can be checked by hand, through the command and the stock MLflow client."""

import json
import math

import pytest
from numpy.testing import assert_allclose

from tests.support import EXAMPLES, history, runs, sweep, weights


def test_delta_rule():
    sweep("run", EXAMPLES / "delta_rule.yaml")
    found = {run.data.params["epochs"]: run for run in runs(experiment="delta_rule")}
    one, converged = found["1"], found["100"]
    errors = [9.23 - 8, 18.96 - 46, 21.03 - 0.1]
    assert history(one.info.run_id, "loss")[0] == pytest.approx(sum(e * e for e in errors) / 2)
    assert_allclose(
        weights(one.info.run_id)["layers.0.weight"],
        [[7.0508, 0.5342, 4.1048], [6.7816, 15.4384, 15.5896], [1.3628, -4.3278, 1.9768]],
        rtol=0,
        atol=1e-12,
    )
    assert_allclose(
        weights(converged.info.run_id)["layers.0.weight"],
        [[7.0636, 0.6814, 4.1816], [6.4988, 12.1862, 13.8928], [1.5816, -1.8116, 3.2896]],
        rtol=0,
        atol=0.002,
    )
    assert converged.data.tags["sweep.outcome"] == "converged"
    assert converged.data.metrics["epochs_run"] == 10
    assert [*history(converged.info.run_id, "loss")] == [*range(11)]


def chain_rule(w1, w2, w3, w4, b1, b2, w5, w6, b3):
    """The 2-2-1 network, neuron by neuron."""

    def sigmoid(z):
        return 1 / (1 + math.exp(-z))

    rows = [(-1, -5.5, 0.98), (-3.5, -2, 0.95), (5, 6.5, 0.01), (3, 1.5, 0.2)]
    for x1, x2, y in rows * 1000:
        h1, h2 = sigmoid(w1 * x1 + w2 * x2 + b1), sigmoid(w3 * x1 + w4 * x2 + b2)
        out = sigmoid(w5 * h1 + w6 * h2 + b3)
        d_out = 0.15 * 2 * (out - y) * out * (1 - out)
        d_h1, d_h2 = d_out * w5 * h1 * (1 - h1), d_out * w6 * h2 * (1 - h2)
        w5, w6, b3 = w5 - d_out * h1, w6 - d_out * h2, b3 - d_out
        w1, w2, b1 = w1 - d_h1 * x1, w2 - d_h1 * x2, b1 - d_h1
        w3, w4, b2 = w3 - d_h2 * x1, w4 - d_h2 * x2, b2 - d_h2
    return w1, w2, w3, w4, b1, b2, w5, w6, b3


def test_backpropagation():
    layers = [
        {"weight": [[0.3, -1.2], [0.8, 0.5]], "bias": [0.1, -0.4]},
        {"weight": [[-0.7, 1.1]], "bias": [0.6]},
    ]
    given = f"initial_weights={json.dumps(layers)}"
    sweep("run", EXAMPLES / "backpropagation.yaml", "--set", given, "--no-ray")
    (run,) = runs(experiment="backpropagation")  # given weights leave the seed nothing to do
    stored = weights(run.info.run_id)
    names = [f"layers.{index}.{part}" for index in (0, 1) for part in ("weight", "bias")]
    assert_allclose(
        [value for name in names for value in stored[name].ravel()],
        chain_rule(0.3, -1.2, 0.8, 0.5, 0.1, -0.4, -0.7, 1.1, 0.6),
        rtol=0,
        atol=1e-9,
    )


def test_the_xor_lesson_is_true():
    sweep("run", EXAMPLES / "xor.yaml", "--no-ray")

    def solved(alpha, epochs):
        where = f"metrics.alpha = {alpha} and metrics.epochs = {epochs}"
        return len(runs(experiment="xor", where=f"{where} and metrics.train_rmse < 0.1"))

    assert 8 < solved(2, 2000) < 16
    assert solved(0.1, 2000) == 0
    assert solved(2, 100) == 0
