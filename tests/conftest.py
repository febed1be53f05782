"""Settings for every test: no telemetry, and no store or cluster taken from the environment."""

import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.update(MLFLOW_DISABLE_TELEMETRY="true", DO_NOT_TRACK="true")
# Without bytecode, every process that a test starts would compile the project again.
for name in ("MLFLOW_TRACKING_URI", "RAY_ADDRESS", "PYTHONDONTWRITEBYTECODE"):
    os.environ.pop(name, None)

gc.set_threshold(200_000, 50, 1000)  # as the command has it

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Keep tests that share servers or a cluster in one process, so that those start once."""
    for item in items:
        area = item.path.relative_to(Path(__file__).parent).parts[0]
        shared = area in ("deploy", "execution", "tracking")
        item.add_marker(pytest.mark.xdist_group(area if shared else f"{area}.{item.path.stem}"))
