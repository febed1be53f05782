"""What only the first layer has: sparse inputs, and a learned scale for each input.

A sparse row is `entries` pairs of a row of the weights, as an integer of the dtype's size, and the
value that multiplies it. `gdengine.sparse` makes them, and explains stairs.

Under stairs or scales, the forward pass reads effective weights, which `fold` derives from the
trained ones. `unfold` takes their gradient the other way.
"""

from llvmlite import ir

from gdengine.kernels.activations import ACTIVATIONS
from gdengine.kernels.rows import row_address
from gdengine.kernels.vector import INT64, Code, Value, Variable, View, fma

WIDTHS = [4, 2, 1]  # vectors of units that stay in registers


def forward(
    code: Code,
    rows: Value,
    vectors: Value,
    entries: Value,
    x: Value,
    order: Value,
    weights: View,
    out: View,
    *,
    activation: str,
) -> None:
    """out = activation(x @ weights), as a (rows, vectors) table"""
    code.assume(entries > 0)
    for first, width in code.blocks(vectors, WIDTHS):
        for top, height in code.blocks(rows, [min(8 // width, 4), 1]):
            starts = [row_address(code, x, order, top + i, entries * 2) for i in range(height)]
            totals = [[Variable(code.zero) for _ in range(width)] for _ in starts]
            for entry in code.range(entries):
                for start, row in zip(starts, totals, strict=True):
                    index, value = _pair(code, start, entry)
                    for j, total in enumerate(row):
                        total.value = fma(value, weights.corner(index, first)[0, j], total.value)
            for i, row in enumerate(totals):
                for j, total in enumerate(row):
                    out[top + i, first + j] = ACTIVATIONS[activation].forward(total.value)


def accumulate(
    code: Code,
    rows: Value,
    vectors: Value,
    entries: Value,
    x: Value,
    order: Value,
    deltas: View,
    out: View,
) -> None:
    """out += x.T @ deltas"""
    for first, width in code.blocks(vectors, WIDTHS):
        for row in code.range(rows):
            start = row_address(code, x, order, row, entries * 2)
            held = [deltas[row, first + j] for j in range(width)]
            for block, size in code.blocks(entries, [4, 1]):
                for entry in range(size):
                    index, value = _pair(code, start, block + entry)
                    sums = out.corner(index, first)
                    for j, delta in enumerate(held):
                        sums[0, j] = fma(value, delta, sums[0, j])


def drain(code: Code, m: Value, n: Value, source: View, out: View) -> None:
    """out += source, which is cleared"""
    for i in code.range(m):
        for j in code.range(n):
            out[i, j] += source[i, j]
            source[i, j] = code.zero


def fold(
    code: Code,
    inputs: Value,
    vectors: Value,
    stairs: Value,
    scales: View,
    weights: View,
    out: View,
    *,
    stepped: bool,
    scaled: bool,
) -> None:
    """Derive the effective (inputs + 1, vectors) weights."""
    for first, width in code.blocks(vectors, _widths(code)):
        biases = [Variable(weights[0, first + j]) for j in range(width)]
        below = [Variable(code.zero) for _ in range(width)]
        for index in code.range(inputs):
            scale = scales[0, index] if scaled else None
            low, height, joined = _stair(code, stairs, index) if stepped else [code.zero] * 3
            for j in range(width):
                weight = weights[index + 1, first + j]
                weight = weight * scale if scale else weight
                if stepped:
                    biases[j].value = fma(low, weight, biases[j].value)
                    weight = below[j].value = fma(joined, below[j].value, height * weight)
                out[index + 1, first + j] = weight
        for j, bias in enumerate(biases):
            out[0, first + j] = bias.value


def unfold(
    code: Code,
    inputs: Value,
    vectors: Value,
    stairs: Value,
    scales: View,
    weights: View,
    gradients: View,
    scale_gradients: View,
    *,
    stepped: bool,
    scaled: bool,
    in_order: bool,
) -> None:
    """Turn the gradient of the effective weights into those of the weights and the scales.

    `in_order` adds a scale's terms unit by unit, as runs in lanes do.
    """
    for first, width in code.blocks(vectors, _widths(code)):
        of_biases = [gradients[0, first + j] for j in range(width)]
        above = [Variable(code.zero) for _ in range(width)]
        for count in code.range(inputs):
            index = inputs - 1 - count
            found = [gradients[index + 1, first + j] for j in range(width)]
            if stepped:
                low, height, joined = _stair(code, stairs, index)
                for j in range(width):
                    total = found[j] + above[j].value
                    above[j].value = joined * total
                    found[j] = fma(low, of_biases[j], height * total)
            if scaled:
                terms = [each * weights[index + 1, first + j] for j, each in enumerate(found)]
                if scales.scalar and in_order:
                    terms = [
                        each.shuffled(each, [i] * code.lanes)
                        for each in terms
                        for i in range(code.lanes)
                    ]
                elif scales.scalar:
                    terms = [sum(terms[1:], terms[0]).sum().spread(code.lanes)]
                scale_gradients[0, index] = sum(terms, scale_gradients[0, index])
                found = [each * scales[0, index] for each in found]
            for j, each in enumerate(found):
                gradients[index + 1, first + j] = each


def _widths(code: Code) -> list[int]:
    return WIDTHS if code.format.registers_per_vector == 1 else [1]


def _pair(code: Code, row: Value, entry: Value) -> tuple[Value, Value]:
    itemsize = code.format.itemsize
    at = code.offset(row, entry * (2 * itemsize))
    index = code.load(at, ir.IntType(8 * itemsize)).cast("zext", INT64)
    return index, code.load(code.offset(at, itemsize), code.element).spread(code.lanes)


def _stair(code: Code, stairs: Value, index: Value) -> list[Value]:
    places = (code.pointer(stairs + (index * 3 + i) * code.format.itemsize) for i in range(3))
    return [code.load(place, code.element).spread(code.lanes) for place in places]
