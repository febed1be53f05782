"""The compose file's services as local processes on loopback, for want of a Docker engine.

Commands, variables and health checks are the file's and the image's own. Only hosts, ports and
paths are rewritten.
"""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack, suppress
from pathlib import Path

from gdengine.cache import cache_folder
from tests.deploy.definitions import image_environment, instructions
from tests.execution.ray.clusters import NODE_PROGRAM, free_port, kill_family
from tests.support import ROOT
from tests.tracking.services import Postgres, postgres_programs

_START_SECONDS = 120
_PATHS = re.compile(r"(?<![^=])/(?=home/|var/|jobs$)")
_ADDRESS = re.compile(r"\b(postgres|mlflow|ray-head):(\d+)")
_OWN_PORT = re.compile(r"(?:(?<=port=)|(?<=127\.0\.0\.1:))\d+")


def rooted(text, root):
    """Put the image's paths under `root`."""
    return _PATHS.sub(f"{root}/", text)


def lay_out_image(root, bring):
    """Make the image's folders. `bring` links or copies the kernels, to spare compiling them."""
    environment = image_environment()
    home, cache = (Path(rooted(environment[name], root)) for name in ("HOME", "GDSWEEP_CACHE"))
    home.mkdir(parents=True)
    cache.mkdir(parents=True)
    bring(cache_folder("kernels"), cache / "kernels")
    for *_, source, target in instructions("COPY"):
        if target.startswith(environment["HOME"]):
            copy = shutil.copytree if (ROOT / source).is_dir() else shutil.copy
            copy(ROOT / source, rooted(target, root))
    # Before anything starts: an image that would probe or report must never get to.
    assert (home / "ray_bootstrap_config.yaml").is_file()
    assert environment["RAY_USAGE_STATS_ENABLED"] == "0"
    assert "://" not in environment["RAY_USAGE_STATS_REPORT_URL"]
    assert environment["MLFLOW_DISABLE_TELEMETRY"] == "true"


def surroundings(service, root):
    """Return the working folder and variables of a service's commands."""
    [[workdir]] = instructions("WORKDIR")
    variables = image_environment() | service["environment"]
    programs = [Path(sys.executable).parent, postgres_programs(), os.defpath]
    return {
        "cwd": rooted(service.get("working_dir", workdir), root),
        "env": {key: rooted(value, root) for key, value in variables.items()}
        | {"PATH": os.pathsep.join(map(str, programs))},
    }


class Stack:
    """A context manager. All services share one folder, which stands for the image's root."""

    def __init__(self):
        self.processes = {}
        self._services = {}
        self._ports = defaultdict(free_port)  # by service, and port in its container

    def __enter__(self):
        with ExitStack() as exits:
            self.root = Path(tempfile.mkdtemp(prefix="ray", dir="/tmp"))  # short, for its sockets
            exits.callback(shutil.rmtree, self.root, ignore_errors=True)
            lay_out_image(self.root, os.symlink)
            self._postgres = exits.enter_context(Postgres())
            self._ports["postgres", 5432] = self._postgres.port
            exits.callback(lambda: [self._remove(name) for name in list(self.processes)])
            self._exits = exits.pop_all()
        return self

    def __exit__(self, *_):
        self._exits.close()

    def up(self, services, *names):
        """Start these services and what they depend on, replacing those that have changed."""
        for name in names:
            service = services[name]
            self.up(services, *(set(service.get("depends_on", ())) - set(self._services)))
            if self._services.get(name) != service:
                if name in self.processes:
                    self.stop(name)
                self._services[name] = service
                self._start(name)
                self._await_health(name)

    def stop(self, name):
        """Send SIGTERM, and fail if Docker would have had to go on to SIGKILL."""
        grace = self._services.pop(name).get("stop_grace_period", "10s")
        self.processes[name].terminate()
        try:
            self.processes[name].wait(float(grace.removesuffix("s")))
        finally:
            self._remove(name)

    def execute(self, name, command):
        """Run a command as `compose exec` would."""
        return subprocess.run(
            self._command(name, command),
            **self._surroundings(name),
            capture_output=True,
            text=True,
            timeout=_START_SECONDS,
        )

    def is_healthy(self, name):
        kind, *command = self._services[name]["healthcheck"]["test"]
        assert kind == "CMD"
        return self.execute(name, command).returncode == 0

    def published(self, name):
        """Return the URL of the port that the service publishes."""
        [port] = self._services[name]["ports"]
        return f"http://127.0.0.1:{self._ports[name, port['target']]}"

    def local(self, text):
        """Rewrite the services' addresses and the image's paths."""
        text = _ADDRESS.sub(lambda at: f"127.0.0.1:{self._ports[at[1], int(at[2])]}", text)
        return rooted(text, self.root).replace("=0.0.0.0", "=127.0.0.1")

    def log(self, name):
        return self.root / f"{name}.log"

    def _start(self, name):
        service = self._services[name]
        if name == "postgres":  # its image makes the database, and has its own command
            self._postgres.new_database(service["environment"]["POSTGRES_DB"])
            return
        for volume in service["volumes"]:
            target = Path(self.local(volume["target"]))
            if volume["type"] == "bind":
                target.unlink(missing_ok=True)
                target.symlink_to(volume["source"])
            else:
                target.mkdir(parents=True, exist_ok=True)
        with self.log(name).open("w") as log:
            self.processes[name] = subprocess.Popen(
                self._command(name, service["command"]),
                **self._surroundings(name),
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _await_health(self, name):
        deadline = time.monotonic() + _START_SECONDS
        while not self.is_healthy(name):
            running = self.processes[name].poll() is None
            assert running and time.monotonic() < deadline, self.log(name).read_text()
            time.sleep(0.5)

    def _remove(self, name):
        process = self.processes.pop(name)
        with suppress(ProcessLookupError):  # as its container's end would
            os.killpg(process.pid, signal.SIGKILL)
        kill_family(process)
        process.stdin.close()

    def _command(self, name, command):
        def own_port(port):
            return str(self._ports[name, int(port[0])])

        words = [self.local(_OWN_PORT.sub(own_port, word)) for word in command]
        if words[:2] != ["ray", "start"]:
            return words
        # The ports and the folder that a node otherwise has to itself.
        words += ["--min-worker-port=0", "--max-worker-port=0", f"--temp-dir={self.root / name}"]
        if "--head" in words:
            words.append(f"--ray-client-server-port={free_port()}")
        return [sys.executable, "-P", NODE_PROGRAM, *words[1:]]

    def _surroundings(self, name):
        options = surroundings(self._services[name], self.root)
        options["env"] = {key: self.local(value) for key, value in options["env"].items()} | {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # listen on loopback
            "AUTOSCALER_METRIC_PORT": str(self._ports[name, 44217]),
            "DASHBOARD_METRIC_PORT": str(self._ports[name, 44227]),
        }
        return options
