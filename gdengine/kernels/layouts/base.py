"""What training and prediction share: room in the workspace, and the forward pass."""

import functools
from typing import Any

from gdengine.architecture import Widths
from gdengine.config import Config
from gdengine.kernels import denormals, products, rows
from gdengine.kernels.program import Call, Field, Fixed, Matrix, assemble, call, specialise
from gdengine.kernels.vector import Format

ROWS, COLUMNS, ORDER = Field("rows"), Field("row_vectors"), Field("order")
CACHE_LINE = 64
TERMS_PER_PASS = 128  # of a long sum, so that the weights in use stay in the nearest cache


class KernelLayout:
    """Distances count numbers."""

    def __init__(self, format: Format, widths: Widths, config: Config, chunk_rows: int) -> None:
        self.format, self.widths, self.config, self.chunk_rows = format, widths, config, chunk_rows
        self.lanes = format.lanes
        self.line = CACHE_LINE // format.itemsize
        self.size = 0
        self.ones: list[slice] = []  # the parts of the workspace that hold 1
        self.rows_per_vector = 1 if format.runs_in_lanes else self.lanes
        self.chunk_numbers = chunk_rows // self.rows_per_vector * self.lanes  # of one unit
        self.addresses = Matrix(self.reserve(2 * self.chunk_numbers), Fixed(0), Fixed(0))
        self.units = [self.inputs(), *map(self.columns, widths[1:])]
        self.sums = self.units[-1].corner(1)

    def programs(self) -> dict[str, list[Call]]:
        """Return the programs that the kernel runs, by their names in its job."""
        raise NotImplementedError

    @functools.cached_property
    def assembled(self) -> dict[str, Any]:
        mode = Field("float_mode", by_address=True)
        ends = {"enter": [call(denormals.flush, mode)], "leave": [call(denormals.restore, mode)]}
        programs = ends | self.programs()
        return {name: assemble(calls, self.format) for name, calls in programs.items()}

    @functools.cached_property
    def specialised(self) -> dict[str, Any]:
        """The programs that take the time, compiled for this shape alone. The bits are the same."""
        busy = ("accumulate", "measure", "update")
        programs = {name: calls for name, calls in self.programs().items() if name.startswith(busy)}
        return {name: specialise(calls, self.format) for name, calls in programs.items()}

    def reserve(self, count: int) -> int:
        """Set aside room that begins a cache line, and return its start."""
        start = self.size
        self.size += round_up(count, self.line)
        return start

    def pitch(self, count: int) -> int:
        """Lengthen a row, if need be, so that a column doesn't crowd into a few cache sets."""
        step = max(self.line, self.lanes)
        return count + step if count % (4 * step) == 0 else count

    def vectors(self, count: int) -> int:
        return -(-count // self.lanes)

    def table(self, width: int) -> Matrix:
        """Reserve a chunk's (rows, width) scalars, with a 1 before each row and room after it."""
        register = self.lanes // self.format.registers_per_vector
        down = self.pitch(round_up(width + 2, register))
        start = self.reserve(self.line + self.chunk_rows * down) + self.line
        self.ones.append(slice(start - 1, start - 1 + self.chunk_rows * down, down))
        return Matrix(start, down, Fixed(1), scalar=True)

    def columns(self, units: int) -> Matrix:
        """Reserve a row of ones and a chunk's (units, columns) vectors."""
        down = self.pitch(self.chunk_numbers)
        start = self.reserve((1 + round_up(units, self.rows_per_vector)) * down)
        self.ones.append(slice(start, start + down))
        return Matrix(start, Fixed(down), Fixed(self.lanes))

    def inputs(self) -> Matrix:
        """Reserve the first layer's ones and inputs."""
        return self.columns(self.widths[0])

    def into_lanes(self, source: str, width: int, out: Matrix, weights: str | None = None) -> Call:
        """Read a chunk's rows of `x` or `y` into the lanes of (width, columns) vectors."""
        operands = (ROWS, width, Field(source), ORDER, self.addresses, out)
        return call(rows.gather_into_lanes, *operands, weights=weights)

    def activation(self, layer: int) -> str:
        """Return what a layer applies to its sums. The last layer's are left to the loss."""
        return self.config.activation if layer + 2 < len(self.widths) else "linear"

    def forward(self, layer: int, weight: Matrix, bias: Matrix) -> list[Call]:
        """Compute a layer from its (outputs, inputs) weights and (outputs, 1) biases."""
        inputs, out = self.units[layer].corner(1), self.units[layer + 1].corner(1)
        biases = bias._replace(across=Fixed(0))
        return self.product(layer, self.widths[layer + 1], COLUMNS, weight, inputs, out, biases)

    def product(
        self,
        layer: int,
        m: int | Field,
        n: int | Field,
        left: Matrix,
        right: Matrix,
        out: Matrix,
        biases: Matrix,
    ) -> list[Call]:
        """Compute a layer as activation(biases + left @ right), some of its inputs at a time."""
        calls, fan_in = [], self.widths[layer]
        for first in range(0, fan_in, TERMS_PER_PASS):
            terms = min(TERMS_PER_PASS, fan_in - first)
            operands = (left.corner(0, first), right.corner(first), out, out if first else biases)
            activation = self.activation(layer) if first + terms == fan_in else "linear"
            calls.append(call(products.forward, m, n, terms, *operands, activation=activation))
        return calls


def large_chunk(widths: Widths) -> int:
    """Return the rows in a chunk of a network that trains alone."""
    return 128 if max(widths) > 128 else 64


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple
