"""The package works away from the checkout, installed from a wheel or a git URL."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import EXAMPLES, ROOT

UV = [sys.executable, "-m", "uv", "--no-config", "--quiet"]
HERE = ["--no-build-isolation", "--python", sys.executable]  # so that no index is needed


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_a_grid(source):
    if source == "wheel":
        subprocess.run([*UV, "build", "--wheel", "-o", "dist", *HERE, ROOT], check=True)
        (package,) = Path("dist").glob("*.whl")
    elif (ROOT / ".git").exists():
        package = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("not a git checkout")
    site = Path("site").absolute()
    install = ["pip", "install", "--no-deps", "--no-index", "--target", site, *HERE, package]
    subprocess.run([*UV, *install], check=True)
    for name in ("penguins.csv", "penguins.yaml"):
        shutil.copy(EXAMPLES / name, ".")

    def output(*command):
        return subprocess.check_output(
            command, env=os.environ | {"PYTHONPATH": str(site)}, text=True
        )

    for name in ("gdbase", "gdengine", "jobs", "sweeps"):
        assert output(sys.executable, "-c", f"import {name}; print({name}.__file__)").startswith(
            str(site)
        )
    printed = json.loads(output(site / "bin" / "sweep", "run", "penguins.yaml", "--json"))
    assert printed["trained"] == 150
    assert printed["test_score"] < printed["baseline"] / 5
