"""Update rules, as PyTorch defines them."""

import math
from collections.abc import Callable

from gdengine.kernels.elementary import expm1
from gdengine.kernels.records import ALPHA, MARK, MOMENTUM, WEIGHT_DECAY
from gdengine.kernels.vector import Code, Value, View, fma, sqrt, where

BETA1, BETA2, EPSILON = 0.9, 0.999, 1e-8

# A rule maps (weight, gradient, *moments) to the new (weight, *moments).
Rule = Callable[..., tuple[Value, ...]]


def sgd(alpha: Value, rates: View, step: Value | None = None) -> Rule:
    weight_decay = rates[0, WEIGHT_DECAY]

    def rule(weight: Value, gradient: Value) -> tuple[Value, ...]:
        return (fma(-alpha, fma(weight_decay, weight, gradient), weight),)

    return rule


def momentum(alpha: Value, rates: View, step: Value) -> Rule:
    weight_decay, kept = rates[0, WEIGHT_DECAY], rates[0, MOMENTUM]

    def rule(weight: Value, gradient: Value, velocity: Value) -> tuple[Value, ...]:
        velocity = fma(kept, velocity, fma(weight_decay, weight, gradient))
        return fma(-alpha, velocity, weight), velocity

    return rule


def adam(alpha: Value, rates: View, step: Value) -> Rule:
    weight_decay = rates[0, WEIGHT_DECAY]
    # Both corrections for the moments' start at zero, 1 - beta^step, leave the loop over weights.
    root = sqrt(-expm1(step * math.log(BETA2)))
    rate, epsilon = alpha * root / -expm1(step * math.log(BETA1)), EPSILON * root

    def rule(weight: Value, gradient: Value, mean: Value, square: Value) -> tuple[Value, ...]:
        gradient = fma(weight_decay, weight, gradient)
        mean = fma(gradient - mean, 1 - BETA1, mean)
        square = fma(gradient * (1 - BETA2), gradient, square * BETA2)
        return fma(-rate, mean / (sqrt(square) + epsilon), weight), mean, square

    return rule


OPTIMIZERS: dict[str, Callable[[Value, View, Value], Rule]] = {
    "sgd": sgd,
    "momentum": momentum,
    "adam": adam,
}


def update(
    code: Code,
    count: Value,
    rates: View,
    boost: View,
    keys: Value,
    batches: Value,
    batch: Value,
    gradients: View,
    weights: View,
    *moments: View,
    optimizer: str,
) -> None:
    """Take a step of `boost` times alpha on rows of `count` vectors, and clear the gradients."""
    runs = code.lanes if code.format.runs_in_lanes else 1
    epochs = code.integers(keys, runs) & 0xFFFFFFFF
    step = ((epochs - 1) * batches.spread(runs) + batch.spread(runs)).cast("sitofp", code.element)
    step = step if runs > 1 else step.first().spread(code.lanes)
    rule = OPTIMIZERS[optimizer](rates[0, ALPHA] * boost[0, 0], rates, step)
    for index in code.range(count):
        after = rule(weights[0, index], gradients[0, index], *(row[0, index] for row in moments))
        for row, value in zip((weights, *moments), after, strict=True):
            row[0, index] = value
        gradients[0, index] = code.zero


def keep(code: Code, count: Value, rates: View, weights: View, kept: View) -> None:
    """Copy aside the weights of the runs whose mark is positive."""
    marked = rates[0, MARK] > 0
    for index in code.range(count):
        kept[0, index] = where(marked, weights[0, index], kept[0, index])
