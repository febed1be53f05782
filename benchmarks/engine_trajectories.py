"""Check that every optimiser, activation and loss follows PyTorch's trajectory in float64.

    python benchmarks/engine_trajectories.py

Needs torch. Both sides start from the same weights and see the rows in the same order. Exits 1
if any weight or loss differs by more than 1e-9 after any epoch.
"""

import argparse
import itertools
from dataclasses import replace

import numpy as np
import torch
from harness import print_header, print_row
from torch import nn
from torch.nn import functional

import gdengine

LIMIT = 1e-9
LAYOUTS = {
    "Runs in lanes": {"hidden": (7, 5), "batch_size": 16},
    "Runs in lanes, online": {"hidden": (6,), "batch_size": 1},
    "Rows in lanes": {"hidden": (48, 37), "batch_size": 16},
    "Units in lanes": {"hidden": (91, 75), "batch_size": 3},
}
UNITS = {"linear": nn.Identity, "sigmoid": nn.Sigmoid, "tanh": nn.Tanh, "relu": nn.ReLU}
LOSSES = {
    ("linear", "mse"): functional.mse_loss,
    ("linear", "half_sse"): lambda z, y: half_sse(z, y),
    ("sigmoid", "mse"): lambda z, y: functional.mse_loss(z.sigmoid(), y),
    ("sigmoid", "half_sse"): lambda z, y: half_sse(z.sigmoid(), y),
    ("sigmoid", "cross_entropy"): functional.binary_cross_entropy_with_logits,
    ("softmax", "mse"): lambda z, y: functional.mse_loss(z.softmax(dim=1), y),
    ("softmax", "half_sse"): lambda z, y: half_sse(z.softmax(dim=1), y),
    ("softmax", "cross_entropy"): functional.cross_entropy,
}


def half_sse(predicted: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
    return functional.mse_loss(predicted, y, reduction="sum") / (2 * len(y))


def greatest_difference(config: gdengine.Config, x: np.ndarray, y: np.ndarray) -> float:
    """Train in both, and compare the weights and the loss after every epoch."""
    snapshots = [replace(config, epochs=epochs) for epochs in range(config.epochs + 1)]
    neighbours = [replace(config, seed=seed) for seed in range(1, 20)]  # so that lanes fill
    results = gdengine.train(snapshots + neighbours, x, y)[: len(snapshots)]

    modules = []
    for weight, bias in results[0].weights:
        linear = nn.Linear(*weight.shape[::-1], dtype=torch.float64)
        linear.load_state_dict({"weight": torch.tensor(weight), "bias": torch.tensor(bias)})
        modules += [linear, UNITS[config.activation]()]
    model = nn.Sequential(*modules[:-1])
    options = {"lr": config.alpha, "weight_decay": config.weight_decay}
    if config.optimizer == "momentum":
        options["momentum"] = config.momentum
    kind = torch.optim.Adam if config.optimizer == "adam" else torch.optim.SGD
    scales = torch.ones(x.shape[1], dtype=torch.float64, requires_grad=True)
    of_scales = {"params": [scales], "lr": config.alpha * config.scale_rate}
    optimizer = kind([{"params": model.parameters()}, of_scales], **options)
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, config.decay)
    loss, inputs, targets = LOSSES[config.output, config.loss], torch.tensor(x), torch.tensor(y)

    differences = []
    for result in results[1:]:
        for rows in torch.arange(len(x)).split(config.batch_size):
            optimizer.zero_grad()
            loss(model(inputs[rows] * scales), targets[rows]).backward()
            optimizer.step()
        schedule.step()
        ours = [part for layer in result.weights for part in layer]
        first, *others = model.parameters()
        for part, theirs in zip(ours, [first * scales, *others], strict=True):
            differences.append(abs(part - theirs.detach().numpy()).max())
        differences.append(abs(result.loss[-1] - loss(model(inputs * scales), targets).item()))
    return np.max(differences)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--rows", type=int, default=40)
    options = parser.parse_args()
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(options.rows, 5)), np.eye(3)[rng.integers(3, size=options.rows)]
    shared = {"alpha": 0.005, "weight_decay": 0.01, "decay": 0.9, "dtype": "float64"}
    base = gdengine.Config(epochs=options.epochs, shuffle=False, **shared)
    optimizers = ["sgd", "momentum", "adam"]

    print(f"Greatest difference over {len(UNITS) * len(LOSSES)} formulas, and learned scales:\n")
    print_header("Layout", *optimizers)
    table = []
    for name, layout in LAYOUTS.items():
        row = []
        for optimizer in optimizers:
            config = replace(base, optimizer=optimizer, **layout)
            configs = [
                replace(config, activation=activation, output=output, loss=loss)
                for activation, (output, loss) in itertools.product(UNITS, LOSSES)
            ]
            configs.append(replace(config, activation="tanh", scale_rate=5.0))
            row.append(np.max([greatest_difference(each, x, y) for each in configs]))
        print_row(name, *(f"{value:.0e}" for value in row))
        table += row
    if not np.max(table) <= LIMIT:
        raise SystemExit(f"A trajectory differs by more than {LIMIT}.")


if __name__ == "__main__":
    main()
