"""Time `sweep run` beside its peers, as whole commands on equal work, each into a new store."""

import argparse
import json
import sqlite3
import statistics
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import peers
from harness import SWEEP, offline, print_header, print_row, timed

import gdengine

QUICK = {"ray_numpy": "Ray tasks, NumPy, log_batch", "jax_vmap": "JAX vmap, log_batch"}
SLOW = {"optuna_grid": ("Optuna, NumPy, log_batch", 128), "ray_tune": ("Ray Tune, callback", 8)}
TABLES = ("runs", "tags", "params", "latest_metrics", "metrics")


def measure(command, runs, grid=None, then=None, **variables):
    """Time a command, and check that it stored every curve. `then` is given the store's path.

    Return its seconds and its output.
    """
    with tempfile.TemporaryDirectory() as folder:
        if grid:
            Path(folder, "grid.yaml").write_text(grid)
        result = timed(command, folder, **(variables if grid else offline(folder)))
        with closing(sqlite3.connect(Path(folder, "mlflow.db"))) as store:
            query = "SELECT count(*) FROM metrics WHERE key IN ('loss', 'val_loss')"
            assert store.execute(query).fetchone()[0] >= runs * 2 * (peers.EPOCHS + 1)
        if then:
            then(Path(folder, "mlflow.db"))
    return result


def ours(runs, cache, checkout=None, then=None):
    """Time this checkout, or an earlier one, which is told to give each seed its own row order."""
    low, high = peers.ALPHAS
    block = {
        "alpha": {"from": low, "to": high, "count": runs // peers.SEEDS, "log": True},
        "seed": [*range(peers.SEEDS)],
        "hidden": peers.HIDDEN,
        "epochs": peers.EPOCHS,
        "batch_size": peers.BATCH,
    }
    blocks = [block | {"seed": seed, "shuffle_seed": seed} for seed in block["seed"]]
    data = {"path": str(peers.TABLE), "target": "progression", "validation": 0.2}
    grid = json.dumps({"data": data, "grid": blocks if checkout else block})
    sweep = [checkout.absolute() / ".venv/bin/sweep"] if checkout else SWEEP
    return measure([*sweep, "run", "grid.yaml"], runs, grid, then, GDSWEEP_CACHE=cache)[0]


def bare_inserts(store):
    """Time SQLite alone putting a store's rows into an empty one: no Python, files or training."""
    with closing(sqlite3.connect(store.with_name("bare.db"), isolation_level=None)) as bare:
        bare.executescript("PRAGMA page_size = 16384; PRAGMA cache_size = -65536")
        bare.execute("ATTACH ? AS full", [str(store)])
        schema = f"SELECT sql FROM full.sqlite_master WHERE sql NOT NULL AND tbl_name IN {TABLES}"
        for (statement,) in bare.execute(schema).fetchall():
            bare.execute(statement)
        start = time.perf_counter()
        bare.execute("BEGIN")
        for table in TABLES:  # without WHERE it would copy the indexes, and not build them
            bare.execute(f"INSERT OR FAIL INTO main.{table} SELECT * FROM full.{table} WHERE 1")
        bare.execute("COMMIT")
        return time.perf_counter() - start


def theirs(peer, runs):
    """Return a peer's seconds, and how many of them went on logging runs."""
    seconds, printed = measure([sys.executable, peers.__file__, peer, runs], runs)
    return seconds, float(printed.split()[-1])


def training_alone(runs):
    """Time the engine on one core, training the same networks and storing nothing."""
    x, y, *validation = peers.load()
    shape = {"hidden": (peers.HIDDEN,), "epochs": peers.EPOCHS, "batch_size": peers.BATCH}
    configs = [gdengine.Config(alpha=a, seed=seed, **shape) for a, seed in peers.points(runs)]
    gdengine.train(configs[:1024], x, y, validation=validation)  # loads the kernels
    start = time.perf_counter()
    gdengine.train(configs, x, y, validation=validation)
    return time.perf_counter() - start


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, nargs="+", default=[1024, 10240])
    parser.add_argument("--repeats", type=int, default=3, help="of ours; the median is shown")
    parser.add_argument("--no-peers", action="store_true")
    parser.add_argument("--before", type=Path, help="an earlier checkout, with its own .venv")
    args = parser.parse_args()
    print_header("Runs", "Program", "Seconds", "ms a run", "Against gdsweep", "Of that, logging")
    with tempfile.TemporaryDirectory() as cache, tempfile.TemporaryDirectory() as old_cache:
        first = ours(args.runs[0], cache)
        print_row(f"{args.runs[0]:,}", "gdsweep, first run on a machine", f"{first:.1f}", *[""] * 3)
        if args.before:
            ours(args.runs[0], old_cache, args.before)
        quick = [] if args.no_peers else [*QUICK]
        for runs in args.runs:
            now, before, bare = [], [], []
            for _ in range(args.repeats):  # in turn, so that both meet the same machine
                now.append(ours(runs, cache, then=lambda db, to=bare: to.append(bare_inserts(db))))
                if args.before:
                    before.append(ours(runs, old_cache, args.before))
            own = statistics.median(now)

            def show(name, count, seconds, logging=0, own=own, runs=runs):
                ratio = f"{seconds / own:.2f}x" if count == runs else "(a sample)"
                cells = f"{seconds:.2f}", f"{seconds / count * 1e3:.2f}", ratio
                print_row(f"{count:,}", name, *cells, f"{logging / seconds:.0%}" if logging else "")

            show("gdsweep", runs, own)
            if before:
                show("gdsweep, the earlier checkout", runs, statistics.median(before))
            show("Bare inserts of the same rows", runs, statistics.median(bare))
            show("Training alone, on one core", runs, training_alone(runs))
            times = {}
            for peer in quick:
                times[peer] = theirs(peer, runs)
                show(QUICK[peer], runs, *times[peer])
            quick = sorted(times, key=times.get)[:1]  # only the quickest goes on to larger sizes
        for peer, (name, sample) in {} if args.no_peers else SLOW.items():
            show(name, sample, *theirs(peer, sample))


if __name__ == "__main__":
    main()
