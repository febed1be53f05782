"""A run's numbers depend on its config and the data alone, bit for bit."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pytest

from gdengine import Config, State, cohort, predict, train, training
from gdengine.kernels import workspace
from gdengine.kernels.layouts import base
from tests.engine.cases import LAYOUTS, bits, table

X, Y, VALIDATION = table()


def run(configs, **options):
    return train(configs, X, Y, validation=VALIDATION, **options)


@pytest.fixture(params=LAYOUTS.values(), ids=LAYOUTS)
def config(request):
    return Config(epochs=12, decay=0.95, **request.param)


def mixed_grid(config):
    """Return runs of every fate that can share packs."""
    fates = [
        {},
        {"alpha": 1e30},
        {"patience": 1, "alpha": 0.1},
        {"tolerance": 0.7, "init": "he"},
        {"weight_decay": 90.0, "alpha": 0.01},
        {"epochs": 5, "momentum": 0.3},
        {"alpha": 30.0, "patience": 3},
    ]
    return [replace(config, seed=seed, **fate) for seed in range(6) for fate in fates]


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_alone_or_in_any_pack_and_lane(config, optimizer):
    configs = mixed_grid(replace(config, optimizer=optimizer))
    alone = [bits(run([each])[0]) for each in configs]
    assert {"completed", "diverged", "stopped_early", "converged"} == {each[0] for each in alone}
    assert [bits(result) for result in run(configs)] == alone
    assert [bits(result) for result in run(configs[::-1])] == alone[::-1]


def test_however_rounds_and_cohorts_are_cut(config, monkeypatch):
    configs = mixed_grid(config)
    expected = [bits(result) for result in run(configs)]
    monkeypatch.setattr(cohort, "CURVE_EPOCHS", 1)
    assert [bits(result) for result in run(configs)] == expected
    monkeypatch.setattr(training, "COHORT_BYTES", 0)
    assert [bits(result) for result in run(configs)] == expected


@pytest.mark.parametrize("name", ["runs in lanes", "interleaved"])
def test_in_code_that_is_compiled_for_the_shape(name, monkeypatch):
    configs = mixed_grid(Config(epochs=12, **LAYOUTS[name]))
    expected = [bits(result) for result in run(configs)]
    monkeypatch.setattr(workspace, "SPECIALISE_SECONDS", 0)
    monkeypatch.setattr(base, "specialise", specialise := Mock(wraps=base.specialise))
    assert [bits(result) for result in run(configs)] == expected
    assert specialise.called


def test_as_a_snapshot(config):
    configs = [replace(each, epochs=n) for each in mixed_grid(config)[:7] for n in (9, 0, 1, 4, 4)]
    assert [bits(result) for result in run(configs)] == [bits(run([each])[0]) for each in configs]


@pytest.mark.parametrize("optimizer", ["sgd", "momentum", "adam"])
def test_after_resuming_from_bytes_or_a_pickle(config, optimizer):
    configs = mixed_grid(replace(config, optimizer=optimizer))
    early = run([replace(each, epochs=each.seed) for each in configs], keep_state=True)
    states = [State.from_bytes(result.state.to_bytes()) for result in early]
    states[::3] = pickle.loads(pickle.dumps([result.state for result in early[::3]]))
    states[-1] = None
    expected = [bits(result) for result in run(configs)]
    for _ in range(2):  # resuming leaves a state as it was
        assert [bits(result) for result in run(configs, resume=states)] == expected


def test_in_slices_of_time(config):
    configs = mixed_grid(config)
    results, slices = run(configs, time_limit=0, keep_state=True), 1
    while any(result.outcome == "paused" for result in results):
        states = [result.state for result in results]
        results, slices = run(configs, resume=states, time_limit=0, keep_state=True), slices + 1
    assert slices == config.epochs
    assert [bits(result) for result in results] == [bits(result) for result in run(configs)]


def test_a_batch_of_all_rows_is_the_full_batch(config):
    sizes = ["full", len(X), 10**6]
    first, *others = run([replace(config, batch_size=size, shuffle_seed=3) for size in sizes])
    assert [bits(result) for result in others] == [bits(first)] * 2


def unaligned(array):
    moved = np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)
    assert not moved.flags.aligned and not moved.flags.writeable
    return moved


@pytest.mark.parametrize(
    "form",
    [
        unaligned,
        np.asfortranarray,
        np.ndarray.tolist,
        lambda array: array.repeat(2, axis=1)[:, ::2],
        lambda array: array.astype(">f4"),
    ],
)
def test_whatever_form_the_arrays_have(config, form):
    x, y, *validation = (form(array.astype("float32")) for array in (X, Y, *VALIDATION))
    (result,), (expected,) = train([config], x, y, validation=validation), run([config])
    assert bits(result) == bits(expected)
    assert result.predict(x).tobytes() == expected.predict(X).tobytes()


def test_from_several_threads(config):
    configs = mixed_grid(config)
    with ThreadPoolExecutor(3) as pool:
        found = [bits(result) for (result,) in pool.map(run, [[each] for each in configs])]
    assert found == [bits(result) for result in run(configs)]


def test_predictions_together_alone_or_a_row_at_a_time(config):
    networks = [each.network for each in run([replace(config, seed=seed) for seed in range(5)])]
    x = np.tile(X, (3, 1))
    together = predict(networks, x)
    assert np.array_equal(together, [network.predict(x) for network in networks])
    assert np.array_equal(together[3], [networks[3].predict(row[None])[0] for row in x])
    assert predict(networks, x[:0]).shape == (5, 0, 2)


def test_row_orders_follow_the_seed_unless_their_own_is_given(config):
    configs = [replace(config, seed=3, shuffle_seed=seed) for seed in (None, 3, 0)]
    following, same, other = run(configs, keep_state=True)
    assert bits(following) == bits(same) != bits(other)
    assert bits(run(configs[:1], resume=[same.state])[0]) == bits(following)
    with pytest.raises(ValueError, match="shuffle_seed 0, not 3"):
        run(configs[:1], resume=[other.state])
