"""Time gdengine beside JAX, PyTorch and scikit-learn on one core, and print Markdown tables.

    python benchmarks/engine.py                # standard networks, all peers
    python benchmarks/engine.py lanes          # thin grids against a wide one; needs no peer
    python benchmarks/engine.py cliffs         # awkward cases, against JAX
    python benchmarks/engine.py random --count 20

Needs jax, optax, torch and scikit-learn. Times are CPU time, without compiling; gdengine's is the
whole of `train`, with its checks, initial weights and results.
"""

from engine_peers import Workload, seconds, with_gdengine, with_jax, with_sklearn, with_torch

# isort: split
import argparse
import math
from dataclasses import replace
from functools import partial

import numpy as np
from harness import print_header, print_row

import gdengine
from gdengine.kernels import target

STANDARD = [
    Workload((2, 2, 1), rows=4, batch=1, runs=1024, epochs=1000),
    Workload((10, 16, 1), rows=442, batch=1, runs=256, epochs=20),
    Workload((10, 16, 1), rows=442, batch=32, runs=256, epochs=100),
    Workload((10, 32, 16, 1), rows=442, batch=32, runs=256, epochs=20, optimizer="adam"),
    Workload((64, 64, 10), rows=1797, batch=32, runs=64, epochs=10, output="softmax"),
    Workload((784, 256, 10), rows=4096, batch=128, runs=16, epochs=2, output="softmax"),
    Workload((300, 64, 1), rows=2000, batch=32, runs=16, epochs=20, labels=29),
    Workload((300, 64, 1), rows=2000, batch=32, runs=16, epochs=20, labels=29, optimizer="adam"),
]
LANES = [
    Workload((10, 16, 1), rows=353, batch=32, runs=256, epochs=400, alpha=0.1),
    Workload((10, 32, 16, 1), 353, 32, runs=256, epochs=100, activation="relu", optimizer="adam"),
    Workload((30, 64, 64, 1), 1600, 64, runs=32, epochs=40, activation="relu", optimizer="adam"),
]
CLIFFS = [
    Workload((13, 17, 3), rows=442, batch=33, runs=37, epochs=50),
    Workload((67, 65, 11), rows=1000, batch=9, runs=9, epochs=10, output="softmax"),
    Workload((2, 2, 1), rows=4, batch=1, runs=1, epochs=20_000),
    Workload((10, 16, 1), rows=442, batch=1, runs=1, epochs=100),
    Workload((10, 16, 1), rows=442, batch=32, runs=1, epochs=500),
    Workload((64, 64, 10), rows=1797, batch=32, runs=1, epochs=50, output="softmax"),
    Workload((784, 256, 10), rows=512, batch=1, runs=1, epochs=2, output="softmax"),
    Workload((10, *[8] * 12, 1), rows=442, batch=32, runs=32, epochs=20, activation="tanh"),
    Workload((10, 1), rows=442, batch=32, runs=256, epochs=100),
    Workload((1000, 1), rows=2000, batch=32, runs=32, epochs=5, alpha=1e-3),
    Workload((10, 16, 1), rows=1_000_000, batch=1_000_000, runs=8, epochs=2),
    Workload((10, 16, 1), rows=100_000, batch=32, runs=16, epochs=2),
    Workload((10, 16, 1), rows=442, batch=32, runs=256, epochs=100, shuffle=False),
    Workload((10, 16, 1), rows=442, batch=32, runs=64, epochs=50, dtype="float64"),
    Workload((64, 64, 10), 1797, 32, runs=8, epochs=10, output="softmax", dtype="float64"),
]


def random_workload(rng: np.random.Generator) -> Workload:
    def size(low: int, high: int) -> int:
        return round(math.exp(rng.uniform(math.log(low), math.log(high))))

    outputs, rows = size(1, 12), size(100, 5000)
    work = Workload(
        (size(2, 300), *(size(2, 300) for _ in range(rng.integers(4))), outputs),
        rows,
        batch=min(size(1, 500), rows),
        runs=size(1, 100),
        epochs=1,
        activation=str(rng.choice(["sigmoid", "tanh", "relu"])),
        output=str(rng.choice(["linear", "softmax"])) if outputs > 1 else "linear",
        optimizer=str(rng.choice(["sgd", "momentum", "adam"])),
        shuffle=bool(rng.integers(4)),
        dtype=str(rng.choice(["float32", "float64"], p=[0.8, 0.2])),
        alpha=1e-4,
    )
    return replace(work, epochs=min(200, math.ceil(1e9 / work.flops)))


def peak_gflops() -> float:
    """Measure the core's float32 matrix-multiply rate with NumPy's BLAS."""
    square = np.ones((1536, 1536), np.float32)
    return 2 * len(square) ** 3 / seconds(lambda: (square @ square)[0, 0], repeats=5)[0] / 1e9


def compare(works: list[Workload], repeats: int, all_peers: bool) -> None:
    columns = ["Network", "Rows", "Batch", "Runs", "Epochs", "gdengine", "GFLOP/s"]
    columns += ["JAX `vmap`", "JAX `lax.map`", "Against the better"]
    columns += ["PyTorch `bmm`", "scikit-learn"] if all_peers else []
    print_header(*columns)
    for work in works:
        ours, loss = seconds(with_gdengine(work), repeats)
        jax = [seconds(with_jax(work, how), repeats) for how in ("vmap", "map")]
        # The two sides draw different orders, so shuffled runs agree only on average.
        slack = 0.01 if not work.shuffle else 0.1 if work.runs >= 16 else math.inf
        if not all(math.isclose(loss, it, rel_tol=slack) for _, it in jax):
            raise SystemExit(f"{work}: gdengine reached loss {loss}, and JAX {jax[0][1]}.")
        cells = [str(work), *(f"{n:,}" for n in (work.rows, work.batch, work.runs, work.epochs))]
        cells += [milliseconds(ours), f"{work.flops / ours / 1e9:.0f}"]
        cells += [*(milliseconds(time) for time, _ in jax), f"**{min(jax)[0] / ours:.1f}x**"]
        if all_peers:
            sample = replace(work, epochs=max(1, work.epochs // 10))
            for peer, part in [(with_torch, sample), (with_sklearn, replace(sample, runs=2))]:
                cells.append(milliseconds(seconds(peer(part), 1)[0] * work.flops / part.flops))
        print_row(*cells)
    print(f"\nMatrix-multiply peak of this core, float32: {peak_gflops():.0f} GFLOP/s.")
    print(
        f"gdengine ran on {target.host().cpu}, with {8 * target.host().vector_bytes}-bit vectors."
    )
    if all_peers:
        print("PyTorch is scaled up from a tenth of the epochs; scikit-learn from two such runs.")


def thin_grids(works: list[Workload], repeats: int) -> None:
    """Time an epoch of a run in a wide grid, in many seeds of a setting, and in a few folds."""
    print_header(
        "Network", "Wide grid, 8 seeds", "1 setting, 128 seeds", "3 settings, 5 folds, patience"
    )
    for work in works:
        x, y, held_x, held_y = work.data()
        x, y = np.vstack([x, held_x]), np.vstack([y, held_y])
        y += np.random.default_rng(1).normal(size=y.shape)  # noise, so that patience runs out
        held = [np.arange(len(x)) % 5 == fold for fold in range(5)]
        data = [x[~rows] for rows in held], [y[~rows] for rows in held]
        validation = [(x[rows], y[rows]) for rows in held]
        wide = [replace(config, seed=config.seed % 8) for config in work.configs()]
        settings = [wide[index] for index in (0, len(wide) // 2, -1)]
        grids = [
            [(config, 0) for config in wide],
            [(replace(wide[0], seed=seed), 0) for seed in range(128)],
            [(replace(each, patience=20), fold) for each in settings for fold in range(5)],
        ]
        costs = []
        for grid in grids:
            configs, folds = zip(*grid, strict=True)
            train = partial(gdengine.train, configs, *data, validation=validation, folds=folds)
            time, epochs = seconds(lambda train=train: sum(r.epochs_run for r in train()), repeats)
            costs.append(1e6 * time / epochs)
        print_row(work, *(f"{cost:,.1f} µs ({cost / costs[0]:.2f}x)" for cost in costs))


def unhealthy_lanes(repeats: int) -> None:
    """Time a pack in which half the runs diverge, or shrink through the denormal numbers."""
    work = Workload((10, 16, 1), rows=442, batch=32, runs=8, epochs=500)
    x, y, _, _ = work.data()
    print()
    print_header("Half the pack", "gdengine")
    changes = {"healthy": {}, "diverged": {"alpha": 1e30}, "denormal": {"weight_decay": 50.0}}
    for name, change in changes.items():
        configs = [replace(each, **change) if each.seed % 2 else each for each in work.configs()]
        time, _ = seconds(lambda configs=configs: len(gdengine.train(configs, x, 0 * y)), repeats)
        print_row(name, milliseconds(time))


def milliseconds(time: float) -> str:
    return f"{time * 1000:,.{1 if time < 0.1 else 0}f} ms"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("table", nargs="?", choices=["standard", "lanes", "cliffs", "random"])
    parser.add_argument("--only", type=int, nargs="+", help="rows of the table, from 0")
    parser.add_argument("--count", type=int, default=20, help="random shapes")
    parser.add_argument("--seed", type=int, default=0, help="draws the random shapes")
    parser.add_argument("--repeats", type=int, default=2, help="timed calls; the best counts")
    parser.add_argument("--jax-only", action="store_true", help="leave out the slower peers")
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    shapes = [random_workload(rng) for _ in range(options.count)]
    works = {"lanes": LANES, "cliffs": CLIFFS, "random": shapes}.get(options.table, STANDARD)
    chosen = [works[row] for row in options.only] if options.only else works
    if works is LANES:
        thin_grids(chosen, options.repeats)
        return
    compare(chosen, options.repeats, all_peers=works is STANDARD and not options.jax_only)
    if works is CLIFFS:
        unhealthy_lanes(options.repeats)


if __name__ == "__main__":
    main()
