"""The compose file's services on hosts of their own: namespaces joined by veth, with no route out.

A host has its own network, name, processes and folder. The folder has one path on all of them, and
stands for the image's root. Commands keep their names and ports.
"""

import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import psutil

from tests.deploy.stack import lay_out_image, rooted, surroundings
from tests.execution.ray.clusters import wait_until

NAMES = ("postgres", "mlflow", "ray-head", "worker-1", "worker-2", "laptop")
ADDRESSES = {name: f"192.0.2.{number}" for number, name in enumerate(NAMES, start=1)}

_NOBODY = 65534
_NAMESPACES = ("--net", "--mount", "--uts", "--pid")
_SLOWEST_SECONDS = 300


class Hosts:
    """A context manager. A host, and all that runs on it, ends when its input is closed."""

    def __enter__(self):
        with ExitStack() as self._exits:
            self.root = Path(tempfile.mkdtemp(prefix="ray", dir="/tmp"))  # short, for its sockets
            self._exits.callback(shutil.rmtree, self.root, ignore_errors=True)
            self._started = self._exits.enter_context(ExitStack())  # reaped after their hosts
            self._inits = {name: self._boot() for name in ("switch", *NAMES)}
            self.shell("switch", "ip link add lan type bridge; ip link set lan up")
            for name in NAMES:
                self._furnish(name)
            self._exits = self._exits.pop_all()
        return self

    def __exit__(self, *_):
        self._exits.close()

    def start(self, host, command, service, user=0, **variables):
        """Start a command as the service would. Its output goes to `output` and `log`."""
        options = surroundings(service, self.root)
        with self._file(host, "out").open("w") as out, self._file(host, "log").open("a") as log:
            process = subprocess.Popen(
                [
                    *self._entering(host),
                    *(f"--setuid={user}", f"--setgid={user}", "env", "-C", options["cwd"]),
                    *(rooted(str(word), self.root) for word in command),
                ],
                env=options["env"] | {"TMPDIR": str(self.root)} | variables,
                stdin=subprocess.PIPE,
                stdout=out,
                stderr=log,
                start_new_session=True,
            )
        self._started.enter_context(process)
        return process

    def run(self, host, command, service, **options):
        """Return what a command prints, once it has succeeded."""
        code = self.start(host, command, service, **options).wait(_SLOWEST_SECONDS)
        assert code == 0, self.log(host)
        return self.output(host)

    def start_postgres(self, service):
        """Do what its image does."""
        (data := self.root / "postgres/database").mkdir()
        os.chown(data, _NOBODY, _NOBODY)
        script = """
            cd "$TMPDIR/database"; echo "$POSTGRES_PASSWORD" > password
            initdb data --no-sync -E UTF8 --locale=C -U $POSTGRES_USER --pwfile=password
            echo 'host all all all scram-sha-256' > data/pg_hba.conf
            echo "CREATE DATABASE $POSTGRES_DB" | postgres --single -D data postgres
            exec postgres -D data -h '*' -k '' -c fsync=off
        """
        return self.start("postgres", ["sh", "-ec", script], service, user=_NOBODY)

    def await_health(self, host, process, service):
        _, *check = service["healthcheck"]["test"]

        def is_healthy():
            assert process.poll() is None, self.log(host)
            return (
                self.start(host, ["sh", "-c", '"$@" 2>/dev/null', "sh", *check], service).wait()
                == 0
            )

        wait_until(is_healthy, _SLOWEST_SECONDS, pause=1)

    def output(self, host):
        return self._file(host, "out").read_text()

    def log(self, host):
        return self._file(host, "log").read_text()

    def cut(self, host):
        """Take a host off the switch. Neither it nor its peers are told."""
        self.shell("switch", f"ip link set {host} nomaster")

    def mend(self, host):
        self.shell("switch", f"ip link set {host} master lan")

    def shell(self, host, script):
        command = [*self._entering(host), "sh", "-ec", script]
        return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout

    def _file(self, host, kind):
        return self.root / f"{host}.{kind}"

    def _entering(self, host):
        # The switch names the hosts by their process ids, so it needs to see those.
        namespaces = ["--net"] if host == "switch" else _NAMESPACES
        return ["nsenter", f"--target={self._inits[host]}", *namespaces]

    def _boot(self):
        """Return the id of a new host's first process, which reaps orphans."""
        init = ["env", "--ignore-signal=CHLD", "cat"]
        command = ["unshare", *_NAMESPACES, "--mount-proc", "--kill-child", *init]
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._exits.enter_context(process)
        os.write(process.stdin.fileno(), b"\n")
        assert process.stdout.read(1), "no namespace could be made"
        return psutil.Process(process.pid).children()[0].pid

    def _furnish(self, host):
        folder = self.root / host
        lay_out_image(folder, shutil.copytree)
        folder.chmod(0o755)
        names = [f"{address} {name}\n" for name, address in ADDRESSES.items()]
        (folder / "hosts").write_text("".join(["127.0.0.1 localhost\n", *names]))
        macs = {name: f"02:00:00:00:00:{number:02}" for number, name in enumerate(NAMES)}
        peer = f"name eth0 address {macs[host]} netns {self._inits[host]}"
        self.shell("switch", f"ip link add {host} up master lan type veth peer {peer}")
        # With known neighbours, one that is cut off stays silent rather than unreachable.
        known = [f"ip neigh add {ADDRESSES[name]} lladdr {macs[name]} dev eth0" for name in NAMES]
        steps = [
            f"hostname {host}; mount --bind {folder}/hosts /etc/hosts",
            f"mount --bind /dev/null /etc/resolv.conf; mount --bind {folder} {self.root}",
            f"ip address add {ADDRESSES[host]}/24 dev eth0; ip link set lo up; ip link set eth0 up",
        ]
        self.shell(host, "\n".join(steps + known))
