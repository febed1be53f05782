"""What limits the cores that a sweep can use, and what adds to its time."""

from sweeps.grid.spec import read_grid
from sweeps.running.preview import preview
from sweeps.running.sweep import open_sweep
from tests.support import write_grid

ALPHA = {"from": 1e-4, "to": 0.1, "log": True}
COSTLY = {"hidden": [[256, 256]], "epochs": 5000}


def planned(grid, method="random", trials=200):
    path = write_grid({"alpha": ALPHA, **grid}, search={"method": method, "trials": trials})
    return preview(open_sweep(read_grid(path)), 2)


def test_cores_are_limited_by_the_runs_the_rounds_and_the_store():
    assert planned(COSTLY, trials=1).usable_cores == 1
    assert 190 <= planned(COSTLY).usable_cores <= 201
    assert 14 <= planned(COSTLY, "tpe").usable_cores <= 16
    assert planned({"epochs": 1}).usable_cores <= 2


def test_a_samplers_own_time_counts():
    quick, slow = (
        planned({"epochs": 1}, method, 2000).cost.seconds for method in ("random", "tpe")
    )
    assert slow > 2 * quick
