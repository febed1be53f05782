"""The settings of a starter grid: a few unlike ones to blend, sized to the table."""

from typing import Any, NamedTuple

from sweeps.table.dataset import Dataset

_FEW_ROWS, _SOME_ROWS, _MANY_ROWS = 500, 1_500, 100_000
_MOST_RAMPS = 1_500
_MOST_RAMP_CELLS = 40_000_000


class Line(NamedTuple):
    """A key of a grid file."""

    key: str
    value: Any
    comment: str = ""


def folds_for(rows: int) -> int:
    """More folds train on more rows, but `patience` needs enough held out to go by."""
    if _FEW_ROWS <= rows < _SOME_ROWS:
        return 10
    return 3 if rows > _MANY_ROWS else _between(2, rows, 5)


def grid_blocks(dataset: Dataset) -> list[list[Line]]:
    """The mappings of the `grid` section. The later ones say only how they differ from the first.

    The first follows fine detail, as exact measurements need. The second lets the learned scales
    switch columns off, as noisy tables need. The third keeps the size of extreme values.
    """
    known = dataset.rows_of("train", None)
    rows = len(known)
    numbers = sum(column.kind != "category" for column in known.roles.features)
    room = min(_MOST_RAMPS, _MOST_RAMP_CELLS // rows) // numbers if numbers else 0
    fine, coarse = (min(bins, room) if room > 2 else 0 for bins in (32, 12))
    epochs = _between(30, 150_000 // rows, 120) if rows < 30_000 else max(900_000 // rows, 8)
    batch_size = 128 if rows > 20_000 else 64 if rows >= _FEW_ROWS else 32
    width = 64 if rows < _SOME_ROWS else 32

    def penalty(times: int) -> float:
        return float(f"{times * min(0.0001, 0.5 / rows):.1g}")

    detailed = [
        Line("scaling", "robust", "pulls outliers in"),
        Line("bins", fine, "each number also as ramps between its quantiles"),
        Line("hidden", [[width, width]], "the widths of the hidden layers"),
        Line("activation", "relu"),
        Line("optimizer", "adam"),
        Line("alpha", 0.015, "the learning rate"),
        Line("scale_rate", 3, "each input learns a scale, at this many times alpha"),
        Line("weight_decay", penalty(1), "the L2 penalty"),
        Line("batch_size", batch_size),
        Line("epochs", epochs, "at most"),
        Line("decay", round(0.1 ** (1 / epochs), 3), "alpha ends at a tenth of its start"),
    ]
    if dataset.has_validation:
        detailed.append(Line("patience", epochs // 2, "epochs to wait for a better val_loss"))
    if rows < _FEW_ROWS:
        detailed.append(Line("seed", [0, 1], "a setting is the mean of its seeds and folds"))
    selective = [
        Line("bins", coarse),
        Line("activation", "tanh"),
        Line("alpha", 0.025),
        Line("scale_rate", 10, "soon switches off the inputs that don't help"),
        Line("weight_decay", [penalty(2), penalty(10)]),
    ]
    plain = [
        Line("scaling", "standard", "extreme values keep their size"),
        Line("bins", 0),
        Line("weight_decay", penalty(10)),
    ]
    return [detailed, selective, plain]


def _between(low: int, value: int, high: int) -> int:
    return min(max(value, low), high)
