"""One random table, saved in every way: a model of any copy gives any other the same answers."""

import csv
import gzip
from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np
import onnxruntime
import openpyxl
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sweeps.model.export import export
from sweeps.table.reading import delimited
from tests.model.support import as_pyfunc, fit, predicted
from tests.table.support import write

ROWS = 48
KEYS = {"categorical": "version"}
DATES = [
    "%Y-%m-%d %H:%M",
    "%d.%m.%Y %H:%M",
    "%m/%d/%Y %I:%M %p",
    "%d-%b-%y %H:%M",
    "%d/%m/%y %H:%M",
]
TRUTHS = [("True", "False"), ("TRUE", "FALSE"), ("1", "0"), ("yes", "no"), ("t", "f")]


def random_table(rng):
    start = datetime(int(rng.integers(1990, 2025)), 1, 13)
    table = pd.DataFrame(
        {
            "amount": rng.uniform(500, 9_000, ROWS).round(2),
            "share": rng.integers(2, 40, ROWS),  # in percent
            "depth": np.where(np.arange(ROWS) % 9, rng.normal(size=ROWS).round(4), np.nan),
            "pain": rng.choice(["None", "Mild", "Very, very bad", "Übel"], ROWS),
            "zip": rng.choice(["02116", "07030", "10001"], ROWS),
            "version": rng.choice(["3.1", "3.10", "3.9"], ROWS),
            "shop": rng.choice([1234567890123456781 + n for n in range(3)], ROWS),
            "member": rng.random(ROWS) < 0.5,
            "seen": [start + timedelta(hours=int(n)) for n in rng.integers(0, 9_000, ROWS)],
        }
    )
    return table.assign(y=rng.normal(size=ROWS).round(4))


def spelled(table, rng, decimal):
    """Each column as text, in one of the ways in which people write it."""

    def pick(options):
        return options[rng.integers(len(options))]

    def numbers(name, form):
        marks = str.maketrans(".,", ",.") if decimal == "," else {}
        gap = pick(["", "NA", "null", "#N/A"])
        return [form.format(n).translate(marks) if n == n else gap for n in table[name]]

    yes, no = pick(TRUTHS)
    return table.assign(
        amount=numbers("amount", pick(["{}", "{:,.2f}", "${:,.2f}", " {:.2f} "])),
        share=numbers("share", pick(["{}%", "{:.1f} %"])),
        depth=numbers("depth", pick(["{}", "{:e}", "{:+.5f}"])),
        pain=table["pain"].map(pick([str, str.upper, " {} ".format])),
        member=np.where(table["member"], yes, no),
        seen=table["seen"].dt.strftime(pick(DATES)),
        y=numbers("y", "{}"),
    ).astype(str)


def as_csv(table, rng, delimiter, decimal="."):
    options = {
        "quoting": rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]).item(),
        "lineterminator": rng.choice(["\n", "\r\n"]).item(),
    }
    text = spelled(table, rng, decimal).to_csv(sep=delimiter, index=False, **options)
    return text.encode(rng.choice(["utf-8", "utf-8-sig"]).item())


def save_workbook(table, path):
    book = openpyxl.Workbook()
    book.active.append(list(table))
    typed = table.assign(share=table["share"] / 100, zip=table["zip"].astype(int))
    for row in typed.astype({"shop": str}).itertuples(index=False):
        book.active.append([cell if cell == cell else "#DIV/0!" for cell in row])
        cells = book.active[book.active.max_row]
        cells[1].number_format, cells[4].number_format = "0%", "00000"
    book.save(path)


def every_copy(table, rng):
    write(as_csv(table, rng, ","), "commas.csv")
    write(as_csv(table, rng, ";", ","), "semicolons.csv")
    write(gzip.compress(as_csv(table, rng, "\t")), "tabs.tsv.gz")
    save_workbook(table, "sheet.xlsx")
    table = table.assign(share=table["share"] / 100)
    zone = timezone(timedelta(hours=int(rng.integers(-11, 12))))
    zoned = table["seen"].dt.tz_localize(zone)
    table.assign(seen=zoned).to_parquet("typed.parquet")
    texts = {name: table[name].to_numpy(str) for name in ("pain", "zip", "version")}
    np.savez("arrays.npz", **{name: table[name].to_numpy() for name in table} | texts)
    names = "commas.csv semicolons.csv tabs.tsv.gz sheet.xlsx typed.parquet arrays.npz"
    return [*map(Path, names.split())]


def as_frame(path):
    """The file as the manual says to give it to pyfunc."""
    if path.suffix == ".parquet":
        return pd.read_parquet(path)
    if path.suffix == ".npz":
        return pd.DataFrame(dict(np.load(path)))
    if path.suffix == ".xlsx":
        texts = dict.fromkeys(["version", "shop"], str)
        return pd.read_excel(path, engine="openpyxl", dtype=texts, keep_default_na=False)
    delimiter = {"commas": ",", "semicolons": ";", "tabs.tsv": "\t"}[path.stem]
    return pd.read_csv(path, sep=delimiter, dtype=str, keep_default_na=False)


def onnx_answers(model, table, fractions):
    """ONNX takes typed columns, in the units of training."""
    export(model, Path("m.onnx"))
    session = onnxruntime.InferenceSession("m.onnx")
    table = table.assign(share=table["share"] / (100 if fractions else 1))
    feed = {
        each.name: table[each.name].map(str).to_numpy(object)
        if each.type == "tensor(string)"
        else table[each.name].to_numpy(float)
        for each in session.get_inputs()
    }
    return session.run(None, feed)[0]


@pytest.mark.parametrize("seed", range(6))
def test_every_copy_gets_the_same_answers(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    if seed % 4 in (1, 2):
        monkeypatch.setattr(delimited, "HEAD_CHARACTERS", 2_000)
    table = random_table(rng)
    copies = every_copy(table, rng)
    training = copies[seed % len(copies)]
    model, dataset = fit(training, "y", {"dtype": "float64"}, validation=0, **KEYS)
    expected = model.evaluate(dataset.rows_of("train", 0)).predicted[:, 0]
    assert len(np.unique(expected)) == ROWS
    pyfunc = as_pyfunc(model)
    for copy in copies:
        assert_allclose(predicted(model, copy)["y"], expected, atol=1e-9, err_msg=copy.name)
        assert_allclose(pyfunc.predict(as_frame(copy))["y"], expected, atol=1e-9, err_msg=copy.name)
    fractions = training.suffix in (".parquet", ".npz")
    assert_allclose(onnx_answers(model, table, fractions), expected, atol=1e-7)
