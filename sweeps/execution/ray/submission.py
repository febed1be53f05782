"""Runs a whole sweep on a cluster through Ray's Jobs API, and follows it from here."""

import configparser
import json
import logging
import os
import platform
import re
import secrets
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlsplit
from zipfile import ZIP_DEFLATED, ZipFile

import ray
from ray.exceptions import AuthenticationError
from ray.job_submission import JobDetails, JobSubmissionClient

from gdbase.errors import InputError, ServiceError
from gdbase.patience import within
from sweeps.execution.ray import job
from sweeps.execution.ray.addresses import TOKEN_REMEDY, reach
from sweeps.execution.ray.shipping import copy_code

MAX_UPLOAD_BYTES = 100 * 2**20  # Ray's limit, once zipped

_ANSWER_SECONDS = 10
_REQUEST_SECONDS = 30
_UPLOAD_SECONDS = 600
_LOG_BYTES_PER_SECOND = 100_000  # the API gives a log only whole
_STOP_SECONDS = 30  # that a stopped job gets to store what it has finished
# What says which store is meant and who is asking. Paths and hosts of this machine stay here.
_PASSED_ON = {
    "": re.compile("MLFLOW_(WORKSPACE|REGISTRY_URI)"),
    "http": re.compile("MLFLOW_TRACKING_(USERNAME|PASSWORD|TOKEN|INSECURE_TLS)"),
    "postgres": re.compile("PG(USER|PASSWORD|DATABASE|OPTIONS|SSLMODE|CHANNELBINDING)"),
}
_CREDENTIALS = "~/.mlflow/credentials"
_NOT_FOUND = 127  # a shell's exit code
_RAY_LINE = re.compile(r"Running entrypoint for job |\S+ \S+\tINFO job_manager\.py")
_BROKEN = (OSError, RuntimeError)  # requests' errors are OSErrors, and so is a timeout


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
    variables = {
        job.SETTINGS: json.dumps(_store_settings(tracking_uri)).encode().hex(),
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "PYTHONUTF8": "1",
        "RAY_JOB_STOP_WAIT_TIME_S": str(_STOP_SECONDS),
    }
    entrypoint = f"python -m {job.__name__} {ray.__version__} {platform.python_version()}"
    with TemporaryDirectory(prefix="gdsweep-job-") as folder, _explained(address):
        runtime_env = {
            "working_dir": _bundle(Path(folder), grid_file, files, arguments),
            "py_modules": copy_code(Path(folder)),
            "env_vars": variables,
        }
        try:
            start = partial(client.submit_job, entrypoint=entrypoint, submission_id=name)
            within(_UPLOAD_SECONDS, lambda: start(runtime_env=runtime_env))
        except KeyboardInterrupt:
            with suppress(*_BROKEN):  # it may not have arrived
                within(_ANSWER_SECONDS, lambda: client.stop_job(name))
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


def _store_settings(uri: str) -> dict[str, str]:
    """Return the variables with which a job opens the store as this process would."""
    saved = configparser.ConfigParser()
    saved.add_section("mlflow")
    try:
        saved.read(os.path.expanduser(_CREDENTIALS))
        settings = {key.upper(): value for key, value in saved.items("mlflow")}
    except configparser.Error, UnicodeError:  # whose words would quote the password
        raise InputError(
            f"{_CREDENTIALS}: can't be read. It takes `key = value` lines under [mlflow], with "
            "each % written as %%."
        ) from None
    settings |= {key: value for key, value in os.environ.items() if value}
    patterns = [pattern for scheme, pattern in _PASSED_ON.items() if uri.startswith(scheme)]
    wanted = [key for key in settings if any(pattern.fullmatch(key) for pattern in patterns)]
    return {key: settings[key] for key in wanted} | {"MLFLOW_TRACKING_URI": uri}


def _connect(address: str) -> JobSubmissionClient:
    reach(address)
    for name in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):  # these would beat the argument
        os.environ.pop(name, None)
    with _explained(address):
        try:
            return within(_ANSWER_SECONDS, lambda: JobSubmissionClient(address))
        except AuthenticationError:
            raise
        except (*_BROKEN, KeyError, TypeError):
            raise ServiceError(
                f"What listens at {address} doesn't answer as Ray's Jobs API, whose port is 8265 "
                "unless changed."
            ) from None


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
    relayed = 0

    def until_it_ends() -> JobDetails:
        nonlocal relayed
        while True:
            details = within(_REQUEST_SECONDS, lambda: client.get_job_info(name))
            log = within(_REQUEST_SECONDS, lambda: client.get_job_logs(name))
            for line in log.split("\n")[relayed:-1]:
                relayed += 1
                if line.startswith(job.RESULT_MARK):
                    print(line.removeprefix(job.RESULT_MARK))
                elif not _RAY_LINE.match(line):
                    _say(line)
            if details.status.is_terminal():
                return details
            time.sleep(0.3 + len(log) / _LOG_BYTES_PER_SECOND)

    try:
        return until_it_ends()
    except KeyboardInterrupt:
        _say("Stopping the job.")
        within(_REQUEST_SECONDS, lambda: client.stop_job(name))
        until_it_ends()
        raise


def _exit_code(details: JobDetails) -> int:
    if details.driver_exit_code in (0, 1, 2):
        return details.driver_exit_code
    if details.driver_exit_code == _NOT_FOUND:
        raise ServiceError(
            "The cluster's jobs find no `python` on their PATH. Start Ray on the head with its "
            "environment activated, or as PATH=/your/venv/bin:$PATH ray start."
        )
    cause = (details.message or "").strip().partition("\n")[0][:200]
    raise ServiceError(
        f"The job {details.submission_id} ended as {details.status.value}. {cause} "
        "Run the command again to train what is missing."
    )


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
