"""Time whole commands in a scratch folder, with every call to the outside switched off."""

import os
import secrets
import subprocess
import sys
import time
from pathlib import Path

SWEEP = [sys.executable, "-m", "sweeps"]
EXAMPLES = Path(__file__).parents[1] / "examples"


def offline(home):
    """An environment in which a peer's Ray and MLflow stay on loopback."""
    # Without this file a Ray head asks the cloud's metadata service where it runs.
    Path(home, "ray_bootstrap_config.yaml").write_text("{}\n")
    return {
        "HOME": str(home),
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "RAY_AUTH_TOKEN": secrets.token_hex(16),
        "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_USAGE_STATS_REPORT_URL": "http://127.0.0.1:9/",
    }


def timed(command, folder, **variables):
    """Run a command, and return its seconds and its output."""
    unset = ("MLFLOW_TRACKING_URI", "RAY_ADDRESS", "OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
    unset += ("PYTHONDONTWRITEBYTECODE",)  # an installed copy has its bytecode
    env = {name: value for name, value in os.environ.items() if name not in unset} | variables
    os.sync()  # so that no command pays for the writes of the one before
    start = time.perf_counter()
    done = subprocess.run([*map(str, command)], cwd=folder, env=env, capture_output=True, text=True)
    seconds = time.perf_counter() - start
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stderr[-3000:]}")
    return seconds, done.stdout


def print_header(*cells):
    print_row(*cells)
    print("|" + "---|" * len(cells))


def print_row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
