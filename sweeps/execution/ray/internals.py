"""Every use of Ray's private API: a quick, quiet and self-contained `ray.init`.

pyproject.toml bounds Ray's version for this file's sake. Each name that is replaced must exist,
and tests/execution/ray/test_local_ray.py checks the effect of each replacement.
"""

import functools
import logging
import os
import runpy
import secrets
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import ray
from ray._common.usage import usage_lib
from ray._private import node, ray_constants, services, utils, worker
from ray._private.authentication.authentication_token_setup import ensure_token_if_auth_enabled
from ray._private.resource_and_label_spec import ResourceAndLabelSpec
from ray.job_config import JobConfig
from ray.util import serialization_addons

from gdengine.cache import cache_folder
from sweeps.execution.ray.process_group import ProcessGroup

_raylet: Any = ray._raylet  # its stubs lack most of it

_LOCAL_ENVIRONMENT = {
    "RAY_AUTH_MODE": "token",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this means "listen on loopback"
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
}
_CLUSTER_ENVIRONMENT = {
    "RAY_gcs_rpc_server_connect_timeout_s": "1",
    "RAY_py_gcs_connect_timeout_s": "2",
    "RAY_nums_py_gcs_reconnect_retry": "1",
}
_LOCAL_CONFIG = {
    "enable_metrics_collection": False,
    "enable_ray_event": False,
    "enable_timeline": False,
    "event_stats": False,
    "task_events_report_interval_ms": 0,
    "process_group_cleanup_enabled": False,  # workers stay in our process group
    "enable_pipe_based_agent_to_parent_health_check": True,
    "enable_worker_prestart": True,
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
_START_SECONDS = 30
_REQUEST_SECONDS = 120


@contextmanager
def local_ray(cores: int) -> Iterator[ProcessGroup]:
    """Run a private Ray on loopback: a control store, a raylet, and a worker for each core.

    The API server never starts. It is the process that asks cloud metadata services where it
    runs, and that sends usage reports.
    """
    with ExitStack() as session:
        session.enter_context(_session())
        group = ProcessGroup()
        session.callback(group.close)
        session.callback(_shut_down)
        environment = _LOCAL_ENVIRONMENT | {
            "RAY_AUTH_TOKEN": secrets.token_hex(32),
            # If the cache is a temporary one, workers share it and leave none of their own.
            "GDSWEEP_CACHE": str(cache_folder("kernels").parent),
            "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
        }
        with ExitStack() as start:
            start.enter_context(_starting(environment))
            for owner, name, value in [
                (ray_constants, "ENABLE_RAY_CLUSTER", False),
                (node.Node, "start_api_server", _nothing),
                (node.Node, "start_monitor", _nothing),
                (node.Node, "start_log_monitor", _nothing),
                (node.Node, "start_reaper_process", _nothing),
                (services, "start_ray_process", functools.partial(_spawn, group)),
                # Looking for a TPU can reach a metadata service too.
                (ResourceAndLabelSpec, "_get_current_node_accelerator", lambda *_: (None, 0)),
                # This imports a web server to choose one flag of an agent that we don't start.
                (utils, "get_dashboard_dependency_error", _nothing),
                # Two waits of 0.1 s, for things that take a tenth of that.
                (node, "wait_for_persisted_port", _wait_for_port),
                (node, "time", SimpleNamespace(**vars(time) | {"sleep": _short_sleep})),
                (node.Node, "start_raylet", _start_raylet_and_wait),
            ]:
                start.enter_context(_replaced(owner, name, value))
            ray.init(
                "local",
                num_cpus=cores,
                include_dashboard=False,
                log_to_driver=False,
                logging_level=logging.CRITICAL,
                # Keeps the working folder, where any numpy.py may lie, off the workers' path.
                job_config=JobConfig(_client_job=True),
                _node_ip_address=services.get_node_ip_address(),
                _temp_dir=str(group.folder / "ray"),  # Ray opens this one to everybody
                _system_config=dict(_LOCAL_CONFIG),
                _skip_env_hook=True,  # under `uv run` it would upload the working folder
            )
        yield group


def serve_as_worker() -> None:
    """Be a worker of `local_ray`, with the raylet's flags in `sys.argv`."""
    sys.argv.remove("--language=PYTHON")
    with _replaced(serialization_addons, "apply", _nothing):
        runpy.run_module("ray._private.workers.default_worker", run_name="__main__")


def cluster_versions(address: str) -> tuple[str, str]:
    """Return the versions of Ray and Python at a cluster's head, or raise within seconds."""
    with _session(), _starting(_CLUSTER_ENVIRONMENT), _stderr_discarded():
        ensure_token_if_auth_enabled(create_token_if_missing=False)  # or the client aborts
        metadata = usage_lib.get_cluster_metadata(_raylet.GcsClient(address=address))
    if metadata is None:
        raise ray.exceptions.RayError("the head is still starting")
    return metadata["ray_version"], metadata["python_version"]


def nearby_cluster() -> str | None:
    """Return the address that Ray means by `auto`: a cluster with a node on this machine."""
    with _session(), _starting({"RAY_ADDRESS": "auto"}), suppress(ConnectionError):
        return services.get_ray_address_from_environment("auto", None)
    return None


@contextmanager
def cluster_ray(address: str, runtime_env: Mapping[str, Any], *, loopback: bool) -> Iterator[None]:
    """Join a cluster as a driver. Raises ConnectionError if no node runs on this machine."""
    find_node = functools.partial(services.get_node_to_connect_for_driver, timeout_seconds=2)
    with ExitStack() as session:
        session.enter_context(_session())
        session.callback(ray.shutdown)
        with (
            _starting({}),
            _replaced(services, "get_node_to_connect_for_driver", find_node),
            # Otherwise Ray swaps a loopback address for this machine's address on the network.
            _replaced(ray_constants, "ENABLE_RAY_CLUSTER", not loopback),
        ):
            ray.init(
                address,
                runtime_env=dict(runtime_env),
                log_to_driver=False,
                logging_level=logging.CRITICAL,
                _skip_env_hook=True,
            )
        yield


def jobs_client(address: str, answer_seconds: float) -> tuple[Any, str]:
    """Return a `JobSubmissionClient` whose requests time out, and the cluster's version of Ray."""
    from ray.job_submission import JobSubmissionClient

    class Client(JobSubmissionClient):
        def _do_request(self, method: str, endpoint: str, **options: Any) -> Any:
            seconds = answer_seconds if endpoint == "/api/version" else _REQUEST_SECONDS
            return super()._do_request(method, endpoint, timeout=seconds, **options)

    with _starting({"RAY_API_SERVER_ADDRESS": address}):  # or Ray's variables beat the argument
        client = Client(address)
    return client, str(client._server_ray_version)


def _short_sleep(seconds: float) -> None:
    time.sleep(seconds / 20)


def _start_raylet_and_wait(self: node.Node, *arguments: Any) -> None:
    """Return as soon as the raylet is known. Ray would look for it once a second."""
    _start_raylet(self, *arguments)
    [raylet] = self.all_processes[ray_constants.PROCESS_TYPE_RAYLET]
    deadline = time.monotonic() + _START_SECONDS
    while not self.get_gcs_client().get_all_node_info(timeout=_START_SECONDS):
        if raylet.process.poll() is not None or time.monotonic() > deadline:
            log = Path(self.get_logs_dir_path(), "raylet.err").read_text(errors="replace")
            raise RuntimeError(log.strip()[:300] or "its raylet ended without a word")
        time.sleep(0.003)


def _shut_down() -> None:
    with _replaced(node.Node, "kill_all_processes", _nothing):
        ray.shutdown()


def _spawn(group: ProcessGroup, command: Sequence[str], kind: str, **_: Any) -> Any:
    if kind == ray_constants.PROCESS_TYPE_RAYLET:
        command = _lean_raylet(command)
    return services.ProcessInfo(group.spawn(command), None, None, *[False] * 5)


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


@contextmanager
def _session() -> Iterator[None]:
    """Keep Ray quiet and light while it runs, and leave it as it was found."""
    logger = logging.getLogger("ray")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        with (
            _replaced(worker, "print_to_stdstream", _nothing),  # notices, which go to stdout
            # This imports pyarrow and starlette, to pickle things that we never send.
            _replaced(serialization_addons, "apply", _nothing),
        ):
            yield
    finally:
        logger.setLevel(level)
        _reload_settings()


@contextmanager
def _starting(environment: Mapping[str, str]) -> Iterator[None]:
    """Give Ray these variables, and keep it from changing the caller's process for good."""
    environment = {"RAY_USAGE_STATS_ENABLED": "0", **environment}
    # Only these are put back, as another thread may set others meanwhile.
    before = {name: os.environ.get(name) for name in [*environment, "PYTHONBREAKPOINT"]}
    os.environ.update(environment)
    try:
        _reload_settings()
        with (
            _replaced(utils, "set_sigterm_handler", _nothing),
            # Its handler in C++ would answer SIGTERM with a stack trace.
            _replaced(ray_constants, "RAY_DISABLE_FAILURE_SIGNAL_HANDLER", True),
            # The command line, which the cluster would show to everybody, may hold a password.
            _replaced(utils, "get_entrypoint_name", lambda: "sweep run"),
        ):
            yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


@contextmanager
def _stderr_discarded() -> Iterator[None]:
    """Drop what Ray's C++ logs before it has a log file."""
    stderr = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)


def _reload_settings() -> None:
    """Have Ray read its settings and token from the environment again."""
    ray._config.initialize("")
    _raylet.AuthenticationTokenLoader.instance().reset_cache()


@contextmanager
def _replaced(owner: object, name: str, value: object) -> Iterator[None]:
    original = vars(owner)[name]
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, original)


def _nothing(*_: Any, **__: Any) -> None:
    return None
