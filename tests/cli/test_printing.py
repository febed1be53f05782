"""Names that a locale or a terminal can't take are printed safely."""

import json
import os
from functools import partial
from pathlib import Path

from tests import support

sweep = partial(support.sweep, own_process=True)

ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


def write_project(folder, column):
    rows = "".join(f"{row},{'Zürich' if row > 20 else 'Bern'}\n" for row in range(40))
    Path(folder, "t.csv").write_text(f"{column},city\n{rows}", encoding="utf-8")
    grid = {"data": {"path": "t.csv", "target": "city"}, "grid": {"alpha": 1, "epochs": 20}}
    Path(folder, "g.yaml").write_text(json.dumps(grid))


def test_an_ascii_locale_gets_escapes_in_messages_and_utf_8_in_predictions():
    write_project(".", "größe")
    options = {"env": os.environ | ASCII, "encoding": "utf-8"}
    assert r"gr\xf6\xdfe" in sweep("plan", "g.yaml", **options).stdout
    sweep("run", "g.yaml", "--no-ray", **options)
    assert sweep("predict", "g.yaml", "t.csv", **options).stdout.endswith("Zürich\n")


def test_a_latin_1_folder_and_an_escape_in_a_column_name():
    folder = Path(os.fsdecode(b"caf\xe9"))
    folder.mkdir()
    write_project(folder, "a\x1b[2Jb")
    plan, run = sweep("plan", "g.yaml", cwd=folder), sweep("run", "g.yaml", "--no-ray", cwd=folder)
    assert r"a\x1b[2Jb" in plan.stdout
    assert "\x1b" not in plan.stdout + run.stdout + run.stderr
    assert sweep("predict", "g.yaml", "t.csv", cwd=folder).stdout.endswith("Zürich\n")
