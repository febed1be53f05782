"""How trials become packs and tasks, and what that is estimated to cost."""

import heapq
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from gdengine.config import pack_key
from sweeps.execution.backlog import Backlog
from sweeps.execution.estimate import estimate
from sweeps.execution.packs import Pack, make_packs
from tests.execution.support import trials_of


def values(elements, most):
    return st.lists(elements, min_size=1, max_size=most, unique=True)


@given(
    axes=st.fixed_dictionaries(
        {
            "epochs": values(st.integers(0, 500), 3),
            "seed": values(st.integers(0, 99), 20),
            "hidden": values(st.sampled_from([(), (3,), (300, 300)]), 3),
            "batch_size": values(st.sampled_from([1, 32, "full"]), 2),
        }
    ),
    folds=values(st.sampled_from([0, 1, None]), 2),
    cores=st.integers(1, 40),
    random=st.randoms(),
)
def test_each_trial_is_in_one_pack_with_its_snapshots(dataset, axes, folds, cores, random):
    trials = trials_of(folds, **axes)
    random.shuffle(trials)
    packs = make_packs(dataset, trials, cores)
    assert Counter(trial for pack in packs for trial in pack.trials) == Counter(trials)
    for pack in packs:
        assert len({pack_key(trial.config) for trial in pack.trials}) == 1
        assert {split.fold for split in pack.splits} == {trial.fold for trial in pack.trials}
        snapshots = Counter((trial.config.seed, trial.fold) for trial in pack.trials)
        assert set(snapshots.values()) == {len(axes["epochs"])}
        assert len(snapshots) <= pack.family.pack_size


def test_packs_are_full_and_keep_the_order_given(dataset):
    trials = trials_of([0, 1], alpha=[0.1, 0.2, 0.3], seed=range(64))
    packs = make_packs(dataset, trials, 2)
    assert all(len(pack.trials) == pack.family.pack_size for pack in packs)
    alphas = [pack.trials[0].config.alpha for pack in packs]
    assert alphas == sorted(alphas)


def test_a_thin_grid_shares_a_pack_across_folds_and_row_orders(dataset):
    (pack,) = make_packs(dataset, trials_of([0, 1, 2], seed=[0, 1]), 1)
    assert len(pack.splits) == 3
    assert len(make_packs(dataset, trials_of([0, 1, 2], hidden=[(300, 300)]), 1)) == 3


def test_a_wide_grids_packs_each_have_one_row_order(dataset):
    trials = trials_of(alpha=[step / 1000 for step in range(1, 129)], seed=range(3))
    for pack in make_packs(dataset, trials, 1):
        assert len({trial.config.seed for trial in pack.trials}) == 1


def test_tasks_grow_with_a_large_cluster():
    sizes = [len(Backlog(packs_costing([0.1] * 80_000)).take(cores)) for cores in (32, 320)]
    assert sizes[1] >= 9 * sizes[0]


@pytest.mark.parametrize("cores", [2, 3, 4])
def test_a_small_sweep_has_a_task_for_every_core(dataset, cores):
    backlog = Backlog(make_packs(dataset, trials_of(seed=range(4)), cores))
    for _ in range(cores):
        assert backlog
        backlog.take(cores)


def packs_costing(seconds):
    return [Pack(None, [None] * 8, cost) for cost in seconds]


def finish_time(seconds, cores):
    """Give each task to the core that is free first, and return the end and the task count."""
    backlog, free, tasks = Backlog(packs_costing(seconds)), [0.0] * cores, 0
    while backlog:
        heapq.heapreplace(free, free[0] + sum(pack.seconds for pack in backlog.take(cores)))
        tasks += 1
    return max(free), tasks


@pytest.mark.parametrize("cores", [2, 16])
def test_a_costly_pack_at_the_end_doesnt_leave_cores_idle(cores):
    seconds = [0.01] * 1000 * cores + [8.0]
    end, _ = finish_time(seconds, cores)
    assert end <= 1.02 * sum(seconds) / cores


@given(st.lists(st.floats(1e-4, 30), min_size=1, max_size=200), st.integers(1, 8))
def test_all_cores_finish_nearly_together(seconds, cores):
    end, _ = finish_time(seconds, cores)
    assert end <= 1.5 * max(sum(seconds) / cores, max(seconds))


def test_many_small_packs_share_a_task():
    _, tasks = finish_time([0.002] * 10_000, cores=2)
    assert tasks < 250


def test_a_suspect_pack_gets_a_task_of_its_own():
    *others, suspect = packs_costing([0.001] * 100)
    backlog = Backlog(others)
    suspect.suspect = True
    backlog.put_back(suspect)
    backlog.put_back(first := packs_costing([0.001])[0])
    assert [backlog.take(1), backlog.take(1)] == [[first], [suspect]]


def test_estimates_follow_the_work(dataset):
    trials = trials_of(epochs=[10**6], seed=range(256), hidden=[(16,)])
    one, four = (estimate(make_packs(dataset, trials, cores), cores) for cores in (1, 4))
    assert one.seconds / four.seconds == pytest.approx(4, rel=0.2)
    assert four.memory_bytes > one.memory_bytes
    wide = estimate(make_packs(dataset, trials_of(hidden=[(9000, 9000)]), 1), 1)
    assert wide.memory_bytes > 2 * 4 * 9000 * 9000
    assert estimate([], 1) == (0, 0)
