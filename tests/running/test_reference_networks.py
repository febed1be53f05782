"""The examples that can be checked by hand, through the command and the stock MLflow client."""

import json
import math
import re

import pytest
from numpy.testing import assert_allclose

from tests.support import EXAMPLES, artifact, history, run_grid, runs, sweep, sweep_json, weights


def test_delta_rule():
    printed = sweep("run", EXAMPLES / "delta_rule.yaml").stdout
    assert re.search(r"converged +median epochs.*\n 1 +0.15 +100 +1/1 +3 ", printed)
    published = runs(experiment="delta_rule", where="metrics.alpha = 0.2")
    found = {run.data.params["epochs"]: run for run in published}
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


def test_the_delta_rule_converges_as_its_error_shrinks():
    board = run_grid(EXAMPLES / "delta_rule.yaml").leaderboard
    loss = (1.23**2 + 27.04**2 + 20.93**2) / 2
    expected = [
        (alpha, math.ceil(math.log(1e-6 / loss) / math.log((1 - 6.77 * alpha) ** 2)))
        for alpha in (0.15, 0.2, 0.05, 0.25)
    ]
    converged = [entry for entry in board.entries if entry.converged]
    assert [(e.setting.values["alpha"], e.median_epochs) for e in converged] == expected


def test_the_xor_lesson_is_true():
    run_grid(EXAMPLES / "xor.yaml")
    found = sweep_json("best", EXAMPLES / "xor.yaml")
    board = found["leaderboard"]
    by = {(row["params"]["alpha"], row["params"]["epochs"]): row for row in board}

    assert found["rank_by"] == "convergence"
    order = [(-row["converged"], row["median_epochs"] or 0) for row in board]
    assert order == sorted(order)
    assert found["best"]["converged"] == board[0]["converged"] < 32
    assert by[0.1, 3000]["converged"] == 0
    medians = [by[alpha, 3000]["median_epochs"] for alpha in (0.5, 2, 5, 10)]
    assert medians == sorted(medians, reverse=True)
    assert not by[0.5, 3000]["within_noise"]
    assert by[30, 3000]["converged"] < by[5, 3000]["converged"]
    assert all(row["converged"] < 16 for (_, epochs), row in by.items() if epochs == 100)
    [summary] = runs("summary", experiment="xor")
    report = artifact(summary.info.run_id, "report.html").read_text()
    assert f"<td>{board[0]['converged']}/32</td>" in report
    assert "Median epochs against each axis" in report
