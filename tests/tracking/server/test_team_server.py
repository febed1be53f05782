"""`sweep ui --auth` on PostgreSQL: permissions, limits, and what it keeps to itself."""

import http.client
import re
import subprocess
import sys

import psutil
import pytest
import requests

from gdbase.errors import InputError, ServiceError
from sweeps.tracking import wire
from sweeps.tracking.connect import open_store
from sweeps.tracking.links import runs_link
from sweeps.tracking.server.ui import serve
from tests.support import ROOT
from tests.tracking import services
from tests.tracking.runs import TRIALS, WEIGHTS, make_run, make_runs
from tests.tracking.services import ESCAPED_PASSWORD, PASSWORD

MANUAL = (ROOT / "docs/server.md").read_text()


@pytest.fixture(scope="module")
def server(tmp_path_factory, postgres_uri):
    with services.our_server(
        tmp_path_factory.mktemp("team"),
        *("--auth", "--artifacts", "files"),
        MLFLOW_TRACKING_URI=postgres_uri,
        MLFLOW_AUTH_ADMIN_PASSWORD=PASSWORD,
        MLFLOW_SERVER_ALLOWED_HOSTS=re.findall("_ALLOWED_HOSTS='(.*)'", MANUAL)[0],
    ) as server:
        for user in ("ada", "bob"):
            account = {"username": user, "password": PASSWORD}
            call(server, "admin", "2.0/mlflow/users/create", json=account).raise_for_status()
        yield server


def call(server, user, route, **content):
    return requests.post(f"{server.url}/api/{route}", auth=user and (user, PASSWORD), **content)


def as_user(server, user, name, password=ESCAPED_PASSWORD):
    return open_store(server.url.replace("//", f"//{user}:{password}@"), name)


@pytest.fixture
def adas(server, name):
    store = as_user(server, "ada", name)
    store.write([make_run(0)])
    return store


def post(server, user, store, route, **content):
    query = {"experiment_id": store.experiment_id}
    return call(server, user, f"2.0/gdsweep/{route}", params=query, **content)


def grant(server, store, kind, permission):
    role = {"name": f"{kind}-{store.experiment_id}", "workspace": "default"}
    made = call(server, "admin", "3.0/mlflow/roles/create", json=role)
    made.raise_for_status()
    role = {"role_id": made.json()["role"]["id"]}
    pattern = store.experiment_id if kind == "experiment" else "*"
    rule = {"resource_type": kind, "resource_pattern": pattern, "permission": permission}
    call(server, "admin", "3.0/mlflow/roles/permissions/add", json=role | rule).raise_for_status()
    user = f"user-{store.experiment_id}"
    call(server, "admin", "2.0/mlflow/users/create", json={"username": user, "password": PASSWORD})
    member = role | {"username": user}
    call(server, "admin", "3.0/mlflow/roles/assign", json=member).raise_for_status()
    return user


@pytest.mark.parametrize(
    ("on_experiment", "on_runs", "reads", "writes"),
    [
        ("READ", None, True, False),
        ("EDIT", None, True, True),
        ("DENY", None, False, False),
        ("EDIT", "READ", True, False),
        ("EDIT", "DENY", False, False),
    ],
)
def test_the_routes_allow_what_mlflows_own_do(server, adas, on_experiment, on_runs, reads, writes):
    user = grant(server, adas, "experiment", on_experiment)
    if on_runs:
        grant(server, adas, "run", on_runs)
    [run_id] = adas.write([make_run(0)])

    def stock(route, **content):
        return call(server, user, f"2.0/mlflow/runs/{route}", json=content)

    found = stock("search", experiment_ids=[adas.experiment_id])
    assert reads == (found.ok and "runs" in found.json())
    assert writes == (
        stock("create", experiment_id=adas.experiment_id).ok
        and stock("log-batch", run_id=run_id).ok
    )
    statuses = [
        post(server, user, adas, "find", json={"tags": {}, "metrics": []}).status_code,
        post(server, user, adas, "curves", json={"run_ids": [], "metric": "x"}).status_code,
        post(server, user, adas, "write", data=wire.encode([make_run(1)])).status_code,
    ]
    assert statuses == [200 if allowed else 403 for allowed in (reads, reads, writes)]
    assert len(adas.find(TRIALS, [])) == 1 + writes

    upkeep = {
        route: post(server, user, adas, route, json={"run_ids": []}).ok
        for route in ("size", "listing", "remove", "prune")
    }
    deletes = stock("delete", run_id=run_id).ok
    assert upkeep == {"size": reads, "listing": reads, "remove": writes, "prune": deletes}


def test_a_reader_is_stopped_before_training_but_gets_a_link(server, adas, name):
    bobs = as_user(server, "bob", name)
    assert bobs.find(TRIALS, []) == adas.find(TRIALS, [])
    with pytest.raises(ServiceError, match="EDIT permission"):
        bobs.prepare()
    link = runs_link(bobs, TRIALS, "val_rmse", True, save=True)
    assert link.startswith(f"{server.url}/#/") and "searchFilter" in link


def test_curves_stay_within_the_experiment_that_was_checked(server, adas, name):
    bobs = as_user(server, "bob", name + "2")
    bobs.prepare()
    assert bobs.curves(adas.write([make_run(0)]), "loss") == {}


def test_logins(server, adas, name, monkeypatch):
    assert post(server, None, adas, "write", data=wire.encode([])).status_code == 401
    with pytest.raises(ServiceError, match="refused the login") as refusal:
        as_user(server, "ada", name, "wrong-one").prepare()
    assert "wrong-one" not in str(refusal.value)

    monkeypatch.setenv("MLFLOW_TRACKING_USERNAME", "ada")
    monkeypatch.setenv("MLFLOW_TRACKING_PASSWORD", PASSWORD)
    assert len(open_store(server.url, name).find(TRIALS, [])) == 1


def test_bad_requests_write_nothing(server, adas):
    files = set(server.folder.rglob("*"))
    for body in (b"", b"{}", wire.encode([make_run(1, files={"../../x": b"x"})])):
        assert post(server, "ada", adas, "write", data=body).status_code == 400
    assert post(server, "ada", adas, "find", json={"tags": 1}).status_code == 400
    assert post(server, "ada", adas, "write", data=iter([b"x"])).status_code == 411
    for experiment in ("", "1 OR 1", "999999"):
        route = f"2.0/gdsweep/write?experiment_id={experiment}"
        assert call(server, "admin", route, data=wire.encode([])).status_code == 400
    assert (len(adas.find({}, [])), set(server.folder.rglob("*"))) == (1, files)


def test_an_oversized_request_is_refused_unread(server):
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=30)
    connection.request("POST", f"{wire.ROUTES}/write", None, {"Content-Length": "9" * 12})
    assert connection.getresponse().status == 413
    connection.close()


def test_a_run_too_large_for_the_route_takes_the_public_api(adas, monkeypatch):
    monkeypatch.setattr(wire, "MOST_BYTES", 20_000)
    runs = [*make_runs(9), make_run(9, files={WEIGHTS: b"w" * 30_000})]
    ids = adas.write(runs)
    assert [stored.run_id for stored in adas.find(TRIALS, []).values()] == ids
    assert adas.read_file(ids[-1], WEIGHTS) == b"w" * 30_000


def test_the_route_writes_no_file_outside_its_folder(server, name, tmp_path):
    experiment = {"name": name, "artifact_location": str(tmp_path / "elsewhere")}
    call(server, "ada", "2.0/mlflow/experiments/create", json=experiment).raise_for_status()
    store = as_user(server, "ada", name)
    store.find({}, [])
    assert post(server, "ada", store, "write", data=wire.encode([make_run(0)])).status_code == 409
    assert list(tmp_path.iterdir()) == []

    [run_id] = store.write([make_run(0)])  # the client writes there itself, as MLflow's would
    assert (tmp_path / "elsewhere" / run_id / "artifacts" / WEIGHTS).is_file()


def test_the_client_imports_no_mlflow(adas):
    code = """
import sys
from sweeps.tracking.connect import open_store
from sweeps.tracking.store import Run
store = open_store(*sys.argv[1:])
ids = store.write([Run("k", "n", {}, {}, {}, {}, {"f": b"x"}, 0, 0)])
store.find({}, []), store.curves(ids, "loss"), store.tag_experiment("a", "b")
print(store.read_file(ids[0], "f"), "mlflow" in sys.modules)
"""
    arguments = [adas.destination.secret_uri, adas.destination.experiment]
    assert subprocess.check_output([sys.executable, "-c", code, *arguments]) == b"b'x' False\n"


def test_the_manuals_host_list_lets_its_name_in_on_any_port(server):
    statuses = {"runs.example.org": 200, "runs.example.org:5000": 200, "other.example.org": 403}
    for host, status in statuses.items():
        url, login = f"{server.url}{wire.ROUTES}/format", ("ada", PASSWORD)
        assert requests.get(url, auth=login, headers={"Host": host}).status_code == status


def test_the_assistant_is_not_served(server):
    from mlflow.server.assistant.api import assistant_router

    path = f"{assistant_router.prefix}/config"
    assert path in {route.path for route in assistant_router.routes}
    assert requests.get(server.url + path, auth=("admin", PASSWORD)).status_code == 404


def test_a_taken_port_is_named(server, sqlite_uri, tmp_path):
    with pytest.raises(ServiceError, match=f"Port {server.port} is taken"):
        serve(sqlite_uri, None, "127.0.0.1", server.port, auth=False)
    assert list(tmp_path.iterdir()) == []


def test_postgres_needs_a_place_for_files(postgres, tmp_path):
    uri = postgres.new_database("bare")
    with pytest.raises(InputError, match=r"tracking\.artifacts"):
        open_store(uri, "e").prepare()
    with pytest.raises(InputError, match="--artifacts"):
        serve(uri, None, "127.0.0.1", services.free_port(), auth=False)


def test_a_folder_too_long_for_postgres_is_refused(server, postgres_uri, name, tmp_path):
    with pytest.raises(InputError, match="too long"):
        open_store(postgres_uri, name, str(tmp_path / ("x" * 150))).prepare()


def test_there_is_no_default_password(tmp_path):
    command = [*services.SWEEP, "ui", "--auth", "--port", str(services.free_port())]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=100)
    assert done.returncode == 2
    assert "MLFLOW_AUTH_ADMIN_PASSWORD" in done.stderr and "Traceback" not in done.stderr


def test_it_outlives_its_database_and_ends_cleanly(server, adas, postgres):
    """Last in the file, as it stops the server."""
    postgres.stop()
    with pytest.raises(ServiceError, match="503"):
        adas.write([make_run(1)])
    with pytest.raises(ServiceError):
        adas.find({}, [])
    postgres.start()
    adas.write([make_run(1)])
    assert len(adas.find(TRIALS, [])) == 2

    process = psutil.Process(server.process.pid)
    assert process.children() == []
    assert {each.laddr.ip for each in process.net_connections()} == {"127.0.0.1"}
    arguments = " ".join(process.cmdline())
    server.process.terminate()
    assert server.process.wait(30) == 143
    assert "s3cret" not in arguments + server.log.read_text()
