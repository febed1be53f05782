"""Time `sweep run` beside its peers, as whole commands on equal work, each into a new store."""

import argparse
import sqlite3
import statistics
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import peers
from harness import SWEEP, offline, print_header, print_row, timed

QUICK = {"ray_numpy": "Ray tasks, NumPy, log_batch", "jax_vmap": "JAX vmap, log_batch"}
SLOW = {"optuna_grid": ("Optuna, NumPy, log_batch", 128), "ray_tune": ("Ray Tune, callback", 8)}


def measure(command, runs, grid=None, **variables):
    """Time a command, and check that it stored every curve."""
    with tempfile.TemporaryDirectory() as folder:
        if grid:
            Path(folder, "grid.yaml").write_text(grid)
        seconds, _ = timed(command, folder, **(variables if grid else offline(folder)))
        with closing(sqlite3.connect(Path(folder, "mlflow.db"))) as store:
            query = "SELECT count(*) FROM metrics WHERE key IN ('loss', 'val_loss')"
            assert store.execute(query).fetchone()[0] >= runs * 2 * (peers.EPOCHS + 1)
    return seconds


def ours(runs, cache):
    low, high = peers.ALPHAS
    grid = f"""
        data: {{path: "{peers.TABLE}", target: progression, validation: 0.2}}
        grid:
          alpha: {{from: {low}, to: {high}, count: {runs // peers.SEEDS}, log: true}}
          seed: {{from: 0, to: {peers.SEEDS - 1}}}
          hidden: {peers.HIDDEN}
          epochs: {peers.EPOCHS}
          batch_size: {peers.BATCH}
    """
    return measure([*SWEEP, "run", "grid.yaml"], runs, grid, GDSWEEP_CACHE=cache)


def theirs(peer, runs):
    return measure([sys.executable, peers.__file__, peer, runs], runs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, nargs="+", default=[1024, 10240])
    parser.add_argument("--repeats", type=int, default=3, help="of ours; the median is shown")
    parser.add_argument("--no-peers", action="store_true")
    args = parser.parse_args()
    print_header("Runs", "Program", "Seconds", "ms a run", "Against gdsweep")
    with tempfile.TemporaryDirectory() as cache:
        first = ours(args.runs[0], cache)
        print_row(f"{args.runs[0]:,}", "gdsweep, first run on a machine", f"{first:.1f}", "", "")
        quick = [] if args.no_peers else [*QUICK]
        for runs in args.runs:
            own = statistics.median(ours(runs, cache) for _ in range(args.repeats))

            def show(name, count, seconds, own=own, runs=runs):
                ratio = f"{seconds / own:.1f}x" if count == runs else "(a sample)"
                print_row(
                    f"{count:,}", name, f"{seconds:.1f}", f"{seconds / count * 1e3:.1f}", ratio
                )

            show("gdsweep", runs, own)
            times = {}
            for peer in quick:
                times[peer] = theirs(peer, runs)
                show(QUICK[peer], runs, times[peer])
            quick = sorted(times, key=times.get)[:1]  # only the quickest goes on to larger sizes
        for peer, (name, sample) in {} if args.no_peers else SLOW.items():
            show(name, sample, theirs(peer, sample))


if __name__ == "__main__":
    main()
