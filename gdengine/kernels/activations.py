"""Units: each function beside its derivative."""

from collections.abc import Callable
from typing import NamedTuple

from gdengine.kernels.elementary import exponential
from gdengine.kernels.vector import Value, at_least, fma, where


class Activation(NamedTuple):
    forward: Callable[[Value], Value]
    backward: Callable[[Value, Value], Value]  # (output, its gradient) -> gradient of the input


def sigmoid(z: Value) -> Value:
    decay = exponential(z, scale=-1, quick=True)
    denominator = decay.denominator
    return denominator / fma(decay.power, decay.numerator, denominator)


def tanh(z: Value) -> Value:
    growth = exponential(z, scale=2)
    excess = growth.excess
    return excess / fma(growth.denominator, 2, excess)


ACTIVATIONS = {
    "linear": Activation(lambda z: z, lambda a, gradient: gradient),
    "sigmoid": Activation(sigmoid, lambda a, gradient: gradient * fma(-a, a, a)),
    "tanh": Activation(tanh, lambda a, gradient: gradient * fma(-a, a, 1)),
    "relu": Activation(lambda z: at_least(z, 0), lambda a, gradient: where(a <= 0, 0, gradient)),
}
