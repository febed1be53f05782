import os
import shutil
import subprocess

import pytest

from tests.deploy.definitions import services
from tests.deploy.stack import Stack
from tests.tracking.services import postgres_programs


def missing(program):
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{program} is not installed")


@pytest.fixture(scope="session")
def compose():
    """The command that runs Compose, as a program or as Docker's plugin. It needs no engine."""
    for command in (["docker-compose"], ["docker", "compose"]):
        found = shutil.which(command[0])
        if found and subprocess.run([*command, "version"], capture_output=True).returncode == 0:
            return command
    missing("docker-compose")


@pytest.fixture(scope="session")
def defaults(compose):
    return services(compose, {})


@pytest.fixture(scope="module")
def shared_stack(compose):
    if postgres_programs() is None:
        missing("PostgreSQL")
    with Stack() as stack:
        yield stack


@pytest.fixture
def stack(shared_stack, defaults):
    """What `docker compose up --wait` leaves running."""
    shared_stack.up(defaults, *(name for name in defaults if "profiles" not in defaults[name]))
    return shared_stack
