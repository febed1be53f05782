"""`predict`, pyfunc, the served model and onnxruntime agree on raw rows."""

import json
import os
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import mlflow
import numpy as np
import onnx
import pandas as pd
import psutil
import pytest
import requests
from mlflow.exceptions import MlflowException
from pandas.testing import assert_frame_equal

import sweeps
from sweeps.model.export import export
from sweeps.model.model import Model, mixture
from tests.model.support import (
    as_pyfunc,
    awkward_birds,
    birds,
    fit,
    fit_unlike,
    predicted,
    run_onnx,
)
from tests.table.support import write

pytestmark = pytest.mark.filterwarnings("ignore:Column .* training")  # the rows are awkward

MODELS = {
    "softmax": ("species", {"hidden": (6, 5), "activation": "relu"}),
    "one unit for two classes": ("sex", {"output": "sigmoid", "loss": "cross_entropy"}),
    "linear for classes": ("species", {"output": "linear", "hidden": (), "bias": False}),
    "two targets": (["body_mass_g", "bill_depth_mm"], {"dtype": "float64"}),
    "sigmoid for numbers": ("body_mass_g", {"output": "sigmoid", "activation": "sigmoid"}),
}


@pytest.fixture(autouse=True)
def tables(in_an_empty_folder):
    birds().to_csv("birds.csv", index=False)
    awkward_birds().to_csv("new.csv", index=False)


def assert_agree(frame, expected):
    assert_frame_equal(frame, expected, check_dtype=False, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", MODELS)
def test_predict_pyfunc_and_onnxruntime_agree(name):
    model, dataset = fit("birds.csv", *MODELS[name], categorical="year")
    assert_all_agree(model, probabilities=bool(dataset.classes))


@pytest.mark.parametrize(
    ("target", "transform"), [("species", None), ("body_mass_g", "log"), ("body_mass_g", "log1p")]
)
def test_they_agree_on_a_blend(target, transform):
    frame = birds().astype({"year": str})
    frame.loc[7, "year"] = "unknown"  # so that one fold's labels are all numbers, and others' not
    frame.to_csv("birds.csv", index=False)
    awkward_birds().astype({"year": "Int64"}).to_csv("new.csv", index=False)
    parts = fit_unlike("birds.csv", target, categorical="year", transform=transform)
    probabilities = transform is None
    expected = assert_all_agree(mixture(parts), probabilities, year=str)
    each = (
        share * predicted(model, Path("new.csv"), probabilities=probabilities).iloc[:, -1]
        for model, share in parts
    )
    assert np.allclose(expected.iloc[:, -1], sum(each))


def assert_all_agree(model, probabilities, **types):
    frame = pd.read_csv("new.csv", dtype=types)
    expected = predicted(model, Path("new.csv"), probabilities=probabilities)
    assert len(expected) == len(frame) and expected.iloc[:, -1].nunique() > 50
    assert_agree(as_pyfunc(model).predict(frame, {"probabilities": probabilities}), expected)

    export(model, Path("m.onnx"))
    onnx.checker.check_model("m.onnx", full_check=True)
    assert_agree(run_onnx("m.onnx", frame).set_axis(expected.columns, axis=1), expected)

    export(model, Path("m.safetensors"))
    for file in ("m.onnx", "m.safetensors"):
        again = predicted(Model.load(Path(file)), Path("new.csv"), probabilities=probabilities)
        assert again.equals(expected)
    return expected


@pytest.mark.parametrize("text", ["31/01/2024", "2024-01-31T10:00:00+02:00"])
def test_onnx_fails_on_a_date_that_it_cannot_read(text):
    export(fit("birds.csv", "body_mass_g")[0], Path("m.onnx"))
    with pytest.raises(Exception, match="Cast"):
        run_onnx("m.onnx", birds().assign(seen=text))


def test_pyfunc_takes_what_pandas_users_have():
    model, _ = fit("birds.csv", "body_mass_g")
    pyfunc, frame = as_pyfunc(model), birds()
    expected = predicted(model, Path("birds.csv"))
    typed = frame.assign(
        seen=pd.to_datetime(frame["seen"]), island=frame["island"].astype("category")
    )
    for data in (typed, frame.convert_dtypes(), frame.to_dict("records"), frame.to_dict("list")):
        assert_agree(pyfunc.predict(data), expected)
    assert_agree(pyfunc.predict(frame.to_numpy()), expected)
    assert_agree(pyfunc.predict(frame.iloc[5:6]), expected.iloc[5:6])
    with pytest.raises(MlflowException, match='no column "island"'):
        pyfunc.predict(frame.drop(columns="island"))


def test_pyfunc_takes_numbered_columns_and_returns_numeric_classes_as_numbers():
    birds().drop(columns="seen").to_csv("plain.csv", index=False, header=False)
    model, _ = fit("plain.csv", -1, task="classification")
    pyfunc, frame = as_pyfunc(model), pd.read_csv("plain.csv", header=None)
    for data in (frame, frame.iloc[:, ::-1], frame.iloc[:, :-1]):
        assert_frame_equal(pyfunc.predict(data), predicted(model, Path("plain.csv")))


@contextmanager
def served(model_uri, tracking_uri):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = f"-m mlflow models serve -m {model_uri} --env-manager local -h 127.0.0.1 -p {port}"
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "MLFLOW_TRACKING_URI": tracking_uri}
    server = subprocess.Popen([sys.executable, *command.split()], env=environment)
    try:
        deadline = time.monotonic() + 120
        while True:
            assert server.poll() is None and time.monotonic() < deadline
            with suppress(requests.ConnectionError):
                if requests.get(f"http://127.0.0.1:{port}/ping", timeout=60).ok:
                    break
            time.sleep(0.2)
        yield f"http://127.0.0.1:{port}/invocations"
    finally:
        with suppress(psutil.NoSuchProcess):
            for child in psutil.Process(server.pid).children(recursive=True):
                child.kill()
        server.kill()
        server.wait()


def test_a_stored_run_loads_and_serves(monkeypatch):
    grid = write("data: {path: birds.csv, target: species}\ngrid: {alpha: 0.1}\n", "grid.yaml")
    sweeps.run(grid, ray=False)
    uri = f"sqlite:///{Path('mlflow.db').absolute()}"
    monkeypatch.setenv("MLFLOW_TRACKING_URI", uri)
    trials = "tags.sweep.kind = 'trial'"
    [run_id] = mlflow.search_runs(experiment_names=["grid"], filter_string=trials)["run_id"]
    command = "-m sweeps predict grid.yaml new.csv --probabilities -o out.csv"
    subprocess.run([sys.executable, *command.split()], check=True)
    expected, frame = pd.read_csv("out.csv"), pd.read_csv("new.csv")

    pyfunc = mlflow.pyfunc.load_model(f"runs:/{run_id}/model")
    assert_agree(pyfunc.predict(frame), expected[["species"]])
    with served(f"runs:/{run_id}/model", uri) as url:
        for form, orient in [
            ("dataframe_split", "split"),
            ("dataframe_records", "records"),
            ("instances", "records"),
        ]:
            body = {
                form: json.loads(frame.to_json(orient=orient)),
                "params": {"probabilities": True},
            }
            response = requests.post(url, json=body, timeout=60)
            assert response.ok, response.text
            assert_agree(pd.DataFrame(response.json()["predictions"]), expected)
        csv = {"Content-Type": "text/csv"}
        response = requests.post(url, Path("new.csv").read_bytes(), headers=csv, timeout=60)
        assert_agree(pd.DataFrame(response.json()["predictions"]), expected[["species"]])
        response = requests.post(url, json={"dataframe_records": [{"year": 2007}]}, timeout=60)
        assert response.status_code == 400 and "island" in response.json()["message"]
