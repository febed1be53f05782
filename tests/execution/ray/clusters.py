"""A real Ray cluster of several nodes, on loopback, that reports to nobody."""

import json
import os
import secrets
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from gdengine.cache import cache_folder

NODE_PROGRAM = Path(__file__).with_name("ray_node.py")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_until(condition, seconds=60, pause=0.05):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {condition}"
        time.sleep(pause)
    return value


def private_ray_environment(home):
    """Return variables under which `ray start` has a new token, and neither probes nor reports.

    A head asks cloud metadata services where it runs unless its home holds the file written here.
    """
    home.mkdir(parents=True, exist_ok=True)
    (home / "ray_bootstrap_config.yaml").write_text("{}\n")
    return {
        "GDSWEEP_CACHE": str(cache_folder("kernels").parent),  # a new home needn't compile anew
        "HOME": str(home),
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]]),
        "RAY_AUTH_MODE": "token",
        "RAY_AUTH_TOKEN": secrets.token_hex(16),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    }


def family(process):
    """Return a `Popen` or `psutil.Process` and all its descendants."""
    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(process.pid)
        return [parent, *parent.children(recursive=True)]
    return []


def alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def title(process):
    with suppress(psutil.Error):
        return " ".join(process.cmdline()).strip()
    return ""


def program(process):
    return os.path.basename(title(process).partition(" ")[0])


def kill_family(process):
    members = family(process)
    for member in members:
        with suppress(psutil.NoSuchProcess):
            member.kill()
    process.wait()
    wait_until(lambda: not any(map(alive, members)))


def addresses_in_use(processes):
    """Return each IP address that these processes listen on or are connected to."""
    found = set()
    for process in processes:
        with suppress(psutil.Error):
            for connection in process.net_connections():
                found |= {end.ip for end in (connection.laddr, connection.raddr) if end}
    return {address.removeprefix("::ffff:") for address in found}


class Cluster:
    """A head, and nodes that may join and be killed. Use it as a context manager.

    `environment` is added to that of every node. A client needs `client_environment`.
    """

    def __init__(self, *, head_cores=1, jobs_api=True, environment=None, autoscaling=None):
        self.folder = Path(tempfile.mkdtemp(prefix="ray", dir="/tmp"))  # short, for its sockets
        self._environment = {
            **os.environ,
            **private_ray_environment(self.folder / "home"),
            "RAY_health_check_initial_delay_ms": "0",  # notice a lost node in seconds
            "RAY_health_check_period_ms": "500",
            **(environment or {}),
        }
        self.client_environment = {
            name: self._environment[name] for name in ("RAY_AUTH_MODE", "RAY_AUTH_TOKEN")
        }
        port, jobs_port = free_port(), free_port()
        self.address = f"127.0.0.1:{port}"
        self.jobs_address = f"http://127.0.0.1:{jobs_port}"
        self.nodes = []
        self._head_flags = [
            "--head",
            f"--port={port}",
            f"--dashboard-port={jobs_port}",
            f"--include-dashboard={jobs_api}",
            f"--ray-client-server-port={free_port()}",
            "--no-monitor",
        ]
        if autoscaling:
            autoscaling["provider"]["gcs_address"] = self.address
            (config := self.folder / "autoscaling.json").write_text(json.dumps(autoscaling))
            self._head_flags[-1] = f"--autoscaling-config={config}"
        self._head_cores = head_cores

    def __enter__(self):
        try:
            self.head = self._start(self._head_cores, self._head_flags)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        while self.nodes:
            self.kill_node(self.nodes[-1])
        shutil.rmtree(self.folder, ignore_errors=True)

    def add_node(self, cores=1):
        return self._start(cores, [f"--address={self.address}"])

    def kill_node(self, node):
        self.nodes.remove(node)
        kill_family(node)
        node.stdin.close()

    def busy_workers(self, node):
        """Return the node's worker processes that are running one of our tasks."""
        return [process for process in family(node) if title(process).startswith("ray::train")]

    def _start(self, cores, flags):
        # Nodes that shared a folder would unpack a job's files over each other's.
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        log = folder / "start.log"
        with log.open("wb") as output:
            node = subprocess.Popen(
                [
                    *(sys.executable, "-u", "-P", NODE_PROGRAM, "start", "--block", *flags),
                    f"--num-cpus={cores}",
                    f"--temp-dir={folder}",
                    f"--object-store-memory={200 * 2**20}",
                    "--include-log-monitor=false",
                    "--dashboard-agent-listen-port=0",
                    "--min-worker-port=0",
                    "--max-worker-port=0",
                    "--disable-usage-stats",
                ],
                env=self._environment,
                cwd=self.folder,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self.nodes.append(node)
        wait_until(lambda: b"Ray runtime started" in log.read_bytes() or node.poll() is not None)
        assert node.poll() is None, log.read_text()
        return node
