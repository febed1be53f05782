"""Copies of this project's code, for a cluster to run the same release as the command."""

import shutil
from importlib.util import find_spec
from pathlib import Path

PACKAGES = ("gdbase", "gdengine", "jobs", "sweeps")


def copy_code(folder: Path) -> list[str]:
    """Copy each package into `folder`, without bytecode or hidden files, and return the paths."""
    copies = []
    for name in PACKAGES:
        spec = find_spec(name)
        assert spec is not None and spec.submodule_search_locations
        [source] = spec.submodule_search_locations
        ignored = shutil.ignore_patterns("__pycache__", ".*")
        copies.append(str(shutil.copytree(source, folder / name, ignore=ignored)))
    return copies
