"""Moving rows between the caller's arrays and the workspace."""

from llvmlite import ir

from gdengine.kernels.vector import INT32, INT64, Code, Value, View, call


def gather(
    code: Code, rows: Value, width: Value, source: Value, order: Value, out: View, *, pad: bool
) -> None:
    """Copy rows of the array at `source`, by their numbers at `order`, and put ones after each.

    Each row of `out` needs room for a vector beyond `width`. With `pad`, rows of zeros follow up
    to a multiple of the lanes: their weight is zero, so they add nothing to loss or gradient.
    """
    itemsize = code.format.itemsize
    lanes = code.format.target.vector_bytes // itemsize
    kind = ir.VectorType(code.element, lanes)
    whole = width / lanes
    numbers = Value(code.builder, ir.Constant(ir.VectorType(INT32, lanes), list(range(lanes))))
    in_tail = numbers < (width - whole * lanes).cast("trunc", INT32).spread(lanes)
    masked_load = f"llvm.masked.load.v{lanes}{code.element.intrinsic_name}.p0"
    for row in code.range(rows):
        start = _row(code, source, order, row, width)
        for block in code.range(whole):
            value = code.load(code.offset(start, block * lanes * itemsize), kind)
            code.store(out.address(row, block * lanes), value)
        tail = code.offset(start, whole * lanes * itemsize)
        value = call(
            code.builder, masked_load, kind, tail.raw, INT32(1), in_tail.raw, ir.Constant(kind, 1.0)
        )
        code.store(out.address(row, whole * lanes), value)
    if pad:
        for row in code.range((rows + (lanes - 1)) / lanes * lanes - rows):
            for block in code.range(whole + 1):
                code.store(out.address(rows + row, block * lanes), code.zero)


def scatter(
    code: Code, rows: Value, width: Value, destination: Value, order: Value, values: View
) -> None:
    """Copy a (width, rows) matrix of scalars into rows of the array at `destination`."""
    for row in code.range(rows):
        start = _row(code, destination, order, row, width)
        for column in code.range(width):
            value = code.load(values.address(column, row), code.element)
            code.store(code.offset(start, column * code.format.itemsize), value)


def transpose(code: Code, m: Value, n: Value, source: View, out: View) -> None:
    """Transpose a matrix of m by n square blocks, each a vector wide."""
    lanes = code.lanes
    for i in code.range(m):
        for j in code.range(n):
            block, mirrored = source.corner(i * lanes, j), out.corner(j * lanes, i)
            for row, vector in enumerate(_transposed([block[row, 0] for row in range(lanes)])):
                mirrored[row, 0] = vector


def _transposed(rows: list[Value]) -> list[Value]:
    """Swap the off-diagonal halves of the square, then of its quarters, and so on."""
    lanes = size = len(rows)
    while size := size // 2:
        upper = [lanes + lane - size if lane & size else lane for lane in range(lanes)]
        lower = [lanes + lane if lane & size else lane + size for lane in range(lanes)]
        rows = [
            rows[row - size].shuffled(rows[row], lower)
            if row & size
            else rows[row].shuffled(rows[row + size], upper)
            for row in range(lanes)
        ]
    return rows


def _row(code: Code, array: Value, order: Value, index: Value, width: Value) -> Value:
    number = code.load(code.offset(code.pointer(order), index * 8), INT64)
    return code.offset(code.pointer(array), number * width * code.format.itemsize)
