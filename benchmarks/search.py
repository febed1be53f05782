"""Judge the search methods on five real tables.

`halving` compares successive halving with the full grid. `optuna` times how long `sweep run`
takes to reach the score of 200 trials of Optuna's TPE over scikit-learn's MLP.
"""

import argparse
import json
import math
import statistics
import sys
import tempfile
from pathlib import Path

import search_peer
from harness import EXAMPLES, SWEEP, offline, print_header, print_row, timed

import sweeps
from sweeps.grid.spec import read_grid
from sweeps.running.preview import preview
from sweeps.running.sweep import open_sweep

GRID = {
    "alpha": {"from": 1e-4, "to": 1e-1, "count": 12, "log": True},
    "weight_decay": [1e-5, 1e-3, 1e-2],
    "hidden": search_peer.HIDDEN,
    "activation": search_peer.ACTIVATIONS,
    "optimizer": "adam",
    "epochs": search_peer.EPOCHS,
    "seed": search_peer.SEEDS,
}
SPACE = GRID | {
    name: {"from": low, "to": high, "log": True} for name, (low, high) in search_peer.RANGES.items()
}
MOST_TRIALS = 256


def tables(folder):
    return {
        "diabetes": {"path": str(EXAMPLES / "diabetes.csv"), "target": "progression"},
        "penguins": {"path": str(EXAMPLES / "penguins.csv"), "target": "body_mass_g"},
        "breast cancer": {"dataset": "breast_cancer"},
        "housing": {"path": str(folder / "housing.data"), "target": -1},
        "auto imports": {"path": str(folder / "auto_imports.csv"), "target": -1},
    }


def write(folder, data, grid, **search):
    path = Path(folder, "grid.yaml")
    path.write_text(json.dumps({"data": data, "grid": grid, "search": search}))
    return path


def run(path):
    return sweeps.run(path, tracking_uri=f"sqlite:///{path.parent}/judged.db", ray=False)


def halving(args):
    print_header("Table", "Settings", "Full grid", "Halving", "Worse by", "Share of epochs")
    gaps = []
    for name, data in tables(args.tables).items():
        scores, sizes = [], []
        with tempfile.TemporaryDirectory() as folder:
            for method in ("grid", "halving"):
                path = write(folder, data, GRID, method=method)
                scores.append(run(path).best.score)
                sizes.append(preview(open_sweep(read_grid(path)), None))
        gaps.append(scores[1] / scores[0] - 1)
        share = sizes[1].epochs / sizes[0].epochs
        print_row(
            name,
            sizes[0].settings,
            *(f"{s:.5g}" for s in scores),
            f"{gaps[-1]:.2%}",
            f"{share:.1%}",
        )
    print(f"\nMedian {statistics.median(gaps):.2%}, worst {max(gaps):.2%}")


def reach(folder, data, search, goals):
    """For each goal, the seconds of the smallest whole search that meets it, into a new store."""
    seconds, trials = [math.inf] * len(goals), 16
    while trials <= MOST_TRIALS and math.inf in seconds:
        path = write(folder, data, SPACE, trials=trials, **search)
        board = run(path).leaderboard
        if met := [i for i, goal in enumerate(goals) if seconds[i] == math.inf and goal(board)]:
            with tempfile.TemporaryDirectory() as fresh:
                taken = timed([*SWEEP, "run", path], fresh)[0]
            seconds = [taken if i in met else known for i, known in enumerate(seconds)]
        trials *= 2
    return seconds


def optuna(args):
    print_header("Table", "Seed", "Optuna, s", "Best trial", "Ours, s", "Its mean", "Ours, s")
    ratios = {}
    for name, data in tables(args.tables).items():
        for seed in range(args.seeds):
            with tempfile.TemporaryDirectory() as folder:
                dataset = open_sweep(read_grid(write(folder, data, {}))).dataset
                search_peer.save_rows(dataset, folder)
                command = [sys.executable, search_peer.__file__, seed, args.trials]
                theirs, printed = timed(command, folder, **offline(folder))
                best, params = json.loads(printed)
                mean = search_peer.mean_score(params, folder)
                goals = (
                    lambda board, best=best: (
                        min(s for e in board.entries for s in e.scores) <= best
                    ),
                    lambda board, mean=mean: board.winner.score <= mean,
                )
                ours = reach(folder, data, {"method": args.method, "seed": seed}, goals)
            ratios.setdefault(name, []).append([theirs / seconds for seconds in ours])
            print_row(
                name,
                seed,
                f"{theirs:.1f}",
                f"{best:.5g}",
                f"{ours[0]:.1f}",
                f"{mean:.5g}",
                f"{ours[1]:.1f}",
            )
    print()
    print_header("Table", "Sooner to its best trial", "Sooner to its winner's mean over seeds")
    ratios["all"] = [pair for pairs in ratios.values() for pair in pairs]
    for name, pairs in ratios.items():
        print_row(
            name, *(f"{statistics.median(column):.1f}x" for column in zip(*pairs, strict=True))
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["halving", "optuna"])
    parser.add_argument("tables", type=Path, help="the folder of housing.data and auto_imports.csv")
    parser.add_argument("--method", default="halving")
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--trials", type=int, default=200, help="of the peer")
    args = parser.parse_args()
    args.tables = args.tables.absolute()
    {"halving": halving, "optuna": optuna}[args.part](args)


if __name__ == "__main__":
    main()
