"""The executor's own logic, with its tasks run in this process."""

import errno
import time
import weakref
from unittest.mock import Mock

import numpy as np
import pytest

import gdengine
from gdbase.errors import InputError
from gdengine import packing
from sweeps.execution import costs, executor, states
from sweeps.execution.executor import Executor
from sweeps.execution.placement import Placement
from sweeps.model.model import Model
from sweeps.table.dataset import load
from sweeps.table.spec import DataSpec
from tests.execution.support import trials_of, write_table


@pytest.fixture(autouse=True)
def checkpoints(tmp_path, monkeypatch):
    monkeypatch.setattr(states, "cache_folder", lambda name: tmp_path / name)
    (tmp_path / "checkpoints").mkdir()
    return tmp_path / "checkpoints"


@pytest.fixture
def short_slices(monkeypatch):
    """Every slice is as short as the engine can make it."""
    monkeypatch.setattr(executor, "_LONGEST_SLICE_SECONDS", 0)


@pytest.fixture
def starts(monkeypatch):
    """The epoch that each config of each call of the engine started from."""
    calls, train = [], gdengine.train

    def watched(*arguments, resume, **options):
        calls.append([state.epoch if state else 0 for state in resume])
        return train(*arguments, resume=resume, **options)

    monkeypatch.setattr(gdengine, "train", watched)
    return calls


def inline(dataset, initial_weights=None):
    return Executor(dataset, Placement(ray=False), initial_weights=initial_weights, curve_points=10)


def numbers(updates):
    """Return all that is stored of each run, but for its times."""
    runs = [run for update in updates for run in update.trained]
    assert len({run.key for run in runs}) == len(runs)
    return {
        run.key: (run.outcome, run.metrics, run.files, np.array([*run.curves["loss"]]).tolist())
        for run in runs
    }


def afresh(dataset, trials):
    with inline(dataset) as fresh:
        return numbers(fresh.run(trials))


def test_runs_are_those_of_the_engine_alone(dataset):
    trials = trials_of([0, 2], alpha=[0.05, 1e6], epochs=[0, 4, 30], hidden=[(), (5,)])
    with inline(dataset) as subject:
        runs = {run.key: run for update in subject.run(trials) for run in update.trained}
    assert {run.outcome for run in runs.values()} == {"completed", "diverged"}
    for key, config, fold, _ in trials:
        run, split = runs[key], dataset.split(fold, "linear", "float32")
        [alone] = gdengine.train([config], split.x, split.y, validation=split.validation)
        steps, values = run.curves["val_loss"]
        assert (run.outcome, values.tolist()) == (alone.outcome, alone.val_loss[steps].tolist())
        assert ("curve.csv" in run.files) == (len(alone.loss) > 11)
        if run.outcome == "diverged":
            assert list(run.metrics) == ["epochs_run"]
            assert not run.files
        else:
            model = Model.from_bytes(run.files["model/weights.safetensors"])
            assert np.array_equal(model.network.layers[0].weight, alone.weights[0].weight)
            scores = model.evaluate(dataset.rows_of("validation", fold)).scores
            assert run.metrics["val_rmse"] == pytest.approx(scores["rmse"])


def test_slices_change_no_result_and_show_progress(dataset, checkpoints, request):
    trials = trials_of(alpha=[0.05, 1e6], epochs=[7, 40], patience=[None, 2], hidden=[(), (5,)])
    unbroken = afresh(dataset, trials)
    request.getfixturevalue("short_slices")
    with inline(dataset) as subject:
        updates = list(subject.run(trials))
        assert list(checkpoints.iterdir())
    assert numbers(updates) == unbroken
    done = [update.work_done for update in updates]
    assert done == sorted(done)
    assert len(set(done)) > 10
    assert done[-1] == 1
    assert not list(checkpoints.iterdir())


def interrupt(dataset, trials, slices):
    with pytest.raises(KeyboardInterrupt), inline(dataset) as subject:
        for count, _ in enumerate(subject.run(trials), 1):
            if count == slices:
                raise KeyboardInterrupt


def test_a_checkpoint_serves_only_the_snapshots_it_hasnt_passed(dataset, short_slices, starts):
    trials = trials_of(epochs=[2, 30])
    unbroken = afresh(dataset, trials)
    interrupt(dataset, trials, slices=5)
    starts.clear()
    assert afresh(dataset, trials) == unbroken
    assert starts[0] == [0, 5]


@pytest.mark.parametrize(
    "damage",
    [lambda content: content[:-1], lambda content: b"", lambda content: b"gdc2" + content[4:]],
    ids=["cut short", "empty", "newer format"],
)
def test_a_damaged_checkpoint_is_passed_over(dataset, checkpoints, short_slices, starts, damage):
    trials = trials_of(epochs=[30])
    unbroken = afresh(dataset, trials)
    interrupt(dataset, trials, slices=5)
    [checkpoint] = checkpoints.iterdir()
    checkpoint.write_bytes(damage(checkpoint.read_bytes()))
    starts.clear()
    assert afresh(dataset, trials) == unbroken
    assert starts[0] == [0]


def test_a_checkpoint_is_not_used_for_another_fold_or_start(dataset, short_slices, starts):
    interrupt(dataset, trials_of(epochs=[9]), slices=5)
    weights = [gdengine.Layer(np.ones((1, 3)), np.zeros(1))]
    for initial_weights, fold in [(weights, 0), (None, 1)]:
        starts.clear()
        with inline(dataset, initial_weights) as subject:
            list(subject.run(trials_of([fold], epochs=[9])))
        assert starts[0] == [0]


def test_training_goes_on_when_checkpoints_cant_be_written(dataset, checkpoints, short_slices):
    trials = trials_of(epochs=[5])
    unbroken = afresh(dataset, trials)
    with inline(dataset) as subject:
        subject.start()
        checkpoints.rmdir()
        assert numbers(subject.run(trials)) == unbroken


def test_kept_states_are_continued(dataset, starts):
    rungs = [trials_of(alpha=[0.05, 0.1], epochs=[epochs]) for epochs in (3, 9, 27)]
    unbroken = afresh(dataset, rungs[-1])
    starts.clear()
    with inline(dataset) as subject:
        *_, last = [numbers(subject.run(rung, keep_state=True)) for rung in rungs]
    assert starts == [[0, 0], [3, 3], [9, 9]]
    assert last == unbroken


def test_a_deadline_ends_the_call_with_what_is_finished(dataset):
    quick, endless = trials_of(epochs=[1]), trials_of(epochs=[10**7], hidden=[(64, 64)])
    with inline(dataset) as subject:
        list(subject.run(quick + trials_of(epochs=[1], hidden=[(64, 64)])))  # compiles
        finished = numbers(subject.run(quick + endless, deadline=time.monotonic() + 0.5))
        assert list(finished) == [quick[0].key]
        assert not list(subject.run(quick, deadline=time.monotonic()))


@pytest.mark.parametrize(("budget", "most_held"), [(2**30, 3), (0, 1)])
def test_each_split_is_made_once_and_large_ones_are_let_go(dataset, monkeypatch, budget, most_held):
    made, held, make = [], [], dataset.split

    def watched(*key):
        made.append(weakref.ref(split := make(*key)))
        held.append(sum(reference() is not None for reference in made))
        return split

    monkeypatch.setattr(dataset, "split", watched)
    for module in (costs, executor):
        monkeypatch.setattr(module, "HELD_SPLIT_BYTES", budget)
    trials = trials_of([0, 1, 2], epochs=[1], seed=range(600))
    assert len(afresh(dataset, trials)) == len(trials)
    assert len(made) == 3
    assert max(held) <= most_held + 1  # one task may span two


@pytest.mark.parametrize(
    "address", ["head", "head:port", "head:99999", "ray://head:10001", "me:secret@head:6379"]
)
def test_a_malformed_address_is_refused(dataset, address):
    subject = Executor(dataset, Placement(address), initial_weights=None, curve_points=None)
    with subject, pytest.raises(InputError, match="Ray's address") as refusal:
        subject.start()
    assert "secret" not in str(refusal.value)


def test_a_familys_packs_share_a_call_of_the_engine(dataset, starts):
    trials = trials_of([0, 1], epochs=[1], seed=range(500))
    assert len(afresh(dataset, trials)) == len(trials)
    assert max(map(len, starts)) > packing.pack_size(trials[0].config, 3, 1)


def test_a_deadline_cuts_short_a_long_epoch(tmp_path, monkeypatch):
    monkeypatch.setattr(executor, "_GRACE_SECONDS", 0)
    write_table(tmp_path / "long.csv", rows=40_000)
    dataset = load(DataSpec(path="./long.csv", target="y"), tmp_path)
    trials = trials_of(epochs=[1], hidden=[(1000, 1000)], batch_size=[1], optimizer=["adam"])
    with inline(dataset) as subject:
        updates = list(subject.run(trials, deadline=time.monotonic() + 0.5))
    assert [(update.trained, update.failed) for update in updates] == [([], [])]


def test_training_goes_on_when_no_cache_folder_can_be_made(dataset, short_slices, monkeypatch):
    trials = trials_of(epochs=[5])
    unbroken = afresh(dataset, trials)
    monkeypatch.setattr(states, "cache_folder", Mock(side_effect=OSError(errno.ENOSPC, "full")))
    assert afresh(dataset, trials) == unbroken
