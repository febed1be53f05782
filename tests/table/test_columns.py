"""What columns are taken to be, and the inputs and targets made of them."""

from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pydantic import ValidationError
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import StandardScaler

from gdbase.errors import InputError
from sweeps.table.dataset import load
from sweeps.table.reading import dates
from sweeps.table.spec import DataSpec
from tests.table.support import (
    PENGUINS,
    columns_text,
    csv_text,
    load_file,
    load_text,
    noise,
    penguin_rows,
    raw_inputs,
    refusal,
)

X, Y = noise(30), noise(30, 1)


def test_numbers_are_scaled_and_imputed_by_the_training_rows_of_the_fold():
    names = ["bill_length_mm", "flipper_length_mm"]
    dataset = load_file(PENGUINS, "species", features=names, folds=3)
    frame = pd.read_csv(PENGUINS)[names].to_numpy()
    for fold in range(3):
        parts = [frame[dataset.rows_of(part, fold).indices] for part in ("train", "validation")]
        scaler, split = StandardScaler().fit(parts[0]), dataset.split(fold, "softmax", "float64")
        imputer = SimpleImputer(add_indicator=True).fit(scaler.transform(parts[0]))
        for ours, raw in zip((split.x, split.validation[0]), parts, strict=True):
            expected = imputer.transform(scaler.transform(raw))
            assert_allclose(
                ours, expected[:, [0, 2, 1, 3]] if ours.shape[1] == 4 else expected, atol=1e-12
            )


def test_text_is_one_hot_with_an_input_for_missing():
    inputs = raw_inputs(columns_text(c=["b", "a", "?", "B "], y=Y[:4]), match_case=False)
    assert inputs.tolist() == [[0, 1, 0], [1, 0, 0], [0, 0, 1], [0, 1, 0]]


def test_short_codes_that_differ_in_case_need_a_decision():
    content = columns_text(genotype=["AA", "Aa", "aa"] * 10, y=Y)
    assert "`match_case: true`" in refusal(content)
    assert raw_inputs(content, match_case=True).shape == (30, 3)


def test_merged_spellings_are_reported():
    dataset = load_text(columns_text(c=["north"] * 20 + ["North"] + ["south"] * 9, y=Y))
    assert any('"North" as "north"' in note for note in dataset.notes)


def test_numbers_can_be_categories_and_markers_of_missing():
    content = columns_text(zip=[10, 9, "10.0", -999], x=[1, "-999.0", 3, 5], y=Y[:4])
    inputs = raw_inputs(content, categorical="zip", missing=-999)
    assert inputs.tolist() == [[0, 1, 0, 1, 0], [1, 0, 0, 3, 1], [0, 1, 0, 3, 0], [0, 0, 1, 5, 0]]


@pytest.mark.parametrize("form", ["{} mm", "~{}", "{}kg"])
def test_a_column_of_numbers_with_units_is_not_one_hot(form):
    column = [form.format(n % 15 + 0.5) for n in range(90)]
    assert "is not a number" in refusal(columns_text(size=column, y=noise(90)))


@pytest.mark.parametrize("form", ["C-{:04}", "note {} of many words"])
def test_an_id_or_free_text_is_refused_by_name(form):
    content = columns_text(ref=map(form.format, range(30)), x=X, y=Y)
    assert 'column "ref" has 30 different texts' in refusal(content)
    assert raw_inputs(content, drop="ref").shape == (30, 1)
    assert raw_inputs(content, categorical="ref").shape == (30, 31)


@pytest.mark.parametrize("name", ["id", "PassengerId", "customer_id", ""])
def test_a_row_number_is_left_out_unless_asked_for(name):
    content = columns_text(**{name: range(30)}, x=X, y=Y)
    assert any("numbers the rows" in note for note in load_text(content).notes)
    assert raw_inputs(content).shape == (30, 1)
    assert raw_inputs(content, features=[0, 1]).shape == (30, 2)


def test_a_date_gives_trend_weekday_and_month():
    days = [date(2023, 12, 25) + timedelta(3 * n) for n in range(30)]
    inputs = raw_inputs(columns_text(day=days, y=Y))
    assert_allclose(inputs[:, 0], StandardScaler().fit_transform(np.c_[:30])[:, 0])
    assert_array_equal(inputs[:, 1:8], pd.get_dummies([day.weekday() for day in days]))
    assert_array_equal(inputs[:, 8:], pd.get_dummies([day.month for day in days]))


@pytest.mark.parametrize(
    "form",
    [
        "%Y/%m/%d %H:%M",
        "%d.%m.%Y %H:%M",
        "%d/%m/%y %H:%M:%S",
        "%m/%d/%Y %I:%M %p",
        "%d-%b-%y %H:%M",
        "%B %d, %Y %H:%M",
        "%Y-%m-%dT%H:%M:%S%z",
    ],
)
def test_dates_are_read_in_common_spellings(form):
    moments = [datetime(1999, 11, 1, tzinfo=UTC) + timedelta(hours=131 * n) for n in range(99)]
    texts = [moment.strftime(form) for moment in moments]
    order = dates.order_of(texts)
    assert [dates.moment(text, order).replace(tzinfo=UTC) for text in texts] == moments


def test_dates_that_read_two_ways_need_their_order():
    content = columns_text(day=["01/02/2024", "03/02/2024", "05/02/2024"], y=Y[:3])
    assert "`date_order`" in refusal(content)
    assert raw_inputs(content, date_order="dmy").shape == (3, 1 + 3 + 1)


def test_an_impossible_date_is_refused():
    content = columns_text(day=["2024-01-01", "2024-02-30", "2024-03-01"], y=Y[:3])
    assert 'row 2 (line 3), column "day": "2024-02-30"' in refusal(content)


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["'-1'", "'1'"], ("'-1'", "'1'")),
        (['"1"', '"-1"'], ("-1", "1")),
        (["0.0", "1.0"], ("0", "1")),
        (["01", "02"], ("01", "02")),
        (["yes", "no", "maybe"], ("maybe", "no", "yes")),
    ],
)
def test_text_or_two_values_means_classes(labels, classes):
    dataset = load_text(columns_text(x=X, y=(labels * 15)[:30]))
    assert (dataset.task, dataset.classes) == ("classification", classes)


def test_a_few_whole_numbers_need_a_task():
    content = columns_text(x=X, y=[10, 2, 3] * 10)
    assert "`task: classification`" in refusal(content)
    assert load_text(content, task="classification").classes == ("2", "3", "10")
    assert load_text(content, task="regression").classes == ()


def test_two_classes_take_one_unit_unless_softmax():
    dataset = load_text(columns_text(x=X[:3], y="aba"), validation=0)
    assert dataset.split(0, "sigmoid", "float32").y.tolist() == [[0], [1], [0]]
    assert dataset.split(0, "softmax", "float32").y.tolist() == [[1, 0], [0, 1], [1, 0]]


def test_a_sigmoid_output_gets_targets_within_its_range():
    split = load_file(PENGUINS, ["body_mass_g", "bill_depth_mm"]).split(0, "sigmoid", "float64")
    assert split.y.min(axis=0).tolist() == [0, 0] and split.y.max(axis=0).tolist() == [1, 1]
    assert split.validation[1].min() >= 0 and split.validation[1].max() <= 1


def test_inline_rows_are_used_as_written():
    dataset = load(DataSpec(inputs=[[-1, -5.5], [5, 6.5]], targets=[0.98, 0.01]), Path())
    split = dataset.split(0, "sigmoid", "float64")
    assert (dataset.task, split.validation) == ("regression", None)
    assert (split.x.tolist(), split.y.tolist()) == ([[-1, -5.5], [5, 6.5]], [[0.98], [0.01]])


def test_rows_without_a_target_are_dropped_and_counted():
    dataset = load_file(PENGUINS, "body_mass_g")
    assert dataset.rows == 342
    assert "Dropped 2 rows with no target." in dataset.notes


@pytest.mark.parametrize(
    ("keys", "key", "words"),
    [
        ({"target": "speceis"}, "target", 'Did you mean "species"'),
        ({"target": 8}, "target", "0 to 7"),
        ({"target": ["species", "sex"]}, "target", "single target"),
        ({"target": "species", "task": "regression"}, "target", "not a number"),
        ({"target": "species", "drop": "nope"}, "drop", 'no column "nope"'),
        ({"target": "species", "features": [0, 1]}, "features", "is the target"),
        ({"target": "species", "group": "sex"}, "group", "row 4"),
        ({"target": "species", "time": "island"}, "time", "not a date"),
        ({"target": "species", "group": "island", "folds": 5}, "folds", "3 groups"),
    ],
)
def test_a_wrong_key_is_named(keys, key, words):
    with pytest.raises(InputError, match=words) as raised:
        load_file(PENGUINS, **keys)
    assert raised.value.key == ("data", key)


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"path": "t.csv"},
        {"path": "t.csv", "target": True},
        {"dataset": "iris", "path": "t.csv", "target": 0},
        {"dataset": "iris", "validation": 0.5, "test": 0.5},
        {"dataset": "iris", "group": 0, "time": 1},
        {"dataset": "iris", "encoding": "rot13"},
        {"dataset": "iris", "delimiter": "::"},
        {"inputs": [[1], [2, 3]], "targets": [1, 2]},
        {"inputs": [[1], [2]], "targets": [1]},
        {"inputs": [[float("nan")]], "targets": [1]},
    ],
)
def test_a_senseless_data_section_is_refused(keys):
    with pytest.raises(ValidationError):
        DataSpec(**keys)


def test_the_fingerprint_follows_values_roles_preprocessing_and_split():
    rows = penguin_rows()
    changes = [{}, {"drop": "year"}, {"categorical": "year"}, {"standardize": False}]
    changes += [{"split_seed": 1}, {"validation": 0.3}, {"folds": 5}, {"test": 0.1}]
    prints = [load_file(PENGUINS, "species", **keys).fingerprint for keys in changes]
    rows[9][2] = "34.11"
    prints += [load_text(csv_text(rows), "species").fingerprint]
    assert len(set(prints)) == len(prints)
    extra = csv_text([*row, f"note {n}"] for n, row in enumerate(penguin_rows()))
    assert load_text(extra, "species", drop=-1).fingerprint == prints[0]


def test_every_key_is_documented():
    page = (PENGUINS.parents[1] / "docs" / "data.md").read_text()
    assert [key for key in DataSpec.model_fields if f"`{key}`" not in page] == []
