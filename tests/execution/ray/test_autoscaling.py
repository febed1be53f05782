"""Ray's own autoscaler, with nodes that are processes on loopback."""

import re
import signal

import pytest

from tests.execution.ray.clusters import Cluster, family, program, wait_until
from tests.execution.sabotage.sitecustomize import HELD
from tests.execution.support import Command, Sabotage, write_grid

# Four packs that look like minutes of work, and stop early.
LARGE = {"hidden": [[n, n] for n in range(128, 132)], "epochs": 10**6, "batch_size": HELD}
LARGE |= {"decay": 0.5, "patience": 2}

NODES = 3  # of one core each, where the sweep has only two tasks in flight at first
HEAD = "f" * 51 + "00000"  # the id that Ray's fake provider expects
MEMORY = {"object_store_memory": 100 * 2**20}
CONFIG = {
    "cluster_name": "fake",
    "max_workers": NODES,
    "upscaling_speed": 1000,  # as KubeRay has it
    "idle_timeout_minutes": 0.05,
    "provider": {
        "type": "external",  # Ray's wheel lacks the defaults of the type "fake_multinode"
        "module": "ray.autoscaler._private.fake_multi_node.node_provider.FakeMultiNodeProvider",
        "use_node_id_as_ip": True,
        "disable_node_updaters": True,
        "disable_launch_config_check": True,
        "launch_multiple": True,
        "head_node_id": HEAD,
    },
    "head_node_type": "ray.head.default",
    "available_node_types": {
        "ray.head.default": {"resources": {"CPU": 0}, "node_config": {}, "max_workers": 0},
        "worker": {"resources": {"CPU": 1} | MEMORY, "node_config": {}, "max_workers": NODES},
    },
    "cluster_synced_files": [],
    "setup_commands": [],
    "head_setup_commands": [],
    "worker_setup_commands": [],
}


@pytest.fixture(scope="module")
def sabotage(tmp_path_factory):
    return Sabotage(tmp_path_factory.mktemp("autoscaling") / "sabotage")


@pytest.fixture(scope="module")
def cluster(sabotage):
    environment = sabotage.environment | {
        "RAY_FAKE_CLUSTER": "1",
        "RAY_enable_autoscaler_v2": "1",
        "RAY_CLOUD_INSTANCE_ID": HEAD,
        "AUTOSCALER_UPDATE_INTERVAL_S": "1",
        "RAY_health_check_period_ms": "3000",  # Ray's own, for nodes that all start at once
        "RAY_health_check_initial_delay_ms": "5000",
    }
    with Cluster(head_cores=0, jobs_api=False, environment=environment, autoscaling=CONFIG) as it:
        yield it


def workers(cluster):
    return sum(program(p) == "raylet" for p in family(cluster.head)) - 1


def rounds(cluster):
    """Return how many nodes the autoscaler added each time."""
    [log] = cluster.folder.glob("*/session_latest/logs/monitor.log")
    return [int(count) for count in re.findall(r"Adding (\d+) node", log.read_text())]


@pytest.mark.parametrize("killed", [False, True])
def test_a_large_sweep_gets_every_node_in_one_round_and_gives_them_back(
    cluster, sabotage, tmp_path, killed
):
    before = len(rounds(cluster))
    assert workers(cluster) == 0
    sabotage.reset()
    sabotage.hold()
    grid, address = write_grid(tmp_path, LARGE), f"--address={cluster.address}"
    with Command(tmp_path, grid, address, environment=cluster.client_environment) as command:
        wait_until(lambda: workers(cluster) == NODES or command.process.poll(), 120, pause=0.5)
        if killed:
            command.process.kill()
            command.finish(-signal.SIGKILL)
        else:
            sabotage.await_held(NODES, seconds=120)
            sabotage.release()
            assert command.finish()["trained"] == 4
    wait_until(lambda: workers(cluster) == 0, 120, pause=0.5)
    assert rounds(cluster)[before:] == [NODES]
