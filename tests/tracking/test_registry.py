"""What a registered version outlasts, and where it goes. The contract has the rest."""

import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner
from mlflow import MlflowClient
from mlflow.artifacts import download_artifacts
from mlflow.cli import gc

from gdbase.errors import DamagedError, InputError, ServiceError
from sweeps.tracking import registry as registry_module
from sweeps.tracking.connect import open_store
from sweeps.tracking.registry import Registry
from tests.tracking import services
from tests.tracking.runs import WEIGHTS, make_run, stock_client

FILES = {**make_run(0).files, "rows.npz": b"evidence"}


def register(store, name="m"):
    [run_id] = store.write([make_run(0)])
    version = Registry(store).add(name, run_id, {}, FILES)
    assert Registry(store).crown(version, None)
    return version


def fetch(uri, monkeypatch, source="models:/m@champion"):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    return Path(download_artifacts(source, dst_path="fetched"), "weights.safetensors").read_bytes()


def test_a_version_outlasts_its_run_and_its_experiment(sqlite_uri, monkeypatch):
    store = open_store(sqlite_uri, "e")
    version = register(store)
    stock_client(store).delete_experiment(store.experiment_id)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", sqlite_uri)
    done = CliRunner().invoke(gc, ["--backend-store-uri", sqlite_uri], catch_exceptions=False)
    assert version.run_id in done.output
    assert not list(Path("mlruns/1").rglob("*.safetensors"))

    assert Registry(store).read_file(version, "rows.npz") == b"evidence"
    assert fetch(sqlite_uri, monkeypatch) == FILES[WEIGHTS]


def test_a_damaged_version_is_named_and_not_reused(sqlite_uri):
    store = open_store(sqlite_uri, "e")
    version, registry = register(store), Registry(store)
    shutil.rmtree(f"mlruns/2/{version.kept_in}")
    with pytest.raises(DamagedError, match="Version 1 of m"):
        registry.read_file(version, WEIGHTS)
    assert registry.add("m", version.run_id, {}, FILES).number == 2


def test_asking_a_missing_store_for_a_model_creates_nothing(sqlite_uri, tmp_path):
    for uri in ("models:/m@champion", "models:/m/1"):
        with pytest.raises(InputError, match="There is no"):
            Registry(open_store(sqlite_uri, "e")).resolve(uri)
    assert list(tmp_path.iterdir()) == []


def test_a_dead_processs_claim_lapses_and_a_late_one_crowns_nothing(sqlite_uri, monkeypatch):
    store = open_store(sqlite_uri, "e")
    first, registry = register(store), Registry(store)
    second = registry.add("m", "other", {}, FILES)
    stock_client(store).set_registered_model_tag("m", "sweep_claim_dead", "busy")
    monkeypatch.setattr(registry_module, "LEASE_SECONDS", 0)
    with pytest.raises(ServiceError, match="too slow"):
        registry.crown(second, first)
    assert (registry.champion("m"), stock_client(store).get_registered_model("m").tags) == (
        first,
        {},
    )


@pytest.mark.parametrize("way", ["file", "postgres_uri", "ours"])
def test_the_registry_uri_is_honoured(way, request, sqlite_uri, tmp_path, monkeypatch):
    place = f"sqlite:///{tmp_path}/b/models.db" if way == "file" else request.getfixturevalue(way)
    uri = open_store(getattr(place, "url", place), "e").destination.secret_uri
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", uri)
    store = open_store(sqlite_uri, "e")
    version = register(store)
    assert not stock_client(store).search_registered_models()
    assert Registry(store).read_file(version, WEIGHTS) == FILES[WEIGHTS]
    assert fetch(uri if way == "ours" else sqlite_uri, monkeypatch) == FILES[WEIGHTS]


def test_a_moved_local_sweeps_files_are_fetched_through_the_server(tmp_path, monkeypatch):
    version = register(open_store(f"sqlite:///{tmp_path}/a/mlflow.db", "e"))
    Path("a").rename("b")
    with services.our_server(tmp_path / "b") as server:
        client = MlflowClient(server.url, server.url)
        run = client.get_run(version.run_id).info
        # No path of the server's machine reaches a client.
        assert run.artifact_uri == f"mlflow-artifacts:/1/{run.run_id}/artifacts"
        assert client.get_model_version_download_uri("m", "1").startswith("mlflow-artifacts:/2/")
        assert [file.path for file in client.list_artifacts(run.run_id)] == ["model"]
        client.create_model_version("m", f"{run.artifact_uri}/model", run.run_id)
        for source in ("models:/m@champion", "models:/m/2", f"runs:/{run.run_id}/model"):
            assert fetch(server.url, monkeypatch, source) == FILES[WEIGHTS]
        assert "ERROR" not in server.log.read_text()
    assert fetch(f"sqlite:///{tmp_path}/b/mlflow.db", monkeypatch, "models:/m/2") == FILES[WEIGHTS]
