"""What the layouts that train have in common: the parameters, and the order of a step."""

from enum import Enum, auto
from itertools import pairwise

from gdengine import packing
from gdengine.architecture import Widths
from gdengine.config import Config
from gdengine.kernels import first_layer, losses, optimizers, products, rows
from gdengine.kernels.layouts.base import COLUMNS, ROWS, KernelLayout, large_chunk, round_up
from gdengine.kernels.program import Argument, Call, Field, Fixed, Matrix, Routine, call
from gdengine.kernels.records import RATES
from gdengine.kernels.vector import Format
from gdengine.packing import FEW_ROWS

KEYS, SHUFFLED = Field("keys"), Field("shuffled")


class Feed(Enum):
    """How the first layer gets its inputs."""

    DENSE = auto()
    APART = auto()  # dense, and the runs of a pack may each be at other rows
    SPARSE = auto()
    STAIRS = auto()  # sparse, with staircases


class TrainingLayout(KernelLayout):
    """Slots of one size: the parameters, those kept, the optimizer's moments, and the gradients.

    A slot has each layer's weights, and then the scales of the inputs.
    """

    targets: Matrix  # (outputs + 1, columns): the last row is the weight of each data row
    seconds = 0.0  # that this process has trained in it

    def __init__(
        self, format: Format, widths: Widths, config: Config, batch: int, feed: Feed
    ) -> None:
        self.batch, self.feed = batch, feed
        # The sums of a network that is small enough for runs in lanes keep that layout's order.
        self.small = packing.registers(widths, batch) > 0
        chunk_rows = 32 // format.registers_per_vector if batch <= FEW_ROWS else 32
        super().__init__(format, widths, config, chunk_rows if self.small else large_chunk(widths))
        self.runs = self.lanes if format.runs_in_lanes else 1
        self.target_width = widths[-1] + bool(config.class_weight)
        self.row_weights = "given" if config.class_weight else "one"
        self.rates = self.row(self.reserve(len(RATES) * self.runs))
        self.boosts = Matrix(self.reserve(2), Fixed(0), Fixed(1), scalar=True)  # 1, and scale_rate

        self.weights: list[Matrix] = []
        self.slots_start = end = self.size
        for layer, fan_in in enumerate(widths[:-1]):
            self.weights.append(self.row(end)._replace(down=self.weights_pitch(layer)))
            end += (fan_in + 1) * self.weights_pitch(layer)
        self.weight_vectors = self.vectors(end - self.slots_start)
        self.scales = self.row(self.slots_start + self.weight_vectors * self.lanes)
        self.scale_vectors = self.vectors(widths[0] * self.runs) if config.scale_rate else 0
        self.slot_vectors = self.weight_vectors + self.scale_vectors
        self.slot_size = self.pitch(round_up(self.slot_vectors * self.lanes, self.line))
        self.slots = 2 + packing.MOMENTS[config.optimizer]
        self.reserve((self.slots + 1) * self.slot_size)

        self.folds = bool(config.scale_rate) or feed is Feed.STAIRS
        self.effective = list(self.weights)  # what the forward pass reads
        if self.folds:
            self.effective[0] = self.like_first_weights()
        self.deltas = list(self.units)  # a layer's replace its activations, unless both are needed
        if self.steps_at_once or batch <= FEW_ROWS:
            self.deltas[1:-1] = map(self.columns, widths[1:-1])

    def weights_pitch(self, layer: int) -> int:
        """Return the distance between the rows of a layer's (inputs + 1, outputs) weights."""
        raise NotImplementedError

    def read(self) -> list[Call]:
        """Bring in a chunk's inputs and targets."""
        raise NotImplementedError

    @property
    def steps_at_once(self) -> bool:
        """Say if each layer's gradient goes straight into its weights, and is never stored."""
        plain = self.config.optimizer == "sgd" and not self.folds and self.feed is not Feed.SPARSE
        return plain and self.batch <= (FEW_ROWS if self.format.runs_in_lanes else self.chunk_rows)

    def row(self, start: int) -> Matrix:
        """Return a row of numbers of which each run has its own."""
        return Matrix(start, Fixed(0), Fixed(self.runs), scalar=not self.format.runs_in_lanes)

    def like_first_weights(self) -> Matrix:
        weights = self.weights[0]
        return weights._replace(start=self.reserve((self.widths[0] + 1) * weights.down))

    def in_slot(self, slot: int, parameters: Matrix) -> Matrix:
        return parameters._replace(start=parameters.start + slot * self.slot_size)

    def programs(self) -> dict[str, list[Call]]:
        whole = Matrix(self.slots_start, Fixed(0), Fixed(self.lanes))
        keep = call(optimizers.keep, self.slot_vectors, self.rates, whole, self.in_slot(1, whole))
        return {
            "admit": self.exchange("lane"),
            "retire": self.exchange("flat"),
            "prepare": self.fold(),
            "shuffle": [call(rows.shuffle, ROWS, KEYS, SHUFFLED)],
            "accumulate": [*self.read(), *self.accumulate()],
            "update": [] if self.steps_at_once else [*self.unfold(), *self.update(), *self.fold()],
            "measure": [*self.read(), *self.measure()],
            "keep": [keep],
        }

    def exchange(self, to: str) -> list[Call]:
        """Copy a run's slots between its lane and their flat order."""
        parts = []
        for weights, (fan_in, fan_out) in zip(self.weights, pairwise(self.widths), strict=True):
            parts += [(fan_out, fan_in, weights.corner(1).transposed), (1, fan_out, weights)]
        if self.scale_vectors:
            parts.append((1, self.widths[0], self.scales))
        calls, start = [], 0
        for slot in range(self.slots):
            for m, n, part in parts:
                ours = Matrix(self.in_slot(slot, part).start, int(part.down), int(part.across))
                operands = (m, n, Field("parameters"), start, Field("lane"), ours)
                calls.append(call(rows.exchange, *operands, to=to))
                start += m * n
        return calls

    def measure(self) -> list[Call]:
        layers = range(len(self.weights))
        forward = [each for layer in layers for each in self.forward_layer(layer)]
        return [*forward, self.on_outputs(losses.measure, Field("totals"))]

    def accumulate(self) -> list[Call]:
        layers = range(len(self.weights))
        return [
            *(each for layer in layers for each in self.forward_in_batch(layer)),
            self.on_outputs(losses.differentiate, self.rates, Field("share")),
            *(each for layer in reversed(layers) for each in self.backward(layer)),
        ]

    def on_outputs(self, routine: Routine, *others: Argument) -> Call:
        operands = (self.widths[-1], COLUMNS, self.sums, self.targets, *others)
        return call(routine, *operands, output=self.config.output, loss=self.config.loss)

    def forward_layer(self, layer: int) -> list[Call]:
        weights = self.effective[layer].transposed
        return self.forward(layer, weights.corner(0, 1), weights)

    def forward_in_batch(self, layer: int) -> list[Call]:
        return self.forward_layer(layer)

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
            gradient = self.in_slot(self.slots, weights)
            return call(products.accumulate, m, n, k, left, right, gradient)
        if self.batch > 1:
            return call(products.descend, m, n, k, left, right, weights, self.rates)
        if self.small:  # the inner loop then reads the inputs, which runs may share
            m, n, left, right, weights = n, m, right.transposed, left.transposed, weights.transposed
        return call(products.descend_online, m, n, left, right, weights, self.rates)

    def chain_rule(self, layer: int) -> Call:
        fan_in, fan_out = self.widths[layer : layer + 2]
        matrices = (self.weights[layer], self.deltas[layer + 1], self.deltas[layer])
        operands = (each.corner(1) for each in (*matrices, self.units[layer]))
        activation = self.config.activation
        return call(products.backward, fan_in, COLUMNS, fan_out, *operands, activation=activation)

    def update(self) -> list[Call]:
        """Let the optimizer step the weights, and the scales at their own rate."""
        calls, batch = [], (Field("batches"), Field("batch"))
        groups = [(self.slots_start, self.weight_vectors), (self.scales.start, self.scale_vectors)]
        for group, (start, count) in enumerate(groups):
            vectors = Matrix(start, Fixed(0), Fixed(self.lanes))
            slots = (self.in_slot(slot, vectors) for slot in (self.slots, 0, *range(2, self.slots)))
            operands: tuple[Argument, ...] = (
                count,
                self.rates,
                self.boosts.corner(0, group),
                KEYS,
                *batch,
                *slots,
            )
            if count:
                calls.append(call(optimizers.update, *operands, optimizer=self.config.optimizer))
        return calls

    def fold(self) -> list[Call]:
        return self.on_first_layer(first_layer.fold, self.effective[0].of_vectors(self.lanes))

    def unfold(self) -> list[Call]:
        parameters = self.weights[0].of_vectors(self.lanes), self.scales
        gradients = (self.in_slot(self.slots, each) for each in parameters)
        return self.on_first_layer(first_layer.unfold, *gradients, in_order=self.small)

    def on_first_layer(self, routine: Routine, *others: Matrix, **options: bool) -> list[Call]:
        sizes = self.widths[0], self.vectors(self.widths[1] * self.runs)
        operands: tuple[Argument, ...] = (
            Field("stairs"),
            self.scales,
            self.weights[0].of_vectors(self.lanes),
            *others,
        )
        options |= {"stepped": self.feed is Feed.STAIRS, "scaled": self.scale_vectors > 0}
        return [call(routine, *sizes, *operands, **options)] if self.folds else []
