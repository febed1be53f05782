"""The report's sections on the model: its probabilities, and the columns that it uses."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from sklearn.calibration import calibration_curve
from sklearn.metrics import precision_recall_curve

from sweeps.report.chances import calibration, chances_section, precision_and_recall
from sweeps.report.fit import fit_section
from tests.model.support import fit


def test_the_curves_are_scikit_learns():
    rng = np.random.default_rng(0)
    chances = rng.beta(1, 4, 500).round(2)
    positive = rng.random(500) < chances
    precision, recall, _ = precision_recall_curve(positive, chances)
    assert_allclose(precision_and_recall(positive, chances), [recall[-2::-1], precision[-2::-1]])
    seen, said = calibration_curve(positive, chances, n_bins=10, strategy="quantile")
    assert_allclose(calibration(positive, chances), [said, seen])


def test_constant_probabilities_are_drawn_and_a_single_class_is_not():
    even = np.full((4, 2), 0.5)
    assert "rarest class is a," in chances_section(np.array([0, 1, 1, 1]), even, ("a", "b"))
    assert chances_section(np.ones(4, int), even, ("a", "b")) == ""


def test_the_column_that_decides_comes_first_and_names_stay_text():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(400, 2)), columns=["noise", "<b>"])
    frame.assign(y=np.where(frame["<b>"] > 1, "<u>", "no")).to_csv("t.csv", index=False)
    model, dataset = fit("t.csv", "y", {"alpha": 0.3})
    page = fit_section(model.evaluate(dataset.rows_of("validation", 0)), "validation")
    assert "recall of &lt;u&gt;" in page and "<u>" not in page and "<b>" not in page
    columns = page.partition("Which columns matter")[2]
    assert columns.index("&lt;b&gt;") < columns.index("noise")
