"""Predictions for table files, and scores on later versions of a table."""

import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from gdbase.errors import InputError
from sweeps.model.spreadsheet import as_text
from sweeps.table.reading.spec import Reading
from tests.model.support import fit, predicted, predicted_text
from tests.table.support import (
    PENGUINS,
    columns_text,
    csv_text,
    load_text,
    noise,
    penguin_rows,
    write,
)

HEADER, *BODY = ROWS = penguin_rows()


def test_predictions_are_the_forward_pass_in_the_targets_units():
    names = ["bill_length_mm", "flipper_length_mm"]
    model, dataset = fit(PENGUINS, "body_mass_g", {"dtype": "float64"}, features=names)
    frame = pd.read_csv(PENGUINS)[[*names, "body_mass_g"]].astype(float)
    known = frame.iloc[dataset.rows_of("train", 0).indices]
    x = ((frame - known.mean()) / known.std(ddof=0))[names].fillna(0).to_numpy()
    hidden, last = model.network.layers
    outputs = np.tanh(x @ hidden.weight.T + hidden.bias) @ last.weight.T + last.bias
    expected = outputs * known["body_mass_g"].std(ddof=0) + known["body_mass_g"].mean()
    assert_allclose(predicted(model, PENGUINS), expected, rtol=1e-10)


@pytest.mark.parametrize("rows", [slice(None), slice(3, 4), slice(0, 0)])
def test_there_is_one_row_for_each_input_row(rows):
    model, _ = fit(PENGUINS, "species")
    expected = predicted(model, PENGUINS, probabilities=True)[rows]
    actual = predicted(model, write(csv_text([HEADER, *BODY[rows]])), probabilities=True)
    assert list(actual) == ["species", "species=Adelie", "species=Chinstrap", "species=Gentoo"]
    assert actual.to_numpy().tolist() == expected.to_numpy().tolist()


def test_an_empty_line_in_a_table_of_one_column_is_a_row():
    model, _ = fit(PENGUINS, "body_mass_g", features="flipper_length_mm")
    assert len(predicted(model, write("flipper_length_mm\n181\n\nNA\n200\n"))) == 4


@pytest.mark.parametrize("columns", [slice(None), slice(1, None)], ids=["all", "no target"])
@pytest.mark.parametrize("rows", [slice(None), slice(0, 1)], ids=["many rows", "one row"])
def test_a_file_without_a_header_is_read_like_the_training_file(columns, rows):
    model, _ = fit(write(csv_text(BODY), "training.csv"), 0)
    expected = predicted(model, Path("training.csv"), probabilities=True)[rows]
    path = write(csv_text(row[columns] for row in BODY[rows]))
    assert predicted(model, path, probabilities=True).equals(expected)


def test_a_first_row_that_could_be_a_title_or_names_is_predicted_without_a_header():
    rows = [[row[1], row[6], row[0]] for row in BODY]
    model, _ = fit(write(csv_text(rows), "training.csv"), -1)
    for content in ("Dream,male\n", ",\n" + "Dream,male\n" * 3):
        assert len(predicted(model, write(content))) == content.count("\n")


def test_the_table_may_be_saved_like_the_training_file_or_plainly():
    keys = {"encoding": "utf-16", "skip_rows": 1, "delimiter": ":"}
    path = write(("Penguins\n" + csv_text(ROWS, ":")).encode("utf-16"))
    model, _ = fit(path, "species", **keys)
    texts = {predicted_text(model, file, True, Reading(**keys)) for file in (path, PENGUINS)}
    assert len(texts) == 1


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        ([row[:-1] for row in ROWS], 'no column "year"'),
        (BODY, "no header"),
        ([HEADER, BODY[0], [*BODY[1][:-1], "last year"]], r'row 2 \(line 3\), column "year"'),
        ([HEADER, [*BODY[1][:-1], "1e300"]], "beyond the limit"),
    ],
)
def test_a_table_that_does_not_fit_is_refused(rows, words):
    model, _ = fit(PENGUINS, "body_mass_g")
    with pytest.raises(InputError, match=words):
        predicted(model, write(csv_text(rows)))


def test_numbers_have_no_probabilities():
    with pytest.raises(InputError, match="no class probabilities"):
        predicted(fit(PENGUINS, "body_mass_g")[0], PENGUINS, probabilities=True)


def test_formulas_stay_text_and_numbers_stay_numbers():
    x = noise(60)
    labels = ["-1" if value < -0.4 else "@SUM(A1)" if value > 0.4 else "<b>" for value in x]
    path = write(columns_text(x=x, **{"=1+1": labels}))
    model, _ = fit(path, -1, {"alpha": 1, "epochs": 100})
    header, *rows = csv.reader(io.StringIO(predicted_text(model, path, probabilities=True)))
    assert all(name.startswith("'=1+1") for name in header)
    assert {row[0] for row in rows} == {"-1", "'@SUM(A1)", "<b>"}
    cells = ["-1.5e-3", "+2", "-", "a=b", "-1+1", " =A1", "\tx"]
    assert list(map(as_text, cells)) == [*cells[:4], *("'" + cell for cell in cells[4:])]


@pytest.mark.parametrize("target", ["body_mass_g", "species", "sex"])
def test_evaluation_gives_the_scores_of_training(target):
    model, dataset = fit(PENGUINS, target)
    split = dataset.split(0, model.network.output, "float32")
    scores = split.scores(model.network.predict(split.validation[0])[None])
    evaluation = model.evaluate(dataset.rows_of("validation", 0))
    assert evaluation.scores == {
        name.removeprefix("val_"): each[0] for name, each in scores.items()
    }
    assert evaluation.actual.shape == evaluation.predicted.shape


def test_an_older_model_is_scored_on_a_table_with_a_new_class():
    model, _ = fit(write(csv_text(row for row in ROWS if row[0] != "Adelie"), "old.csv"), "species")
    rows = load_text(csv_text(ROWS), "species", drop="island").rows_of("validation", 0)
    evaluation = model.evaluate(rows)
    assert evaluation.classes == ("Chinstrap", "Gentoo", "Adelie")
    assert [evaluation.classes[n] for n in evaluation.actual] == [BODY[n][0] for n in rows.indices]
    assert evaluation.scores["accuracy"] < 0.6 and 10 < evaluation.scores["log_loss"] < 35
    with pytest.raises(InputError, match="regression of body_mass_g"):
        model.evaluate(load_text(csv_text(ROWS), "body_mass_g").rows_of("train", 0))
