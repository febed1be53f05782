"""Write grid files, run the command, and read a store with the stock MLflow client."""

import io
import json
import os
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import sweeps
from sweeps.cli import main

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"
SWEEP = [sys.executable, "-m", "sweeps"]
_BRIEF = ("init", "plan", "best", "report", "predict", "export", "list", "prune")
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


def sweep(*arguments, code=0, own_process=False, **options):
    """Run a command. One that needs no process of its own is spared the start of one."""
    words = [*map(str, arguments)]
    brief = "--no-ray" in words or words[:1] in [[name] for name in _BRIEF]
    if brief and not own_process and options.keys() <= {"cwd"}:
        with chdir(options.get("cwd", ".")):
            done = _in_this_process(words)
    else:
        done = subprocess.run(
            [*SWEEP, *words], capture_output=True, text=True, timeout=180, **options
        )
    assert done.returncode == code, done.stderr
    assert "Traceback" not in done.stderr
    return done


def _in_this_process(words):
    out, err, code = io.StringIO(), io.StringIO(), 0
    with (
        patch("sys.argv", ["sweep", *words]),
        patch("signal.signal"),
        patch("gc.set_threshold"),
        patch.dict(os.environ),
        redirect_stdout(out),
        redirect_stderr(err),
    ):
        try:
            main()
        except SystemExit as stop:
            code = stop.code
    return subprocess.CompletedProcess(words, code, out.getvalue(), err.getvalue())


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
