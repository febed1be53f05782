"""The usual ways to sweep the headline network, each as a whole program.

    python benchmarks/peers.py PEER RUNS

Each trains 10-16-1 sigmoid networks on the diabetes table (float32, batch 32, shuffled, 100
epochs), and logs params, both curves at every epoch and the weights to ./mlflow.db.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

TABLE = Path(__file__).parents[1] / "examples" / "diabetes.csv"
EPOCHS, BATCH, HIDDEN, SEEDS = 100, 32, 16, 8
ALPHAS = (1e-4, 1e-1)


def points(runs):
    alphas = np.geomspace(*ALPHAS, runs // SEEDS)
    return [(float(alpha), seed) for alpha in alphas for seed in range(SEEDS)]


def load():
    table = np.loadtxt(TABLE, delimiter=",", skiprows=1, dtype=np.float32)
    table = np.random.default_rng(0).permutation(table)
    rows = round(len(table) * 0.8)
    table = (table - table[:rows].mean(0)) / table[:rows].std(0)
    return table[:rows, :-1], table[:rows, -1:], table[rows:, :-1], table[rows:, -1:]


def initial(seed):
    rng = np.random.default_rng(seed)
    weights = []
    for shape in ((10, HIDDEN), (HIDDEN, 1)):
        bound = np.sqrt(6 / sum(shape))
        weights += [rng.uniform(-bound, bound, shape), np.zeros(shape[1])]
    return [array.astype(np.float32) for array in weights]


def numpy_epochs(data, alpha, seed):
    """Yield (loss, val_loss, weights) before training and after each epoch."""
    x, y, val_x, val_y = data
    w1, b1, w2, b2 = weights = initial(seed)
    rng = np.random.default_rng(seed)

    def hidden(rows):
        return 1 / (1 + np.exp(-(rows @ w1 + b1)))

    def loss(rows, targets):
        return float(np.mean((hidden(rows) @ w2 + b2 - targets) ** 2))

    yield loss(x, y), loss(val_x, val_y), weights
    for _ in range(EPOCHS):
        order = rng.permutation(len(x))
        for start in range(0, len(x), BATCH):
            batch = order[start : start + BATCH]
            rows = x[batch]
            h = hidden(rows)
            delta = (h @ w2 + b2 - y[batch]) * np.float32(2 * alpha / len(batch))
            inner = delta @ w2.T * h * (1 - h)
            w2 -= h.T @ delta
            b2 -= delta.sum(0)
            w1 -= rows.T @ inner
            b1 -= inner.sum(0)
        yield loss(x, y), loss(val_x, val_y), weights


def numpy_train(data, alpha, seed):
    loss, val_loss, weights = zip(*numpy_epochs(data, alpha, seed), strict=True)
    return loss, val_loss, weights[-1]


class Log:
    """MLflow's quickest public route: one log_batch and one artifact a run."""

    seconds = 0.0  # spent in all calls

    def __init__(self):
        from mlflow import MlflowClient

        self.client = MlflowClient("sqlite:///mlflow.db")
        self.experiment = self.client.create_experiment("peer")

    def __call__(self, params, loss, val_loss, weights):
        from mlflow.entities import Metric, Param

        start = time.perf_counter()
        run = self.client.create_run(self.experiment).info.run_id
        now = int(time.time() * 1000)
        metrics = [
            Metric(name, float(value), now, step)
            for name, curve in (("loss", loss), ("val_loss", val_loss))
            for step, value in enumerate(curve)
        ]
        self.client.log_batch(run, metrics, [Param(k, str(v)) for k, v in params.items()])
        with tempfile.TemporaryDirectory() as folder:
            np.savez(path := Path(folder, "weights.npz"), *weights)
            self.client.log_artifact(run, str(path))
        self.client.set_terminated(run)
        Log.seconds += time.perf_counter() - start


def start_ray():
    import ray

    ray.init("local", include_dashboard=False, log_to_driver=False)
    return ray


def ray_numpy(runs):
    ray = start_ray()
    data, task = ray.put(load()), ray.remote(numpy_train)
    results = [(alpha, seed, task.remote(data, alpha, seed)) for alpha, seed in points(runs)]
    log = Log()
    for alpha, seed, result in results:
        log({"alpha": alpha, "seed": seed}, *ray.get(result))


def jax_vmap(runs):
    import jax
    import jax.numpy as jnp

    x, y, val_x, val_y = map(jnp.asarray, load())
    whole = len(x) // BATCH * BATCH
    rngs = map(np.random.default_rng, range(SEEDS))
    orders = jnp.asarray([[rng.permutation(len(x)) for _ in range(EPOCHS)] for rng in rngs])

    def loss(w, rows, targets):
        return jnp.mean((jax.nn.sigmoid(rows @ w[0] + w[1]) @ w[2] + w[3] - targets) ** 2)

    def train(w, alpha, order):
        def losses(w):
            return jnp.stack([loss(w, x, y), loss(w, val_x, val_y)])

        def step(w, batch):
            gradient = jax.grad(loss)(w, x[batch], y[batch])
            return [a - alpha * g for a, g in zip(w, gradient, strict=True)], None

        def epoch(w, order):
            w, _ = jax.lax.scan(step, w, order[:whole].reshape(-1, BATCH))
            w, _ = step(w, order[whole:])
            return w, losses(w)

        last, curves = jax.lax.scan(epoch, w, order)
        return last, jnp.concatenate([losses(w)[None], curves])

    # Chunks are dispatched ahead, so that JAX trains while this thread logs.
    # A chunk has one seed, and so one row order, which is the quickest way for JAX.
    compiled, grid, pending = jax.jit(jax.vmap(train, (0, 0, None))), points(runs), []
    for seed in range(SEEDS):
        chunk = [point for point in grid if point[1] == seed]
        weights = [np.stack(part) for part in zip(*(initial(s) for _, s in chunk), strict=True)]
        alphas = np.float32([alpha for alpha, _ in chunk])
        pending.append((chunk, compiled(weights, alphas, orders[seed])))
    log = Log()
    for chunk, result in pending:
        weights, curves = jax.device_get(result)
        for index, (alpha, seed) in enumerate(chunk):
            log({"alpha": alpha, "seed": seed}, *curves[index].T, [w[index] for w in weights])


def optuna_grid(runs):
    import optuna

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    data, log = load(), Log()
    space = {"alpha": sorted({alpha for alpha, _ in points(runs)}), "seed": [*range(SEEDS)]}

    def objective(trial):
        params = {name: trial.suggest_categorical(name, values) for name, values in space.items()}
        result = numpy_train(data, **params)
        log(params, *result)
        return result[1][-1]

    optuna.create_study(sampler=optuna.samplers.GridSampler(space)).optimize(objective, runs)


def ray_tune(runs):
    start_ray()
    from ray import tune
    from ray.air.integrations.mlflow import MLflowLoggerCallback

    def trainable(config, data):
        for loss, val_loss, weights in numpy_epochs(data, *config["point"]):  # noqa: B007
            tune.report({"loss": loss, "val_loss": val_loss})
        np.savez("weights.npz", *weights)

    callback = MLflowLoggerCallback(
        tracking_uri=f"sqlite:///{os.getcwd()}/mlflow.db",
        experiment_name="peer",
        save_artifact=True,
    )
    results = tune.Tuner(
        tune.with_parameters(trainable, data=load()),
        param_space={"point": tune.grid_search(points(runs))},
        tune_config=tune.TuneConfig(reuse_actors=True),
        run_config=tune.RunConfig(storage_path=os.getcwd(), callbacks=[callback], verbose=0),
    ).fit()
    assert not results.errors


PEERS = {peer.__name__: peer for peer in (ray_numpy, jax_vmap, optuna_grid, ray_tune)}

if __name__ == "__main__":
    PEERS[sys.argv[1]](int(sys.argv[2]))
    print(Log.seconds)
