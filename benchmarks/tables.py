"""`sweep init` then `sweep run`, beside GridSearchCV over scikit-learn's MLP on the same rows.

    python benchmarks/tables.py [FOLDER] [--only wine,digits] [--splits 1]

FOLDER may hold the UCI files abalone.csv, auto_imports.csv and housing.data, which have no header
and the target last. Both sides get the same folds and test rows, and all cores. Our time is the
whole `sweep run` command into a new store; scikit-learn's is `fit` alone, with nothing logged.
With several splits, the scores are means over values of `split_seed`.
"""

import argparse
import json
import os
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from harness import EXAMPLES, SWEEP, print_header, print_row, timed
from sklearn import datasets, metrics
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from sweeps.grid.spec import read_grid
from sweeps.table.dataset import load

PEER_GRID = {
    "hidden_layer_sizes": [(16,), (100,), (32, 32)],
    "learning_rate_init": [0.001, 0.01],
    "alpha": [0.0001, 0.01, 1.0],
}


def tables(folder, scratch):
    """By name: the file, its target, and its rows as pandas reads them."""
    penguins = EXAMPLES / "penguins.csv"
    found = {
        "penguins": (penguins, "species", pd.read_csv(penguins)),
        "penguin_mass": (penguins, "body_mass_g", pd.read_csv(penguins)),
    }
    for name in ("wine", "breast_cancer", "digits"):
        frame = getattr(datasets, f"load_{name}")(as_frame=True).frame
        frame.to_csv(scratch / f"{name}.csv", index=False)
        found[name] = (scratch / f"{name}.csv", "target", frame)
    for file, separator in [
        ("abalone.csv", ","),
        ("auto_imports.csv", ","),
        ("housing.data", r"\s+"),
    ]:
        if folder and (path := folder.resolve() / file).exists():
            frame = pd.read_csv(path, header=None, sep=separator, na_values="?").add_prefix(
                "column"
            )
            found[path.stem] = (path, frame.columns[-1], frame)
    return found


def run_ours(path, target, split_seed, folder):
    timed([*SWEEP, "init", path, "--target", target, "-o", "grid.yaml"], folder)
    override = f"data.split_seed={split_seed}"
    seconds, output = timed([*SWEEP, "run", "grid.yaml", "--json", "--set", override], folder)
    summary = json.loads(output)
    dataset = load(read_grid(folder / "grid.yaml", [override]).spec.data, folder)

    timed(
        [
            *SWEEP,
            "predict",
            "grid.yaml",
            path,
            "-o",
            "out.csv",
            "--set",
            override,
            *["--probabilities"] * bool(dataset.classes),
        ],
        folder,
    )
    predicted = pd.read_csv(folder / "out.csv").iloc[dataset.rows_of("test", None).indices]
    predicted = predicted.iloc[:, 1:] if dataset.classes else predicted.iloc[:, 0]
    return dataset, predicted.to_numpy(), summary["trained"], seconds


def run_peer(dataset, x, y):
    numbers = list(x.select_dtypes("number"))
    prepare = make_column_transformer(
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), numbers),
        remainder=OneHotEncoder(handle_unknown="ignore", sparse_output=False),
    )
    if dataset.classes:
        network, prefix, scoring = MLPClassifier(random_state=0), "network__", "neg_log_loss"
    else:
        network = TransformedTargetRegressor(
            MLPRegressor(random_state=0), transformer=StandardScaler()
        )
        prefix, scoring = "network__regressor__", "neg_root_mean_squared_error"
    rows = dataset.rows_of("train", None).indices
    folds = [
        [
            np.searchsorted(rows, dataset.rows_of(part, fold).indices)
            for part in ("train", "validation")
        ]
        for fold in range(dataset.folds)
    ]
    search = GridSearchCV(
        Pipeline([("prepare", prepare), ("network", network)]),
        {prefix + key: values for key, values in PEER_GRID.items()},
        scoring=scoring,
        cv=folds,
        n_jobs=-1,
    )
    start = time.perf_counter()
    search.fit(x.iloc[rows], y.iloc[rows])
    seconds = time.perf_counter() - start
    test = x.iloc[dataset.rows_of("test", None).indices]
    predicted = search.predict_proba(test) if dataset.classes else search.predict(test)
    return predicted, len(search.cv_results_["params"]) * len(folds) + 1, seconds


def test_scores(dataset, y, predicted):
    """Both sides are scored here, by scikit-learn."""
    truth = y.iloc[dataset.rows_of("test", None).indices]
    if not dataset.classes:
        return metrics.root_mean_squared_error(truth, predicted), metrics.r2_score(truth, predicted)
    labels = np.unique(y.dropna())
    accuracy = metrics.accuracy_score(truth, labels[predicted.argmax(axis=1)])
    return metrics.log_loss(truth, predicted, labels=labels), accuracy


def compare(name, path, target, frame, splits):
    x, y = frame.drop(columns=target), frame[target]
    ours, theirs = [], []
    for split_seed in range(splits):
        with tempfile.TemporaryDirectory() as folder:
            dataset, predicted, *work = run_ours(path, target, split_seed, Path(folder))
        ours.append([*test_scores(dataset, y, predicted), *work])
        predicted, *work = run_peer(dataset, x, y)
        theirs.append([*test_scores(dataset, y, predicted), *work])
    sides = np.mean(ours, axis=0), np.mean(theirs, axis=0)
    our_rate, their_rate = (networks / seconds for *_, networks, seconds in sides)
    print_row(
        name,
        dataset.test_rows,
        "log loss (accuracy)" if dataset.classes else "RMSE (R²)",
        *(f"{loss:.4g} ({other:.3f})" for loss, other, _, _ in sides),
        *(f"{networks:,.0f} in {seconds:.1f} s" for _, _, networks, seconds in sides),
        f"{our_rate / their_rate:.0f}x",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", nargs="?", type=Path)
    parser.add_argument("--only", help="names of tables, separated by commas")
    parser.add_argument("--splits", type=int, default=1)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # an MLP warns whenever it uses all of its 200 epochs
    os.environ["PYTHONWARNINGS"] = "ignore"
    print_header(
        "Table",
        "Test rows",
        "Score",
        "gdsweep",
        "GridSearchCV",
        "gdsweep networks",
        "GridSearchCV networks",
        "Networks a second",
    )
    with tempfile.TemporaryDirectory() as scratch:
        for name, table in tables(arguments.folder, Path(scratch)).items():
            if not arguments.only or name in arguments.only.split(","):
                compare(name, *table, arguments.splits)


if __name__ == "__main__":
    main()
