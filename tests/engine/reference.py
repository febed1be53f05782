"""Plain NumPy training in float64: the independent answer that the kernels are held to."""

import numpy as np


def softmax(z):
    odds = np.exp(z - z.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)


UNITS = {
    "linear": lambda z: z,
    "sigmoid": lambda z: 1 / (1 + np.exp(-z)),
    "tanh": np.tanh,
    "relu": lambda z: np.maximum(z, 0),
    "softmax": softmax,
}
SLOPES = {
    "linear": np.ones_like,
    "sigmoid": lambda a: a * (1 - a),
    "tanh": lambda a: 1 - a**2,
    "relu": lambda a: a > 0,
}


def activations(config, layers, x):
    values = [x]
    for index, (weight, bias) in enumerate(layers, start=1):
        unit = UNITS[config.output if index == len(layers) else config.activation]
        values.append(unit(values[-1] @ weight.T + (0 if bias is None else bias)))
    return values


def row_weights(config, training_y, y):
    if config.class_weight is None:
        return np.ones(len(y))
    seen = [tuple(row) for row in training_y]
    counts = [seen.count(tuple(row)) for row in y]
    return np.array([len(seen) / len(set(seen)) / count if count else 1 for count in counts])


def loss(config, layers, x, y, weights):
    p = activations(config, layers, x)[-1]
    if config.loss == "mse":
        rows = ((p - y) ** 2).mean(axis=1)
    elif config.loss == "half_sse":
        rows = ((p - y) ** 2).sum(axis=1) / 2
    elif config.output == "softmax":
        rows = -(y * np.log(p)).sum(axis=1)
    else:
        rows = -(y * np.log(p) + (1 - y) * np.log1p(-p)).mean(axis=1)
    return (rows * weights).mean()


def gradient(config, layers, x, y, weights):
    *inputs, p = activations(config, layers, x)
    if config.loss == "cross_entropy":
        outer = -y / p if config.output == "softmax" else ((1 - y) / (1 - p) - y / p) / y.shape[1]
    else:
        outer = (p - y) * (2 / y.shape[1] if config.loss == "mse" else 1)
    if config.output == "softmax":
        delta = p * (outer - (outer * p).sum(axis=1, keepdims=True))
    else:
        delta = outer * SLOPES[config.output](p)
    delta = delta * weights[:, None] / len(x)
    gradients = []
    for (weight, _), values in zip(reversed(layers), reversed(inputs), strict=True):
        gradients.insert(0, (delta.T @ values, delta.sum(axis=0)))
        delta = delta @ weight * SLOPES[config.activation](values)
    return gradients


def splitmix64(counter):
    bits = (counter + 1) * 0x9E3779B97F4A7C15 % 2**64
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB % 2**64
    return bits ^ bits >> 31


def row_order(seed, epoch, rows):
    stream = splitmix64(seed << 32 | epoch)
    order = list(range(rows))
    for row in range(rows):
        place = (splitmix64(stream + row) >> 32) * (row + 1) >> 32
        order[row], order[place] = order[place], order[row]
    return order


def train(config, layers, x, y, validation):
    """Return the last layers, and the (epochs + 1, 2) training and validation losses."""
    layers = [[None if part is None else np.array(part, float) for part in each] for each in layers]
    splits = [(*pair, row_weights(config, y, pair[1])) for pair in ((x, y), validation)]
    batch = len(x) if config.batch_size == "full" else config.batch_size
    curve = [[loss(config, layers, *split) for split in splits]]
    seed = config.seed if config.shuffle_seed is None else config.shuffle_seed
    first, second, step = {}, {}, 0
    # With a scale for each input, the first layer's weights are `raw * scales`.
    raw, scales = layers[0][0].copy(), np.ones(x.shape[1])
    for epoch in range(1, config.epochs + 1):
        alpha = config.alpha * config.decay ** (epoch - 1)
        order = row_order(seed, epoch, len(x)) if config.shuffle else range(len(x))
        for start in range(0, len(x), batch):
            rows = list(order[start : start + batch])
            gradients = gradient(config, layers, *(array[rows] for array in splits[0]))
            step += 1
            parameters = {
                (index, part): (layers[index][part], gradients[index][part], alpha)
                for index, part in np.ndindex(len(layers), 2 if config.bias else 1)
            }
            parameters[0, 0] = raw, gradients[0][0] * scales, alpha
            parameters["scales"] = scales, (gradients[0][0] * raw).sum(0), alpha * config.scale_rate
            for key, (value, change, rate) in parameters.items():
                change = change + config.weight_decay * value
                if config.optimizer == "momentum":
                    change = first[key] = config.momentum * first.get(key, 0) + change
                elif config.optimizer == "adam":
                    first[key] = 0.9 * first.get(key, 0) + 0.1 * change
                    second[key] = 0.999 * second.get(key, 0) + 0.001 * change**2
                    spread = np.sqrt(second[key] / (1 - 0.999**step))
                    change = first[key] / (1 - 0.9**step) / (spread + 1e-8)
                value -= rate * change
            layers[0][0] = raw * scales
        curve.append([loss(config, layers, *split) for split in splits])
    return layers, np.array(curve)
