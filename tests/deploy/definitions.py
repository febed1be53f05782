"""What Compose makes of the compose files, and what the Dockerfile says of the image."""

import json
import os
import subprocess
import tempfile
from pathlib import Path

from tests.support import ROOT
from tests.tracking.services import PASSWORD

SECRETS = {"POSTGRES_PASSWORD": PASSWORD, "RAY_AUTH_TOKEN": os.urandom(32).hex()}
TEAM = {
    "COMPOSE_FILE": "docker-compose.yml:deploy/team.yml",
    "MLFLOW_DOMAIN": "mlflow.example.org",
    "MLFLOW_ADMIN_PASSWORD": f"admin-{PASSWORD}",
    "SCHEDULER_PASSWORD": f"scheduler-{PASSWORD}",
}


def config(program, settings):
    """Run `compose config` on a copy of .env.example to which `settings` are added."""
    with tempfile.NamedTemporaryFile("w") as file:
        file.write((ROOT / ".env.example").read_text())
        file.writelines(f"{name}={value}\n" for name, value in settings.items())
        file.flush()
        return subprocess.run(
            [*program, f"--env-file={file.name}", "--profile=schedule", "config", "--format=json"],
            cwd=ROOT,
            env={"PATH": os.environ["PATH"], "HOME": str(Path.home())},
            capture_output=True,
            text=True,
        )


def services(program, settings):
    done = config(program, SECRETS | settings)
    assert (done.returncode, done.stderr) == (0, "")
    return json.loads(done.stdout)["services"]


def instructions(keyword):
    """Return the words after each of the Dockerfile's instructions of one kind."""
    lines = (ROOT / "Dockerfile").read_text().replace("\\\n", "").splitlines()
    return [line.split()[1:] for line in lines if line.startswith(f"{keyword} ")]


def image_environment():
    return dict(setting.split("=", 1) for [setting] in instructions("ENV"))
