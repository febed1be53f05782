"""The `sweep` command. Its modules import the rest of the product only once a command runs."""

import gc
import os
import signal
import sys
from io import TextIOWrapper
from types import FrameType

from gdbase.errors import InputError, ServiceError
from gdbase.wording import printable


def main() -> None:
    """Run a command, and turn errors and signals into messages and exit codes."""
    received: list[int] = []

    def interrupt(number: int, frame: FrameType | None) -> None:
        received.append(number)
        raise KeyboardInterrupt

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, interrupt)
    # A sweep makes millions of small objects and no cycles worth hunting for.
    gc.set_threshold(200_000, 50, 1000)
    # BLAS has nothing to do here, and its idle threads spin on the workers' cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):  # a name may not fit the locale, or any encoding
            stream.reconfigure(errors="backslashreplace")
    try:
        from sweeps.cli.commands import app

        app(prog_name="sweep")
    except (InputError, ServiceError, OSError, MemoryError) as error:
        from gdbase.credentials import redact

        print(f"Error: {printable(redact(str(error))) or 'out of memory'}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
    except (KeyboardInterrupt, SystemExit) as stop:
        # Typer reports every interruption as 130.
        if received and getattr(stop, "code", 130) == 130:
            sys.exit(128 + received[0])
        raise
