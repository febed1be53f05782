"""Moving numbers between the caller's arrays and the workspace. Row numbers are uint32."""

from collections.abc import Callable

from llvmlite import ir

from gdengine.kernels.scramble import scramble
from gdengine.kernels.vector import INT32, INT64, Code, Value, View, at_most, call, where


def shuffle(code: Code, rows: Value, keys: Value, order: Value) -> None:
    """Draw a row order from the first key alone, by Fisher and Yates."""
    stream = scramble(code.integers(keys, 1).first().spread(code.lanes))
    for block in code.range((rows + (code.lanes - 1)) / code.lanes):
        row = (block * code.lanes).spread(code.lanes) + code.lane_numbers(INT64)
        code.store(
            _entry(code, order, block * code.lanes), _place(stream, row).cast("trunc", INT32)
        )
    _swap(code, rows, order, 1)


def shuffle_apart(code: Code, rows: Value, keys: Value, part: Value, order: Value) -> None:
    """Draw the same orders for all lanes' keys, as a (rows, lanes) table.

    A lane whose fold has fewer rows keeps the numbers beyond them in their places.
    """
    lanes = code.lanes
    stream, limit = scramble(code.integers(keys, lanes)), code.integers(part + 16 * lanes, lanes)
    for position in code.range(rows):
        row = position.spread(lanes)
        place = where(row < limit, _place(stream, row), row)
        code.store(_entry(code, order, position * lanes), place.cast("trunc", INT32))
    _swap(code, rows, order, lanes)


def _place(stream: Value, row: Value) -> Value:
    """Return a random number from 0 to `row`."""
    return (scramble(stream + row) >> 32) * ((row + 1) & 0xFFFFFFFF) >> 32


def _swap(code: Code, rows: Value, order: Value, lanes: int) -> None:
    """Turn a table of places into orders: each row in turn takes its place from the row there."""
    for row in code.range(rows):
        for first, size in code.blocks(row.like(lanes), [min(lanes, 16)]):
            for lane in range(size):
                here = _entry(code, order, row * lanes + first + lane)
                place = code.load(here, INT32).cast("zext", INT64)
                there = _entry(code, order, place * lanes + first + lane)
                code.store(here, code.load(there, INT32))
                code.store(there, row.cast("trunc", INT32))


def gather(code: Code, rows: Value, width: Value, source: Value, order: Value, out: View) -> None:
    """Copy rows of the array at `source`, by their numbers at `order`, and put ones after each.

    Each row of `out` needs room for a vector beyond `width`.
    """
    itemsize = code.format.itemsize
    lanes = code.format.target.vector_bytes // itemsize
    kind = ir.VectorType(code.element, lanes)
    whole = width / lanes
    in_tail = code.lane_numbers(INT32, lanes) < (width - whole * lanes).cast("trunc", INT32).spread(
        lanes
    )
    masked_load = f"llvm.masked.load.v{lanes}{code.element.intrinsic_name}.p0"
    for row in code.range(rows):
        start = row_address(code, source, order, row, width)
        for block in code.range(whole):
            value = code.load(code.offset(start, block * lanes * itemsize), kind)
            code.store(out.address(row, block * lanes), value)
        tail = code.offset(start, whole * lanes * itemsize)
        value = call(
            code.builder, masked_load, kind, tail.raw, INT32(1), in_tail.raw, ir.Constant(kind, 1.0)
        )
        code.store(out.address(row, whole * lanes), value)


def gather_into_lanes(
    code: Code,
    rows: Value,
    width: Value,
    source: Value,
    order: Value,
    addresses: View,
    out: View,
    *,
    weights: str | None = None,
) -> None:
    """Copy rows into a (width, columns) matrix whose vectors each hold consecutive rows."""
    lanes = code.lanes

    def locate(column: Value) -> tuple[Value, Value]:
        numbers = code.load(_entry(code, order, column * lanes), ir.VectorType(INT32, lanes))
        real = code.lane_numbers(INT32) < (rows - column * lanes).cast("trunc", INT32).spread(lanes)
        return where(real, numbers, numbers.first().spread(lanes)), real

    columns = (rows + (lanes - 1)) / lanes
    _fill_lanes(code, columns, width, source.spread(lanes), locate, addresses, out, weights)


def gather_apart(
    code: Code,
    rows: Value,
    width: Value,
    part: Value,
    order: Value,
    addresses: View,
    out: View,
    *,
    shuffled: bool,
    weights: str | None = None,
) -> None:
    """Copy each lane's own rows of x, or with `weights` of y, into a (width, rows) matrix."""
    lanes = code.lanes
    sources = code.integers(part + (8 * lanes if weights else 0), lanes)
    last = code.integers(part + 16 * lanes, lanes) - 1

    def locate(row: Value) -> tuple[Value, Value]:
        if shuffled:
            numbers = code.load(_entry(code, order, row * lanes), ir.VectorType(INT32, lanes))
        else:
            numbers = code.load(_entry(code, order, row), INT32).spread(lanes)
        wide = numbers.cast("zext", INT64)
        return at_most(wide, last).cast("trunc", INT32), wide <= last

    _fill_lanes(code, rows, width, sources, locate, addresses, out, weights)


def _fill_lanes(
    code: Code,
    columns: Value,
    width: Value,
    sources: Value,
    locate: Callable[[Value], tuple[Value, Value]],
    addresses: View,
    out: View,
    weights: str | None,
) -> None:
    """Give each lane of each column of `out` a row of its source.

    `locate` returns a column's row numbers, and which of them are real. With `weights`, the other
    rows get weight 0, and so add nothing to loss or gradient. A real row's weight is "given" as
    its last number, or is "one" and follows it.
    """
    itemsize, lanes = code.format.itemsize, code.lanes
    register = lanes // code.format.registers_per_vector
    row_bytes = (width * itemsize).spread(lanes) & 0xFFFFFFFF
    # Going through memory is quicker than taking addresses out of a vector.
    for column in code.range(columns):
        starts = sources + locate(column)[0].cast("zext", INT64) * row_bytes
        code.store(code.offset(addresses.start, column * lanes * 8), starts)
    for column in code.range(columns):
        for lane, _ in code.blocks(column.like(lanes), [register]):
            table = code.offset(addresses.start, (column * lanes + lane) * 8)
            for first, size in code.blocks(width, [size for size in (4, 2, 1) if size <= register]):
                kind = ir.VectorType(code.element, size)
                rows = [code.load(code.offset(table, 8 * i), INT64) for i in range(register)]
                pieces = [code.load(code.pointer(at + first * itemsize), kind) for at in rows]
                squares = [_joined(pieces[row::size]) for row in range(size)]
                for row, vector in enumerate(_transposed(squares)):
                    code.store(
                        code.offset(out.address(first + row, column), lane * itemsize), vector
                    )
        if weights:
            last = width - 1 if weights == "given" else width
            weight = out[last, column] if weights == "given" else 1
            out[last, column] = where(locate(column)[1], weight, code.zero)


def scatter(
    code: Code, rows: Value, width: Value, destination: Value, order: Value, values: View
) -> None:
    """Copy a (width, rows) matrix of scalars into rows of the array at `destination`."""
    for row in code.range(rows):
        start = row_address(code, destination, order, row, width)
        for column in code.range(width):
            value = code.load(values.address(column, row), code.element)
            code.store(code.offset(start, column * code.format.itemsize), value)


def exchange(
    code: Code, m: Value, n: Value, flat: Value, start: Value, lane: Value, ours: View, *, to: str
) -> None:
    """Copy an (m, n) matrix between a lane of `ours` and the array at `flat`, from `start` on."""
    itemsize = code.format.itemsize
    for i in code.range(m):
        for j in code.range(n):
            inside = code.offset(ours.address(i, j), lane * itemsize)
            outside = code.pointer(flat + (start + i * n + j) * itemsize)
            source, destination = (outside, inside) if to == "lane" else (inside, outside)
            code.store(destination, code.load(source, code.element))


def transpose(code: Code, m: Value, n: Value, source: View, out: View) -> None:
    """Transpose a matrix of m by n square blocks, each a vector wide."""
    lanes = code.lanes
    for i in code.range(m):
        for j in code.range(n):
            block, mirrored = source.corner(i * lanes, j), out.corner(j * lanes, i)
            for row, vector in enumerate(_transposed([block[row, 0] for row in range(lanes)])):
                mirrored[row, 0] = vector


def _transposed(rows: list[Value]) -> list[Value]:
    """Transpose squares that lie side by side: swap off-diagonal halves, then quarters..."""
    lanes, size = rows[0].raw.type.count, len(rows)
    while size := size // 2:
        upper = [lanes + lane - size if lane & size else lane for lane in range(lanes)]
        lower = [lanes + lane if lane & size else lane + size for lane in range(lanes)]
        rows = [
            rows[row - size].shuffled(rows[row], lower)
            if row & size
            else rows[row].shuffled(rows[row + size], upper)
            for row in range(len(rows))
        ]
    return rows


def _joined(pieces: list[Value]) -> Value:
    while len(pieces) > 1:
        both = range(2 * pieces[0].raw.type.count)
        pieces = [a.shuffled(b, both) for a, b in zip(pieces[::2], pieces[1::2], strict=True)]
    return pieces[0]


def _entry(code: Code, order: Value, index: Value) -> Value:
    return code.offset(code.pointer(order), index * 4)


def row_address(code: Code, array: Value, order: Value, index: Value, width: Value) -> Value:
    """Return the address of the row of `array` whose number is entry `index` of `order`."""
    number = code.load(_entry(code, order, index), INT32).cast("zext", INT64)
    return code.offset(code.pointer(array), number * width * code.format.itemsize)
