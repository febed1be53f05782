"""Time whole `sweep run` commands into each kind of store, beside MLflow's public client.

The public client only logs: it gets copies of a stored run, with four calls for each, and pays
for no training, no Ray and no start-up. It and the stock server are timed on a sample.
"""

import argparse
import json
import os
import statistics
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

from harness import EXAMPLES, print_header, print_row, timed

from sweeps.tracking.connect import open_store

sys.path.append(str(Path(__file__).parents[1] / "tests" / "tracking"))
import services

SEEDS = 16
FEW = 1024  # a sweep of this size has paid for every start-up and for its summary
EXPERIMENT = "team"
POSTGRES_WAYS = ("PostgreSQL", "PostgreSQL, as a plain role", "`sweep ui` on PostgreSQL")
DRIVER = """
import pathlib, time
from sweeps.cli import main
try:
    main()
finally:
    pathlib.Path("cpu").write_text(str(time.process_time()))
"""


def sweep(folder, uri, runs):
    """Return the seconds that a sweep takes, and the CPU seconds of its driver's own process."""
    Path(folder, "grid.yaml").write_text(f"""
        name: {EXPERIMENT}
        data: {{path: "{EXAMPLES / "diabetes.csv"}", target: progression}}
        grid:
          alpha: {{from: 1e-4, to: 1e-1, count: {runs // SEEDS}, log: true}}
          seed: {{from: 0, to: {SEEDS - 1}}}
          hidden: 16
          epochs: 100
        tracking: {{artifacts: mlruns}}
    """)
    command = [sys.executable, "-c", DRIVER, "run", "grid.yaml", "--json"]
    seconds, output = timed(command, folder, MLFLOW_TRACKING_URI=uri)
    assert json.loads(output)["trained"] == runs
    return seconds, float(Path(folder, "cpu").read_text())


def public_client(url, runs, threads):
    """Return the seconds that logging copies of one of the sweep's runs takes."""
    from mlflow import MlflowClient
    from mlflow.entities import Param

    client = MlflowClient(url)
    source = client.get_experiment_by_name(EXPERIMENT).experiment_id
    [model] = client.search_runs([source], "metrics.epochs_run = 100", max_results=1)
    run_id = model.info.run_id
    metrics = [m for key in model.data.metrics for m in client.get_metric_history(run_id, key)]
    params = [Param(*param) for param in model.data.params.items()]
    experiment = client.create_experiment(f"{threads} threads")
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(threads) as pool:
        files = client.download_artifacts(run_id, "model", folder)

        def log(_):
            copy = client.create_run(experiment, tags=model.data.tags).info.run_id
            client.log_batch(copy, metrics, params)
            client.log_artifacts(copy, files, "model")
            client.set_terminated(copy)

        start = time.perf_counter()
        list(pool.map(log, range(runs)))
        return time.perf_counter() - start


def bulk_ways(runs, postgres):
    """Yield each way and what `sweep` returns. Every store is new, but has its tables."""
    for way in ("SQLite file", "`sweep ui` on SQLite", *POSTGRES_WAYS):
        with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
            uri, files = f"sqlite:///{folder}/mlflow.db", f"{folder}/mlruns"
            if "PostgreSQL" in way:
                owner = "plain" if "plain" in way else "sweep"
                uri = postgres.new_database(Path(folder).name, owner)
            open_store(uri, "earlier", files).prepare()
            if "sweep ui" in way:
                server = services.our_server(folder, "--artifacts", files, MLFLOW_TRACKING_URI=uri)
                uri = stack.enter_context(server).url
            yield way, sweep(folder, uri, runs)


def slow_ways(sample):
    with tempfile.TemporaryDirectory() as folder, services.our_server(folder) as server:
        sweep(folder, server.url, SEEDS * 2)
        for threads in (1, 8):
            way = f"Public client to `sweep ui`, {threads} at a time, logging only"
            yield way, public_client(server.url, sample, threads)
    with tempfile.TemporaryDirectory() as folder, services.stock_server(folder) as server:
        yield "Stock `mlflow ui` on SQLite", sweep(folder, server.url, sample)[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=10240, help=f"a multiple of {SEEDS}")
    parser.add_argument("--sample", type=int, default=256, help="runs for the slow ways, or 0")
    parser.add_argument("--repeats", type=int, default=3, help="of the others; median shown")
    args = parser.parse_args()
    os.environ.update(
        MLFLOW_DISABLE_TELEMETRY="true",
        MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR="false",
        MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT="true",
    )
    with tempfile.TemporaryDirectory() as folder:
        sweep(folder, "sqlite:///mlflow.db", FEW)  # fills the caches

    many, few = {}, {}
    with services.Postgres(durable=True) as postgres:
        for runs, results in [(FEW, few)] + [(args.runs, many)] * args.repeats:
            for way, result in bulk_ways(runs, postgres):
                results.setdefault(way, []).append(result)

    print_header(
        *("Store", "Runs", "Seconds", "ms a run", "Against SQLite"),
        *("Driver's CPU, ms a run", "Of each further run"),
    )
    sqlite = statistics.median(seconds for seconds, _ in many["SQLite file"]) / args.runs

    def show(way, runs, seconds, *cpu):
        each = seconds / runs
        cells = f"{runs:,}", f"{seconds:.1f}", f"{each * 1e3:.2f}", f"{each / sqlite:.2f}x"
        print_row(way, *cells, *cpu)

    for way, results in many.items():
        seconds, cpu = map(statistics.median, zip(*results, strict=True))
        further = (cpu - few[way][0][1]) / (args.runs - FEW)
        show(way, args.runs, seconds, f"{cpu / args.runs * 1e3:.3f}", f"{further * 1e3:.3f}")
    for way, seconds in slow_ways(args.sample) if args.sample else ():
        show(way, args.sample, seconds, "", "")


if __name__ == "__main__":
    main()
