"""Time what a notebook calls: a sweep on a warm Ray, and the frames of a large one."""

import statistics
import tempfile
import time
from contextlib import chdir

import numpy as np
import pandas as pd
from harness import EXAMPLES, print_header, print_row

import sweeps


def seconds(function, *arguments, **options):
    start = time.perf_counter()
    result = function(*arguments, **options)
    return time.perf_counter() - start, result


def sweep(table, name, alphas):
    grid = {"alpha": alphas, "seed": range(8), "hidden": 16, "epochs": 100}
    return sweeps.run({"name": name, "data": {"target": "progression"}, "grid": grid}, data=table)


def main():
    table, alphas = pd.read_csv(EXAMPLES / "diabetes.csv"), np.geomspace(1e-4, 0.1, 24)
    print_header("Call", "Seconds")
    calls = [seconds(sweep, table, "small", alphas[:count]) for count in range(4, 25, 4)]
    assert all(outcome.trained == 32 for _, outcome in calls)
    print_row("`run`, the first, 32 runs", f"{calls[0][0]:.2f}")
    print_row("`run`, the second, adding 32", f"{calls[1][0]:.2f}")
    print_row("`run`, median of four more", f"{statistics.median(t for t, _ in calls[2:]):.2f}")
    took, outcome = seconds(sweep, table, "large", np.geomspace(1e-4, 0.1, 1250))
    print_row("`run`, 10,000 runs", f"{took:.2f}")
    for name in ("settings", "runs", "curves"):
        took, frame = seconds(getattr(outcome, name))
        print_row(f"`{name}()` of those, {len(frame):,} rows", f"{took:.2f}")
    print_row("`predict()`, 442 rows", f"{seconds(outcome.predict, table)[0]:.2f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        main()
