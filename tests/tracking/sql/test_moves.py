"""A project folder that is moved, copied, or zipped and sent."""

import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from sweeps.tracking.artifacts import local_folder
from sweeps.tracking.connect import open_store
from sweeps.tracking.registry import Registry
from sweeps.tracking.sql.sqlite import uri_of
from tests.support import ROOT
from tests.tracking.runs import WEIGHTS, make_run, make_runs, stock_client


def store_in(folder, file="mlflow.db", files=None, name="e"):
    folder = Path(folder).absolute()
    return open_store(uri_of(folder / file), name, files and str(folder / files))


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in Path(folder).rglob("*")}


def send(old, new):
    shutil.unpack_archive(shutil.make_archive("sent", "zip", old), new)
    shutil.rmtree(old)


def stock_read(store, run_id):
    return Path(stock_client(store).download_artifacts(run_id, WEIGHTS)).read_bytes()


@pytest.mark.parametrize("layout", [(), ("db/runs.db", "out/files")], ids=["default", "apart"])
@pytest.mark.parametrize(
    ("act", "new"),
    [
        (shutil.move, os.fsdecode(b"caf\xe9")),
        (shutil.copytree, "b"),
        (shutil.copytree, "a/a"),
        (send, "é 100% #?/b"),
    ],
)
def test_the_new_folder_stands_alone(act, new, layout):
    first = store_in("a", *layout)
    [old_run] = first.write([make_run(0)])
    Registry(first).add("m", old_run, {}, make_run(0).files)
    act("a", "between")
    os.renames("between", new)
    original = {p: c for p, c in contents("a").items() if not p.is_relative_to(new)}

    store, before = store_in(new, *layout), contents(new)
    assert store.read_file(old_run, WEIGHTS) == make_run(0).files[WEIGHTS]
    assert contents(new) == before  # reading writes nothing
    ids = store.write(make_runs(2))
    assert {p: c for p, c in contents("a").items() if not p.is_relative_to(new)} == original

    for path in filter(Path.is_file, original):
        path.unlink()
    assert [stock_read(store, run_id) for run_id in ids] == [r.files[WEIGHTS] for r in make_runs(2)]
    assert str(Path("a/mlruns").absolute()) not in dump(Path(new, *layout[:1] or ["mlflow.db"]))
    source = stock_client(store).get_model_version_download_uri("m", "1")
    assert local_folder(source).is_relative_to(Path(new).absolute())


def dump(file):
    with closing(sqlite3.connect(file)) as connection:
        return "\n".join(connection.iterdump())


def test_a_store_of_the_first_release_is_followed():
    fixture = ROOT / "tests/fixtures/store-format-1"
    shutil.copytree(fixture / "artifacts", "mlruns")
    with closing(sqlite3.connect("mlflow.db")) as connection:
        connection.executescript((fixture / "mlflow.sql").read_text())  # which says /FOLDER
    store = store_in(".", name="grid")
    run_id = "23453dcd1799093970699554c0eb98fb"
    weights = (fixture / "artifacts/1" / run_id / "artifacts" / WEIGHTS).read_bytes()
    assert store.read_file(run_id, WEIGHTS) == weights
    store.prepare()
    assert stock_read(store, run_id) == weights
    assert "/FOLDER/mlruns" not in dump("mlflow.db")


def test_files_that_only_the_original_has_stay_in_reach():
    store_in("a").write([make_run(0)])
    [_, late] = store_in("a").write(make_runs(2))
    shutil.copytree("a", "b", ignore=shutil.ignore_patterns(late))
    store_in("b").prepare()
    assert stock_read(store_in("b"), late) == make_run(1).files[WEIGHTS]


def test_an_experiment_without_files_yet_moves_too():
    store_in("a").prepare()
    shutil.move("a", "b")
    [run_id] = store_in("b").write([make_run(0)])
    assert (Path("a").exists(), Path("b/mlruns/1", run_id).is_dir()) == (False, True)


def test_what_has_not_moved_is_not_rewritten(tmp_path):
    store_in("a").write([make_run(0)])
    store_in("a", files=tmp_path / "shared", name="shared").write([make_run(0)])
    stock_client(store_in("a")).create_experiment("theirs", f"{tmp_path}/away/mlruns/3")
    store_in("a", name="theirs").write([make_run(0)])
    shutil.copytree("a", "backup")
    shutil.move("backup", "a/a")
    Path("link").symlink_to("a")
    before = dump("a/mlflow.db")
    for folder in ("a", "link"):
        store_in(folder).prepare()
    assert dump("a/mlflow.db") == before

    shutil.move("a", "b")
    store_in("b", name="theirs").prepare()
    assert dump("b/mlflow.db") == before.replace(f"{tmp_path}/a/", f"{tmp_path}/b/")
