"""Time everything that a user calls, on a small and a large store and table."""

import argparse
import json
import socket
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from subprocess import DEVNULL, Popen

import duckdb
import requests
from harness import SWEEP, print_header, print_row, timed

SMALL = {"hidden": 8, "activation": "tanh", "epochs": 30, "seed": {"from": 1, "to": 4}}


def write_table(path, rows):
    """Twelve numbers, a category, a column with gaps, and a target that depends on them."""
    numbers = ", ".join(f"round(random() * 10, 3) AS x{index}" for index in range(12))
    duckdb.sql(f"""
        SELECT setseed(0.5);
        COPY (SELECT *, round(sin(x0) + x1 * x2 / 20 + (shop = 'north')::int + random(), 3) AS y
              FROM (SELECT {numbers}, ['north', 'south', 'east'][1 + range % 3] AS shop,
                           if(range % 7 = 0, NULL, round(random(), 2)) AS gaps FROM range({rows})))
        TO '{path}'
    """)


def write_grid(folder, grid, **more):
    text = json.dumps({"data": {"path": "table.csv", "target": "y"}, "grid": grid, **more})
    Path(folder, "grid.yaml").write_text(text)


def alphas(count):
    return {"from": 1e-3, "to": 0.2, "count": count, "log": True}


def first_page(folder):
    """Seconds for `sweep ui` to answer, and then for the query behind the printed link."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command, url = [*SWEEP, "ui", "--port", str(port)], f"http://127.0.0.1:{port}"
    start = time.perf_counter()
    with Popen(command, cwd=folder, stdout=DEVNULL, stderr=DEVNULL) as server:
        try:
            while time.perf_counter() - start < 60:
                with suppress(requests.ConnectionError):
                    requests.get(url, timeout=60)
                    break
                time.sleep(0.05)
            up = time.perf_counter()
            query = {"experiment_ids": ["1"], "max_results": 100, "order_by": ["metrics.val_rmse"]}
            query["filter"] = "tags.`sweep.kind` = 'trial'"
            answer = requests.post(f"{url}/api/2.0/mlflow/runs/search", json=query, timeout=300)
            assert answer.json()["runs"]
            return up - start, time.perf_counter() - up
        finally:
            server.terminate()


def time_case(rows, grid, times, earlier):
    with tempfile.TemporaryDirectory() as folder:

        def sweep(label, *arguments):
            times[label] = timed([*SWEEP, *arguments], folder)[0]

        write_table(Path(folder, "table.csv"), rows)
        write_grid(folder, grid)
        sweep("`--help`", "--help")
        sweep("`init`", "init", "table.csv", "--target", "y")
        sweep("`plan`", "plan", "grid.yaml")
        sweep("`run`, new store", "run", "grid.yaml")
        sweep("`run`, nothing to do", "run", "grid.yaml")
        script = "import sweeps; sweeps.run('grid.yaml')"
        times["`sweeps.run`, nothing to do"] = timed([sys.executable, "-c", script], folder)[0]
        write_grid(folder, [grid, SMALL | {"alpha": 0.0123, "seed": 1}])
        sweep("`run`, one new point", "run", "grid.yaml")
        sweep("`best`", "best", "grid.yaml")
        sweep("`report`", "report", "grid.yaml")
        sweep("`predict`", "predict", "grid.yaml", "table.csv", "-o", "out.csv")
        sweep("`export`, safetensors", "export", "grid.yaml", "-o", "m.safetensors")
        sweep("`export`, ONNX", "export", "grid.yaml", "-o", "m.onnx")
        sweep("`predict`, exported file", "predict", "m.safetensors", "table.csv", "-o", "out.csv")
        if not earlier:
            register = "run", "grid.yaml", "--register=m"
            sweep("`run --register`, nothing to train", *register)
            uri = "models:/m@champion"
            sweep("`predict --keep`, model URI", "predict", uri, "table.csv", "--keep=x0", "-o=o")
            script = "import sweeps; sweeps.load('grid.yaml').settings()"
            times["`sweeps.load`, `settings()`"] = timed([sys.executable, "-c", script], folder)[0]
            sweep("`report` of two grids", "report", "grid.yaml", "grid.yaml")
            sweep("`list`", "list")
            sweep("`prune`, only saying", "prune", "grid.yaml")
        times["`ui`, until it answers"], times["`ui`, first page's query"] = first_page(folder)
        for method in ("random", "halving", "tpe"):
            space = SMALL | {"alpha": {"from": 1e-3, "to": 0.2, "log": True}}
            trials = 32 if rows < 100_000 else 4
            write_grid(folder, space, name=method, search={"method": method, "trials": trials})
            sweep(f"`run`, {method} search", "run", "grid.yaml")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100_000, help="in the large store")
    parser.add_argument("--rows", type=int, default=1_000_000, help="in the large table")
    parser.add_argument("--small", action="store_true", help="leave out both large cases")
    parser.add_argument("--earlier", action="store_true", help="only what release 0.1.0 has")
    args = parser.parse_args()
    shapes = [[a, b] for a in range(3, 35, 2) for b in range(2, 18)]
    cases = {
        "100 runs, 100 rows": (100, SMALL | {"alpha": alphas(25)}),
        f"{len(shapes) * 4:,} runs, {len(shapes)} shapes": (100, SMALL | {"hidden": shapes}),
        f"{args.runs:,} runs": (100, SMALL | {"alpha": alphas(args.runs // 4)}),
        f"16 runs, {args.rows:,} rows": (args.rows, SMALL | {"alpha": alphas(4)}),
    }
    cases = dict([*cases.items()][: 2 if args.small else None])
    columns = [{} for _ in cases]
    for case, times in zip(cases.values(), columns, strict=True):
        time_case(*case, times, args.earlier)
    print_header("Seconds", *cases)
    for label in columns[0]:
        print_row(label, *(f"{times[label]:.2f}" for times in columns))


if __name__ == "__main__":
    main()
