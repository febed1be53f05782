"""Runs a whole sweep on a cluster through Ray's Jobs API, and follows it from here."""

import asyncio
import json
import logging
import os
import re
import secrets
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit
from zipfile import ZIP_DEFLATED, ZipFile

import aiohttp
import ray
from ray.exceptions import AuthenticationError
from ray.job_submission import JobDetails, JobSubmissionClient

from gdbase.errors import InputError, ServiceError
from sweeps.execution.ray import job
from sweeps.execution.ray.addresses import TOKEN_REMEDY, reach
from sweeps.execution.ray.internals import jobs_client
from sweeps.execution.ray.shipping import copy_code

MAX_UPLOAD_BYTES = 100 * 2**20  # Ray's limit, once zipped

_ANSWER_SECONDS = 4
_STOP_SECONDS = 30  # that a stopped job gets to store what it has finished
_PASSED_ON = ("MLFLOW_TRACKING_USERNAME", "MLFLOW_TRACKING_PASSWORD", "MLFLOW_TRACKING_TOKEN")
_RAY_LINE = re.compile(r"Running entrypoint for job |\S+ \S+\tINFO job_manager\.py")
_BROKEN = (OSError, RuntimeError, aiohttp.ClientError)  # requests' errors are OSErrors


def submit(
    address: str,
    grid_file: Path,
    files: Mapping[str, Path],
    arguments: Sequence[str],
    *,
    tracking_uri: str,
    detach: bool,
) -> int:
    """Have the cluster run `sweep run GRID *arguments`, and return its exit code.

    `files` holds the files that the grid names, by dotted key. They, the grid and this project's
    code are all that is shipped. The job's stdout and stderr become ours, and KeyboardInterrupt
    stops it. With `detach`, print the job's id and return 0 once it is submitted.
    """
    _check_store(tracking_uri)
    client = _connect(address)
    name = f"sweep-{re.sub(r'[^A-Za-z0-9]+', '-', grid_file.stem)[:40]}-{secrets.token_hex(4)}"
    variables = {key: os.environ[key] for key in _PASSED_ON if key in os.environ} | {
        "MLFLOW_TRACKING_URI": tracking_uri,
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "PYTHONUTF8": "1",
        "RAY_JOB_STOP_WAIT_TIME_S": str(_STOP_SECONDS),
    }
    with TemporaryDirectory(prefix="gdsweep-job-") as folder, _explained(address):
        runtime_env = {
            "working_dir": _bundle(Path(folder), grid_file, files, arguments),
            "py_modules": copy_code(Path(folder)),
            "env_vars": variables,
        }
        try:
            client.submit_job(
                entrypoint=f"python -m {job.__name__}", submission_id=name, runtime_env=runtime_env
            )
        except KeyboardInterrupt:
            with suppress(*_BROKEN):  # it may not have arrived
                client.stop_job(name)
            raise
    flags = f"--address {address} {name}"
    if detach:
        print(json.dumps({"job": name, "address": address}) if "--json" in arguments else name)
        _say(f"Submitted. Follow it with `ray job logs --follow {flags}`.")
        return 0
    _say(f"Submitted as {name}. Ctrl-C stops it.")
    try:
        return _exit_code(_follow(client, name))
    except _BROKEN:
        raise ServiceError(
            f"Lost touch with Ray at {address}. The job may still be running: "
            f"see `ray job status {flags}`."
        ) from None


def _check_store(uri: str) -> None:
    scheme = urlsplit(uri).scheme.partition("+")[0]
    if scheme in ("", "file", "sqlite"):
        raise InputError(
            "A job runs inside the cluster, which can't reach a store that is a file on this "
            "machine. Give --tracking-uri an MLflow server, by the address that the cluster knows "
            "it by, such as http://mlflow:5000."
        )


def _connect(address: str) -> JobSubmissionClient:
    reach(address)
    with _explained(address):
        try:
            client, theirs = jobs_client(address, _ANSWER_SECONDS)
        except AuthenticationError:
            raise
        except (*_BROKEN, KeyError, TypeError):
            raise ServiceError(
                f"What listens at {address} doesn't answer as Ray's Jobs API, whose port is 8265 "
                "unless changed."
            ) from None
    if theirs.split(".")[:2] != ray.__version__.split(".")[:2]:
        raise ServiceError(
            f"The cluster at {address} runs Ray {theirs}, and this version of gdsweep needs Ray "
            f"{ray.__version__}. Install this version of gdsweep on every node."
        )
    return client


@contextmanager
def _explained(address: str) -> Iterator[None]:
    """Say in our words what went wrong, and keep Ray's client from logging meanwhile."""
    logging.disable()  # its loggers set their own levels
    try:
        yield
    except AuthenticationError:
        raise ServiceError(f"Ray at {address} needs its own token. {TOKEN_REMEDY}") from None
    except _BROKEN as error:
        # Ray's own words aren't repeated: they may quote the job's variables.
        status = re.search(r"status code \d+", str(error))
        raise ServiceError(
            f"Ray at {address} didn't take the job ({status[0] if status else type(error).__name__}"
            "). See dashboard.log on its head."
        ) from None
    finally:
        logging.disable(logging.NOTSET)


def _bundle(
    folder: Path, grid_file: Path, files: Mapping[str, Path], arguments: Sequence[str]
) -> str:
    """Zip the job's working folder, and return the archive's path."""
    grid = f"grid/{grid_file.name}"
    copies = {key: f"{key}/{path.name}" for key, path in files.items()}
    settings = [f"--set={key}={json.dumps('../' + copy)}" for key, copy in copies.items()]
    archive = folder / "job.zip"
    with ZipFile(archive, "w", ZIP_DEFLATED, compresslevel=1, strict_timestamps=False) as bundle:
        bundle.writestr(job.ARGUMENTS_FILE, json.dumps(["run", grid, *arguments, *settings]))
        bundle.write(grid_file, grid)
        for key, path in files.items():
            with path.open("rb") as source, bundle.open(copies[key], "w") as copy:
                while chunk := source.read(2**20):
                    copy.write(chunk)
                    if archive.stat().st_size > MAX_UPLOAD_BYTES - 2**20:
                        raise InputError(
                            f"{path} is too large for a job: Ray takes "
                            f"{MAX_UPLOAD_BYTES // 2**20} MiB once zipped. Copy it and the grid "
                            "to a node, and run there with --address HOST:6379."
                        )
    return str(archive)


def _follow(client: JobSubmissionClient, name: str) -> JobDetails:
    """Relay the job's output until it ends. An interrupt stops it, and a second stops waiting."""
    relay = _Relay()
    try:
        with suppress(*_BROKEN):  # a proxy may drop the stream while the API still answers
            asyncio.run(relay.stream(client, name))
        return _await_end(client, name, relay)
    except KeyboardInterrupt:
        _say("Stopping the job.")
        client.stop_job(name)
        _await_end(client, name, relay)
        raise


def _await_end(client: JobSubmissionClient, name: str, relay: _Relay) -> JobDetails:
    while not (details := client.get_job_info(name)).status.is_terminal():
        time.sleep(0.2)
    relay.finish(client.get_job_logs(name))
    return details


def _exit_code(details: JobDetails) -> int:
    if details.driver_exit_code in (0, 1, 2):
        return details.driver_exit_code
    cause = (details.message or "").strip().partition("\n")[0][:200]
    raise ServiceError(
        f"The job {details.submission_id} ended as {details.status.value}. {cause} "
        "Run the command again to train what is missing."
    )


class _Relay:
    """Splits a job's log into our stdout and stderr, a whole line at a time."""

    def __init__(self) -> None:
        self._received = 0
        self._partial = ""

    async def stream(self, client: JobSubmissionClient, name: str) -> None:
        async for text in client.tail_job_logs(name):
            self._take(text)

    def finish(self, log: str) -> None:
        """Relay what the stream didn't bring of the whole log."""
        self._take(log[self._received :])
        if self._partial:
            self._take("\n")

    def _take(self, text: str) -> None:
        self._received += len(text)
        *lines, self._partial = (self._partial + text).split("\n")
        for line in lines:
            if line.startswith(job.RESULT_MARK):
                print(line.removeprefix(job.RESULT_MARK))
            elif not _RAY_LINE.match(line):
                _say(line)


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
