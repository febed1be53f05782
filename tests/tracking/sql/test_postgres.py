"""What is particular to PostgreSQL: finding the store, and leaving the rest alone."""

import gc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest

from gdbase.errors import InputError, ServiceError
from sweeps.tracking.connect import database_of, open_store
from sweeps.tracking.sql import batch, delegate
from sweeps.tracking.sql.postgres import PostgresConnection
from tests.tracking import services
from tests.tracking.runs import WEIGHTS, keys_in, keys_of, make_runs, stock_client


def sql(store, statement):
    with database_of(store.destination).connect() as connection:
        return connection.query(statement)


def test_the_store_is_found_through_the_search_path(postgres_uri, name, tmp_path):
    earlier = open_store(postgres_uri, name + "2", str(tmp_path / "theirs"))
    earlier.prepare()
    experiments = sql(earlier, "SELECT * FROM experiments")
    sql(earlier, "CREATE SCHEMA sweep")  # the role's own, which comes before `public`
    try:
        store = open_store(postgres_uri, name, str(tmp_path / "ours"))
        store.write(make_runs(2))
        assert keys_in(store) == keys_of(make_runs(2))
        assert set(experiments) < set(sql(store, "SELECT * FROM public.experiments"))
    finally:
        sql(earlier, "DROP SCHEMA sweep")  # which fails unless it is still empty


def test_extensions_leave_a_database_empty_and_hosts_are_tried_in_turn(postgres, tmp_path):
    address = f"127.0.0.1:{postgres.port}"
    uri = postgres.new_database("extended").replace(address, "")
    uri += f"?host=127.0.0.1:{services.free_port()}&host={address}"
    store = open_store(uri, "e", str(tmp_path))
    sql(store, "CREATE EXTENSION pg_stat_statements")
    store.write(make_runs(2))
    assert keys_in(store) == keys_of(make_runs(2))
    assert stock_client(store).get_experiment("0").artifact_location == f"{tmp_path}/0"


@pytest.fixture
def reopen(postgres_uri, name, tmp_path, monkeypatch):
    """Stores that share even a few runs among four writers."""
    monkeypatch.setattr(batch, "RUNS_PER_WRITER", 1)
    return lambda uri=postgres_uri: open_store(uri, name, str(tmp_path / "files"))


def assert_whole(store, runs):
    assert keys_in(store) == keys_of(runs)
    found = store.find({}, [])
    ids = [found[run.key].run_id for run in runs]
    assert store.read_files(ids, WEIGHTS) == [run.files[WEIGHTS] for run in runs]
    curves = store.curves(ids, "loss")
    assert [curves[i].values.tolist() for i in ids] == [r.curves["loss"][1].tolist() for r in runs]


def test_sweeps_of_several_writers_each_double_nothing(reopen):
    runs = make_runs(48)

    def sweep(order):
        store = reopen()
        return [store.write(order[start : start + 12]) for start in range(0, 48, 12)]

    with ThreadPoolExecutor() as pool:
        list(pool.map(sweep, [runs, runs[::-1], runs[6:] + runs[:6]]))
    assert_whole(reopen(), runs)
    count = "SELECT count(DISTINCT xmin::text) FROM runs WHERE experiment_id = "
    store = reopen()
    store.prepare()
    assert sql(store, count + store.experiment_id)[0][0] > 12  # more transactions than batches


@pytest.mark.parametrize(("statement", "kept"), [("SELECT", 0), ("COMMIT", 6)])
def test_a_writer_that_is_cut_off_keeps_only_whole_runs(reopen, monkeypatch, statement, kept):
    store, runs = reopen(), make_runs(8)
    store.prepare()
    query, insert, cut = PostgresConnection.query, PostgresConnection.insert, []

    def note(connection, *arguments):
        cut.append(connection)
        insert(connection, *arguments)

    def fail(connection, text, values=()):
        if connection in cut and text == statement:
            query(connection, "SELECT pg_terminate_backend(pg_backend_pid())")
        return query(connection, text, values)

    with monkeypatch.context() as patch, pytest.raises(ServiceError):
        patch.setattr(PostgresConnection, "insert", note)
        patch.setattr(PostgresConnection, "query", fail)
        store.write(runs)
    assert_whole(store, runs[8 - kept :])
    assert len(list(Path("files").glob("*/*"))) == kept
    store.write(runs)
    assert_whole(store, runs)


def test_a_plain_role_writes_and_a_teams_trigger_fires(reopen, postgres_uri):
    store = reopen()
    store.prepare()
    sql(store, f"CREATE ROLE plain LOGIN PASSWORD '{services.PASSWORD}' IN ROLE pg_read_all_data")
    sql(store, "GRANT pg_write_all_data TO plain")
    sql(store, "ALTER ROLE plain CONNECTION LIMIT 3")  # one fewer than there are writers
    reopen(postgres_uri.replace("//sweep:", "//plain:")).write(make_runs(4))
    assert_whole(store, make_runs(4))

    refuse = "$$ BEGIN RAISE 'audited'; END $$"
    sql(store, f"CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS {refuse}")
    sql(store, "CREATE TRIGGER audit AFTER INSERT ON params EXECUTE FUNCTION audit()")
    try:
        with pytest.raises(ServiceError, match="audited"):
            store.write(make_runs(8))
    finally:
        sql(store, "DROP FUNCTION audit CASCADE")


def test_a_large_sweep_is_written_by_a_child_that_may_die(reopen, monkeypatch):
    monkeypatch.setattr(delegate, "WORTH_A_PROCESS", 2)
    store, runs, others = reopen(), make_runs(6), set(psutil.Process().children())
    ids = store.write(runs[:2])
    assert set(psutil.Process().children()) == others
    assert store.write(runs[:4])[:2] == ids
    [child] = set(psutil.Process().children()) - others
    child.kill()
    with pytest.raises(ServiceError, match="ended"):
        store.write(runs)
    store.write(runs)
    assert_whole(store, runs)

    stock_client(store).delete_experiment(store.experiment_id)
    with pytest.raises(InputError, match="was deleted"):
        store.write(runs)
    store.close()
    gc.collect()
    assert set(psutil.Process().children()) == others
