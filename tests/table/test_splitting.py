"""Which rows are held out, and that nothing is learned from them."""

from datetime import date, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import gdengine
from gdbase.errors import InputError
from tests.table.support import (
    PENGUINS,
    columns_text,
    csv_text,
    load_file,
    load_text,
    noise,
    penguin_rows,
)


def rows(dataset, part, fold=0):
    return dataset.rows_of(part, fold).indices.tolist()


@given(st.integers(12, 90), st.integers(2, 6), st.sampled_from([0, 0.1, 0.3]), st.integers(0, 99))
def test_folds_and_test_rows_divide_the_table_evenly(count, folds, test, seed):
    content = columns_text(x=noise(count), y=noise(count, 1))
    dataset = load_text(content, folds=folds, test=test, split_seed=seed)
    held_out, tested = [rows(dataset, "validation", f) for f in range(folds)], rows(dataset, "test")
    assert sorted(np.concatenate([tested, *held_out])) == list(range(count))
    assert abs(len(tested) - test * count) <= 0.5 + 1e-9
    assert np.ptp([len(each) for each in held_out]) <= 1
    for fold in [*range(folds), None]:
        parts = [rows(dataset, part, fold) for part in ("train", "validation", "test")]
        assert sorted(np.concatenate(parts)) == list(range(count))


def test_the_split_is_the_same_in_every_release():
    dataset = load_text(columns_text(x=noise(20), y=noise(20, 1)), test=0.2)
    assert (rows(dataset, "validation"), rows(dataset, "test")) == ([2, 6, 8, 19], [3, 9, 12, 16])


@pytest.mark.parametrize("seed", range(5))
def test_classes_are_stratified(seed):
    labels = np.array(["common"] * 170 + ["few"] * 20 + ["rare"] * 10)
    dataset = load_text(columns_text(x=noise(200), y=labels), folds=4, test=0.2, split_seed=seed)
    for part, fold in [("test", None), *(("validation", fold) for fold in range(4))]:
        counts = np.unique(labels[rows(dataset, part, fold)], return_counts=True)[1]
        assert counts.tolist() == [34, 4, 2]


@pytest.mark.parametrize(
    "target", [noise(120, 1), ["a", "b", "b"] * 40], ids=["numbers", "classes"]
)
def test_a_group_stays_on_one_side(target):
    groups = np.random.default_rng(0).integers(25, size=120)
    content = columns_text(patient=[f"p{n}" for n in groups], x=noise(120), y=target)
    dataset = load_text(content, group="patient", folds=4, test=0.2)
    assert dataset.shape(0, "linear").inputs == 1
    for fold in range(4):
        parts = [set(groups[rows(dataset, part, fold)]) for part in ("train", "validation", "test")]
        assert all(parts) and sum(map(len, parts)) == len(set(groups))


def test_a_newest_first_export_validates_on_the_newest_rows():
    days = [(date(2024, 3, 1) - timedelta(n)).strftime("%d/%m/%Y") for n in range(50)]
    dataset = load_text(columns_text(day=days, y=noise(50)), time="day", test=0.1)
    assert sorted(rows(dataset, "test")) == list(range(5))
    assert sorted(rows(dataset, "validation")) == list(range(5, 15))


def test_folds_chain_forward_and_never_divide_a_moment():
    times = np.random.default_rng(0).integers(30, size=200)
    dataset = load_text(columns_text(t=times, y=noise(200)), time="t", folds=4, test=0.1)
    for fold in range(4):
        train, held_out, test = (
            times[rows(dataset, p, fold)] for p in ("train", "validation", "test")
        )
        assert train.max() < held_out.min() <= held_out.max() < test.min()
        assert len(train) == (times < held_out.min()).sum()


@pytest.mark.parametrize("keys", [{"test": 0.2}, {"folds": 3}])
def test_held_out_values_do_not_reach_the_weights(keys):
    def weights(table):
        dataset = load_text(csv_text(table), "body_mass_g", **keys)
        split = dataset.split(0, "linear", "float32")
        config = gdengine.Config(hidden=(4,), epochs=5)
        [result] = gdengine.train([config], split.x, split.y, validation=split.validation)
        return dataset, result

    table = penguin_rows()
    dataset, before = weights(table)
    for row in rows(dataset, "validation") + rows(dataset, "test"):
        table[row + 1] = ["Emperor", "NA", 1e4 + row, "NA", -5, 9e4 + row, "unknown", 1990]
    _, after = weights(table)
    assert (before.val_loss != after.val_loss).all()
    for ours, theirs in zip(before.weights, after.weights, strict=True):
        assert_array_equal(ours.weight, theirs.weight)
        assert_array_equal(ours.bias, theirs.bias)


@pytest.mark.parametrize(
    "target", [noise(1500, 1), ["a", "b", "b"] * 500], ids=["numbers", "classes"]
)
def test_held_out_rows_mostly_stay_held_out_as_the_table_grows(target):
    x = noise(1500)
    old, new = (load_text(columns_text(x=x[:n], y=target[:n]), test=0.2) for n in (1000, 1500))
    for part in ("validation", "test"):
        assert len(set(rows(old, part)) & set(rows(new, part))) >= 0.85 * 200


def test_row_hashes_follow_content_not_place_or_role():
    header, *body = penguin_rows()
    first = load_file(PENGUINS, "species", validation=0).rows_of("train", 0)
    moved = csv_text(row[::-1] for row in [header, *body[::-1]])
    dataset = load_text(moved, "species", validation=0, categorical="year", drop="island")
    second = dataset.rows_of("train", 0)
    assert_array_equal(first.hashes(first.columns), second.hashes(first.columns)[::-1])
    assert len(set(first.hashes(first.columns))) == 344
    with pytest.raises(InputError, match='no column "wingspan"'):
        second.hashes(["wingspan"])


def test_duplicates_across_the_split_are_pointed_out():
    dataset = load_text(columns_text(x=noise(40) * 2, y=noise(40, 1) * 2))
    trained = {row % 40 for row in rows(dataset, "train")}
    count = sum(row % 40 in trained for row in rows(dataset, "validation"))
    assert any(note.startswith(f"Found {count} held-out rows") for note in dataset.notes)
    assert load_file(PENGUINS, "species").notes == []
