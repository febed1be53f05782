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
from pathlib import Path

from harness import EXAMPLES, SWEEP, print_header, print_row, timed

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.tracking import services

SEEDS = 16
EXPERIMENT = "team"


def sweep(folder, uri, runs):
    """Return the seconds that a sweep takes."""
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
    seconds, output = timed([*SWEEP, "run", "grid.yaml", "--json"], folder, MLFLOW_TRACKING_URI=uri)
    assert json.loads(output)["trained"] == runs
    return seconds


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


def measure(runs, sample, postgres):
    """Yield the way, the number of runs and the seconds, each sweep into a new store."""

    def database(folder):
        return postgres.new_database(Path(folder).name)

    with tempfile.TemporaryDirectory() as folder:
        yield "SQLite file", runs, sweep(folder, "sqlite:///mlflow.db", runs)
    with tempfile.TemporaryDirectory() as folder, services.our_server(folder) as server:
        yield "`sweep ui` on SQLite", runs, sweep(folder, server.url, runs)
        for threads in (1, 8) if sample else ():
            way = f"Public client to that server, {threads} at a time, logging only"
            yield way, sample, public_client(server.url, sample, threads)
    if not sample:
        return
    with tempfile.TemporaryDirectory() as folder, services.stock_server(folder) as server:
        yield "Stock `mlflow ui` on SQLite", sample, sweep(folder, server.url, sample)
    with tempfile.TemporaryDirectory() as folder:
        yield "PostgreSQL, creating its tables", runs, sweep(folder, database(folder), runs)
    with tempfile.TemporaryDirectory() as folder:
        uri = database(folder)
        with services.our_server(folder, "--artifacts=files", MLFLOW_TRACKING_URI=uri) as server:
            yield "`sweep ui` on PostgreSQL", runs, sweep(folder, server.url, runs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=4096, help=f"a multiple of {SEEDS}")
    parser.add_argument("--sample", type=int, default=256, help="runs for the slow ways")
    parser.add_argument("--repeats", type=int, default=3, help="of the first two; median shown")
    args = parser.parse_args()
    os.environ.update(
        MLFLOW_DISABLE_TELEMETRY="true",
        MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR="false",
        MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT="true",
    )
    with tempfile.TemporaryDirectory() as folder:
        sweep(folder, "sqlite:///mlflow.db", 2 * SEEDS)  # fills the caches

    times = {}
    with services.Postgres(durable=True) as postgres:
        for sample in [args.sample] + [0] * (args.repeats - 1):
            for way, runs, seconds in measure(args.runs, sample, postgres):
                times.setdefault((way, runs), []).append(seconds)

    print_header("Store", "Runs", "Seconds", "ms a run", "Against SQLite", "Against `sweep ui`")
    each = {key: statistics.median(seconds) / key[1] for key, seconds in times.items()}
    references = list(each.values())[:2]
    for (way, runs), cost in each.items():
        ratios = [f"{cost / reference:.2f}x" for reference in references]
        print_row(way, f"{runs:,}", f"{cost * runs:.1f}", f"{cost * 1e3:.2f}", *ratios)


if __name__ == "__main__":
    main()
