"""The same training in gdengine, JAX, PyTorch and scikit-learn, for the engine's benchmarks.

Each function prepares a workload and returns a call that trains all its runs, measures the
training and validation loss at the start and after every epoch, and returns the mean of the last
training losses. Each run draws its own row order for each epoch. Import this module before NumPy:
it holds the process to one core.
"""

import os

os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(name, None)
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", JAX_PLATFORMS="cpu")

import math  # noqa: E402
import time  # noqa: E402
from collections.abc import Callable  # noqa: E402
from dataclasses import dataclass, replace  # noqa: E402
from itertools import pairwise  # noqa: E402
from typing import Any  # noqa: E402

import numpy as np  # noqa: E402

import gdengine  # noqa: E402

Run = Callable[[], float]


@dataclass(frozen=True)
class Workload:
    widths: tuple[int, ...]
    rows: int  # to train on; a quarter as many more are held out
    batch: int
    runs: int
    epochs: int
    activation: str = "sigmoid"
    output: str = "linear"
    optimizer: str = "sgd"
    shuffle: bool = True
    labels: int = 0  # in each of ten one-hot columns, which are among the inputs
    dtype: str = "float32"
    alpha: float = 0.01  # the runs' rates go from a tenth of this up to it

    def __str__(self) -> str:
        changed = [
            value
            for value in (self.activation, self.output, self.optimizer, self.dtype)
            if value not in ("sigmoid", "linear", "sgd", "float32")
        ]
        changed += ["one-hot"] * bool(self.labels) + ["in order"] * (not self.shuffle)
        return ", ".join(["-".join(map(str, self.widths)), *changed])

    @property
    def alphas(self) -> np.ndarray:
        return np.geomspace(self.alpha / 10, self.alpha, self.runs)

    @property
    def flops(self) -> float:
        """Count the multiplications and additions of the matrix products alone, all as dense."""
        sizes = [fan_in * fan_out for fan_in, fan_out in pairwise(self.widths)]
        descent = self.rows * (3 * sum(sizes) - sizes[0])
        losses = (self.rows + -(-self.rows // 4)) * sum(sizes)
        return 2.0 * self.runs * (self.epochs * descent + (self.epochs + 1) * losses)

    def data(self) -> list[np.ndarray]:
        """Return x, y and their held-out rows, from a random linear teacher."""
        rng = np.random.default_rng(0)
        inputs, outputs = self.widths[0], self.widths[-1]
        x = rng.standard_normal((self.rows + -(-self.rows // 4), inputs), np.float32)
        for column in range(10 if self.labels else 0):
            chosen = np.eye(self.labels)[rng.integers(self.labels, size=len(x))]
            x[:, column * self.labels :][:, : self.labels] = chosen
        y = x @ rng.normal(scale=inputs**-0.5, size=(inputs, outputs))
        if self.output == "softmax":
            y = np.eye(outputs)[y.argmax(axis=1)]
        parts = x[: self.rows], y[: self.rows], x[self.rows :], y[self.rows :]
        return [part.astype(self.dtype) for part in parts]

    def configs(self) -> list[gdengine.Config]:
        shared = {name: getattr(self, name) for name in ("activation", "output", "optimizer")}
        config = gdengine.Config(
            hidden=self.widths[1:-1],
            batch_size=self.batch,
            epochs=self.epochs,
            shuffle=self.shuffle,
            dtype=self.dtype,
            **shared,
        )
        return [replace(config, alpha=a, seed=i) for i, a in enumerate(self.alphas.tolist())]

    def initial_layers(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return the engine's own: (runs, inputs, outputs) weights and (runs, outputs) biases."""
        x, y, _, _ = self.data()
        results = gdengine.train([replace(each, epochs=0) for each in self.configs()], x, y)
        return [
            (np.stack([each.weight.T for each in layer]), np.stack([each.bias for each in layer]))
            for layer in zip(*(result.weights for result in results), strict=True)
        ]


def seconds(run: Run, repeats: int) -> tuple[float, float]:
    """Return the least CPU time of a call after the first, which compiles, and its loss."""
    loss, best = run(), math.inf
    for _ in range(repeats):
        start = time.process_time()
        run()
        best = min(best, time.process_time() - start)
    return best, loss


def with_gdengine(work: Workload) -> Run:
    x, y, *validation = work.data()
    configs = work.configs()

    def run() -> float:
        results = gdengine.train(configs, x, y, validation=tuple(validation))
        return sum(result.loss[-1] for result in results) / len(results)

    return run


def with_jax(work: Workload, how: str) -> Run:
    """One compiled program: `scan` over epochs and steps, under `vmap` or `lax.map` over runs."""
    import jax
    import jax.numpy as jnp
    import optax

    jax.config.update("jax_enable_x64", work.dtype == "float64")
    unit = {"sigmoid": jax.nn.sigmoid, "tanh": jnp.tanh, "relu": jax.nn.relu}[work.activation]
    optimizers = {"sgd": optax.identity(), "momentum": optax.trace(0.9)}
    optimizer = optimizers.get(work.optimizer, optax.scale_by_adam())
    whole = work.rows // work.batch * work.batch

    def loss(layers: Any, x: Any, y: Any) -> Any:
        for weight, bias in layers[:-1]:
            x = unit(x @ weight + bias)
        z = x @ layers[-1][0] + layers[-1][1]
        if work.output == "softmax":
            return optax.softmax_cross_entropy(z, y).mean()
        return ((z - y) ** 2).mean()

    def train(layers: Any, alpha: Any, seed: Any, x: Any, y: Any, *validation: Any) -> Any:
        def step(carry: Any, batch: Any) -> Any:
            layers, state = carry
            change, state = optimizer.update(jax.grad(loss)(layers, *batch), state)
            return (jax.tree.map(lambda w, c: w - alpha * c, layers, change), state), None

        def epoch(carry: Any, key: Any) -> Any:
            order = jax.random.permutation(key, work.rows) if work.shuffle else slice(None)
            rows = x[order], y[order]
            batches = [part[:whole].reshape(-1, work.batch, part.shape[1]) for part in rows]
            carry, _ = jax.lax.scan(step, carry, batches)
            if whole < work.rows:
                carry, _ = step(carry, [part[whole:] for part in rows])
            return carry, (loss(carry[0], x, y), loss(carry[0], *validation))

        initial = loss(layers, x, y), loss(layers, *validation)
        keys = jax.random.split(jax.random.key(seed), work.epochs)
        (layers, _), curves = jax.lax.scan(epoch, (layers, optimizer.init(layers)), keys)
        return layers, curves, initial

    @jax.jit
    def train_all(starts: Any, data: Any) -> Any:
        def one(start: Any) -> Any:
            return train(*start, *data)

        return jax.vmap(one)(starts) if how == "vmap" else jax.lax.map(one, starts)

    starts = work.initial_layers(), work.alphas.astype(work.dtype), np.arange(work.runs)
    arguments = jax.device_put((starts, work.data()))
    return lambda: float(jax.block_until_ready(train_all(*arguments))[1][0][:, -1].mean())


def with_torch(work: Workload) -> Run:
    """All runs in one batched product a layer (`baddbmm`), with autograd."""
    import torch

    torch.set_num_threads(1)
    x, y, *validation = map(torch.from_numpy, work.data())
    initial = [part for weight, bias in work.initial_layers() for part in (weight, bias[:, None])]
    alphas = torch.from_numpy(work.alphas.astype(work.dtype))[:, None, None]

    def losses(weights: Any, x: Any, y: Any) -> Any:
        z = torch.baddbmm(weights[1], x.expand(work.runs, -1, -1), weights[0])
        for weight, bias in zip(weights[2::2], weights[3::2], strict=True):
            z = torch.baddbmm(bias, getattr(torch, work.activation)(z), weight)
        if work.output == "softmax":
            return -(y * z.log_softmax(dim=2)).sum(dim=2).mean(dim=1)
        return ((z - y) ** 2).mean(dim=(1, 2))

    def run() -> float:
        weights = [torch.tensor(part).contiguous().requires_grad_() for part in initial]
        moments = [(torch.zeros_like(each), torch.zeros_like(each)) for each in weights]
        step = 0
        with torch.no_grad():
            last, _ = losses(weights, x, y), losses(weights, *validation)
        for _ in range(work.epochs):
            orders = torch.rand(work.runs, work.rows).argsort()
            for rows in (orders if work.shuffle else torch.arange(work.rows)).split(work.batch, -1):
                gradients = torch.autograd.grad(losses(weights, x[rows], y[rows]).sum(), weights)
                step += 1
                for weight, change, (mean, square) in zip(weights, gradients, moments, strict=True):
                    if work.optimizer == "adam":  # torch.optim has no rate for each run
                        spread = (square.lerp_(change**2, 0.001) / (1 - 0.999**step)).sqrt_()
                        change = mean.lerp_(change, 0.1) / (1 - 0.9**step) / (spread + 1e-8)
                    weight.data.addcmul_(alphas, change, value=-1)
            with torch.no_grad():
                last, _ = losses(weights, x, y), losses(weights, *validation)
        return float(last.mean())

    return run


def with_sklearn(work: Workload) -> Run:
    """One run after another, with `partial_fit` for each epoch."""
    from sklearn.neural_network import MLPClassifier, MLPRegressor

    x, y, validation_x, validation_y = work.data()
    classify = work.output == "softmax"

    def loss(model: Any, x: np.ndarray, y: np.ndarray) -> float:
        if classify:
            return -np.log((model.predict_proba(x) * y).sum(axis=1)).mean()
        return ((model.predict(x) - y[:, 0]) ** 2).mean()

    def run() -> float:
        total = 0.0
        for seed, alpha in enumerate(work.alphas):
            model = (MLPClassifier if classify else MLPRegressor)(
                hidden_layer_sizes=work.widths[1:-1],
                activation=work.activation.replace("sigmoid", "logistic"),
                solver=work.optimizer,
                alpha=0,
                momentum=0,
                batch_size=work.batch,
                learning_rate_init=alpha,
                shuffle=work.shuffle,
                random_state=seed,
            )
            for _ in range(work.epochs):
                if classify:
                    model.partial_fit(x, y.argmax(axis=1), classes=np.arange(y.shape[1]))
                else:
                    model.partial_fit(x, y[:, 0])
                last, _ = loss(model, x, y), loss(model, validation_x, validation_y)
            total += last
        return total / work.runs

    return run
