"""What is particular to PostgreSQL: finding the store, and leaving the rest alone."""

from sweeps.tracking.connect import database_of, open_store
from tests.tracking import services
from tests.tracking.runs import keys_in, keys_of, make_runs, stock_client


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
