"""How much a model relies on each column: what shuffling that column adds to its loss."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gdengine import Layer
from sweeps.model.files import Member
from sweeps.model.model import Model
from sweeps.table.rows import Rows
from sweeps.table.scores import Floats, usual_loss

_MOST_ROWS = 1_000
_FEWEST_ROWS = 20  # of each part
_MOST_WORK = 3e9  # multiplications, with each number that is written counted as 50


def reliance(parts: Sequence[tuple[Model, Rows]]) -> dict[str, float]:
    """The rise in RMSE or log loss for each column, largest first. Empty if it would take long.

    Each model is given its own rows, which are of the dataset that it was trained on.
    """
    roles = parts[0][1].roles
    work = sum(_work(member) for model, _ in parts for member in model.members)
    most = min(int(_MOST_WORK / work / len(roles.features)), _MOST_ROWS // len(parts))
    if most < _FEWEST_ROWS:
        return {}
    samples = [rows.sample(most) for _, rows in parts]
    predicted = [_predict(model, rows) for (model, _), rows in zip(parts, samples, strict=True)]
    truth = np.concatenate([rows.truth() for rows in samples])
    intact, *shuffled = usual_loss(roles.task, truth, np.concatenate(predicted, axis=1)).tolist()
    rises = {c.name: loss - intact for c, loss in zip(roles.features, shuffled, strict=True)}
    return dict(sorted(rises.items(), key=lambda item: -item[1]))


def _work(member: Member) -> int:
    first, *rest = (layer.weight for layer in member.network.layers)
    return len(first) * (len(first) + 200) + sum(weight.size for weight in rest)


def _predict(model: Model, rows: Rows) -> Floats:
    """(1 + columns, rows, outputs): as the rows are, then with each column shuffled in turn."""
    total = np.zeros((1 + len(rows.roles.features), len(rows), model.outputs))
    for places in model.by_encoding:
        encoding = model.members[places[0]].encoding
        x = encoding.inputs(encoding.values(rows.roles.features), rows.indices, np.float64)
        for place in places:
            total += _variants(model.members[place], x)
    return total


def _variants(member: Member, x: NDArray[np.float64]) -> Floats:
    """The first layer is linear, so a shuffle replaces just that column's term of its sums."""
    network, encoding = member.network, member.encoding
    (weight, bias), *rest = network.layers
    ends = np.cumsum([feature.width for feature in encoding.features])[:-1]
    columns = zip(np.split(x, ends, axis=1), np.split(weight.T, ends), strict=True)
    terms = np.array([inputs @ weights for inputs, weights in columns], weight.dtype)
    sums = np.empty((1 + len(terms), *terms.shape[1:]), weight.dtype)
    sums[0] = terms.sum(axis=0)
    sums[1:] = sums[0] - terms + np.roll(terms, 1, axis=1)  # the rows are in a random order
    onward = replace(network, layers=(Layer(np.eye(len(weight), dtype=weight.dtype), bias), *rest))
    outputs = onward.predict(sums.reshape(-1, len(weight))).reshape(len(sums), len(x), -1)
    return member.share * encoding.target.decode(outputs)
