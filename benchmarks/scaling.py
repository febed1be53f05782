"""How a sweep scales with workers and with runs, and what its driver costs.

    python benchmarks/scaling.py [--parts workers runs prune] [--epochs 8000] [--runs 10000 100000]

The largest store takes about 7 GB of temporary disk space.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from harness import EXAMPLES, SWEEP, print_header, print_row, timed

DATA = {"path": str(EXAMPLES / "diabetes.csv"), "target": "progression"}
TASK_SECONDS = 0.5  # what the driver aims for while much is left to train


def alphas(count):
    return {"from": 1e-4, "to": 1e-2, "count": count, "log": True}


def write_grid(folder, grid):
    Path(folder, "grid.yaml").write_text(json.dumps({"data": DATA, "grid": grid}))
    return [*SWEEP, "run", "grid.yaml", "--json"]


def sweep_seconds(grid, *flags):
    with TemporaryDirectory() as folder:
        return timed([*write_grid(folder, grid), *flags], folder)[0]


def compare_workers(epochs, workers):
    """Time sweeps that are mostly training. The mixed one has its costliest network last."""
    grids = {
        "256 of 10-32-1": [{"hidden": 32, "alpha": alphas(16), "seed": list(range(16))}],
        "193 from 10-1 to 10-192-192-1": [
            {"hidden": [[], [4], [32]], "alpha": alphas(8), "seed": list(range(7))},
            {"hidden": [[32, 32]], "alpha": alphas(8), "seed": [0, 1, 2]},
            {"hidden": [[192, 192]], "alpha": 1e-3},
        ],
    }
    print_header("Runs", "Epochs", "1 worker, s", f"{workers} workers, s", "Speed-up")
    for name, blocks in grids.items():
        sweep_seconds([block | {"epochs": 1} for block in blocks])  # compiles the kernels
        grid = [block | {"epochs": epochs} for block in blocks]
        one, many = (sweep_seconds(grid, f"--workers={count}") for count in (1, workers))
        print_row(name, f"{epochs:,}", f"{one:.1f}", f"{many:.1f}", f"{one / many:.2f}x")


def watch_driver(grid):
    """Run a sweep, and return its seconds, and the driver's CPU seconds and peak memory."""
    unset = ("MLFLOW_TRACKING_URI", "RAY_ADDRESS")
    environment = {name: value for name, value in os.environ.items() if name not in unset}
    with TemporaryDirectory() as folder, Path(folder, "log").open("w+") as log:
        command = write_grid(folder, grid)
        os.sync()
        start = time.perf_counter()
        driver = psutil.Popen(command, cwd=folder, env=environment, stdout=log, stderr=log)
        cpu = peak = 0
        while driver.poll() is None:
            with suppress(psutil.Error):
                cpu, peak = sum(driver.cpu_times()[:2]), max(peak, driver.memory_info().rss)
            time.sleep(0.02)
        seconds = time.perf_counter() - start
        if driver.returncode:
            log.seek(0)
            raise subprocess.SubprocessError(log.read()[-3000:])
        return seconds, cpu, peak


def compare_sizes(sizes):
    """Time sweeps of 10-16-1 for 100 epochs, and return the driver's CPU seconds per run."""
    sweep_seconds({"hidden": 16})
    print_header("Runs", "Seconds", "ms a run", "Driver's CPU, s", "Driver's peak memory, MB")
    cpu = {}
    for runs in sizes:
        grid = {"hidden": 16, "alpha": alphas(runs // 10), "seed": list(range(10))}
        seconds, cpu[runs], peak = watch_driver(grid)
        cells = f"{seconds:.1f}", f"{1e3 * seconds / runs:.2f}", f"{cpu[runs]:.1f}"
        print_row(f"{runs:,}", *cells, f"{peak / 1e6:.0f}")
    return (cpu[max(sizes)] - cpu[min(sizes)]) / (max(sizes) - min(sizes))


def prune(runs):
    """Measure a sweep's disk before and after pruning it to its best 10 settings."""

    def megabytes():
        return sum(512 * path.lstat().st_blocks for path in Path(folder).rglob("*")) / 1e6

    with TemporaryDirectory() as folder:
        grid = {"hidden": 16, "alpha": alphas(runs // 10), "seed": list(range(10))}
        timed(write_grid(folder, grid), folder)
        before = megabytes()
        seconds, _ = timed([*SWEEP, "prune", "grid.yaml", "--keep=10", "--yes"], folder)
        after = megabytes()
    print_header("Runs", "Before, MB", "After, MB", "Given back", "Seconds")
    cells = f"{before:.0f}", f"{after:.0f}", f"{1 - after / before:.0%}", f"{seconds:.1f}"
    print_row(f"{runs:,}", *cells)


def task_seconds(tasks):
    """Return the driver's CPU seconds for a task of one run that is not stored."""
    from gdengine import Config
    from sweeps.execution.executor import Executor
    from sweeps.execution.placement import Placement
    from sweeps.planning.trials import Trial
    from sweeps.table.dataset import load
    from sweeps.table.spec import DataSpec

    # No two share a pack, and each looks long enough for a task of its own but stops at once.
    configs = [
        Config(hidden=(1 + n // 64,), batch_size=1 + n % 64, epochs=10**6, tolerance=1e6)
        for n in range(tasks)
    ]
    trials = [Trial(str(index), config, 0) for index, config in enumerate(configs)]
    dataset = load(DataSpec(**DATA), EXAMPLES)
    with Executor(dataset, Placement(), initial_weights=None, curve_points=100) as executor:
        list(executor.run(trials[:10]))
        start = time.process_time()
        if sum(len(update.trained) for update in executor.run(trials)) != tasks:
            sys.exit("Some tasks failed.")
        return (time.process_time() - start) / tasks


def print_driver_limit(per_task, per_run):
    print(f"The driver spends {1e3 * per_task:.2f} ms a task and {1e3 * per_run:.2f} ms a run.\n")
    print_header("One core trains a run in", "Cores that one driver keeps busy")
    for label, seconds in {"1 ms": 1e-3, "10 ms": 1e-2, "0.1 s": 0.1, "1 s": 1}.items():
        print_row(label, f"{1 / (per_run / seconds + per_task / TASK_SECONDS):,.0f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parts = ["workers", "runs", "prune"]
    parser.add_argument("--parts", nargs="+", choices=parts, default=parts)
    parser.add_argument("--workers", type=int, default=2, help="to compare with one")
    parser.add_argument("--epochs", type=int, default=8000, help="of the workers part")
    parser.add_argument("--runs", type=int, nargs=2, default=[10_000, 100_000])
    parser.add_argument("--tasks", type=int, default=2000, help="to time the cost of one")
    options = parser.parse_args()
    if "workers" in options.parts:
        compare_workers(options.epochs, options.workers)
        print()
    if "runs" in options.parts:
        per_run = compare_sizes(options.runs)
        print()
        print_driver_limit(task_seconds(options.tasks), per_run)
    if "prune" in options.parts:
        print()
        prune(options.runs[0])


if __name__ == "__main__":
    main()
