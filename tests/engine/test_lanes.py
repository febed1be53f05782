"""Runs share a pack whatever their row order or fold, and hand their lanes on."""

from dataclasses import replace

import numpy as np
import pytest

from gdengine import Config, packing, train
from gdengine.kernels.workspace import TrainingWorkspace
from tests.engine.cases import LAYOUTS, bits, table

# The folds differ in training rows, and so at times in batches, and in validation rows.
FOLDS = [
    (x, y, (held_x[seed:], held_y[seed:]))
    for seed, rows in enumerate([50, 51, 50, 63, 70])
    for x, y, (held_x, held_y) in [table(rows, classes=True, seed=seed)]
]
X, Y, VALIDATION = zip(*FOLDS, strict=True)


@pytest.fixture
def queues(monkeypatch):
    """The lanes, and the runs given to them, in each call of the kernel that descends."""
    calls, original = [], TrainingWorkspace.train

    def watched(self, queue, last_epoch, *others):
        calls.extend([(self.lanes, len(queue))] * (last_epoch > 0))
        original(self, queue, last_epoch, *others)

    monkeypatch.setattr(TrainingWorkspace, "train", watched)
    return calls


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"shuffle": False, "optimizer": "adam", "class_weight": "balanced"},
        {"batch_size": "full"},
    ],
    ids=["shuffled", "in order", "full"],
)
def test_folds_give_the_same_bits_together_and_alone(layout, options):
    config = Config(epochs=8, decay=0.9, **layout | options)
    fates = [{}, {"alpha": 1e30}, {"alpha": 0.5, "patience": 1}, {"tolerance": 0.3}]
    runs = [
        (replace(config, seed=seed, **fate), fold)
        for seed in range(5)
        for fate in fates
        for fold in range(len(FOLDS))
    ]
    configs, folds = zip(*runs, strict=True)
    together = train(configs, X, Y, validation=VALIDATION, folds=folds)
    for (config, fold), result in zip(runs, together, strict=True):
        assert bits(result) == bits(
            train([config], X[fold], Y[fold], validation=VALIDATION[fold])[0]
        )


def test_orders_and_folds_share_a_queue(queues):
    config = Config(epochs=3, hidden=(12,), batch_size=16)
    lanes = packing.pack_size(config, 5, 2)
    configs = [replace(config, seed=seed) for seed in range(2 * lanes)]
    train(configs, X, Y, folds=[seed % 4 for seed in range(2 * lanes)])
    assert queues == [(lanes, 2 * lanes)]


def test_lanes_are_refilled_within_a_call_and_the_last_run_goes_on_alone(queues):
    config = Config(epochs=50, hidden=(12,), batch_size=16)
    lanes = packing.pack_size(config, 5, 2)
    brief = [replace(config, seed=seed, alpha=1e30) for seed in range(3 * (lanes - 1))]
    assert train([config, *brief], X[0], Y[0])[0].epochs_run == 50
    assert queues == [(lanes, 1 + len(brief)), (1, 1)]


def test_one_row_order_survives_lanes_that_diverge():
    config = Config(epochs=9, hidden=(12,), batch_size=16, shuffle_seed=7)
    configs = [
        replace(config, alpha=alpha)
        for alpha in np.random.default_rng(0).permutation(np.geomspace(0.01, 50, 60)).tolist()
    ]
    together = [bits(result) for result in train(configs, X[0], Y[0])]
    assert {"completed", "diverged"} == {each[0] for each in together}
    assert together == [bits(train([each], X[0], Y[0])[0]) for each in configs]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"folds": [5]}, "from 0 to 4"),
        ({"folds": [0, 1]}, "for each config"),
        ({"folds": [0], "validation": VALIDATION[:2]}, "an entry for every fold"),
        ({"folds": [0], "timeout": -1}, "timeout is -1"),
    ],
)
def test_bad_folds_are_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        train([Config()], X, Y, **arguments)


@pytest.mark.parametrize("batch_size", [1, 3])
@pytest.mark.parametrize("options", [{}, {"optimizer": "adam", "scale_rate": 2.0}], ids=str)
def test_a_lone_run_on_short_batches_leaves_the_pack_with_the_same_bits(
    batch_size, options, queues
):
    config = Config(hidden=(17, 16), epochs=3, batch_size=batch_size, weight_decay=0.1, **options)
    (alone,) = train([config], X[0], Y[0])
    together = train([replace(config, seed=seed) for seed in range(3)], X[0], Y[0])
    assert bits(alone) == bits(together[0])
    assert queues[0] == (1, 1) and queues[1][0] > 1


def test_a_few_wide_linear_runs_on_single_rows_train_alone_with_the_same_bits(queues):
    x, y, _ = table(inputs=160, outputs=7)
    configs = [Config(epochs=2, batch_size=1, optimizer="adam", seed=seed) for seed in range(16)]
    assert list(map(bits, train(configs[:2], x, y))) == list(map(bits, train(configs, x, y)[:2]))
    assert queues[:2] == [(1, 1), (1, 1)] and queues[2][0] > 1
