"""How many cores this process may use."""

import math
import os
from contextlib import suppress
from pathlib import Path


def local_cores() -> int:
    """Return the machine's cores, less what CPU affinity or a container's quota rules out."""
    cores = os.process_cpu_count() or 1
    with suppress(OSError, ValueError):  # no such file, or a quota of "max"
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        return min(cores, math.ceil(quota / period))
    return cores
