"""The layouts of a network that trains alone. Its weights are scalars.

Beside the columns of activations they use (rows, units) tables, whose vectors hold several units.
"""

from gdengine.architecture import Widths
from gdengine.config import Config
from gdengine.kernels import first_layer, products, rows
from gdengine.kernels.layouts.base import COLUMNS, ORDER, ROWS, round_up
from gdengine.kernels.layouts.training import Feed, TrainingLayout
from gdengine.kernels.program import Call, Field, Fixed, Matrix, call
from gdengine.kernels.vector import Format
from gdengine.packing import FEW_ROWS

SPARSE_ROWS = (Field("entries"), Field("x"), ORDER)
TRANSPOSE_TERMS = 5  # transposing a vector takes as long as this many multiplications


class RowsInLanes(TrainingLayout):
    """A vector is one unit on several data rows.

    A gradient has a layer's output units in lanes, and so takes the deltas as a table. The first
    layer has them there going forward too, where that spares transposing the inputs.
    """

    def __init__(
        self, format: Format, widths: Widths, config: Config, batch: int, feed: Feed
    ) -> None:
        self.sparse = feed in (Feed.SPARSE, Feed.STAIRS)
        super().__init__(format, widths, config, batch, feed)
        self.targets = self.columns(widths[-1] + 1).corner(1)
        self.table_of_units = self.table(max(widths[1:])).of_vectors(self.lanes)
        self.table_of_deltas = self.table(max(widths[1:])).of_vectors(self.lanes)
        if self.first_by_table and len(widths) > 2 and self.deltas[1] == self.units[1]:
            self.deltas[1] = self.columns(widths[1])  # the units that fill up a vector get none
        if self.sparse and batch > self.chunk_rows:
            self.chunk_gradient = self.like_first_weights().of_vectors(self.lanes)

    @property
    def first_by_table(self) -> bool:
        inputs, units = self.widths[:2]
        by_table = (inputs + TRANSPOSE_TERMS) * round_up(units, self.lanes)
        quicker = len(self.widths) > 2 and by_table < inputs * (units + TRANSPOSE_TERMS)
        return quicker or self.sparse or (self.small and self.batch <= FEW_ROWS)

    def inputs(self) -> Matrix:
        if not self.first_by_table:
            return super().inputs()
        self.x = self.table(0 if self.sparse else self.widths[0])
        return self.x.corner(0, -1).transposed

    def adds_up_lanes(self, layer: int) -> bool:
        """Say if the layer is a last one of so few units that its gradient keeps rows in lanes."""
        narrow = layer + 2 == len(self.widths) and self.widths[-1] <= self.lanes // 4
        return narrow and not self.small and self.batch > FEW_ROWS

    def weights_pitch(self, layer: int) -> int:
        units = self.widths[layer + 1]
        return units if self.adds_up_lanes(layer) else self.pitch(round_up(units, self.lanes))

    def read(self) -> list[Call]:
        targets = self.into_lanes("y", self.target_width, self.targets, self.row_weights)
        if self.sparse:
            return [targets]
        if self.first_by_table:
            return [targets, call(rows.gather, ROWS, self.widths[0], Field("x"), ORDER, self.x)]
        return [targets, self.into_lanes("x", self.widths[0], self.units[0].corner(1))]

    def forward_layer(self, layer: int) -> list[Call]:
        if layer == 0 and self.first_by_table:
            return self.forward_by_table(layer)
        return super().forward_layer(layer)

    def forward_by_table(self, layer: int) -> list[Call]:
        """Compute a layer with its output units in lanes, and transpose them into its columns."""
        weights, table = self.effective[layer].of_vectors(self.lanes), self.table_of_units
        vectors = self.vectors(self.widths[layer + 1])
        if layer == 0 and self.sparse:
            operands = (ROWS, vectors, *SPARSE_ROWS, weights, table)
            calls = [call(first_layer.forward, *operands, activation=self.activation(0))]
        else:
            inputs, biases = self.input_rows(layer, 1).transposed, weights._replace(down=Fixed(0))
            calls = self.product(layer, ROWS, vectors, inputs, weights.corner(1), table, biases)
        out = self.units[layer + 1].corner(1)
        return [*calls, call(rows.transpose, COLUMNS, vectors, table, out)]

    def input_rows(self, layer: int, first: int) -> Matrix:
        """Return a layer's inputs from number `first` on, as (inputs, rows) scalars."""
        inputs = self.units[layer].corner(first)
        return inputs if inputs.scalar else inputs.of_scalars()

    def gradient(self, layer: int, first: int) -> list[Call]:
        if self.adds_up_lanes(layer):
            return super().gradient(layer, first)
        fan_in, vectors = self.widths[layer], self.vectors(self.widths[layer + 1])
        table, weights = self.table_of_deltas, self.weights[layer].of_vectors(self.lanes)
        calls = [call(rows.transpose, vectors, COLUMNS, self.deltas[layer + 1].corner(1), table)]
        if layer > 0 or not self.sparse:
            operands = (self.input_rows(layer, first), table, weights.corner(first))
            return [*calls, self.step(fan_in + 1 - first, vectors, ROWS, *operands)]
        gradient = self.in_slot(self.slots, weights)
        if self.batch <= self.chunk_rows:
            return [*calls, self.scatter(vectors, gradient)]
        # Each chunk is added up on its own, as it is with dense inputs.
        drain = call(first_layer.drain, fan_in + 1, vectors, self.chunk_gradient, gradient)
        return [*calls, self.scatter(vectors, self.chunk_gradient), drain]

    def scatter(self, vectors: int, out: Matrix) -> Call:
        return call(first_layer.accumulate, ROWS, vectors, *SPARSE_ROWS, self.table_of_deltas, out)


class UnitsInLanes(RowsInLanes):
    """For batches too short to fill a vector with rows. In descent, a vector is several units."""

    def forward_in_batch(self, layer: int) -> list[Call]:
        return self.forward_by_table(layer)

    def chain_rule(self, layer: int) -> Call:
        fan_in, fan_out = self.widths[layer : layer + 2]
        weights = self.weights[layer].corner(1).of_vectors(self.lanes)
        below, inputs = (each[layer].corner(1).of_scalars() for each in (self.deltas, self.units))
        operands = (self.vectors(fan_out), weights, self.table_of_deltas.transposed, below, inputs)
        return call(products.backward, fan_in, ROWS, *operands, activation=self.config.activation)
