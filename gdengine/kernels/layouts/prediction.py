"""The layout that predicts."""

from itertools import pairwise

from gdengine.architecture import Widths, weight_count
from gdengine.config import Config
from gdengine.kernels import losses, rows
from gdengine.kernels.layouts.base import COLUMNS, ORDER, ROWS, KernelLayout, large_chunk
from gdengine.kernels.program import Call, Field, Fixed, Matrix, call
from gdengine.kernels.vector import Format


class PredictionLayout(KernelLayout):
    """Rows in lanes, and one network's weights in their flat order."""

    def __init__(self, format: Format, widths: Widths, config: Config) -> None:
        super().__init__(format, widths, config, large_chunk(widths))
        self.flat = Matrix(self.reserve(weight_count(widths) + self.lanes), 0, Fixed(1), True)

    def programs(self) -> dict[str, list[Call]]:
        calls = [self.into_lanes("x", self.widths[0], self.units[0].corner(1))]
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
        fetch = call(rows.gather, ROWS, count, Field("networks"), ORDER, self.flat)
        return {"fetch": [fetch], "predict": calls}
