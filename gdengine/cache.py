"""Where disposable files, such as compiled kernels, are kept between commands."""

import atexit
import functools
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path


def cache_folder(name: str) -> Path:
    """Return a writable folder for the cache called `name`, creating it if need be.

    It lies under `$GDSWEEP_CACHE`, else `$XDG_CACHE_HOME/gdsweep`, else `~/.cache/gdsweep`. If
    that can't be written, it lies in a private temporary folder that ends with this process.
    """
    with suppress(OSError, RuntimeError):  # RuntimeError: the user has no home folder
        folder = _root() / name
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.access(folder, os.W_OK | os.X_OK):
            return folder
    folder = _temporary_root() / name
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _root() -> Path:
    if chosen := os.environ.get("GDSWEEP_CACHE"):
        return Path(chosen).absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "gdsweep"


@functools.cache
def _temporary_root() -> Path:
    root = tempfile.mkdtemp(prefix="gdsweep-cache-")
    atexit.register(shutil.rmtree, root, ignore_errors=True)
    return Path(root)
