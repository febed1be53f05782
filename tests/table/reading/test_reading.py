"""However a table was saved, it gives the clean file's result or a message naming the remedy."""

import csv
import gzip
import io
import re
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import datasets

from gdbase.errors import InputError
from sweeps.table.dataset import load
from sweeps.table.reading import delimited, limits
from sweeps.table.reading.readers import read_table
from sweeps.table.reading.spec import Reading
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
    write,
)

ROWS = penguin_rows()
CLEAN = csv_text(ROWS)


@pytest.fixture(params=["small", "large"])
def either_reader(request, monkeypatch):
    """Read the file as a small one, row by row, and as a large one, by columns."""
    if request.param == "large":
        monkeypatch.setattr(delimited, "HEAD_CHARACTERS", 2_000)
        monkeypatch.setattr(delimited, "_BLOCK_BYTES", 4_000)


def with_cell(row, column, text):
    rows = [list(each) for each in ROWS]
    rows[row][column] = text
    return csv_text(rows)


SAME = {
    "semicolons": csv_text(ROWS, ";"),
    "tabs": csv_text(ROWS, "\t"),
    "bars": csv_text(ROWS, "|"),
    "decimal commas": csv_text(ROWS, ";").replace(".", ","),
    "quoted decimal commas": re.sub(r"(\d+)\.(\d+)", r'"\1,\2"', CLEAN),
    "BOM": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("2008\n", "2008\r\n"),
    "no final line end": CLEAN.rstrip(),
    "blank rows": CLEAN.replace("2008\n", "2008\n\n") + "\n\n",
    "rows of spaces": CLEAN.replace("2009\n", "2009\n   \n"),
    "rows of delimiters": CLEAN.replace("2008\n", "2008\n,,,,,,,\n") + ",,,,,,,\n",
    "title": "Palmer penguins, 2007 to 2009\n\n" + CLEAN,
    "padded title": "Penguins,,,,,,,\nExported,2024-01-31,,,,,,\n,,,,,,,\n" + CLEAN,
    "delimiter hint": "sep=;\n" + csv_text(ROWS, ";"),
    "aligned spaces": csv_text([[f"{cell:>18}" for cell in row] for row in ROWS], ""),
    "spaces after delimiters": csv_text(ROWS, ", "),
    "spaces before delimiters": csv_text(ROWS, " ,"),
    "all quoted": csv_text([[f'"{cell}"' for cell in row] for row in ROWS]),
    "delimiter at line ends": CLEAN.replace("\n", ",\n"),
    "delimiter at the ends of rows only": CLEAN.replace("\n", ",\n").replace("year,", "year"),
    "spaces before quotes": CLEAN.replace(",Dream", ',  "Dream"'),
    "repeated header": csv_text([*ROWS[:200], ROWS[0], *ROWS[200:]]),
    "a spreadsheet's error for missing": CLEAN.replace("NA", "#DIV/0!"),
    "empty for missing": CLEAN.replace("NA", ""),
    "? for missing": CLEAN.replace("NA", "?"),
    "whole numbers with a point": CLEAN.replace("2007", "2007.0"),
    "stray case in a feature": with_cell(300, 1, "DREAM"),
    "stray case and spaces in the target": with_cell(300, 0, " chinstrap  "),
}


@pytest.mark.parametrize("name", SAME)
def test_a_differently_saved_table_has_the_clean_fingerprint(name, either_reader):
    dataset = load_text(SAME[name], "species")
    assert dataset.fingerprint == load_file(PENGUINS, "species").fingerprint
    assert dataset.rows == 344


@pytest.mark.parametrize("delimiter", [",", "   "])
def test_no_row_is_lost_without_a_header(delimiter, either_reader):
    dataset = load_text(csv_text(ROWS[1:], delimiter).replace("NA", "?"), 0)
    clean = load_file(PENGUINS, "species")
    assert dataset.rows == 344
    assert any("no header" in note for note in dataset.notes)
    assert_array_equal(*(each.split(0, "softmax", "float64").x for each in (dataset, clean)))


@pytest.mark.parametrize("cell", ["unknown", "39.1 mm", '"39,1"', "inf", "1_000", "+-1"])
@pytest.mark.parametrize("row", [5, 300])
def test_one_odd_cell_among_numbers_is_refused_with_its_place(cell, row, either_reader):
    message = refusal(with_cell(row, 2, cell), "species")
    assert f"row {row}" in message and "bill_length_mm" in message
    assert ("`decimal" if "," in cell else "`missing`") in message


def test_an_odd_cell_can_be_declared_missing(either_reader):
    dataset = load_text(with_cell(300, 2, "unknown"), "species", missing=["NA", "unknown"])
    assert dict(dataset.columns)["bill_length_mm"] == "number; 3 missing"


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (with_cell(300, 2, "39,1"), ["line 301", "9 fields", "`delimiter`"]),
        (CLEAN + "Adelie,Dream,3", ["line 346", "3 fields"]),
        (with_cell(300, 7, '"2009'), ["line 301", "quote"]),
        (with_cell(300, 1, "Île").encode("cp1252"), ["`encoding`"]),
        (CLEAN.encode("utf-16"), ["`encoding`"]),
        (CLEAN.encode("utf-16-le"), ["`encoding`"]),
        (CLEAN.replace("island", "sex"), ['2 columns named "sex"']),
        (CLEAN + "Total,,15021,5865,68713,1437000,,\n", ["row 345", "totals"]),
        ("Penguins\n" + csv_text(ROWS[1:]), ["line 1", "`skip_rows: 1`"]),
        (csv_text([ROWS[0], ["", "", "mm", "mm", "mm", "g", "", ""], *ROWS[1:]]), ["`skip_rows`"]),
        (csv_text([["Adelie", "Dream", "unknown", *ROWS[1][3:]], *ROWS[1:]]), ["`header: false`"]),
        (csv_text(ROWS[:1]), ["no rows"]),
        ("", ["no rows"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_a_faulty_table_is_refused_with_the_cause(content, words, either_reader):
    message = refusal(content, 0)
    assert all(word in message for word in ["table.csv", *words]), message


@pytest.mark.parametrize(
    ("content", "keys"),
    [
        (CLEAN.encode("utf-16"), {"encoding": "utf-16"}),
        (csv_text(ROWS, ":"), {"delimiter": ":"}),
        (csv_text(ROWS, "§"), {"delimiter": "§"}),
        ("a,b,c,d,e,f,g,h\n" + CLEAN, {"skip_rows": 1}),
        (re.sub(r";(\d)(\d{3});", r";\1.\2;", SAME["decimal commas"]), {"decimal": ","}),
        (re.sub(r",(\d)(\d{3}),", r',"\1,\2",', CLEAN), {"decimal": "."}),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_a_key_settles_what_the_file_leaves_open(content, keys, either_reader):
    assert f"`{next(iter(keys))}" in refusal(content, "species")
    clean = load_file(PENGUINS, "species")
    assert load_text(content, "species", **keys).fingerprint == clean.fingerprint


def test_points_that_may_group_thousands_are_not_taken_for_decimals():
    content = "price;y\n950;1\n1.200;5\n12.500;9\n"
    assert "`decimal" in refusal(content, task="regression")
    assert raw_inputs(content, decimal=",", task="regression").T.tolist() == [[950, 1200, 12500]]


def test_numbered_column_names_are_not_taken_for_a_row():
    content = csv_text([[0, 1, 2], *zip(noise(30), noise(30, 1), noise(30, 2), strict=True)])
    assert "`header: true`" in refusal(content)
    assert load_text(content, header=True).rows == 30


def test_every_file_type_gives_one_fingerprint(either_reader):
    frame = pd.read_csv(PENGUINS)
    frame["seen"] = pd.to_datetime([date(2024, 1, 1) + timedelta(n) for n in range(344)])
    frame["tagged"] = frame["year"] > 2007
    frame.to_csv("t.csv", index=False)
    write(gzip.compress(frame.to_csv(index=False, sep="\t").encode()), "t.tsv.gz")
    frame.astype({"bill_depth_mm": "float32"}).to_parquet("t.parquet")
    frame.to_excel("t.xlsx", index=False, startrow=2, startcol=1)
    texts = {name: frame[name].fillna("").to_numpy(str) for name in ("species", "island", "sex")}
    np.savez("t.npz", **{name: frame[name].to_numpy() for name in frame} | texts)
    files = ["t.csv", "t.tsv.gz", "t.parquet", "t.xlsx", "t.npz"]
    assert len({load_file(file, "species").fingerprint for file in files}) == 1


def test_a_workbook_with_several_sheets_asks_which_unless_the_target_tells():
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Birds")
    for row in [["Penguins"], [], *ROWS]:
        sheet.append(row)
    book.save("t.xlsx")
    with pytest.raises(InputError, match=r'"Birds".*`sheet`'):
        load_file("t.xlsx", 0)
    for wanted in ("Birds", 1, None):
        dataset = load_file("t.xlsx", "species", sheet=wanted)
        assert dataset.fingerprint == load_file(PENGUINS, "species").fingerprint


def test_an_error_cell_in_a_workbook_is_counted_as_missing():
    book = openpyxl.Workbook()
    for row in [["x", "y"], ["#DIV/0!", 0.5], *zip(noise(9), noise(9, 1), strict=True)]:
        book.active.append(row)
    book.save("t.xlsx")
    assert dict(load_file("t.xlsx").columns)["x"] == "number; 1 missing"


def test_a_matrix_in_an_npz_file_is_a_column_each():
    x, y = np.reshape(noise(60), (20, 3)), noise(20, 1)
    np.savez_compressed("t.npz", x=x, y=y)
    dataset = load_file("t.npz", "y", validation=0, standardize=False)
    assert [name for name, _ in dataset.columns] == ["x0", "x1", "x2", "y"]
    assert_array_equal(dataset.split(0, "linear", "float64").x, x)


def test_pickles_in_an_npz_file_are_refused():
    np.savez("t.npz", x=np.array([{}, {}]), y=[1.5, 2.5])
    with pytest.raises(InputError, match="Object arrays"):
        load_file("t.npz")


@pytest.mark.parametrize("name", ["t.parquet", "t.xlsx", "t.npz", "t.csv.gz", "t.json"])
def test_a_file_that_is_not_what_its_name_says_is_refused(name):
    with pytest.raises(InputError, match=name):
        load_file(write(CLEAN, name))


@pytest.mark.parametrize("name", ["it's [1].csv", "t*.csv", "t?.csv", "year=1/t.csv"])
def test_a_path_is_not_a_pattern(name, either_reader):
    Path("year=1").mkdir()
    for decoy in ("it's 1.csv", "t1.csv"):
        write(CLEAN + csv_text(ROWS[1:]), decoy)
    assert load_file(write(CLEAN, name), "species").rows == 344


@pytest.mark.parametrize("path", ["*.csv", ".", "http://127.0.0.1:9/table.csv"])
def test_a_path_is_one_local_file(path):
    write(CLEAN)
    with pytest.raises(InputError, match="There is no file") as raised:
        load_file(path)
    assert raised.value.key == ("data", "path")


@pytest.mark.parametrize(
    "name", ["breast_cancer", "diabetes", "digits", "iris", "linnerud", "wine"]
)
def test_bundled_tables_are_those_of_scikit_learn(name):
    expected = getattr(datasets, f"load_{name}")(as_frame=True)
    dataset = load(DataSpec(dataset=name, validation=0, standardize=False), Path())
    split = dataset.split(0, "linear", "float64")
    assert [name for name, _ in dataset.columns] == list(expected.frame)
    assert_allclose(split.x, expected.data, rtol=1e-12, atol=1e-15)
    assert_array_equal(split.truth.squeeze(), expected.target)


def test_a_table_loads_without_heavy_imports():
    pd.read_csv(PENGUINS).to_parquet("t.parquet")
    write(columns_text(y="ab" * 60_000, x=["NA", *noise(119_999)]), "large.csv")
    program = f"""
import sys
from pathlib import Path
from sweeps.model import files
from sweeps.table.dataset import load
from sweeps.table.spec import DataSpec
for path in [{str(PENGUINS)!r}, "t.parquet", "large.csv"]:
    load(DataSpec(path=path, target=0), Path()).split(0, "softmax", "float32")
print(*{{"duckdb", "mlflow", "pandas", "scipy", "sklearn"}} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "\n"


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.parquet", "t.npz"])
def test_a_table_past_the_limit_is_refused_before_it_is_read(name, monkeypatch):
    frame = pd.DataFrame({"x": noise(50_000), "y": noise(50_000, 1)})
    if name == "t.npz":
        np.savez(name, **frame)
    elif name == "t.parquet":
        frame.to_parquet(name)
    else:
        frame.to_csv(name, index=False)
    monkeypatch.setattr(delimited, "HEAD_CHARACTERS", 200_000)
    monkeypatch.setattr(limits, "MAX_ROWS", 10_000)
    monkeypatch.setattr("sweeps.table.reading.bulk._gathered", None)
    monkeypatch.setattr("pyarrow.parquet.ParquetFile.read", None)
    monkeypatch.setattr(np.lib.format, "read_array", None)
    with pytest.raises(InputError, match="rows, and the limit is 10,000"):
        load_file(name)


def test_a_table_that_is_too_wide_is_refused():
    content = columns_text(**{f"c{n}": [1, 2] for n in range(limits.MAX_COLUMNS + 1)})
    assert "10,001 columns" in refusal(content)


@given(st.lists(st.tuples(*[st.text('ab ,;"\n\té', max_size=5)] * 2), min_size=1, max_size=8))
def test_quoted_text_comes_back_as_written(rows):
    buffer = io.StringIO()
    writer = csv.writer(buffer, quoting=csv.QUOTE_ALL)
    writer.writerows([("n", "a", "b"), *((n, *row) for n, row in enumerate(rows))])
    table = read_table(write(buffer.getvalue()), Reading(), ["n"])
    columns = [[cells.distinct[code] for code in cells.codes] for cells in table.columns.values()]
    assert list(zip(*columns[1:], strict=True)) == rows


@given(
    st.lists(
        st.lists(
            st.sampled_from(["", "1", "2,5", "0.5", "a", "NA", '"', "1/2/2024", " ", "\t"]),
            max_size=4,
        ),
        max_size=8,
    ),
    st.sampled_from(",; "),
)
def test_any_text_gives_finite_arrays_or_a_clear_error(rows, delimiter):
    try:
        dataset = load_text(csv_text(rows, delimiter))
    except InputError as error:
        assert error.key[0] == "data"
    else:
        split = dataset.split(0, "linear", "float32")
        assert np.isfinite(split.x).all() and np.isfinite(split.y).all()
        assert np.isfinite(list(dataset.baseline().values())).all()
        assert dataset.columns and dataset.notes is not None
