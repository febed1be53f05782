"""The matrix products of a layer, all on one register-blocked loop.

Each takes `left` (m, k) and `right` (k, n). Either may hold scalars, which every lane shares; an
`out` of scalars gets the sum over the lanes. An entry's k terms are always added in order, so the
blocking never shows in a result.
"""

import math
from collections.abc import Callable, Iterator

from gdengine.kernels.activations import ACTIVATIONS
from gdengine.kernels.optimizers import sgd
from gdengine.kernels.records import ALPHA, WEIGHT_DECAY
from gdengine.kernels.vector import Code, Value, Variable, View, fma

Entry = tuple[Value, Value, Value]  # row, column, value


def forward(
    code: Code,
    m: Value,
    n: Value,
    k: Value,
    left: View,
    right: View,
    out: View,
    initial: View,
    *,
    activation: str,
) -> None:
    """out = activation(initial + left @ right)"""
    for i, j, total in _product(code, m, n, k, left, right, out, lambda i, j: initial[i, j]):
        out[i, j] = ACTIVATIONS[activation].forward(total)


def backward(
    code: Code,
    m: Value,
    n: Value,
    k: Value,
    left: View,
    right: View,
    out: View,
    outputs: View,
    *,
    activation: str,
) -> None:
    """out = (left @ right) * the activation's slope where it gave `outputs`"""
    for i, j, total in _product(code, m, n, k, left, right, out):
        out[i, j] = ACTIVATIONS[activation].backward(outputs[i, j], total)


def accumulate(
    code: Code, m: Value, n: Value, k: Value, left: View, right: View, out: View
) -> None:
    """out += left @ right"""
    for i, j, total in _product(code, m, n, k, left, right, out):
        out[i, j] += total


def descend(
    code: Code, m: Value, n: Value, k: Value, left: View, right: View, weights: View, rates: View
) -> None:
    """Take a step of plain descent with left @ right as the gradient, which is never stored."""
    rule = sgd(rates[0, ALPHA], rates)
    for i, j, gradient in _product(code, m, n, k, left, right, weights):
        (weights[i, j],) = rule(weights[i, j], gradient)


def descend_online(
    code: Code, m: Value, n: Value, left: View, right: View, weights: View, rates: View
) -> None:
    """`descend` where k is 1. Taking alpha out of the inner loop leaves it bound by its stores."""
    alpha, weight_decay = rates[0, ALPHA], rates[0, WEIGHT_DECAY]
    shrink = -alpha * weight_decay
    for i in code.range(m):
        scaled = -alpha * left[i, 0]
        for first, width in code.blocks(
            n, [4, 1] if code.format.registers_per_vector == 1 else [1]
        ):
            row, deltas = weights.corner(i, first), right.corner(0, first)
            for j in range(width):
                weight = row[0, j]
                row[0, j] = fma(scaled, deltas[0, j], fma(shrink, weight, weight))


def _product(
    code: Code,
    m: Value,
    n: Value,
    k: Value,
    left: View,
    right: View,
    out: View,
    initial: Callable[[Value, Value], Value] | None = None,
) -> Iterator[Entry]:
    """Loop over the entries of the product, computing a tile of them at a time in registers."""
    code.assume(k > 0)
    for top, height, first, width in _tiles(code, m, n):
        cells = [(i, j) for i in range(height) for j in range(width)]
        if width > height:  # so that the fewer operands are the ones held in registers
            cells.sort(key=lambda cell: cell[1])
        totals = {
            (i, j): Variable(initial(top + i, first + j) if initial else code.zero)
            for i, j in cells
        }
        for term in code.range(k):
            a, b = left.corner(top, term), right.corner(term, first)
            for (i, j), total in totals.items():
                total.value = fma(a[i, 0], b[0, j], total.value)
        for (i, j), total in totals.items():
            value = total.value.sum().spread(code.lanes) if out.scalar else total.value
            yield top + i, first + j, value


def _tiles(code: Code, m: Value, n: Value) -> Iterator[tuple[Value, int, Value, int]]:
    """Loop over the top, height, first column and width of tiles that cover m by n entries."""
    # The operands get a quarter of the registers, and at least a vector and a scalar.
    registers, per_vector = code.format.target.registers, code.format.registers_per_vector
    room = (registers - max(registers // 4, per_vector + 1)) // per_vector
    if code.format.runs_in_lanes:
        for top, height in code.blocks(m, _sizes(m, min(room, 6))):
            for first, width in code.blocks(
                n, _sizes(n, min(room // height, 8 if height == 1 else 4))
            ):
                yield top, height, first, width
    else:  # a panel of `right` stays in the nearest cache, while `left` passes by as scalars
        for first, width in code.blocks(n, _sizes(n, room // 6)):
            tallest = room // width if m.known else min(room // width, 6 if width > 1 else 8)
            for top, height in code.blocks(m, _sizes(m, tallest)):
                yield top, height, first, width


def _sizes(count: Value, most: int) -> list[int]:
    """Return the sizes of blocks to cut `count` into: nearly equal ones if it is known."""
    if count.known:
        size = math.ceil(count.known / math.ceil(count.known / most))
        return [size, count.known % size or size]
    return [most, *(size for size in (4, 2, 1) if size < most)]
