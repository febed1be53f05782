"""Where a network's numbers lie in the workspace, and the programs that train it there.

Activations are (units, columns) matrices of vectors. The first row of every layer's input is all
ones, and the first row of its (inputs + 1, outputs) weights is the bias, so one product gives the
gradient of both. Each layout says what the lanes of a vector hold.
"""

import functools
from dataclasses import replace
from itertools import pairwise
from typing import Any

from gdengine import packing
from gdengine.architecture import Widths, weight_count
from gdengine.config import PARAMETERS, Config
from gdengine.kernels import denormals, losses, optimizers, products, rows, target
from gdengine.kernels.program import Call, Field, Fixed, Matrix, assemble, call
from gdengine.kernels.vector import Format
from gdengine.packing import FEW_ROWS

ROWS, COLUMNS, ORDER = Field("rows"), Field("row_vectors"), Field("order")
CACHE_LINE = 64
TERMS_PER_PASS = 128  # of a long sum, so that the weights in use stay in the nearest cache
# What no layout reads.
_ANY_RUN = {name: getattr(Config(), name) for name, each in PARAMETERS.items() if each.per_run}


def choose(config: Config, widths: Widths, batch: int, runs: int) -> TrainingLayout:
    """Return the layout for `runs` trainings.

    The network and the batch alone decide the order of every sum, and so the bits of a result.
    The number of runs decides only how that arithmetic is spread over vectors.
    """
    registers = packing.registers(widths, batch)
    format = Format(target.host(), config.dtype)
    alone = runs <= max(1, format.lanes // 4) and batch > FEW_ROWS and bool(config.hidden)
    kind: Any = UnitsInLanes if batch <= FEW_ROWS else RowsInLanes
    if registers and not alone:
        used = registers if runs > 2 * format.lanes else 1
        kind, format = RunsInLanes, format._replace(registers_per_vector=used, runs_in_lanes=True)
    return _make(kind, format, widths, replace(config, **_ANY_RUN), batch)


def prediction(widths: Widths, activation: str, output: str, dtype: str) -> Prediction:
    config = Config(activation=activation, output=output)
    return _make(Prediction, Format(target.host(), dtype), widths, config)


@functools.lru_cache(maxsize=256)
def _make(kind: Any, *arguments: Any) -> Any:
    return kind(*arguments)


class KernelLayout:
    """Room in the workspace, and the forward pass. Distances count numbers."""

    def __init__(self, format: Format, widths: Widths, config: Config, chunk_rows: int) -> None:
        self.format, self.widths, self.config, self.chunk_rows = format, widths, config, chunk_rows
        self.lanes = format.lanes
        self.line = CACHE_LINE // format.itemsize
        self.size = 0
        self.ones: list[slice] = []  # the parts of the workspace that hold 1
        self.rows_per_vector = 1 if format.runs_in_lanes else self.lanes
        self.x = self.table(widths[0])
        self.units = [self.inputs(), *map(self.columns, widths[1:])]
        self.sums = self.units[-1].corner(1)

    def programs(self) -> dict[str, list[Call]]:
        """Return the programs that the kernel runs, by their names in its job."""
        raise NotImplementedError

    @functools.cached_property
    def assembled(self) -> dict[str, Any]:
        mode = Field("float_mode", by_address=True)
        ends = {"enter": [call(denormals.flush, mode)], "leave": [call(denormals.restore, mode)]}
        return {
            name: assemble(each, self.format) for name, each in (ends | self.programs()).items()
        }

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
        return -(-count // self.lanes)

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

    def inputs(self) -> Matrix:
        """Return where the first layer finds its ones and inputs."""
        return self.columns(self.widths[0])

    def read(self, source: str, width: int, table: Matrix, columns: Matrix) -> list[Call]:
        """Bring a chunk's rows of `x` or `y` into `table`, followed by ones, and into `columns`."""
        gather = call(rows.gather, ROWS, width, Field(source), ORDER, table, pad=True)
        return [gather, self.to_columns(width + 1 if source == "y" else width, table, columns)]

    def to_columns(self, width: int, table: Matrix, columns: Matrix) -> Call:
        source = table.of_vectors(self.lanes)
        return call(rows.transpose, COLUMNS, self.vectors(width), source, columns)

    def activation(self, layer: int) -> str:
        """Return what a layer applies to its sums. The last layer's are left to the loss."""
        return self.config.activation if layer + 2 < len(self.widths) else "linear"

    def forward(self, layer: int, weight: Matrix, bias: Matrix) -> list[Call]:
        """Compute a layer from its (outputs, inputs) weights and (outputs, 1) biases."""
        fan_in, fan_out = self.widths[layer : layer + 2]
        inputs, out = self.units[layer].corner(1), self.units[layer + 1].corner(1)
        calls = []
        for first in range(0, fan_in, TERMS_PER_PASS):
            terms = min(TERMS_PER_PASS, fan_in - first)
            initial = out if first else bias._replace(across=Fixed(0))
            operands = (terms, weight.corner(0, first), inputs.corner(first), out, initial)
            activation = self.activation(layer) if first + terms == fan_in else "linear"
            calls.append(call(products.forward, fan_out, COLUMNS, *operands, activation=activation))
        return calls


class Prediction(KernelLayout):
    """Rows in lanes, and one network's weights in their flat order."""

    def __init__(self, format: Format, widths: Widths, config: Config) -> None:
        super().__init__(format, widths, config, _large_chunk(widths))
        self.flat = Matrix(self.reserve(weight_count(widths) + self.lanes), 0, Fixed(1), True)

    def programs(self) -> dict[str, list[Call]]:
        calls = self.read("x", self.widths[0], self.x, self.units[0].corner(1))
        start = self.flat.start
        for layer, (fan_in, fan_out) in enumerate(pairwise(self.widths)):
            weight = Matrix(start, fan_in, Fixed(1), scalar=True)
            bias = Matrix(start + fan_in * fan_out, Fixed(1), 0, scalar=True)
            calls += self.forward(layer, weight, bias)
            start = bias.start + fan_out
        outputs, sums, count = self.widths[-1], self.sums, weight_count(self.widths)
        calls += [
            call(losses.emit, outputs, COLUMNS, sums, output=self.config.output),
            call(rows.scatter, ROWS, outputs, Field("predictions"), ORDER, sums.of_scalars()),
        ]
        fetch = call(rows.gather, ROWS, count, Field("networks"), ORDER, self.flat, pad=False)
        return {"fetch": [fetch], "predict": calls}


class TrainingLayout(KernelLayout):
    """The weights, then as many numbers each of kept weights, moments and gradients."""

    runs = 1
    targets: Matrix  # (outputs + 1, columns): the last row is the weight of each data row

    def __init__(self, format: Format, widths: Widths, config: Config, batch: int) -> None:
        self.batch = batch
        # The sums of a network that is small enough for runs in lanes keep that layout's order.
        self.small = packing.registers(widths, batch) > 0
        chunk_rows = 32 // format.registers_per_vector if batch <= FEW_ROWS else 32
        super().__init__(format, widths, config, chunk_rows if self.small else _large_chunk(widths))
        self.y = self.table(widths[-1] + 1)
        self.deltas = list(self.units)  # a layer's replace its activations, unless both are needed
        self.arrange()

        scalar = not format.runs_in_lanes
        self.rates = Matrix(self.reserve(3 * self.runs), 0, Fixed(self.runs), scalar)
        self.marks = Matrix(self.reserve(self.runs), 0, Fixed(self.runs), scalar)
        if self.steps_at_once or batch <= FEW_ROWS:
            self.deltas[1:-1] = map(self.columns, widths[1:-1])
        self.weights: list[Matrix] = []
        self.slots_start = end = self.size
        for layer, fan_in in enumerate(widths[:-1]):
            self.weights.append(Matrix(end, self.weights_pitch(layer), Fixed(self.runs), scalar))
            end += (fan_in + 1) * self.weights_pitch(layer)
        self.slot_vectors = self.vectors(end - self.slots_start)
        self.slot_size = self.pitch(_round_up(self.slot_vectors * self.lanes, self.line))
        self.slots = 2 + packing.MOMENTS[config.optimizer]
        self.reserve((self.slots + 1) * self.slot_size)

    @property
    def steps_at_once(self) -> bool:
        """Say if each layer's gradient goes straight into its weights, and is never stored."""
        return self.config.optimizer == "sgd" and self.batch <= self.chunk_rows

    def arrange(self) -> None:
        """Set `targets`, and reserve whatever else this layout needs."""
        raise NotImplementedError

    def weights_pitch(self, layer: int) -> int:
        """Return the distance between the rows of a layer's (inputs + 1, outputs) weights."""
        raise NotImplementedError

    def slot(self, index: int) -> Matrix:
        return Matrix(self.slots_start + index * self.slot_size, 0, Fixed(self.lanes))

    def programs(self) -> dict[str, list[Call]]:
        config, layers, outputs = self.config, range(len(self.weights)), self.widths[-1]
        read = self.read("x", self.widths[0], self.x, self.units[0].corner(1))
        read += self.read("y", outputs + bool(config.class_weight), self.y, self.targets)
        ends = (outputs, COLUMNS, self.sums, self.targets)
        kind = {"output": config.output, "loss": config.loss}
        weights, kept, *moments, gradients = map(self.slot, range(self.slots + 1))
        operands = (self.slot_vectors, self.rates, Field("step"), gradients, weights)
        update = call(optimizers.update, *operands, *moments, optimizer=config.optimizer)
        return {
            "measure": [
                *read,
                *(each for layer in layers for each in self.forward_by_columns(layer)),
                call(losses.measure, *ends, Field("totals"), **kind),
            ],
            "accumulate": [
                *read,
                *(each for layer in layers for each in self.forward_in_batch(layer)),
                call(losses.differentiate, *ends, Field("row_share"), **kind),
                *(each for layer in reversed(layers) for each in self.backward(layer)),
            ],
            "update": [] if self.steps_at_once else [update],
            "keep": [call(optimizers.keep, self.slot_vectors, self.marks, weights, kept)],
        }

    def forward_by_columns(self, layer: int) -> list[Call]:
        weights = self.weights[layer].transposed
        return self.forward(layer, weights.corner(0, 1), weights)

    def forward_in_batch(self, layer: int) -> list[Call]:
        return self.forward_by_columns(layer)

    def backward(self, layer: int) -> list[Call]:
        """From the deltas of a layer's outputs, find its gradient and the deltas of its inputs."""
        *calls, step = self.gradient(layer, first=0 if self.config.bias else 1)
        chain = [self.chain_rule(layer)] if layer else []
        # A step changes the weights that the chain rule reads, and that overwrites the inputs.
        return [*calls, *chain, step] if self.steps_at_once else [*calls, step, *chain]

    def gradient(self, layer: int, first: int) -> list[Call]:
        """End in the `step` of a layer's weights, from their row `first`."""
        fan_in, fan_out = self.widths[layer : layer + 2]
        inputs, weights = self.units[layer].corner(first), self.weights[layer].corner(first)
        deltas = self.deltas[layer + 1].corner(1).transposed
        return [self.step(fan_in + 1 - first, fan_out, COLUMNS, inputs, deltas, weights)]

    def step(self, m: int, n: int, k: Field, left: Matrix, right: Matrix, weights: Matrix) -> Call:
        """Put the gradient left @ right into a layer's weights, or add it to the batch's."""
        if not self.steps_at_once:
            gradient = weights._replace(start=weights.start + self.slots * self.slot_size)
            return call(products.accumulate, m, n, k, left, right, gradient)
        if self.batch > 1:
            return call(products.descend, m, n, k, left, right, weights, self.rates)
        if self.format.runs_in_lanes:  # the inner loop then reads the inputs, which runs share
            m, n, left, right, weights = n, m, right.transposed, left.transposed, weights.transposed
        return call(products.descend_online, m, n, left, right, weights, self.rates)

    def chain_rule(self, layer: int) -> Call:
        fan_in, fan_out = self.widths[layer : layer + 2]
        matrices = (self.weights[layer], self.deltas[layer + 1], self.deltas[layer])
        operands = (each.corner(1) for each in (*matrices, self.units[layer]))
        activation = self.config.activation
        return call(products.backward, fan_in, COLUMNS, fan_out, *operands, activation=activation)


class RunsInLanes(TrainingLayout):
    """A vector is one number of each run of a pack, and a column is one data row.

    It is interleaved when a vector is several registers, which hides latency in tiny networks.
    """

    @property
    def steps_at_once(self) -> bool:
        return self.config.optimizer == "sgd" and self.batch <= FEW_ROWS

    def inputs(self) -> Matrix:
        """Every run reads the same inputs, as they were gathered."""
        first = self.x.corner(0, -1)
        self.ones.append(slice(first.start, first.corner(self.chunk_rows).start, first.down))
        return first.transposed

    def arrange(self) -> None:
        self.runs, self.targets = self.lanes, self.y.transposed

    def weights_pitch(self, layer: int) -> int:
        return self.pitch(self.widths[layer + 1] * self.lanes)

    def read(self, source: str, width: int, table: Matrix, columns: Matrix) -> list[Call]:
        return [call(rows.gather, ROWS, width, Field(source), ORDER, table, pad=False)]


class RowsInLanes(TrainingLayout):
    """One run. A vector is one unit on several data rows, and the weights are scalars.

    A gradient has a layer's output units in lanes, which takes its deltas as a (rows, units) table.
    """

    def arrange(self) -> None:
        self.targets = self.columns(self.widths[-1] + 2).corner(1)
        self.table_of_units = self.table(max(self.widths[1:])).of_vectors(self.lanes)

    def adds_up_lanes(self, layer: int) -> bool:
        """Say if the layer is a last one of so few units that its gradient keeps rows in lanes."""
        narrow = layer + 2 == len(self.widths) and self.widths[-1] <= self.lanes // 4
        return narrow and not self.small and self.batch > FEW_ROWS

    def weights_pitch(self, layer: int) -> int:
        units = self.widths[layer + 1]
        return units if self.adds_up_lanes(layer) else self.pitch(_round_up(units, self.lanes))

    def gradient(self, layer: int, first: int) -> list[Call]:
        if self.adds_up_lanes(layer):
            return super().gradient(layer, first)
        table, vectors = self.table_of_units, self.vectors(self.widths[layer + 1])
        inputs = self.units[layer].corner(first).of_scalars()
        weights = self.weights[layer].corner(first).of_vectors(self.lanes)
        return [
            call(rows.transpose, vectors, COLUMNS, self.deltas[layer + 1].corner(1), table),
            self.step(self.widths[layer] + 1 - first, vectors, ROWS, inputs, table, weights),
        ]


class UnitsInLanes(RowsInLanes):
    """One run whose batches are too short to fill a vector with rows. A vector is several units."""

    def forward_in_batch(self, layer: int) -> list[Call]:
        fan_in, fan_out = self.widths[layer : layer + 2]
        inputs = self.units[layer].corner(1).of_scalars().transposed
        weights, table = self.weights[layer].of_vectors(self.lanes), self.table_of_units
        operands = (fan_in, inputs, weights.corner(1), table, weights._replace(down=0))
        vectors, activation = self.vectors(fan_out), self.activation(layer)
        return [
            call(products.forward, ROWS, vectors, *operands, activation=activation),
            self.to_columns(fan_out, table, self.units[layer + 1].corner(1)),
        ]

    def chain_rule(self, layer: int) -> Call:
        fan_in, fan_out = self.widths[layer : layer + 2]
        weights = self.weights[layer].corner(1).of_vectors(self.lanes)
        below, inputs = (each[layer].corner(1).of_scalars() for each in (self.deltas, self.units))
        operands = (self.vectors(fan_out), weights, self.table_of_units.transposed, below, inputs)
        return call(products.backward, fan_in, ROWS, *operands, activation=self.config.activation)


def _large_chunk(widths: Widths) -> int:
    return 128 if max(widths) > 128 else 64


def _round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple
