"""Real servers on loopback, started and stopped by the tests and by benchmarks/team.py."""

import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import requests

PASSWORD = "s3cret-p@ss/word"  # of every account made here; it needs escaping in a URI
ESCAPED_PASSWORD = "s3cret-p%40ss%2Fword"
SWEEP = [sys.executable, "-m", "sweeps"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Server:
    """An MLflow server. `start` returns at once, so that several can start side by side."""

    def __init__(self, folder, command, **environment):
        self.folder = Path(folder)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.log = self.folder / "server.log"
        self._command = [*command, "--port", str(self.port)]
        self._environment = os.environ | {"MLFLOW_DISABLE_TELEMETRY": "true"} | environment

    def start(self):
        with self.log.open("a") as log:
            self.process = subprocess.Popen(
                self._command, cwd=self.folder, env=self._environment, stdout=log, stderr=log
            )
        return self

    @property
    def pid(self):
        return self.process.pid

    def ready(self):
        deadline = time.monotonic() + 120
        while self.process.poll() is None and time.monotonic() < deadline:
            try:
                requests.get(f"{self.url}/health", timeout=60).raise_for_status()
                return self
            except requests.ConnectionError:
                time.sleep(0.1)
        self.kill()
        raise RuntimeError(f"The server did not start:\n{self.log.read_text()}")

    def kill(self):
        if self.process.poll() is None:
            parent = psutil.Process(self.process.pid)
            for process in [parent, *parent.children(recursive=True)]:
                process.kill()
        self.process.wait()

    def __enter__(self):
        return self.start().ready()

    def __exit__(self, *_):
        self.kill()


def our_server(folder, *arguments, **environment):
    return Server(folder, [*SWEEP, "ui", *arguments], **environment)


def stock_server(folder):
    """Plain `mlflow ui`, which opens the folder's mlflow.db."""
    command = [sys.executable, "-m", "mlflow", "ui", "--workers", "1"]
    return Server(folder, command, MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false")


def postgres_programs():
    """Return the folder of PostgreSQL's server programs, or None."""
    found = [*sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb")), shutil.which("initdb")]
    return Path(found[0]).resolve().parent if found[0] else None


class Postgres:
    """A new cluster that asks for a password. Unless `durable`, it never waits for the disk."""

    def __init__(self, durable=False):
        self._fsync = "on" if durable else "off"
        self._roles = {"sweep"}
        self.port = free_port()
        self._user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses root
        self._folder = Path(tempfile.mkdtemp(prefix="postgres-"))

    def __enter__(self):
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run(
            *("initdb", "data", "--no-sync", "--encoding=UTF8", "--locale=C", "--username=sweep"),
            *("--auth=scram-sha-256", "--pwfile=password"),
        )
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k '' -c fsync={self._fsync}"
        self._run("pg_ctl", "start", "-D", "data", "-l", "log", "-o", options)

    @property
    def pid(self):
        return int((self._folder / "data/postmaster.pid").read_text().split()[0])

    def stop(self):
        """Stop as a crash would, with no checkpoint and no goodbye to clients."""
        self._run("pg_ctl", "stop", "-D", "data", "-m", "immediate")

    def new_database(self, name, owner="sweep"):
        """Return the URI of a new, empty database. Any owner but `sweep` is no superuser."""
        address = ("-h", "127.0.0.1", "-p", str(self.port), "-U", "sweep")
        if owner not in self._roles:
            create = f"CREATE ROLE {owner} LOGIN PASSWORD '{PASSWORD}'"
            self._run("psql", *address, "-c", create, "postgres")
            self._roles.add(owner)
        self._run("createdb", *address, "--owner", owner, name)
        return f"postgresql://{owner}:{ESCAPED_PASSWORD}@127.0.0.1:{self.port}/{name}"

    def _run(self, program, *arguments):
        subprocess.run(
            [postgres_programs() / program, *arguments],
            cwd=self._folder,
            env={"PGPASSWORD": PASSWORD},
            user=self._user,
            stdout=subprocess.DEVNULL,
            check=True,
        )
