"""The entrypoint of a sweep that was submitted through Ray's Jobs API.

Ray keeps one log for a job, and shows its entrypoint to everybody. So the command's arguments
come from a file, and its stdout goes into the log last, marked, for the client to tell apart.
"""

import json
import os
import platform
import signal
import subprocess
import sys
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

ARGUMENTS_FILE = "arguments.json"
SETTINGS = "GDSWEEP_JOB_SETTINGS"  # variables as JSON in hex, as Ray would expand any $ in them
RESULT_MARK = "result> "

_DEPENDENCIES = ("mlflow", "numba", "pyarrow", "pydantic", "ray", "ruamel", "safetensors", "typer")


def main(clients_ray: str, clients_python: str) -> int:
    if missing := [name for name in _DEPENDENCIES if find_spec(name) is None]:
        print(
            f"The cluster's {sys.executable} lacks {', '.join(missing)}. Install this version of "
            "gdsweep on every node, and start Ray with that environment activated."
        )
        return 1
    ours, clients = (version("ray"), platform.python_version()), (clients_ray, clients_python)
    if any(a.split(".")[:2] != b.split(".")[:2] for a, b in zip(ours, clients, strict=True)):
        print(
            f"The cluster runs Ray {ours[0]} on Python {ours[1]}, and this command Ray "
            f"{clients_ray} on Python {clients_python}. Install this version of gdsweep on every "
            "node."
        )
        return 1
    arguments = json.loads(Path(ARGUMENTS_FILE).read_text(encoding="utf-8"))
    os.environ.update(json.loads(bytes.fromhex(os.environ.pop(SETTINGS))))
    signal.signal(signal.SIGTERM, lambda *_: None)  # Ray signals the sweep too, which ends cleanly
    sweep = subprocess.run([sys.executable, "-m", "sweeps", *arguments], stdout=subprocess.PIPE)
    for line in sweep.stdout.splitlines():
        sys.stdout.buffer.write(RESULT_MARK.encode() + line + b"\n")
    return sweep.returncode if sweep.returncode >= 0 else 1


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
