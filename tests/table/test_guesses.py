"""What a column settles is read rightly, and the rest is refused with a key that works."""

import gzip
from datetime import date, datetime, timedelta
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from gdbase.errors import InputError
from sweeps.table.dataset import Dataset
from sweeps.table.matching import UNSEEN, codes_among
from sweeps.table.reading import delimited, limits
from sweeps.table.reading.columns import as_labels
from sweeps.table.reading.frames import read_frame
from sweeps.table.reading.readers import read_table
from sweeps.table.reading.spec import Reading
from sweeps.table.sources import Source
from sweeps.table.spec import DataSpec
from tests.table.support import (
    PENGUINS,
    columns_text,
    csv_text,
    load_file,
    load_text,
    noise,
    raw_inputs,
    refusal,
    write,
)

X, Y = noise(60), noise(60, 1)
DAYS = [date(2023, 1, 1) + timedelta(n) for n in range(60)]


@pytest.fixture(params=["small", "large"])
def either_size(request, monkeypatch):
    if request.param == "large":
        monkeypatch.setattr(delimited, "HEAD_CHARACTERS", 300)
        monkeypatch.setattr(delimited, "_BLOCK_BYTES", 500)


def fingerprint(keys=None, **columns):
    return load_text(columns_text(**columns), **keys or {}).fingerprint


def test_codes_keep_their_zeros_however_many_and_late(either_size):
    versions = [f"{n // 20}.{n % 20 + 1}" for n in range(60)]
    assert raw_inputs(columns_text(v=versions, y=Y), categorical="v").shape == (60, 60)
    content = columns_text(zip=[f"{10_057 - n:05}" for n in range(60)], x=X, y=Y)
    assert "`numeric`" in refusal(content)
    assert raw_inputs(content, numeric="zip")[:, 0].tolist() == list(range(10_057, 9_997, -1))


def test_a_target_of_codes_is_classes_unless_numeric():
    content = columns_text(x=X, y=[f"{n:05}" for n in range(30)] * 2)
    assert load_text(content).classes[:2] == ("00000", "00001")
    assert load_text(content, numeric="y").task == "regression"


def test_labels_that_were_floats_in_training_still_match_their_exact_ids():
    ids = [1234567890123456781, 987654321987654321]
    column = as_labels(
        read_table(write(columns_text(shop=ids)), Reading(header=True)), "shop", False
    )
    assert codes_among(tuple(str(int(float(n))) for n in ids), column).tolist() == [0, 1]
    assert codes_among((str(ids[0] + 1), str(ids[1])), column).tolist() == [UNSEEN, 1]


def test_one_stray_zero_leaves_a_quantity_a_quantity():
    assert fingerprint(x=["07", *range(59)], y=Y) == fingerprint(x=[7, *range(59)], y=Y)


@pytest.mark.parametrize(("group", "point"), [(",", "."), (".", ","), (" ", "."), ("'", ".")])
def test_a_column_that_shows_its_thousands_is_read(group, point, either_size):
    amounts = [round(900 + 1234.57 * n, 2) for n in range(60)]
    marks = str.maketrans({",": group, ".": point})
    written = [f'"{amount:,.2f}"'.translate(marks) for amount in amounts]
    assert fingerprint(x=written, y=Y) == fingerprint(x=amounts, y=Y)


def test_dates_that_start_with_a_short_year_give_the_split_of_iso_dates():
    short, keys = [f"{day:%y-%m-%d}" for day in DAYS], {"time": "day"}
    assert fingerprint(keys, day=short, y=Y) == fingerprint(keys, day=DAYS, y=Y)
    order = np.random.default_rng(0).permutation(60)
    short, iso = np.array(short)[order], np.array(DAYS)[order]
    assert "`date_order`" in refusal(columns_text(day=short, y=Y))
    assert fingerprint({"date_order": "ymd"}, day=short, y=Y) == fingerprint(day=iso, y=Y)


def test_years_that_could_be_of_either_century_need_the_first():
    born = [date(1930, 1, 20) + timedelta(180 * n) for n in range(60)]
    short = [f"{day:%m/%d/%y}" for day in born]
    assert "`first_year`" in refusal(columns_text(born=short, y=Y))
    assert fingerprint({"first_year": 1900}, born=short, y=Y) == fingerprint(born=born, y=Y)


def test_rows_are_ordered_by_the_moment_and_not_by_the_clock():
    times = ["2024-01-01T10:00+09:00", "2024-01-01T05:00Z", "2024-01-01T03:00-05:00"]
    dataset = load_text(columns_text(at=times[::-1], y=Y[:3]), time="at", validation=0)
    assert dataset.rows_of("train", 0).indices.tolist() == [2, 1, 0]


def test_na_among_codes_is_a_class():
    regions = columns_text(x=X, y=["NA", "EU", "APAC"] * 20)
    assert load_text(regions).classes == ("APAC", "EU", "NA")
    assert load_text(regions, missing=["NA"]).classes == ("APAC", "EU")
    assert load_text(columns_text(x=X, y=["NA", "YES", "NO"] * 20)).classes == ("NO", "YES")
    regions = regions.replace("EU", "EMEA")
    assert "`missing: []`" in refusal(regions)
    assert load_text(regions, missing=[]).classes == ("APAC", "EMEA", "NA")


def test_cells_of_several_lines_are_read_wherever_the_file_is_cut(either_size):
    labels = ["red;\nand\nround", "blue;\nand\nflat"] * 30
    rows = zip((f'"{label}"' for label in labels), X, Y, strict=True)
    plain = [label.replace("\n", " ") for label in labels]
    assert load_text(csv_text(["kxy", *rows], ";")).fingerprint == fingerprint(k=plain, x=X, y=Y)


def test_a_repeated_header_is_no_class(either_size):
    half = columns_text(colour=["red", "blue"] * 30, edible=["yes", "no"] * 30)
    dataset = load_text(half + "\ufeff" + half, "edible")
    assert (dataset.classes, dataset.rows) == (("no", "yes"), 120)
    assert "Skipped 1 repeat of the header." in dataset.notes


def test_a_last_label_average_is_a_row_unless_it_holds_the_means():
    ratings = [*["Good", "Poor"] * 30, "Average"]
    assert load_text(columns_text(rating=ratings, x=[*X, 1], y=[*Y, 1.5])).rows == 61
    means = columns_text(rating=ratings, x=[*X, round(np.mean(X), 2)], y=[*Y, round(np.mean(Y), 2)])
    assert "`categorical`" in refusal(means)
    assert load_text(means, categorical="rating").rows == 61


def sheet_of(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book, book.active


def test_merged_cells_and_formats_give_what_the_sheet_shows():
    regions, zips = ["North"] * 30 + ["South"] * 30, [2116, 10001] * 30
    rows = zip(regions, zips, np.arange(60) / 200, Y, strict=True)
    book, sheet = sheet_of([["Sales"], [], *([None, *r] for r in [("r", "z", "p", "y"), *rows])])
    for cells in ("A1:E1", "B4:B33", "B34:B63"):
        sheet.merge_cells(cells)
    for line in range(4, 64):
        sheet.cell(line, 3).number_format, sheet.cell(line, 4).number_format = "00000", "0%"
    book.save("t.xlsx")
    shown = {"z": [f"{n:05}" for n in zips], "p": [f"{n / 2}%" for n in range(60)]}
    assert load_file("t.xlsx").fingerprint == fingerprint(r=regions, **shown, y=Y)


@pytest.mark.parametrize("place", ["XFD1048576", "XFD3", "B5000"])
def test_a_far_off_cell_is_no_part_of_the_table(place):
    book, sheet = sheet_of([("x", "y"), *zip(X, Y, strict=True)])
    sheet[place] = "checked"
    book.save("t.xlsx")
    dataset = load_file("t.xlsx")
    assert dataset.fingerprint == fingerprint(x=X, y=Y)
    assert dataset.notes == ["Skipped cells far outside the table."]


def test_the_index_that_pandas_saves_is_no_input():
    frame = pd.DataFrame({"x": X, "y": Y}, index=[*range(0, 60, 2)] * 2)
    frame.to_parquet("t.parquet")
    frame.to_csv("t.csv")
    for path in ("t.parquet", "t.csv"):
        dataset = load_file(path)
        assert dataset.fingerprint == fingerprint(x=X, y=Y) and "left out" in dataset.notes[0]
    assert "__index_level_0__" in read_table(Path("t.parquet"), Reading()).columns  # for old models


def test_parquet_columns_that_differ_in_case_stay_apart():
    pd.DataFrame({"Y": X, "y": Y}).to_parquet("t.parquet")
    split = load_file("t.parquet", "y", validation=0).split(0, "linear", "float64")
    assert split.truth[:, 0].tolist() == Y


def test_a_constant_column_is_left_out():
    dataset = load_text(columns_text(fee=[5] * 60, shop="a" * 60, x=X, y=Y))
    assert dataset.fingerprint == fingerprint(x=X, y=Y)
    assert sum("never varies" in note for note in dataset.notes) == 2


def test_a_column_that_varies_only_in_held_out_rows_is_constant_there_too():
    held_out = load_text(columns_text(x=X, y=Y)).rows_of("validation", 0).indices[0]
    fees = [5_000 * (row == held_out) for row in range(60)]
    split = load_text(columns_text(fee=fees, x=X, y=Y)).split(0, "linear", "float64")
    assert_array_equal(split.validation[0][:, 0], 0)


@pytest.mark.parametrize(
    ("copy", "y"),
    [
        (Y, Y),
        (np.round(np.multiply(Y, -117.3), 1), Y),
        (np.exp(Y), Y),
        ([0, 1] * 30, "ab" * 30),
        ("pqr" * 20, "abc" * 20),
    ],
)
def test_a_column_that_restates_the_target_is_named(copy, y):
    [note] = load_text(columns_text(x=X, copy=copy, y=y)).notes
    assert note.startswith('Column "copy" restates the target "y"')


def test_a_column_that_only_predicts_well_is_not_named():
    assert load_text(columns_text(x=np.add(Y, np.multiply(X, 0.05)), y=Y)).notes == []


def test_a_small_gzip_file_of_too_many_rows_is_refused_unread(monkeypatch):
    monkeypatch.setattr(limits, "MAX_ROWS", 2_000_000)
    monkeypatch.setattr("sweeps.table.reading.bulk._gathered", None)
    with pytest.raises(InputError, match="the limit is 2,000,000"):
        load_file(write(gzip.compress(b"x,y\n" + b"1,2\n" * 3_000_000), "t.csv.gz"))


@pytest.mark.parametrize("unit", ["s", "ns"])
def test_a_duration_is_seconds_in_any_unit(unit):
    pd.DataFrame({"x": pd.to_timedelta(range(60), "m").as_unit(unit), "y": Y}).to_parquet("t.pq")
    assert load_file("t.pq").fingerprint == fingerprint(x=range(0, 3600, 60), y=Y)


def test_a_frame_gives_the_fingerprint_of_its_file():
    frame = pd.read_csv(PENGUINS).astype({"island": "category", "bill_depth_mm": "float32"})
    times = [datetime(2024, 1, 1) + timedelta(hours=13 * n) for n in range(344)]
    frame["seen"] = pd.to_datetime(times, utc=True).tz_convert("Europe/Paris")
    frame["tagged"] = frame["year"] > 2007
    frame.to_csv("t.csv", index=False)
    spec = DataSpec(path="t.csv", target="species")
    for data in (frame, frame.convert_dtypes(), frame.set_index("tagged"), pa.table(frame)):
        dataset = Dataset(Source(read_frame(data, spec)), spec)
        assert dataset.fingerprint == load_file("t.csv", "species").fingerprint
    with pytest.raises(InputError, match="is a list"):
        read_frame([1, 2], spec)
