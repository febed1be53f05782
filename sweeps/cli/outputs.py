"""Write a command's output file whole or not at all."""

import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from gdbase.errors import InputError


@contextmanager
def replacing(path: Path, inputs: Iterable[Path]) -> Iterator[Path]:
    """Yield a draft with `path`'s name, which replaces `path` if the block succeeds."""
    if path.exists() and any(other.exists() and path.samefile(other) for other in inputs):
        raise InputError(f"{path} is an input of this command. Give -o another file.")
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file. Give -o a file name.")
    if owner := _owner(path):
        raise InputError(f"{path} is {owner}, which -o must not touch. Give -o another file.")
    try:
        folder = TemporaryDirectory(dir=path.parent, prefix=".sweep-")
    except OSError as error:
        raise InputError(f"Can't write {path}: {error.strerror}. Give -o another folder.") from None
    with folder:
        draft = Path(folder.name, path.name)
        yield draft
        draft.replace(path)


def _owner(path: Path) -> str | None:
    """Tell what stored thing a path belongs to, whichever store this command was given."""
    path = path.resolve()
    database = path.with_name(re.sub("(?<=.)-(wal|shm|journal)$", "", path.name))
    if any(
        folder.suffix == ".history" and (folder / "history.db").exists() for folder in path.parents
    ):
        return "part of a job history"
    if _is_sqlite(path) or _is_sqlite(database):
        return "part of a SQLite database, such as a store"
    if re.search("/(m-)?[0-9a-f]{32}/artifacts/", path.as_posix()):
        return "among the files of a stored run"
    return None


def _is_sqlite(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(16) == b"SQLite format 3\0"
