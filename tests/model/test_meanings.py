"""A value means at prediction what it meant in training, or a message says why it can't."""

import io
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from mlflow.exceptions import MlflowException
from mlflow.pyfunc.scoring_server import invocations
from numpy.testing import assert_allclose

from gdbase.errors import InputError
from sweeps.model.export import export
from sweeps.model.frames import predict_frame
from sweeps.model.model import Model, predict_together
from sweeps.model.predictions import write_predictions
from sweeps.table.reading.spec import Reading
from sweeps.table.spec import DataSpec
from tests.model.support import as_pyfunc, fit, predicted, run_onnx
from tests.table.support import PENGUINS, columns_text, csv_text, noise, write

LINEAR = {"hidden": (), "optimizer": "adam", "alpha": 0.05, "decay": 0.98, "epochs": 200}
NOISE = noise(120)


def trained(path, **keys):
    return fit(path, "y", LINEAR, **keys)[0]


def trained_on(keys=None, **columns):
    return trained(write(columns_text(**columns), "train.csv"), **keys or {})


def answers(model, content, name="new.csv", **options):
    return predicted(model, write(content, name), **options)["y"].tolist()


def near(expected, within=0.2):
    return pytest.approx(expected, abs=within)


def onnx_answers(model, **columns):
    export(model, Path("m.onnx"))
    return run_onnx("m.onnx", pd.DataFrame(columns))[0].tolist()


def served(model, text):
    """What MLflow's server answers to a request in CSV."""
    pyfunc = as_pyfunc(model)
    reply = invocations(text, "text/csv", pyfunc, pyfunc.metadata.get_input_schema())
    return [row["y"] for row in pd.read_json(io.StringIO(reply.response))["predictions"]]


def warnings_for(model, content):
    return write_predictions(
        model, write(content), io.StringIO(), probabilities=False, reading=None
    )


def workbook(rows, name, number_format):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
        book.active.cell(book.active.max_row, 1).number_format = number_format
    book.save(name)
    return Path(name)


@pytest.mark.parametrize("training", ["workbook", "signs", "fractions", "points"])
def test_five_percent_is_five_percent(training):
    points = list(range(1, 41)) * 3
    cells = {"signs": [f"{p}%" for p in points], "points": points}.get(
        training, [p / 100 for p in points]
    )
    rows = [("off", "y"), *zip(cells, [100 - 2 * p for p in points], strict=True)]
    path = workbook(rows, "t.xlsx", "0%") if training == "workbook" else write(csv_text(rows))
    model = trained(path)
    assert answers(model, "off\n5%\n30%\n") == near([90, 40])
    new = workbook([["off"], [0.05], [0.3]], "new.xlsx", "0.0%")
    assert predicted(model, new)["y"].tolist() == near([90, 40])
    if training in ("workbook", "signs"):
        assert answers(model, "off\n5\n30\n") == near([90, 40])
        assert predict_frame(model, {"off": [0.05, 0.1]})["y"].tolist() == near([90, 80])
        with pytest.raises(InputError, match="with percent signs"):
            answers(model, "off\n0.6\n")


def test_another_currency_is_refused():
    model = trained_on(price=[f"${n}" for n in range(120)], y=range(120))
    assert answers(model, "price\n7\n") == answers(model, "price\nUSD 7.00\n") == near([7])
    with pytest.raises(InputError, match=r"is in €.*trained on \$"):
        answers(model, "price\n€7\n")


@pytest.mark.parametrize(("scale", "meant"), [(0.02, 1.25), (20, 1250)])
def test_training_settles_a_point_before_three_digits(scale, meant):
    x = np.arange(10, 130) * scale
    content = csv_text([("x", "a", "y"), *zip(x, NOISE, x, strict=True)], ";").replace(".", ",")
    spec = DataSpec(path="table.csv", target="y", decimal=",")
    model = trained(write(content), decimal=",")
    for reading in (spec, None):
        assert answers(model, "x,a\n1.250,0\n", reading=reading) == near([meant], meant / 100)
    assert predict_frame(model, {"x": ["1.250"], "a": [0]})["y"][0] == near(meant, meant / 100)
    assert answers(model, "x,a\n1.250,0.5\n", reading=spec) == near([1.25], scale)
    assert answers(model, "x;a\n1.250;0\n", reading=spec) == near([1250], 20)


def test_a_point_that_training_leaves_open_is_refused_with_advice_that_works():
    x = np.arange(120) * 20.5
    model = trained(write(csv_text([("x", "y"), *zip(x, x, strict=True)], ";").replace(".", ",")))
    with pytest.raises(InputError, match=r"could mean 1\.25 or 1250.*four or more.*`decimal`"):
        answers(model, "x\n1.250\n")
    assert answers(model, "x\n1.2500\n") == near([1.25], 5)
    assert answers(model, "x\n1.250\n", reading=Reading(decimal=",")) == near([1250], 5)


def test_a_time_keeps_the_weekday_of_its_own_clock():
    days = [date(2024, 1, 1) + timedelta(n) for n in range(140)]
    model = trained_on(
        day=[f"{day} 00:00:00+01:00" for day in days],
        y=[10 * (d.weekday() == 0) for d in days],
        keys={"task": "regression"},
    )
    for monday, sunday in [
        ("2024-03-04", "2024-03-03"),
        ("2024-03-04 00:00:00+01:00", "2024-03-03 00:00:00+01:00"),
        ("2024-04-08T00:00+02:00", "2024-04-07T00:00+02:00"),
        ("2024-03-03T23:00Z", "2024-03-02T23:00Z"),
    ]:
        assert answers(model, f"day\n{monday}\n{sunday}\n") == near([10, 0])
    assert onnx_answers(model, day=["2024-03-04 00:00:00+01:00", "2024-03-03"]) == near([10, 0])


def test_the_time_of_day_counts():
    times = [datetime(2024, 3, 1) + timedelta(hours=n) for n in range(480)]
    model = trained_on({"task": "regression"}, at=times, y=[10 * (9 <= t.hour < 17) for t in times])
    new = ["2024-03-12 03:00", "2024-03-12 12:00"]
    assert answers(model, columns_text(at=new)) == near([0, 10])
    assert onnx_answers(model, at=new) == near([0, 10])


def test_years_of_two_digits_stay_together():
    born = [date(1941, 1, 20) + timedelta(170 * n) for n in range(120)]
    ages = [(date(2026, 1, 1) - day).days / 365.25 for day in born]
    model = trained_on(born=[f"{day:%m/%d/%y}" for day in born], y=ages)
    assert answers(model, "born\n06/15/45\n06/15/68\n06/15/95\n") == near([80.5, 57.5, 30.5], 0.5)


@pytest.mark.parametrize("form", ["%y-%m-%d", "%Y-%m-%d"])
def test_a_date_that_starts_with_a_short_year_is_known_by_the_training_years(form):
    days = [date(2023, 1, 1) + timedelta(n) for n in range(120)]
    model = trained_on(day=[day.strftime(form) for day in days], y=range(120))
    assert answers(model, "day\n23-01-31\n") == answers(model, "day\n2023-01-31\n")


@pytest.mark.parametrize("labels", [("1", "0"), ("True", "False"), ("yes", "no")])
def test_a_truth_has_many_spellings(labels):
    model = trained_on({"task": "regression"}, member=labels * 60, y=[10, 0] * 60)
    for cells in ("TRUE\nFALSE", "1\n0", "t\nf", "Yes\nNo"):
        assert answers(model, f"member\n{cells}\n") == near([10, 0])
    pd.DataFrame({"member": [True, False]}).to_parquet("new.parquet")
    assert predicted(model, Path("new.parquet"))["y"].tolist() == near([10, 0])
    assert onnx_answers(model, member=["1", "0"]) == near([10, 0])


def test_a_target_of_booleans_comes_back_as_booleans():
    pd.DataFrame({"a": NOISE, "y": np.array(NOISE) > 0}).to_parquet("t.parquet")
    answer = as_pyfunc(trained(Path("t.parquet"))).predict({"a": [-2, 2]})["y"]
    assert answer.dtype == bool and answer.tolist() == [False, True]


@pytest.mark.filterwarnings("ignore:.*took its nulls")
def test_the_label_none_survives_pandas():
    model = trained_on(
        {"task": "regression"}, pain=["None", "Mild", "Severe"] * 40, a=NOISE, y=[0, 8, 10] * 40
    )
    text = "pain,a\nNone,0\nMild,0\n"
    assert served(model, text) == near([0, 8])
    with pytest.warns(UserWarning, match='took its nulls for the label "None"'):
        assert predict_frame(model, pd.read_csv(io.StringIO(text)))["y"].tolist() == near([0, 8])


def test_a_null_that_could_be_a_gap_or_the_label_none_is_refused():
    model = trained_on({"task": "regression"}, pain=["None", "", "Mild"] * 40, y=[0, 8, 10] * 40)
    with pytest.raises(InputError, match="keep_default_na=False"):
        predict_frame(model, {"pain": [None, "Mild"]})
    assert predict_frame(model, {"pain": ["", "Mild"]})["y"].tolist() == near([8, 10])


@pytest.mark.parametrize(
    ("codes", "keys"),
    [
        (["3.1", "3.10", "3.9"], {"categorical": "code"}),
        (["01", "001", "1"], {"categorical": "code"}),
        (["02116", "07030", "10001"], {}),
        ([str(1234567890123456781 + n) for n in range(3)], {}),
        (["1.2.10", "2.1.12", "1.3.11"], {}),
    ],
)
def test_codes_are_text(codes, keys):
    model = trained_on({"task": "regression", **keys}, code=codes * 40, y=[10, 2, 6] * 40)
    assert answers(model, columns_text(code=codes)) == near([10, 2, 6])
    assert served(model, columns_text(code=codes)) == near([10, 2, 6])
    assert onnx_answers(model, code=codes) == near([10, 2, 6])


def test_a_code_that_came_as_a_number_is_matched_unless_it_could_be_two():
    keys = {"task": "regression", "categorical": "code"}
    model = trained_on(keys, code=["02116", "3.1", "3.10"] * 40, y=[10, 2, 6] * 40)
    assert predict_frame(model, {"code": [2116]})["y"].tolist() == near([10])
    with pytest.raises(InputError, match="Give this column as text"):
        predict_frame(model, {"code": [3.1]})
    with pytest.raises(MlflowException):
        as_pyfunc(model).predict(pd.DataFrame({"code": [3.1]}))


def test_long_whole_numbers_in_parquet_stay_apart():
    shops = [1234567890123456781 + n for n in range(3)]
    pd.DataFrame({"shop": shops * 40, "y": [0, 4, 8] * 40}).to_parquet("t.parquet")
    model = trained(Path("t.parquet"), categorical="shop", task="regression")
    assert answers(model, columns_text(shop=shops)) == near([0, 4, 8])


@pytest.mark.parametrize("keys", [{}, {"features": ["fee", "size"]}])
def test_a_column_that_never_varied_moves_nothing(keys):
    model = trained_on(keys, fee=[0] * 120, size=range(120), y=range(0, 360, 3))
    assert answers(model, "fee,size\n0,100\n50,100\n") == near([300, 300], 1)
    assert onnx_answers(model, fee=[0, 50], size=[100, 100]) == near([300, 300], 1)


def test_a_column_that_is_empty_or_in_other_units_is_named():
    model = trained_on(city="ab" * 60, price=range(100, 220), y=NOISE)
    assert warnings_for(model, "city,price\na,90\nb,250\n") == []
    [empty] = warnings_for(model, "city,price\n,150\n,160\n")
    assert empty.startswith('Column "city" is empty')
    for price in (15000, 0.15):
        [far] = warnings_for(model, f"city,price\na,{price}\n")
        assert far.startswith('Column "price": 1 of 1 row') and str(price) in far
    with pytest.warns(UserWarning, match='"price".*far outside'):
        as_pyfunc(model).predict({"city": ["a"], "price": [15000]})


@pytest.mark.parametrize("target", ["species", "body_mass_g"])
def test_models_predict_together_as_they_do_alone(target):
    configs = [{"seed": 0}, {"hidden": (3, 2)}, {"seed": 1}, {"dtype": "float64"}]
    models, [dataset, *_] = zip(*(fit(PENGUINS, target, each) for each in configs), strict=True)
    rows = dataset.rows_of("validation", 0)
    truth, together = predict_together(models, rows)
    assert_allclose(truth, models[0].evaluate(rows).actual)
    assert_allclose(together, [model.predict(rows.table, rows.indices) for model in models])


FIRST_RELEASE = Path(__file__).parents[1] / "fixtures" / "meanings-format-1"


@pytest.mark.parametrize("table", ["new.csv", "new.xlsx"])
def test_a_model_of_format_1_reads_tables_as_it_did(table):
    """Its columns are those that are now read differently. The first release wrote the answers."""
    expected = pd.read_csv(FIRST_RELEASE / f"{table}.answers")
    export(Model.load(FIRST_RELEASE / "model.safetensors"), Path("again.safetensors"))
    for path in (FIRST_RELEASE / "model.safetensors", Path("again.safetensors")):
        assert_allclose(predicted(Model.load(path), FIRST_RELEASE / table), expected, rtol=1e-5)
