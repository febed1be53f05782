"""The output layer: predictions, losses and their gradients.

Every routine takes `sums`, the (outputs, columns) weighted sums of the last layer, and may
overwrite it. `targets` has one more row than `sums`, which holds the weight of each data row.
"""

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
        if output == "softmax":
            _softmax(code, outputs, z)
        for unit in code.range(outputs):
            z[unit, 0] = _prediction(z[unit, 0], output)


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
        row_loss = _row_loss(code, outputs, z, y, output, loss) * (weight * share)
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
    row_share: Value,
    *,
    output: str,
    loss: str,
) -> None:
    """Replace the sums with the gradient of the batch's loss with respect to them."""
    share = _output_share(code, outputs, output, loss) * code.vector(row_share)
    if loss != "cross_entropy":
        share *= 2
    for column in code.range(columns):
        z, y = sums.corner(0, column), targets.corner(0, column)
        _row_gradient(code, outputs, z, y, y[outputs, 0] * share, output, loss)


def _output_share(code: Code, outputs: Value, output: str, loss: str) -> Value:
    """Return the factor that turns a sum over outputs into the loss of a row."""
    if loss == "half_sse":
        return code.zero.like(0.5)
    if loss == "cross_entropy" and output == "softmax":
        return code.zero.like(1)
    return code.vector(1 / outputs.cast("sitofp", DOUBLE))


def _row_loss(code: Code, outputs: Value, z: View, y: View, output: str, loss: str) -> Value:
    total = Variable(code.zero)
    if loss != "cross_entropy":
        if output == "softmax":
            _softmax(code, outputs, z)
        for unit in code.range(outputs):
            error = _prediction(z[unit, 0], output) - y[unit, 0]
            total.value = fma(error, error, total.value)
    elif output == "softmax":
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


def _row_gradient(
    code: Code, outputs: Value, z: View, y: View, scale: Value, output: str, loss: str
) -> None:
    if output != "softmax":
        for unit in code.range(outputs):
            predicted = _prediction(z[unit, 0], output)
            error = (predicted - y[unit, 0]) * scale
            # Under cross-entropy the sigmoid's slope cancels.
            cancels = loss == "cross_entropy"
            z[unit, 0] = error if cancels else ACTIVATIONS[output].backward(predicted, error)
        return
    _softmax(code, outputs, z)
    shared = Variable(code.zero)  # what every output's gradient has in common
    for unit in code.range(outputs):
        p, target = z[unit, 0], y[unit, 0]
        shared.value += target if loss == "cross_entropy" else p * (p - target)
    for unit in code.range(outputs):
        p, target = z[unit, 0], y[unit, 0]
        if loss == "cross_entropy":
            z[unit, 0] = fma(p, shared.value, -target) * scale
        else:
            z[unit, 0] = p * (p - target - shared.value) * scale


def _prediction(z: Value, output: str) -> Value:
    """Return a unit's output. A softmax has been applied in place by now."""
    return z if output == "softmax" else ACTIVATIONS[output].forward(z)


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
