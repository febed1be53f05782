"""MLflow's usual tags on who started a run, and from which source."""

import getpass
import subprocess
from contextlib import suppress
from pathlib import Path

from gdbase.credentials import redact
from sweeps.tracking.store import SOURCE_TAG


def source_tags(grid_file: Path) -> dict[str, str]:
    """Return the user, source and, for a file in a git checkout, git tags."""
    grid_file = grid_file.absolute()
    tags = {
        "mlflow.user": _user(),
        SOURCE_TAG: str(grid_file),
        "mlflow.source.type": "LOCAL",
    }
    if head := _git(grid_file.parent, "rev-parse", "HEAD", "--abbrev-ref", "HEAD"):
        tags["mlflow.source.git.commit"], branch = head
        if branch != "HEAD":
            tags["mlflow.source.git.branch"] = branch
        if remote := _git(grid_file.parent, "config", "--get", "remote.origin.url"):
            tags["mlflow.source.git.repoURL"] = redact(remote[0])
    return tags


def _user() -> str:
    try:
        return getpass.getuser()
    except KeyError, OSError:  # a container's user may have no name
        return "unknown"


def _git(folder: Path, *arguments: str) -> list[str]:
    """Return the lines that git prints, or none if it fails or isn't installed."""
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(
            ["git", "-C", folder, *arguments],
            capture_output=True,
            check=True,
            errors="replace",
            timeout=5,
        ).stdout.splitlines()
    return []
