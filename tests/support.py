"""Write grid files, run the command, and read a store with the stock MLflow client."""

import json
import subprocess
import sys
from pathlib import Path

import sweeps

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
SWEEP = [sys.executable, "-m", "sweeps"]
DIABETES = {"path": str(EXAMPLES / "diabetes.csv"), "target": "progression"}
PENGUINS = {"path": str(EXAMPLES / "penguins.csv"), "target": "species"}


def write_grid(grid, data=DIABETES, file="grid.yaml", **more):
    """`grid` is YAML text or plain values."""
    text = grid if isinstance(grid, str) else json.dumps(grid)
    lines = [f"data: {json.dumps(data)}", f"grid: {text}"]
    lines += [f"{key}: {json.dumps(value)}" for key, value in more.items()]
    Path(file).write_text("\n".join(lines) + "\n")
    return Path(file)


def run_grid(path):
    return sweeps.run(path, ray=False)


def sweep(*arguments, code=0, **options):
    done = subprocess.run(
        [*SWEEP, *map(str, arguments)], capture_output=True, text=True, timeout=180, **options
    )
    assert done.returncode == code, done.stderr
    assert "Traceback" not in done.stderr
    return done


def sweep_json(*arguments, **options):
    return json.loads(sweep(*arguments, "--json", **options).stdout)


def client(store="mlflow.db"):
    from mlflow import MlflowClient

    return MlflowClient(f"sqlite:///{Path(store).absolute()}")


def runs(kind="trial", where="", experiment="grid", store="mlflow.db"):
    mlflow = client(store)
    query = f"tags.sweep.kind = '{kind}'" + (where and f" and {where}")
    experiment_id = mlflow.get_experiment_by_name(experiment).experiment_id
    return mlflow.search_runs([experiment_id], query, max_results=50_000)


def history(run_id, metric, store="mlflow.db"):
    points = client(store).get_metric_history(run_id, metric)
    return {point.step: point.value for point in sorted(points, key=lambda point: point.step)}


def artifact(run_id, path, store="mlflow.db"):
    return Path(client(store).download_artifacts(run_id, path))


def weights(run_id):
    from safetensors.numpy import load_file

    return load_file(artifact(run_id, "model/weights.safetensors"))
