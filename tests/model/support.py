"""Models trained on penguins, and raw rows that are awkward to predict."""

import io
from datetime import datetime, timedelta
from pathlib import Path

import mlflow
import numpy as np
import onnxruntime
import pandas as pd

import gdengine
from sweeps.model.files import Member, run_files
from sweeps.model.model import Model
from sweeps.model.predictions import write_predictions
from sweeps.table.preparation import PLAIN, Preparation
from tests.table.support import PENGUINS, load_file, write


def birds():
    frame = pd.read_csv(PENGUINS)
    frame["seen"] = [str(datetime(1965, 1, 1) + timedelta(hours=1999 * n)) for n in range(344)]
    frame.loc[::20, "seen"] = None
    return frame


def awkward_birds():
    frame = birds().iloc[::3, ::-1].reset_index(drop=True)
    frame.loc[2, ["island", "year"]] = "Atlantis", 2031
    frame.loc[4, "island"] = "  DREAM "
    frame.loc[5, ["island", "sex", "bill_length_mm"]] = None, None, np.nan
    frame.loc[6, "sex"] = "?"
    frame.loc[7] = None
    frame.loc[8:11, "seen"] = ["2024-02-29", "2000-03-01T23:59Z", "1900-03-01T01:02:03.5", "N/A"]
    frame["remark"] = "unused"
    return frame


def fit(path, target, config=None, fold=0, preparation=PLAIN, **keys):
    """A model of a table file, and its dataset."""
    dataset = load_file(path, target, **keys)
    config = {"output": "softmax" if dataset.classes else "linear", **(config or {})}
    config = gdengine.Config(**{"hidden": (6,), "activation": "tanh", "epochs": 20, **config})
    split = dataset.split(fold, config.output, config.dtype, preparation)
    [result] = gdengine.train([config], split.x, split.y, validation=split.validation)
    return Model((Member(result.network, split.encoding),)), dataset


def fit_unlike(path, target, config=None, **keys):
    """Models of four folds, which differ in their preparation and shape, each with a share."""
    ways = [PLAIN, Preparation("robust"), Preparation(bins=5), Preparation("robust", 12)]
    configs = [{}, {"hidden": (3, 3)}, {"dtype": "float64"}, {"activation": "relu"}]
    return [
        (fit(path, target, (config or {}) | own, fold, way, folds=4, **keys)[0], (fold + 1) / 10)
        for fold, (way, own) in enumerate(zip(ways, configs, strict=True))
    ]


def predicted_text(model, path, probabilities=False, reading=None):
    out = io.StringIO()
    write_predictions(model, path, out, probabilities=probabilities, reading=reading)
    return out.getvalue()


def predicted(model, path, **options):
    return pd.read_csv(io.StringIO(predicted_text(model, path, **options)))


def as_pyfunc(model):
    Path("model").mkdir(exist_ok=True)
    for name, content in run_files(model.members).items():
        write(content, name)
    return mlflow.pyfunc.load_model("model")


def run_onnx(path, frame):
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    feed = {
        each.name: frame[each.name].fillna("").to_numpy(object)
        if each.type == "tensor(string)"
        else frame[each.name].to_numpy(float)
        for each in session.get_inputs()
    }
    return pd.DataFrame(np.column_stack(session.run(None, feed))).infer_objects()
