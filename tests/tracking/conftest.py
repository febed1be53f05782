import os
import uuid

import pytest

from gdengine.cache import cache_folder
from sweeps.tracking.connect import open_store
from tests.tracking import services
from tests.tracking.runs import make_run


@pytest.fixture(scope="module", autouse=True)
def private_cache(tmp_path_factory):
    """Keep spooled runs out of the user's cache. Kernels and the empty store stay shared."""
    cache = tmp_path_factory.mktemp("cache")
    for shared in (cache_folder("stores"), cache_folder("kernels")):
        (cache / shared.name).symlink_to(shared)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GDSWEEP_CACHE", str(cache))
        yield cache


@pytest.fixture
def name():
    """An experiment name that no other test has used."""
    return f'it\'s "{uuid.uuid4().hex[:8]}" 100% é'


@pytest.fixture
def sqlite_uri(tmp_path):
    return f"sqlite:///{tmp_path}/mlflow.db"


@pytest.fixture(scope="session")
def postgres():
    if services.postgres_programs() is None:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)("needs PostgreSQL")
    with services.Postgres() as cluster:
        yield cluster


@pytest.fixture(scope="session")
def postgres_uri(postgres):
    return postgres.new_database("shared")


@pytest.fixture(scope="session")
def ours(tmp_path_factory):
    """`sweep ui` on a new SQLite store."""
    with services.our_server(tmp_path_factory.mktemp("ours")) as server:
        yield server


@pytest.fixture(scope="session")
def stock(tmp_path_factory):
    """Plain `mlflow ui`, in a folder where the bulk writer has made a store with one run."""
    folder = tmp_path_factory.mktemp("stock")
    open_store(f"sqlite:///{folder}/mlflow.db", "earlier").write([make_run(0)])
    with services.stock_server(folder) as server:
        yield server
