"""Every use of Ray's private API: the start of a private Ray, in processes that are its own.

A name is replaced only if that stops a call to the outside or saves 0.1 s. pyproject.toml bounds
Ray's version for this file's sake, and tests/execution/ray/test_local_ray.py checks the effects.
"""

import functools
import os
import runpy
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import ray
from ray._private import node, ray_constants, services, utils
from ray._private.resource_and_label_spec import ResourceAndLabelSpec
from ray.util import serialization_addons

_raylet: Any = ray._raylet  # its stubs lack most of it

_CONFIG = {
    "enable_metrics_collection": False,
    "enable_ray_event": False,
    "enable_timeline": False,
    "event_stats": False,
    "task_events_report_interval_ms": 0,
    "process_group_cleanup_enabled": False,  # workers stay in our process group
    "enable_pipe_based_agent_to_parent_health_check": True,
    "enable_worker_prestart": True,
    "worker_niceness": 0,  # or any busy program beside the sweep starves it
}
_IDLE = '/bin/sh -c "read _"'  # until the raylet closes its pipe
_AGENT_PORTS = (
    _raylet.DASHBOARD_AGENT_LISTEN_PORT_NAME,
    _raylet.METRICS_AGENT_PORT_NAME,
    _raylet.METRICS_EXPORT_PORT_NAME,
    _raylet.RUNTIME_ENV_AGENT_PORT_NAME,
)
_wait_for_port = functools.partial(_raylet.wait_for_persisted_port, poll_interval_ms=2)
_start_raylet = node.Node.start_raylet


def start_private_ray(cores: int, folder: Path) -> None:
    """Start a control store, a raylet and a worker for each core. If one of the first two ends,
    so does this process."""
    os.chdir(folder)  # Ray puts the working folder, where any numpy.py may lie, on workers' paths
    for owner, name, value in [
        # Each of these asks a cloud's metadata service. The first sends usage reports too.
        (node.Node, "start_api_server", _nothing),
        (ResourceAndLabelSpec, "_get_current_node_accelerator", lambda *_: (None, 0)),
        # Four Python processes that training has no use for.
        (node.Node, "start_monitor", _nothing),
        (node.Node, "start_log_monitor", _nothing),
        (services, "start_ray_process", _spawn),
        # Imports of a web server and of pyarrow.
        (utils, "get_dashboard_dependency_error", _nothing),
        (serialization_addons, "apply", _nothing),
        # Waits of 0.1 s, 0.1 s and 1 s, for things that take a tenth of that.
        (node, "wait_for_persisted_port", _wait_for_port),
        (node, "time", SimpleNamespace(**vars(time) | {"sleep": lambda s: time.sleep(s / 20)})),
        (node.Node, "start_raylet", _start_raylet_and_wait),
    ]:
        assert name in vars(owner), name
        setattr(owner, name, value)
    ray.init(
        "local",
        num_cpus=cores,
        include_dashboard=False,
        log_to_driver=False,
        _temp_dir=str(folder / "ray"),  # Ray opens this one to everybody
        _system_config=dict(_CONFIG),
        _skip_env_hook=True,
    )


def serve_as_worker() -> None:
    """Be a worker of the private Ray, with the raylet's flags in `sys.argv`."""
    sys.argv.remove("--language=PYTHON")
    serialization_addons.apply = _nothing
    runpy.run_module("ray._private.workers.default_worker", run_name="__main__")


def _start_raylet_and_wait(self: node.Node, *arguments: Any) -> None:
    _start_raylet(self, *arguments)
    while not self.get_gcs_client().get_all_node_info():
        time.sleep(0.003)


def _spawn(command: Sequence[str], kind: str, **_: Any) -> Any:
    if kind == ray_constants.PROCESS_TYPE_RAYLET:
        command = _lean_raylet(command)
    # A thread of ours couldn't watch over it: Ray holds the GIL while it waits for a port.
    process = subprocess.Popen(["/bin/sh", "-c", '"$@"; kill -s KILL $PPID', "sh", *command])
    return services.ProcessInfo(process, None, None, *[False] * 5)


def _lean_raylet(command: Sequence[str]) -> list[str]:
    """Return the raylet's command with idle stand-ins for its two Python agents."""
    flags = dict(flag.split("=", 1) for flag in command if "=" in flag)
    for name in _AGENT_PORTS:  # the raylet waits for these; -1 is a service that is off
        _raylet.persist_port(flags["--session_dir"], flags["--node_id"], name, -1)
    worker_flags = flags["--python_worker_command"].partition("default_worker.py")[2].lstrip('"')
    worker_start = subprocess.list2cmdline(
        [sys.executable, "-P", "-m", "sweeps.execution.ray.worker"]
    )
    return [  # of a repeated flag, the last counts
        *command,
        f"--dashboard_agent_command={_IDLE}",
        f"--runtime_env_agent_command={_IDLE}",
        f"--python_worker_command={worker_start}{worker_flags}",
    ]


def _nothing(*_: Any, **__: Any) -> None:
    return None
