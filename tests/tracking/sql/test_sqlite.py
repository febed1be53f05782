"""What is particular to a SQLite file: making one, sharing one, and leaving others' alone."""

import json
import random
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from importlib.metadata import version
from pathlib import Path

import pytest
from mlflow import MlflowClient

from gdbase.errors import InputError, ServiceError
from sweeps.tracking.connect import open_store
from sweeps.tracking.registry import Registry
from sweeps.tracking.server.ui import serve
from sweeps.tracking.sql.batch import Batch
from sweeps.tracking.sql.template import empty_store
from tests.tracking.runs import TRIALS, WEIGHTS, keys_in, keys_of, make_run, make_runs
from tests.tracking.services import free_port

PRELUDE = """
import sys
from sweeps.tracking.connect import open_store
from tests.tracking.runs import *
store = open_store(sys.argv[1], "e")
"""


def start(code, uri):
    return subprocess.Popen(
        [sys.executable, "-c", PRELUDE + code, uri],
        cwd=Path(__file__).parents[3],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def sql(folder, statement, name="mlflow.db"):
    with closing(sqlite3.connect(folder / name)) as connection, connection:
        return connection.execute(statement).fetchall()


def test_a_new_store_has_the_schema_that_mlflow_makes(tmp_path, sqlite_uri, monkeypatch):
    monkeypatch.chdir(tmp_path)
    open_store(sqlite_uri, "e").prepare()
    MlflowClient(f"sqlite:///{tmp_path}/stock.db").search_experiments()

    def lines(name):  # SQLAlchemy lists a table's constraints in no fixed order
        query = "SELECT name, ifnull(sql, '') FROM sqlite_master WHERE name != 'sqlite_stat1'"
        schema = sql(tmp_path, query, name)
        return {
            key: sorted(part.strip(", \t") for part in text.split("\n")) for key, text in schema
        }

    assert lines("mlflow.db") == lines("stock.db")
    for query in (
        "SELECT * FROM alembic_version",
        "SELECT name, artifact_location FROM experiments WHERE experiment_id = 0",
    ):
        assert sql(tmp_path, query) == sql(tmp_path, query, "stock.db")


def test_a_damaged_template_is_made_again(tmp_path, monkeypatch):
    count = len(empty_store())
    monkeypatch.setenv("GDSWEEP_CACHE", str(tmp_path))
    cached = tmp_path / "stores" / f"mlflow-{version('mlflow')}.json"
    cached.parent.mkdir()
    cached.write_text('["CREATE TAB')
    assert len(empty_store()) == len(json.loads(cached.read_text())) == count


def test_sweeps_that_start_together_share_one_store_and_import_no_mlflow(tmp_path, sqlite_uri):
    code = """
print(flush=True), input()
store.find({}, [])
for first in range(0, 200, 20):
    store.write(make_runs(20, first))
print(sorted({"mlflow", "sqlalchemy", "requests", "pandas"} & set(sys.modules)))
"""
    writers = [start(code, sqlite_uri) for _ in range(3)]
    for writer in writers:
        writer.stdout.readline()
    for writer in writers:
        print(file=writer.stdin, flush=True)
    assert [writer.communicate()[0] for writer in writers] == ["[]\n"] * 3
    assert keys_in(open_store(sqlite_uri, "e")) == keys_of(make_runs(200))
    assert len(list((tmp_path / "mlruns/1").iterdir())) == 200


def test_a_writer_that_is_overtaken_doubles_nothing(sqlite_uri, monkeypatch):
    slow, quick, third = (open_store(sqlite_uri, "e") for _ in range(3))
    for store in (slow, quick, third):
        store.write([make_run(0)])
    begin = Batch.begin

    def overtake(self, runs):
        monkeypatch.undo()
        begin(self, runs)
        quick.write(make_runs(2, first=2))
        third.write([make_run(0)])  # now knows ids later than those that `slow` has picked

    monkeypatch.setattr(Batch, "begin", overtake)
    ids = slow.write(make_runs(2, first=1))
    assert third.write(make_runs(2, first=1)) == ids
    assert keys_in(slow) == keys_of(make_runs(4))


def test_sigkill_at_any_moment_leaves_only_whole_runs(tmp_path, sqlite_uri):
    code = """
runs = make_runs(600, points=101)
print(flush=True)
for first in range(0, 600, 50):
    store.write(runs[first : first + 50])
"""
    runs = {run.key: run for run in make_runs(600, points=101)}
    delays = random.Random(0)
    for attempt in range(6):
        with start(code, sqlite_uri) as writer:
            writer.stdout.readline()
            time.sleep(delays.uniform(0, 0.03 * (attempt + 1)))
            writer.kill()
        store = open_store(sqlite_uri, "e")
        found = store.find(TRIALS, [])
        curves = store.curves([stored.run_id for stored in found.values()], "val_loss")
        for stored in found.values():
            assert len(curves[stored.run_id].steps) == 101
        for key, stored in list(found.items())[-50:]:
            assert store.read_file(stored.run_id, WEIGHTS) == runs[key].files[WEIGHTS]
    store.write(list(runs.values()))
    assert keys_in(store) == sorted(runs)
    assert sql(tmp_path, "PRAGMA integrity_check") == [("ok",)]
    assert sql(tmp_path, "PRAGMA foreign_key_check") == []


def test_a_failed_transaction_leaves_no_files(tmp_path, sqlite_uri):
    store = open_store(sqlite_uri, "e")
    store.prepare()
    sql(tmp_path, "CREATE TRIGGER no BEFORE INSERT ON metrics BEGIN SELECT RAISE(FAIL, 'no'); END")
    with pytest.raises(ServiceError):
        store.write(make_runs(3))
    assert (keys_in(store), list((tmp_path / "mlruns/1").iterdir())) == ([], [])


def test_reading_a_missing_store_creates_nothing(tmp_path):
    store = open_store(f"sqlite:///{tmp_path}/new/mlflow.db", "e")
    assert (store.find({}, []), store.curves(["a"], "loss")) == ({}, {})
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("kind", ["text", "other database"])
def test_a_file_that_is_not_a_store_is_untouched(tmp_path, sqlite_uri, kind):
    file = tmp_path / "mlflow.db"
    if kind == "text":
        file.write_text("a,b\n" * 100)
    else:
        sql(tmp_path, "CREATE TABLE runs (miles)")
    before = file.read_bytes()
    with pytest.raises(InputError, match="not an MLflow store"):
        open_store(sqlite_uri, "e").prepare()
    with pytest.raises(InputError, match="not an MLflow store"):
        serve(sqlite_uri, None, "127.0.0.1", free_port(), auth=False)
    assert (file.read_bytes(), list(tmp_path.iterdir())) == (before, [file])


def test_an_older_store_is_written_but_never_migrated(tmp_path, sqlite_uri):
    open_store(sqlite_uri, "e").prepare()
    sql(tmp_path, "DROP TABLE webhooks")
    schema = sql(tmp_path, "SELECT * FROM sqlite_master")

    store = open_store(sqlite_uri, "e")
    store.write([make_run(0)])
    with pytest.raises(ServiceError, match="would migrate it"):
        Registry(store).champion("model")
    assert sql(tmp_path, "SELECT * FROM sqlite_master") == schema

    sql(tmp_path, "ALTER TABLE tags ADD COLUMN unknown")
    with pytest.raises(ServiceError, match="would migrate it"):
        open_store(sqlite_uri, "e").prepare()


def test_artifacts_go_beside_the_file_wherever_the_sweep_starts(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    [run_id] = open_store("sqlite:///deep/runs.db", "e").write([make_run(0)])
    assert (tmp_path / "deep/mlruns/1" / run_id / "artifacts" / WEIGHTS).is_file()


def test_files_that_a_server_keeps_elsewhere_are_not_written_beside_the_file(tmp_path, sqlite_uri):
    open_store(sqlite_uri, "other").prepare()
    MlflowClient(sqlite_uri).create_experiment("e", "mlflow-artifacts:/2")
    with pytest.raises(InputError, match="server's URL"):
        open_store(sqlite_uri, "e").prepare()

    (tmp_path / "served/2").mkdir(parents=True)
    [run_id] = open_store(sqlite_uri, "e", str(tmp_path / "served")).write([make_run(0)])
    assert (tmp_path / "served/2" / run_id / "artifacts" / WEIGHTS).is_file()


@pytest.mark.parametrize("uri", ["mlflow.db", "sqlite://", "sqlite:///:memory:", "http://h:port"])
def test_bad_uris_are_refused(uri):
    with pytest.raises(InputError, match="Write "):
        open_store(uri, "e")


def test_a_batchs_files_are_synced_once_before_its_rows_are_seen(tmp_path, sqlite_uri, monkeypatch):
    seen = []

    def sync(folder):
        files = len(list(Path(folder).rglob("*.safetensors")))
        seen.append((files, sql(tmp_path, "SELECT count(*) FROM runs")))

    monkeypatch.setattr("sweeps.tracking.artifacts.sync", sync)
    open_store(sqlite_uri, "e").write(make_runs(20))
    assert seen == [(20, [(0,)])]
