"""The kinds of failure that commands report without a traceback."""


class InputError(Exception):
    """Bad input (exit code 2). The message names the file, place, cause and remedy.

    Code that doesn't know the file gives `key`, the path of the offending YAML key, such as
    `("data", "target")`. `Document.locating` then adds the file and line.
    """

    def __init__(self, message: str, *, key: tuple[str | int, ...] | None = None) -> None:
        super().__init__(message)
        self.key = key


class DamagedError(InputError):
    """A stored file is missing, or is not what was written. It must never be used."""


class ServiceError(Exception):
    """Ray, MLflow, a database or the disk failed (exit code 1). Never holds a credential."""
