"""Tolerance, patience, divergence, time limits and interruption."""

import signal
import threading
from dataclasses import replace

import numpy as np
import pytest

from gdengine import Config, Layer, train
from tests.engine.cases import LAYOUTS, bits, table

X, Y, VALIDATION = table()


def run(*configs, **options):
    return train(configs, X, Y, validation=VALIDATION, **options)


@pytest.mark.parametrize("epoch", [0, 7, 30])
def test_tolerance_stops_at_the_first_epoch_that_meets_it(epoch):
    plain, snapshot = run(Config(epochs=30), Config(epochs=epoch))
    (result,) = run(Config(epochs=30, tolerance=plain.loss[epoch]))
    assert bits(result) == ("converged", *bits(snapshot)[1:])


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_patience_keeps_the_best_weights(layout):
    config = Config(alpha=0.1, epochs=300, **layout)
    plain, result = run(config, replace(config, patience=4))
    stop = next(epoch for epoch in range(300) if epoch - plain.val_loss[: epoch + 1].argmin() == 4)
    assert (result.outcome, result.epochs_run) == ("stopped_early", stop)
    assert np.array_equal(result.val_loss, plain.val_loss[: stop + 1])
    best, unspent = run(
        replace(config, epochs=stop - 4), replace(config, epochs=stop - 1, patience=4)
    )
    assert unspent.outcome == "completed"
    for each in (result, unspent):
        assert each.best_epoch == stop - 4
        assert np.array_equal(each.predict(X), best.predict(X))


def test_a_run_diverges_past_a_million_times_its_first_loss():
    result, earlier = run(Config(alpha=3.0), Config(alpha=3.0, epochs=1))
    assert result.outcome == "diverged"
    assert result.loss[-1] > 1e6 * max(result.loss[0], 1) >= result.loss[:-1].max()
    assert result.weights is None
    assert earlier.outcome == "completed"
    with pytest.raises(ValueError, match="diverged in epoch"):
        result.predict(X)


@pytest.mark.parametrize("activation", ["sigmoid", "tanh", "relu"])
def test_a_curve_holds_only_its_finite_part(activation):
    (result,) = run(Config(alpha=1e30, hidden=(7,), activation=activation))
    assert (result.outcome, result.epochs_run) == ("diverged", 1)
    assert len(result.loss) == len(result.val_loss) == 1


def test_a_loss_that_overflows_at_once_leaves_an_empty_curve():
    (result,) = train([Config()], X, Y * 1e30)
    assert (result.outcome, len(result.loss), result.val_loss) == ("diverged", 0, None)


def test_infinite_weights_behind_saturated_units_count_as_diverged():
    config = Config(alpha=1e38, epochs=1, output="sigmoid")
    (result,) = train([config], [[1e6]], [1], initial_weights=[Layer([[0]], None)])
    assert result.outcome == "diverged"


def test_a_time_limit_pauses_long_runs_and_lets_short_ones_finish():
    configs = Config(epochs=1), Config(epochs=9_000_000), Config(epochs=10_000_000)
    short, long, longer = run(*configs, time_limit=0.02)
    assert (short.outcome, short.state) == ("completed", None)
    assert (long.outcome, longer.outcome) == ("paused", "paused")
    assert long.state is longer.state
    assert long.state.epoch == long.epochs_run == len(long.loss) - 1 > 0


def test_ctrl_c_ends_an_epoch_that_would_take_minutes():
    config = Config(hidden=(1000, 1000), batch_size=8, epochs=1)
    x = np.zeros((5_000_000, 1), "float32")
    train([config], x[:8], x[:8])
    threads = threading.active_count()
    timer = threading.Timer(0.5, signal.pthread_kill, [threading.get_ident(), signal.SIGINT])
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        timer.start()
        train([config], x, x)
    signal.signal(signal.SIGINT, handler)
    timer.join()
    assert threading.active_count() == threads


def test_denormals_are_flushed_inside_kernels_only():
    config = Config(alpha=0.5, weight_decay=1.0, epochs=140, bias=False)
    (result,) = train([config], [[0]], [0], initial_weights=[Layer([[1]], None)])
    assert result.predict([[1]]) == result.weights[0].weight == 0
    assert float(np.float32(2.0**-126) / np.float32(2**14)) == 2.0**-140
