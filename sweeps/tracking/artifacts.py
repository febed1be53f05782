"""A run's files, at the location that MLflow records for it."""

import ctypes
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from urllib.parse import unquote_to_bytes, urlsplit

from gdbase.credentials import redact
from gdbase.errors import ServiceError
from sweeps.tracking.background import side_by_side
from sweeps.tracking.mlflow_client import artifact_repository, reporting

PROXIED = "mlflow-artifacts:/"  # a location inside the folder that an MLflow server serves
_UPLOADS_AT_ONCE = 16

Files = Mapping[str, bytes]


def local_folder(location: str) -> Path | None:
    """Return the folder that a location names, or None for remote storage such as S3."""
    if location.startswith("file:"):
        return Path(os.fsdecode(unquote_to_bytes(urlsplit(location).path)))
    return None if urlsplit(location).scheme else Path(location)


def location_of(folder: Path) -> str:
    """Name a folder so that MLflow, which reads locations as URIs, finds the same one."""
    plain = str(folder).isprintable() and set("%?#;").isdisjoint(str(folder))
    return str(folder) if plain else folder.as_uri()


def write_files(folder: str, files: Files) -> None:
    """Create `folder` and write the files under it, in as few system calls as can be."""
    os.mkdir(folder)
    made = {""}
    for path, content in files.items():
        _make_folder(folder, path.rpartition("/")[0], made)
        file = os.open(f"{folder}/{path}", os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666)
        try:
            while content:
                content = content[os.write(file, content) :]
        finally:
            os.close(file)


def _make_folder(root: str, folder: str, made: set[str]) -> None:
    if folder not in made:
        _make_folder(root, folder.rpartition("/")[0], made)
        os.mkdir(f"{root}/{folder}")
        made.add(folder)


def sync(folder: str) -> None:
    """Wait until the disk has all that was written to the folder's file system."""
    if sys.platform != "linux":
        return os.sync()
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    finally:
        os.close(descriptor)


def upload(location: str, files: Files, tracking_uri: str | None = None) -> None:
    """Store files at any location that MLflow can write."""
    with tempfile.TemporaryDirectory() as scratch:
        write_files(f"{scratch}/files", files)
        artifact_repository(location, tracking_uri).log_artifacts(f"{scratch}/files")
    if folder := local_folder(location):
        sync(str(folder))


def download(location: str, path: str, tracking_uri: str | None = None) -> bytes:
    """Return a file from any location that MLflow can read: empty if it isn't there."""
    if folder := local_folder(location):
        try:
            return (folder / path).read_bytes()
        except FileNotFoundError, IsADirectoryError, NotADirectoryError:
            return b""
        except OSError as error:
            raise ServiceError(f"Can't read {folder / path}: {error.strerror}.") from error
    with reporting(location), tempfile.TemporaryDirectory() as scratch:
        repository = artifact_repository(location, tracking_uri)
        siblings = repository.list_artifacts(path.rpartition("/")[0] or None)
        if not any(file.path == path and not file.is_dir for file in siblings):
            return b""
        return Path(repository.download_artifacts(path, scratch)).read_bytes()


class ExperimentFiles:
    """The folder, local or remote, that holds `<run id>/artifacts/` for an experiment's runs."""

    def __init__(self, location: str, tracking_uri: str | None = None) -> None:
        self._location = location.rstrip("/")
        self._tracking_uri = tracking_uri
        self._folder = local_folder(self._location)
        self.is_remote = self._folder is None

    def probe(self) -> None:
        """Prove that a file can be written."""
        name = f"probe-{secrets.token_hex(8)}"
        try:
            self.write({name: {"probe": b"gdsweep"}}, durably=False)
        finally:
            self.discard([name])

    def write(self, files_by_run: Mapping[str, Files], *, durably: bool = True) -> None:
        """Write the files and, unless told otherwise, see that they outlast a power cut."""
        try:
            if self._folder:
                self._write_locally(str(self._folder), files_by_run)
                if durably and any(files_by_run.values()):
                    sync(str(self._folder))
            else:
                with reporting(self._location):
                    side_by_side(self._upload, files_by_run.items(), _UPLOADS_AT_ONCE)
        except OSError as error:
            raise ServiceError(
                f"Can't write artifacts in {redact(self._location)}: {error.strerror}. Check the "
                "folder's permissions and free space."
            ) from error

    def discard(self, run_ids: list[str]) -> None:
        """Remove, as far as possible, the files of runs that were never recorded."""
        if self._folder:
            for run_id in run_ids:
                shutil.rmtree(self._folder / run_id, ignore_errors=True)
            return
        with suppress(ServiceError), reporting(self._location):
            for run_id in run_ids:
                artifact_repository(self._location, self._tracking_uri).delete_artifacts(run_id)

    def _write_locally(self, folder: str, files_by_run: Mapping[str, Files]) -> None:
        os.makedirs(folder, exist_ok=True)
        for run_id, files in files_by_run.items():
            if files:
                os.mkdir(f"{folder}/{run_id}")
                write_files(f"{folder}/{run_id}/artifacts", files)

    def _upload(self, run: tuple[str, Files]) -> None:
        run_id, files = run
        upload(f"{self._location}/{run_id}/artifacts", files, self._tracking_uri)
