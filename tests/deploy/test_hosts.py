"""Sweeps across hosts, on a network that fails, give the runs of an undisturbed local one."""

import os
import pickle
import re
import shutil
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.deploy.conftest import missing
from tests.deploy.definitions import SECRETS
from tests.deploy.hosts import ADDRESSES, NAMES, Hosts
from tests.execution.ray.clusters import NODE_PROGRAM, wait_until
from tests.execution.support import HOLDABLE, HOLDABLE_RUNS, Sabotage, stored_trials, write_grid
from tests.support import ROOT, run_grid
from tests.tracking.services import postgres_programs

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="only root can make network namespaces")

WORKERS = ("worker-1", "worker-2")
CLIENT = {"environment": {"RAY_AUTH_TOKEN": SECRETS["RAY_AUTH_TOKEN"]}}
STORE = "--tracking-uri=http://mlflow:5000"
JOB = "--address=http://ray-head:8265"
RESTARTING = ["sh", "-c", 'for attempt in 1 2 3; do "$@"; done', "sh"]
LOSS = """nft 'add table inet loss
add chain inet loss in { type filter hook input priority 0; }
add rule inet loss in iifname eth0 numgen random mod 100 < 5 counter drop'"""
AWAIT = """
import sys, time
from ray.job_submission import JobSubmissionClient
client = JobSubmissionClient("http://ray-head:8265")
while not (status := client.get_job_status(sys.argv[1])).is_terminal():
    time.sleep(1)
print(status, client.get_job_logs(sys.argv[1]))
"""
READ = """
import pathlib, pickle, sys
from tests.execution.support import stored_trials
print(pickle.dumps(stored_trials("http://mlflow:5000", sys.argv[1])).hex())
"""


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("undisturbed")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert run_grid(write_grid(folder, HOLDABLE)).trained == HOLDABLE_RUNS
    return stored_trials(folder)


@pytest.fixture(scope="module")
def sabotage(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sabotage")
    return {worker: Sabotage(folder / worker) for worker in WORKERS}


@pytest.fixture(scope="module")
def hosts(defaults, sabotage, undisturbed):  # the last has compiled the kernels
    for program in ("ip", "nft", "nsenter"):
        if not shutil.which(program):
            missing(program)
    if postgres_programs() is None:
        missing("PostgreSQL")
    with Hosts() as hosts:
        services = {name: defaults.get(name, defaults["ray-worker"]) for name in NAMES}

        def up(host, **variables):
            command = services[host]["command"]
            if command[0] == "ray":  # whose processes would seek their address along a route out
                command = ["python", "-P", NODE_PROGRAM, *command[1:]]
                variables |= {
                    "NODE_ADDRESS": ADDRESSES[host],
                    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
                }
            assert services[host]["restart"] == "unless-stopped"
            process = hosts.start(host, [*RESTARTING, *command], services[host], **variables)
            hosts.await_health(host, process, services[host])

        database = services["postgres"]
        hosts.await_health("postgres", hosts.start_postgres(database), database)
        with ThreadPoolExecutor(1) as beside_ray:
            server = beside_ray.submit(up, "mlflow")
            up("ray-head")
            for worker in WORKERS:
                up(worker, **sabotage[worker].environment)
        server.result()
        for host in ("laptop", "worker-2"):
            write_grid(hosts.root / host / "home/sweep", HOLDABLE)
        yield hosts


def submit(hosts, name):
    command = ["sweep", "run", "grid.yaml", JOB, STORE, f"--set=name={name}", "--json"]
    return hosts.start("laptop", command, CLIENT)


def stored(hosts, name):
    printed = hosts.run("laptop", ["python", "-c", READ, name], CLIENT, PYTHONPATH=str(ROOT))
    return pickle.loads(bytes.fromhex(printed))


def runs_done(log):
    return max(map(int, re.findall(r"(\d+)/\d+ runs", log.read_text())), default=0)


def test_no_host_has_a_route_out_or_sees_anothers_folder(hosts):
    for host in NAMES:
        routes = hosts.shell(host, "ip route; ip -6 route").splitlines()
        assert {route.split()[0] for route in routes} - {"fe80::/64"} == {"192.0.2.0/24"}
        assert not set(hosts.shell(host, f"ls {hosts.root}").split()) & set(NAMES)


def test_five_percent_of_all_packets_are_lost(hosts, undisturbed):
    for host in NAMES:
        hosts.shell(host, LOSS)
    try:
        assert submit(hosts, "lossy").wait(300) == 0, hosts.log("laptop")
    finally:
        counts = {h: hosts.shell(h, "nft list ruleset; nft flush ruleset") for h in NAMES}
    assert "packets 0 " not in counts["ray-head"]
    assert stored(hosts, "lossy") == undisturbed


def test_hosts_fall_silent_and_all_but_one_worker_come_back(hosts, sabotage, undisturbed):
    """The faults overlap, as each takes long to wait out. That only makes them harder."""
    for each in sabotage.values():
        each.reset()
        each.hold()
    follower = submit(hosts, "cut")
    for each in sabotage.values():
        each.await_held(1, seconds=120)  # both workers are in the middle of a task
    job = re.findall(r"Submitted as (\S+)\.", hosts.log("laptop"))[-1]
    [job_log] = hosts.root.glob(f"ray-head/ray/session_2*/logs/job-driver-{job}.log")
    wait_until(lambda: runs_done(job_log) == HOLDABLE_RUNS // 2, 120)
    command = "sweep run grid.yaml --address=ray-head:6379"
    stranded = hosts.start("worker-2", command.split(), CLIENT)
    wait_until(lambda: re.search(r"\d+/\d+ runs", hosts.log("worker-2")), 120)

    for host in (*WORKERS, "laptop"):
        hosts.cut(host)
    for each in sabotage.values():
        each.release()
    time.sleep(30)
    hosts.cut("postgres")  # so the runs that the worker brings back can't be stored
    hosts.mend("worker-1")
    wait_until(lambda: runs_done(job_log) > HOLDABLE_RUNS // 2, 120, pause=0.5)
    wait_until(lambda: "kept until the store answers" in job_log.read_text(), 120, pause=0.5)
    assert follower.wait(60) == 1
    assert "The job may still be running" in hosts.log("laptop")
    hosts.mend("postgres")
    hosts.mend("laptop")

    status, log = hosts.run("laptop", ["python", "-c", AWAIT, job], CLIENT).split(maxsplit=1)
    assert status == "SUCCEEDED", log
    assert stored(hosts, "cut") == undisturbed
    assert stranded.wait(120) == 1
    assert "Ray is gone" in hosts.log("worker-2")
