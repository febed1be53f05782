"""The layout of a pack of small networks."""

from copy import copy

from gdengine.architecture import Widths
from gdengine.config import Config
from gdengine.kernels import rows
from gdengine.kernels.layouts.base import ORDER, ROWS
from gdengine.kernels.layouts.training import KEYS, SHUFFLED, Feed, TrainingLayout
from gdengine.kernels.program import Call, Field, Matrix, call
from gdengine.kernels.vector import Format

PART = Field("part_lanes")


class RunsInLanes(TrainingLayout):
    """A vector is one number of each run of a pack, and a column is one data row.

    It is interleaved when a vector is several registers, which hides latency in tiny networks.
    While the runs are at the same rows, inputs and targets are scalars that all lanes share.
    """

    def __init__(
        self, format: Format, widths: Widths, config: Config, batch: int, feed: Feed
    ) -> None:
        super().__init__(format, widths, config, batch, feed)
        self.y = self.table(widths[-1] + 1)
        self.targets = self.y.transposed
        if feed is Feed.APART:  # the same layout, but with vectors of inputs and targets
            inputs, targets = self.columns(widths[0]), self.columns(widths[-1] + 1).corner(1)
            self.apart = copy(self)
            self.apart.units, self.apart.targets = [inputs, *self.units[1:]], targets

    def inputs(self) -> Matrix:
        self.x = self.table(self.widths[0])
        return self.x.corner(0, -1).transposed

    def weights_pitch(self, layer: int) -> int:
        return self.pitch(self.widths[layer + 1] * self.lanes)

    def read(self) -> list[Call]:
        return [
            call(rows.gather, ROWS, self.widths[0], Field("x"), ORDER, self.x),
            call(rows.gather, ROWS, self.target_width, Field("y"), ORDER, self.y),
        ]

    def read_apart(self, shuffled: bool) -> list[Call]:
        where = (PART, ORDER, self.addresses)
        x = (ROWS, self.widths[0], *where, self.apart.units[0].corner(1))
        y = (ROWS, self.target_width, *where, self.apart.targets)
        return [
            call(rows.gather_apart, *x, shuffled=shuffled),
            call(rows.gather_apart, *y, shuffled=shuffled, weights=self.row_weights),
        ]

    def programs(self) -> dict[str, list[Call]]:
        if self.feed is not Feed.APART:
            return super().programs()
        return super().programs() | {
            "shuffle_apart": [call(rows.shuffle_apart, ROWS, KEYS, PART, SHUFFLED)],
            "accumulate_apart": [*self.read_apart(self.config.shuffle), *self.apart.accumulate()],
            "measure_apart": [*self.read_apart(shuffled=False), *self.apart.measure()],
        }
