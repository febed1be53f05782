"""An MLflow whose private API has changed costs `sweep ui`, and nothing else."""

import os
import re
import sys

import pytest

from gdbase.errors import ServiceError
from sweeps.tracking.server.internals import stock_app
from tests.support import ROOT


def test_one_module_uses_mlflows_private_api():
    private = re.compile(r"mlflow\.(server|store(?!\.artifact)|utils|tracking)\b|\b_MLFLOW_")
    users = [p.name for p in (ROOT / "sweeps").rglob("*.py") if private.search(p.read_text())]
    assert users == ["internals.py"]


def test_a_changed_mlflow_is_named(sqlite_uri, monkeypatch):
    monkeypatch.setattr(os, "environ", dict(os.environ))
    monkeypatch.setitem(sys.modules, "mlflow.server", None)
    with pytest.raises(ServiceError, match="`mlflow ui` shows them"):
        stock_app(sqlite_uri, "files", print, auth=False)
