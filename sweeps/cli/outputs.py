"""Write a command's output file whole or not at all."""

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
    try:
        folder = TemporaryDirectory(dir=path.parent, prefix=".sweep-")
    except OSError as error:
        raise InputError(f"Can't write {path}: {error.strerror}. Give -o another folder.") from None
    with folder:
        draft = Path(folder.name, path.name)
        yield draft
        draft.replace(path)
