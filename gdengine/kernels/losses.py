"""The output layer: predictions, losses and their gradients.

Every routine takes `sums`, the (outputs, columns) weighted sums of the last layer, and may
overwrite it. `targets` has one more row than `sums`, which holds the weight of each data row.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from llvmlite import ir

from gdengine.kernels.activations import ACTIVATIONS
from gdengine.kernels.elementary import exp, log
from gdengine.kernels.vector import (
    DOUBLE,
    Code,
    Value,
    Variable,
    View,
    absolute,
    at_least,
    fma,
    where,
)


def emit(code: Code, outputs: Value, columns: Value, sums: View, *, output: str) -> None:
    """Replace the sums with the network's outputs."""
    for column in code.range(columns):
        z = sums.corner(0, column)
        for unit, predicted in _predictions(code, outputs, z, output):
            z[unit, 0] = predicted


def measure(
    code: Code,
    outputs: Value,
    columns: Value,
    sums: View,
    targets: View,
    totals: Value,
    *,
    output: str,
    loss: str,
) -> None:
    """Add the rows' weighted losses to the float64 total of each run, at address `totals`."""
    address, runs_in_lanes = code.pointer(totals), code.format.runs_in_lanes
    total = Variable(code.load(address, ir.VectorType(DOUBLE, code.lanes if runs_in_lanes else 1)))
    share = _output_share(code, outputs, output, loss)
    for column in code.range(columns):
        z, y = sums.corner(0, column), targets.corner(0, column)
        weight = y[outputs, 0]
        row_loss = LOSSES[loss].value(code, outputs, z, y, output) * (weight * share)
        if runs_in_lanes:
            total.value += row_loss.cast("fpext", DOUBLE)
        else:  # in the rows' order, as with runs in lanes, and without the rows that pad
            rows = where(weight > 0, row_loss, code.zero).cast("fpext", DOUBLE)
            for lane in range(code.lanes):
                total.value += rows.shuffled(rows, [lane])
    code.store(address, total.value)


def differentiate(
    code: Code,
    outputs: Value,
    columns: Value,
    sums: View,
    targets: View,
    rates: View,
    row_share: Value,
    *,
    output: str,
    loss: str,
) -> None:
    """Replace the sums with the gradient of the batch's loss with respect to them.

    `row_share` says which of the `rates` is 1 / rows in the batch.
    """
    share = _output_share(code, outputs, output, loss) * rates[0, row_share]
    for column in code.range(columns):
        z, y = sums.corner(0, column), targets.corner(0, column)
        LOSSES[loss].gradient(code, outputs, z, y, y[outputs, 0] * share, output)


def _output_share(code: Code, outputs: Value, output: str, loss: str) -> Value:
    """Return the factor that turns a sum over outputs into the loss of a row."""
    share = LOSSES[loss].share(output)
    return code.zero.like(share) if share else code.vector(1 / outputs.cast("sitofp", DOUBLE))


def _squared_error(code: Code, outputs: Value, z: View, y: View, output: str) -> Value:
    total = Variable(code.zero)
    for unit, predicted in _predictions(code, outputs, z, output):
        error = predicted - y[unit, 0]
        total.value = fma(error, error, total.value)
    return total.value


def _squared_error_gradient(
    code: Code, outputs: Value, z: View, y: View, scale: Value, output: str
) -> None:
    scale, shared = scale * 2, Variable(code.zero)  # what a softmax's gradients have in common
    for unit, p in _predictions(code, outputs, z, output):
        if output == "softmax":
            shared.value += p * (p - y[unit, 0])
        else:
            z[unit, 0] = ACTIVATIONS[output].backward(p, (p - y[unit, 0]) * scale)
    if output == "softmax":
        for unit in code.range(outputs):
            z[unit, 0] = z[unit, 0] * (z[unit, 0] - y[unit, 0] - shared.value) * scale


def _cross_entropy(code: Code, outputs: Value, z: View, y: View, output: str) -> Value:
    total = Variable(code.zero)
    if output == "softmax":
        peak, mass = _peak(code, outputs, z), Variable(code.zero)
        for unit in code.range(outputs):
            mass.value += exp(z[unit, 0] - peak)
        log_mass = log(mass.value)
        for unit in code.range(outputs):
            total.value = fma(y[unit, 0], log_mass + (peak - z[unit, 0]), total.value)
    else:
        for unit in code.range(outputs):
            logit = z[unit, 0]
            margin = fma(-logit, y[unit, 0], at_least(logit, 0))
            total.value += margin + log(1 + exp(-absolute(logit)))
    return total.value


def _cross_entropy_gradient(
    code: Code, outputs: Value, z: View, y: View, scale: Value, output: str
) -> None:
    mass = Variable(code.zero.like(0 if output == "softmax" else 1))  # of the targets
    if output == "softmax":
        for unit in code.range(outputs):
            mass.value += y[unit, 0]
    for unit, p in _predictions(code, outputs, z, output):  # the output's slope cancels
        z[unit, 0] = fma(p, mass.value, -y[unit, 0]) * scale


class Loss(NamedTuple):
    value: Callable[..., Value]  # of a row, summed over the outputs
    gradient: Callable[..., None]  # replaces the sums with that value's, times a scale
    share: Callable[[str], float | None]  # by output, what multiplies the value; None for a mean


LOSSES = {
    "mse": Loss(_squared_error, _squared_error_gradient, lambda output: None),
    "half_sse": Loss(_squared_error, _squared_error_gradient, lambda output: 0.5),
    "cross_entropy": Loss(_cross_entropy, _cross_entropy_gradient, {"softmax": 1.0}.get),
}


def _predictions(code: Code, outputs: Value, z: View, output: str) -> Iterator[tuple[Value, Value]]:
    """Loop over each unit and its output. A softmax replaces the sums on the way."""
    if output == "softmax":
        _softmax(code, outputs, z)
    for unit in code.range(outputs):
        yield unit, z[unit, 0] if output == "softmax" else ACTIVATIONS[output].forward(z[unit, 0])


def _softmax(code: Code, outputs: Value, z: View) -> None:
    peak, mass = _peak(code, outputs, z), Variable(code.zero)
    for unit in code.range(outputs):
        z[unit, 0] = odds = exp(z[unit, 0] - peak)
        mass.value += odds
    for unit in code.range(outputs):
        z[unit, 0] /= mass.value


def _peak(code: Code, outputs: Value, z: View) -> Value:
    peak = Variable(z[0, 0])
    for unit in code.range(outputs):
        peak.value = at_least(z[unit, 0], peak.value)
    return peak.value
