"""Optuna's TPE over scikit-learn's MLP on two processes, logging each trial to MLflow.

    python benchmarks/search_peer.py SEED TRIALS

Reads ./rows.npz, and prints the best score and its parameters as JSON.
"""

import json
import sys
import warnings
from concurrent.futures import FIRST_COMPLETED, ProcessPoolExecutor, wait
from pathlib import Path

import numpy as np
from peers import Log

RANGES = {"alpha": (1e-4, 1e-1), "weight_decay": (1e-5, 1e-1)}
HIDDEN = [[8], [32], [64], [32, 16]]
ACTIVATIONS = ["sigmoid", "tanh", "relu"]
EPOCHS, BATCH, SEEDS, CORES = 200, 32, [0, 1, 2], 2


def save_rows(dataset, folder):
    """Give the peer our split, already encoded and scaled."""
    classes = dataset.task == "classification"
    split = dataset.split(0, "softmax" if classes else "linear", "float32")
    val_x, val_y = split.validation
    # The RMSE of being off by one everywhere is the target's scale.
    scale = 0 if classes else split.scores(val_y[None] + 1)["val_rmse"][0]
    y, val_y = (a.argmax(1) if classes else a[:, 0] for a in (split.y, val_y))
    np.savez(Path(folder, "rows.npz"), x=split.x, y=y, val_x=val_x, val_y=val_y, scale=scale)


def fit(params, seed=0, folder="."):
    from sklearn.metrics import log_loss, root_mean_squared_error
    from sklearn.neural_network import MLPClassifier, MLPRegressor
    from threadpoolctl import threadpool_limits

    rows = dict(np.load(Path(folder, "rows.npz")))
    model = (MLPRegressor if rows["scale"] else MLPClassifier)(
        hidden_layer_sizes=HIDDEN[params["hidden"]],
        activation=params["activation"].replace("sigmoid", "logistic"),
        learning_rate_init=params["alpha"],
        # Its penalty is divided by the batch, and added to half our loss's gradient.
        alpha=params["weight_decay"] * BATCH / (2 if rows["scale"] else 1),
        batch_size=BATCH,
        max_iter=EPOCHS,
        n_iter_no_change=EPOCHS,  # the same space: every trial gets all its epochs
        random_state=seed,
    )
    with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
        model.fit(rows["x"], rows["y"])
    if rows["scale"]:
        score = root_mean_squared_error(rows["val_y"], model.predict(rows["val_x"])) * rows["scale"]
    else:
        score = log_loss(rows["val_y"], model.predict_proba(rows["val_x"]))
    return float(score), model.loss_curve_, model.coefs_ + model.intercepts_


def mean_score(params, folder):
    return float(np.mean([fit(params, seed, folder)[0] for seed in SEEDS]))


def search(seed, trials):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    with ProcessPoolExecutor(CORES) as pool:
        running = {}

        def ask():
            if len(study.get_trials(deepcopy=False)) < trials:
                trial = study.ask()
                for name, bounds in RANGES.items():
                    trial.suggest_float(name, *bounds, log=True)
                trial.suggest_categorical("hidden", range(len(HIDDEN)))
                trial.suggest_categorical("activation", ACTIVATIONS)
                running[pool.submit(fit, trial.params)] = trial

        for _ in range(CORES + 1):  # one waits, so that no core idles while we log
            ask()
        log = Log()
        while running:
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                trial, (score, curve, weights) = running.pop(future), future.result()
                study.tell(trial, score)
                ask()
                log(trial.params, curve[1::2], [score], weights)
    print(json.dumps([study.best_value, study.best_params]))


if __name__ == "__main__":
    search(int(sys.argv[1]), int(sys.argv[2]))
