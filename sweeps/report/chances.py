"""Charts of a classifier's probabilities: precision against recall, and calibration."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sweeps.report.markup import Chart, panels, section, shortened
from sweeps.report.scales import Floats, Scale
from sweeps.table.scores import rarer_class

_STEPS = 200  # of recall, at which the curve is drawn
_GROUPS = 10
_FEWEST_IN_GROUP = 15
_UNIT = Scale.around([0, 1])


def chances_section(actual: NDArray[Any], probabilities: Floats, classes: tuple[str, ...]) -> str:
    """Show the rarest class of these rows against the rest; nothing if they hold one class."""
    counts = np.bincount(actual)
    present = np.flatnonzero(counts)
    if len(present) < 2:
        return ""
    sought = rarer_class(actual) if len(classes) == 2 else present[counts[present].argmin()]
    positive, chances = actual == sought, probabilities[:, sought]
    name = shortened(classes[sought], 30)

    curve = Chart(_UNIT, _UNIT, f"recall of {name}", "precision")
    recall, precision = precision_and_recall(positive, chances)
    drawn = np.unique(recall.searchsorted(np.linspace(0, 1, _STEPS)))
    curve.line(np.r_[0, recall[drawn].repeat(2)[:-1]], precision[drawn].repeat(2))
    curve.level(positive.mean(), "guessing")

    said, seen = calibration(positive, chances)
    ends = [0, max(said.max(), seen.max())]
    scale = Scale.around(ends)
    agreement = Chart(scale, scale, f"predicted probability of {name}", "observed share")
    agreement.line(ends, ends, "reference")
    agreement.line(said, seen)
    agreement.marks(said, seen, "best")
    caption = (
        f"The rarest class is {name}, with {positive.sum():,} of these {len(actual):,} rows. "
        "Lowering the threshold on its probability trades precision for recall. Probabilities "
        "mean what they say where the points, each an equal group of rows, lie on the diagonal."
    )
    title = "Precision, recall and calibration"
    return section(title, caption, panels([curve.svg(), agreement.svg()]))


def precision_and_recall(positive: NDArray[np.bool], chances: Floats) -> tuple[Floats, Floats]:
    """Recall and precision at each distinct threshold, from the highest down."""
    _, level = np.unique(-chances, return_inverse=True)
    found = np.bincount(level, positive).cumsum()
    return found / found[-1], found / np.bincount(level).cumsum()


def calibration(positive: NDArray[np.bool], chances: Floats) -> tuple[Floats, Floats]:
    """The mean probability and the share of positives, in groups of rising probability."""
    groups = min(max(len(chances) // _FEWEST_IN_GROUP, 1), _GROUPS)
    edges = np.quantile(chances, np.linspace(0, 1, groups + 1)[1:-1])
    _, group, sizes = np.unique(edges.searchsorted(chances), False, True, True)
    return np.bincount(group, chances) / sizes, np.bincount(group, positive) / sizes
