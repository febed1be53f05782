"""What the engine accepts, and how it refuses the rest."""

import io
import json
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from gdengine import Config, Layer, Network, State, packing, predict, train
from gdengine.config import pack_key
from gdengine.kernels import target
from tests.engine.cases import table

X, Y, VALIDATION = table()
HOLED = np.where(np.arange(X.size).reshape(X.shape) == 17, np.nan, X)
LAYER = Layer(np.ones((2, 5)), np.ones(2))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"x": HOLED}, r"x\[3, 2\] is nan"),
        ({"y": np.full(50, -np.inf)}, r"y\[0\] is -inf"),
        ({"x": X * 1e60}, "too large for float32"),
        ({"x": X[:, 0]}, r"x has shape \(50,\)"),
        ({"x": [[1, 2], [3]]}, "different lengths"),
        ({"y": ["cat"] * 50}, "real numbers"),
        ({"y": Y[:9]}, "x has 50 rows, but y has 9"),
        ({"x": X[:0], "y": Y[:0]}, "x has 0 rows"),
        ({"validation": X}, "pair"),
        ({"validation": (X[:, :3], Y)}, "validation x has 3 columns"),
        ({"validation": (X, Y[:, 0])}, "validation y has 1 columns"),
        ({"configs": Config()}, r"\[config\]"),
        ({"configs": [{"alpha": 1}]}, "Config objects"),
        ({"configs": [Config(), Config(alpha=-1.0)]}, "alpha is -1.0"),
        ({"configs": [Config(epochs=1), Config(epochs=True)]}, "epochs is True"),
        ({"configs": [Config(alpha=float("nan"))]}, "alpha is nan"),
        ({"configs": [Config(loss="cross_entropy")]}, "needs probabilities"),
        ({"configs": [Config(patience=3)]}, "needs validation"),
        ({"configs": [Config(output="softmax")]}, "values from 0 to 1"),
        ({"configs": [Config(output="softmax")], "y": np.ones(50)}, "always predicts 1"),
        ({"configs": [Config(class_weight="balanced")]}, "needs classes"),
        ({"configs": [Config(hidden=(10**6, 10**6))]}, "the limit is 100,000,000"),
        ({"initial_weights": [Layer(LAYER.weight.T, None)]}, r"widths \(2, 5\)"),
        ({"initial_weights": [Layer(LAYER.weight, [1])]}, r"\[0\].bias has shape"),
        ({"initial_weights": [LAYER, LAYER]}, "the layer before it has 2"),
        ({"initial_weights": [Layer(LAYER.weight * np.inf, None)]}, "is inf"),
        ({"initial_weights": [LAYER], "configs": [Config(bias=False)]}, "have biases"),
        ({"resume": []}, "0 entries"),
        ({"resume": [b"PK"]}, "from_bytes"),
        ({"time_limit": -1}, "time_limit is -1"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        train(**{"configs": [Config()], "x": X, "y": Y, **arguments})


def test_loose_values_are_made_canonical():
    (result,) = train([Config(hidden=[7], alpha=np.float32(0.25), epochs=2.0)], X, Y[:, 0])
    assert repr(result.config) == repr(Config(hidden=(7,), alpha=0.25, epochs=2))
    assert train([], X, Y) == []


def test_a_large_table_is_not_copied():
    x, y = np.zeros((100_000, 100), "float32"), np.zeros(100_000, "float32")
    train([Config(epochs=1)], x[:99], y[:99])
    tracemalloc.start()
    train([Config(epochs=1)], x, y)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes / 10


def test_predict_refuses_what_doesnt_fit():
    network = Network((LAYER,), "relu", "linear")
    with pytest.raises(ValueError, match="x has 2 columns, but the network has 5"):
        network.predict(Y)
    with pytest.raises(ValueError, match="is nan"):
        network.predict(HOLED)
    with pytest.raises(ValueError, match="differ"):
        predict([network, replace(network, output="sigmoid")], X)
    with pytest.raises(ValueError, match="output is 'cubic'"):
        replace(network, output="cubic").predict(X)


def test_a_state_continues_only_its_own_training():
    (result,) = train([Config(epochs=5)], X, Y, keep_state=True)
    for config, rows, message in [
        (Config(alpha=0.5), 50, "alpha 0.01, not 0.5"),
        (Config(epochs=4), 50, "at epoch 5"),
        (Config(), 40, "other data"),
    ]:
        with pytest.raises(ValueError, match=message):
            train([config], X[:rows], Y[:rows], resume=[result.state])


def test_damaged_and_newer_states_are_refused():
    content = train([Config(epochs=5)], X, Y, keep_state=True)[0].state.to_bytes()
    for damaged in (b"", b"text", content[:-40], content[:900] + b"?" + content[901:]):
        with pytest.raises(ValueError, match="damaged"):
            State.from_bytes(damaged)
    parts, newer = dict(np.load(io.BytesIO(content))), io.BytesIO()
    parts["header"] = json.dumps(json.loads(parts["header"].item()) | {"format": 99})
    np.savez(newer, **parts)
    with pytest.raises(ValueError, match="Use the release that wrote it"):
        State.from_bytes(newer.getvalue())


def test_runs_that_differ_in_rates_seeds_or_stopping_share_a_pack():
    config = Config(optimizer="momentum")
    rates = {"alpha": 1.0, "momentum": 0.1, "weight_decay": 1.0, "decay": 0.5}
    other = replace(config, **rates, seed=1, init="he", epochs=1, patience=1, tolerance=1.0)
    assert pack_key(other) == pack_key(config)
    assert pack_key(replace(config, batch_size=8)) != pack_key(config)


@pytest.mark.parametrize("features", ["", "+avx2", "+avx512f"])
def test_a_wider_network_costs_more_a_run_at_any_vector_width(features, monkeypatch):
    monkeypatch.setattr(target, "host", lambda: target.Target.of("x86_64", "", features))
    narrow, wide = Config(optimizer="momentum"), Config(optimizer="momentum", hidden=(512,))
    runs = packing.pack_size(narrow, 10, 1)
    assert packing.pack_size(wide, 10, 1) == 1 < runs
    assert packing.pack_bytes(wide, 10, 1) > packing.pack_bytes(narrow, 10, 1) / runs
    seconds = [packing.epoch_seconds(config, 10, 1, 99, 9) for config in (wide, narrow)]
    assert seconds[0] > seconds[1] / runs
