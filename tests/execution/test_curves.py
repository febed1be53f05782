import csv
import io

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from sweeps.execution.curves import stored_curves


@given(epochs=st.integers(0, 3000), points=st.integers(1, 200), held_out=st.booleans())
def test_thinning_keeps_the_ends_and_the_best_and_the_file_keeps_all(epochs, points, held_out):
    rng = np.random.default_rng(epochs)
    names = ["loss", "val_loss"] if held_out else ["loss"]
    losses = {name: np.exp(rng.normal(scale=20, size=epochs + 1)) for name in names}
    curves, files = stored_curves(losses, points)

    for name, (steps, values) in curves.items():
        assert np.all(np.diff(steps) > 0)
        assert values.tolist() == losses[name][steps].tolist()
        assert {0, losses[names[-1]].argmin(), epochs} <= set(steps)
        assert min(epochs, points) + 1 <= len(steps) <= points + 2
    assert list(files) == ["curve.csv"] * (epochs > points)
    if files:
        rows = list(csv.DictReader(io.StringIO(files["curve.csv"].decode())))
        assert [int(row["epoch"]) for row in rows] == list(range(epochs + 1))
        for name in names:
            assert [float(row[name]) for row in rows] == losses[name].tolist()


def test_no_limit_keeps_every_epoch():
    curves, files = stored_curves({"loss": np.ones(5000)}, None)
    assert curves["loss"].steps.tolist() == list(range(5000))
    assert not files


def test_a_run_that_diverged_at_once_has_empty_curves():
    curves, files = stored_curves({"loss": np.empty(0), "val_loss": np.empty(0)}, 100)
    assert [len(curve.steps) for curve in curves.values()] == [0, 0]
    assert not files
