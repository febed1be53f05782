"""Runs shaped like a real sweep's."""

import dataclasses
import hashlib

import numpy as np

from sweeps.planning.trials import Curve
from sweeps.tracking.store import DATA_TAG, KEY_TAG, KIND_TAG, OUTCOME_TAG, Run

TRIALS = {KIND_TAG: "trial", DATA_TAG: "f00d"}
WEIGHTS = "model/weights.safetensors"


def make_run(number, points=5, **changes):
    rng = np.random.default_rng(number)
    run = Run(
        key=hashlib.sha256(str(number).encode()).hexdigest()[:32],
        name=f"seed={number}",
        params={"alpha": "0.1", "seed": str(number), "hidden": "[16]"},
        tags={**TRIALS, OUTCOME_TAG: "completed", "mlflow.user": "ada"},
        metrics={"val_rmse": rng.random(), "seed": number},
        curves={
            name: Curve(np.arange(points) * 2, rng.random(points)) for name in ("loss", "val_loss")
        },
        files={WEIGHTS: rng.bytes(900), "model/MLmodel": b"flavors: {}\n"},
        start_ms=1_700_000_000_000 + number,
        end_ms=1_700_000_000_500 + number,
    )
    return dataclasses.replace(run, **changes)


def make_runs(count, first=0, **changes):
    return [make_run(number, **changes) for number in range(first, first + count)]


def stock_client(store):
    from mlflow import MlflowClient

    return MlflowClient(store.destination.secret_uri, store.destination.secret_uri)


def keys_in(store):
    """Return the key of every undeleted run as the stock client sees it: None if it has none."""
    client = stock_client(store)
    experiment = client.get_experiment_by_name(store.destination.experiment)
    runs = client.search_runs([experiment.experiment_id], max_results=50_000)
    return sorted((run.data.tags.get(KEY_TAG) for run in runs), key=str)


def keys_of(runs):
    return sorted(run.key for run in runs)
