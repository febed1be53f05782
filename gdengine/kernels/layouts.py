"""Where a network's numbers lie in the workspace, and the programs that train it there.

Activations are (units, columns) matrices of vectors. With runs in lanes, a column is one data row
of many runs. With rows in lanes, it is several data rows of one run, whose weights are scalars.
The first row of every layer's input is all ones, and the first row of its (inputs + 1, outputs)
weights is the bias, so one product gives the gradient of both.
"""

from itertools import pairwise
from typing import NamedTuple

from gdengine.architecture import weight_count
from gdengine.kernels import denormals, losses, optimizers, products, rows
from gdengine.kernels.program import Call, Field, Fixed, Matrix, call
from gdengine.kernels.vector import Format
from gdengine.packing import FEW_ROWS

ROWS, COLUMNS, ORDER = Field("rows"), Field("row_vectors"), Field("order")
CACHE_LINE = 64
TERMS_PER_PASS = 128  # of a long sum, so that the weights in use stay in the nearest cache


class Blueprint(NamedTuple):
    """All that decides a layout."""

    format: Format
    widths: tuple[int, ...]
    activation: str
    output: str
    loss: str = "mse"
    optimizer: str = "sgd"
    moments: int = 0  # arrays that the optimizer keeps beside the weights
    bias: bool = True
    weighted: bool = False  # the targets' last column is the weight of the row
    batch: int = 1  # rows
    # Add up gradients in the order that runs in lanes do, for the same bits in either layout.
    row_by_row: bool = False

    @property
    def few_rows(self) -> bool:
        return self.batch <= FEW_ROWS


class Layout:
    """The forward pass, which training and prediction share. Distances count numbers."""

    def __init__(self, blueprint: Blueprint) -> None:
        self.blueprint = blueprint
        self.format = format = blueprint.format
        self.lanes = format.lanes
        self.line = CACHE_LINE // format.itemsize
        self.size = 0
        self.ones: list[slice] = []  # the parts of the workspace that hold 1
        self.rows_per_vector = 1 if format.runs_in_lanes else self.lanes
        if blueprint.row_by_row:  # a batch of few rows is one chunk however it is interleaved
            self.chunk_rows = 32 // format.registers_per_vector if blueprint.few_rows else 32
        else:
            self.chunk_rows = 128 if max(blueprint.widths) > 128 else 64

        inputs, *others = blueprint.widths
        self.x = self.table(inputs)
        if format.runs_in_lanes:  # every run reads the same inputs, as they were gathered
            first = self.x.corner(0, -1)
            self.ones.append(slice(first.start, first.corner(self.chunk_rows).start, first.down))
            self.units = [first.transposed]
        else:
            self.units = [self.columns(inputs)]
        self.units += [self.columns(width) for width in others]
        self.sums = self.units[-1].corner(1)

    def reserve(self, count: int) -> int:
        """Set aside room that begins a cache line, and return its start."""
        start = self.size
        self.size += _round_up(count, self.line)
        return start

    def pitch(self, count: int) -> int:
        """Lengthen a row, if need be, so that a column doesn't crowd into a few cache sets."""
        step = max(self.line, self.lanes)
        return count + step if count % (4 * step) == 0 else count

    def vectors(self, count: int) -> int:
        return _round_up(count, self.lanes) // self.lanes

    def table(self, width: int) -> Matrix:
        """Reserve a chunk's (rows, width) scalars, with room before and after each row."""
        register = self.lanes // self.format.registers_per_vector
        down = self.pitch(_round_up(width + 2, register))
        start = self.reserve(self.line + self.chunk_rows * down) + self.line
        return Matrix(start, down, Fixed(1), scalar=True)

    def columns(self, units: int) -> Matrix:
        """Reserve a row of ones and a chunk's (units, columns) vectors."""
        down = self.pitch(self.chunk_rows // self.rows_per_vector * self.lanes)
        start = self.reserve((1 + _round_up(units, self.rows_per_vector)) * down)
        self.ones.append(slice(start, start + down))
        return Matrix(start, Fixed(down), Fixed(self.lanes))

    def enter(self) -> list[Call]:
        return [call(denormals.flush, Field("float_mode", by_address=True))]

    def leave(self) -> list[Call]:
        return [call(denormals.restore, Field("float_mode", by_address=True))]

    def gather(self, source: str, width: int, table: Matrix) -> Call:
        pad = not self.format.runs_in_lanes
        return call(rows.gather, ROWS, width, Field(source), ORDER, table, pad=pad)

    def to_columns(self, width: int, table: Matrix, columns: Matrix) -> Call:
        source = table.of_vectors(self.lanes)
        return call(rows.transpose, COLUMNS, self.vectors(width), source, columns)

    def read_inputs(self) -> list[Call]:
        width = self.blueprint.widths[0]
        calls = [self.gather("x", width, self.x)]
        if not self.format.runs_in_lanes:
            calls.append(self.to_columns(width, self.x, self.units[0].corner(1)))
        return calls

    def activation(self, layer: int) -> str:
        """Return what a layer applies to its sums. The last layer's are left to the loss."""
        return self.blueprint.activation if layer + 2 < len(self.blueprint.widths) else "linear"

    def forward(self, layer: int, weight: Matrix, bias: Matrix) -> list[Call]:
        """Compute a layer from its (outputs, inputs) weights and (outputs, 1) biases."""
        fan_in, fan_out = self.blueprint.widths[layer : layer + 2]
        inputs, out = self.units[layer].corner(1), self.units[layer + 1].corner(1)
        calls = []
        for first in range(0, fan_in, TERMS_PER_PASS):
            terms = min(TERMS_PER_PASS, fan_in - first)
            calls.append(
                call(
                    products.forward,
                    *(fan_out, COLUMNS, terms),
                    *(weight.corner(0, first), inputs.corner(first), out),
                    out if first else bias._replace(across=Fixed(0)),
                    activation=self.activation(layer) if first + terms == fan_in else "linear",
                )
            )
        return calls


class PredictionLayout(Layout):
    """Rows in lanes, and one network's weights in their flat order."""

    def programs(self) -> dict[str, list[Call]]:
        blueprint = self.blueprint
        count = weight_count(blueprint.widths)
        start = self.reserve(count + self.lanes)
        flat = Matrix(start, 0, Fixed(1), scalar=True)
        calls = self.read_inputs()
        for layer, (fan_in, fan_out) in enumerate(pairwise(blueprint.widths)):
            weight = Matrix(start, fan_in, Fixed(1), scalar=True)
            bias = Matrix(start + fan_in * fan_out, Fixed(1), 0, scalar=True)
            calls += self.forward(layer, weight, bias)
            start = bias.start + fan_out
        outputs, sums = blueprint.widths[-1], self.sums
        calls += [
            call(losses.emit, outputs, COLUMNS, sums, output=blueprint.output),
            call(rows.scatter, ROWS, outputs, Field("predictions"), ORDER, sums.of_scalars()),
        ]
        fetch = [call(rows.gather, ROWS, count, Field("networks"), ORDER, flat, pad=False)]
        return {"enter": self.enter(), "leave": self.leave(), "fetch": fetch, "predict": calls}


class TrainingLayout(Layout):
    """The weights, then as many numbers each of kept weights, moments and gradients."""

    def __init__(self, blueprint: Blueprint) -> None:
        super().__init__(blueprint)
        widths, shared = blueprint.widths, not self.format.runs_in_lanes
        self.runs = 1 if shared else self.lanes
        self.rates = Matrix(self.reserve(3 * self.runs), 0, Fixed(self.runs), scalar=shared)
        self.marks = Matrix(self.reserve(self.runs), 0, Fixed(self.runs), scalar=shared)
        self.y = self.table(widths[-1] + 1)
        self.targets = self.columns(widths[-1] + 1).corner(1) if shared else self.y.transposed
        self.table_of_units = self.table(max(widths[1:])) if shared else self.y
        # A layer's gradient replaces its activations, unless a step needs both at once.
        self.deltas = list(self.units)
        if self.steps_at_once or blueprint.few_rows:
            self.deltas[1:-1] = [self.columns(width) for width in widths[1:-1]]

        self.weights: list[Matrix] = []
        self.slots_start = end = self.size
        for layer, (fan_in, fan_out) in enumerate(pairwise(widths)):
            down = fan_out if shared else self.pitch(fan_out * self.runs)
            if self.by_table(layer):
                down = self.pitch(_round_up(fan_out, self.lanes))
            self.weights.append(Matrix(end, down, Fixed(self.runs), scalar=shared))
            end += (fan_in + 1) * down
        self.slot_vectors = self.vectors(end - self.slots_start)
        self.slot_size = self.pitch(_round_up(self.slot_vectors * self.lanes, self.line))
        self.slots = 2 + blueprint.moments
        self.reserve((self.slots + 1) * self.slot_size)

    def by_table(self, layer: int) -> bool:
        """Say if the layer's gradient is computed with its output units in lanes.

        That takes the deltas as a (rows, units) table. For a last layer of very few units it is
        quicker to leave the rows in lanes and add the lanes up.
        """
        widths = self.blueprint.widths
        narrow = layer + 2 == len(widths) and widths[-1] <= self.lanes // 4
        needed = self.blueprint.few_rows or self.blueprint.row_by_row
        return not self.format.runs_in_lanes and (needed or not narrow)

    def slot(self, index: int) -> Matrix:
        return Matrix(self.slots_start + index * self.slot_size, 0, Fixed(self.lanes))

    def programs(self) -> dict[str, list[Call]]:
        blueprint = self.blueprint
        layers = range(len(self.weights))
        outputs = blueprint.widths[-1]
        read = [*self.read_inputs(), self.gather("y", outputs + blueprint.weighted, self.y)]
        if not self.format.runs_in_lanes:
            read.append(self.to_columns(outputs + 1, self.y, self.targets))
        forward = [each for layer in layers for each in self.forward_by_columns(layer)]
        ends = (outputs, COLUMNS, self.sums, self.targets)
        kind = {"output": blueprint.output, "loss": blueprint.loss}
        measure = [*read, *forward, call(losses.measure, *ends, Field("totals"), **kind)]

        if blueprint.few_rows and not self.format.runs_in_lanes:
            forward = [each for layer in layers for each in self.forward_by_table(layer)]
        differentiate = call(losses.differentiate, *ends, Field("row_share"), **kind)
        backward = [each for layer in reversed(layers) for each in self.backward(layer)]
        weights, kept, *moments, gradients = map(self.slot, range(self.slots + 1))
        operands = (self.slot_vectors, self.rates, Field("step"), gradients, weights)
        update = call(optimizers.update, *operands, *moments, optimizer=blueprint.optimizer)
        return {
            "enter": self.enter(),
            "leave": self.leave(),
            "measure": measure,
            "accumulate": [*read, *forward, differentiate, *backward],
            "update": [] if self.steps_at_once else [update],
            "keep": [call(optimizers.keep, self.slot_vectors, self.marks, weights, kept)],
        }

    @property
    def steps_at_once(self) -> bool:
        """Say if each layer's gradient goes straight into its weights, and is never stored."""
        blueprint = self.blueprint
        whole = FEW_ROWS if self.format.runs_in_lanes else self.chunk_rows
        return blueprint.optimizer == "sgd" and blueprint.batch <= whole

    def forward_by_columns(self, layer: int) -> list[Call]:
        weights = self.weights[layer].transposed
        return self.forward(layer, weights.corner(0, 1), weights)

    def forward_by_table(self, layer: int) -> list[Call]:
        """Compute a layer with its output units in lanes, as too few rows would leave most idle."""
        fan_in, fan_out = self.blueprint.widths[layer : layer + 2]
        inputs = self.units[layer].corner(1).of_scalars().transposed
        weights = self.weights[layer].of_vectors(self.lanes)
        table, vectors = self.table_of_units.of_vectors(self.lanes), self.vectors(fan_out)
        activation = self.activation(layer)
        operands = (inputs, weights.corner(1), table, weights._replace(down=0))
        return [
            call(products.forward, ROWS, vectors, fan_in, *operands, activation=activation),
            self.to_columns(fan_out, table, self.units[layer + 1].corner(1)),
        ]

    def backward(self, layer: int) -> list[Call]:
        """From the deltas of a layer's outputs, find its gradient and the deltas of its inputs."""
        fan_in, fan_out = self.blueprint.widths[layer : layer + 2]
        first = 0 if self.blueprint.bias else 1
        inputs, weights = self.units[layer].corner(first), self.weights[layer].corner(first)
        deltas = self.deltas[layer + 1].corner(1)
        if self.by_table(layer):
            table, vectors = self.table_of_units.of_vectors(self.lanes), self.vectors(fan_out)
            calls = [call(rows.transpose, vectors, COLUMNS, deltas, table)]
            operands = (inputs.of_scalars(), table, weights.of_vectors(self.lanes))
            step = self.step(fan_in + 1 - first, vectors, ROWS, *operands)
        else:
            calls = []
            step = self.step(
                fan_in + 1 - first, fan_out, COLUMNS, inputs, deltas.transposed, weights
            )
        chain = [self.chain_rule(layer)] if layer else []
        # A step changes the weights that the chain rule reads, and that overwrites the inputs.
        return [*calls, *chain, step] if self.steps_at_once else [*calls, step, *chain]

    def step(self, m: int, n: int, k: Field, left: Matrix, right: Matrix, weights: Matrix) -> Call:
        """Put the gradient left @ right into a layer's weights, or add it to the batch's."""
        if not self.steps_at_once:
            gradient = weights._replace(start=weights.start + self.slots * self.slot_size)
            return call(products.accumulate, m, n, k, left, right, gradient)
        if self.blueprint.batch > 1:
            return call(products.descend, m, n, k, left, right, weights, self.rates)
        if self.format.runs_in_lanes:  # the inner loop then reads the inputs, which runs share
            m, n, left, right, weights = n, m, right.transposed, left.transposed, weights.transposed
        return call(products.descend_online, m, n, left, right, weights, self.rates)

    def chain_rule(self, layer: int) -> Call:
        fan_in, fan_out = self.blueprint.widths[layer : layer + 2]
        inputs, below = self.units[layer].corner(1), self.deltas[layer].corner(1)
        weights, deltas = self.weights[layer].corner(1), self.deltas[layer + 1].corner(1)
        columns, terms = COLUMNS, fan_out
        if self.blueprint.few_rows and self.by_table(layer):  # with the output units in lanes
            columns, terms = ROWS, self.vectors(fan_out)
            inputs, below = inputs.of_scalars(), below.of_scalars()
            weights = weights.of_vectors(self.lanes)
            deltas = self.table_of_units.of_vectors(self.lanes).transposed
        operands = (fan_in, columns, terms, weights, deltas, below, inputs)
        return call(products.backward, *operands, activation=self.blueprint.activation)


def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple
