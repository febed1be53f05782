import re
import warnings
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sweeps.model.model import Evaluation
from sweeps.planning.trials import Curve
from sweeps.report.curves import band
from sweeps.report.page import render
from sweeps.report.scales import Scale, number
from sweeps.report.study import study
from sweeps.report.tabulation import result_columns, value_columns, written
from sweeps.report.variance import decompose
from sweeps.results.ranking import Metric, Step
from tests.report.boards import board_of, curves_of, full_grid

GRID = full_grid(alpha=[0.01, 0.1, 1.0], hidden=[(), (4,)])


def page_of(board, evaluation=None):
    with warnings.catch_warnings(action="error"):
        page = render(board, curves_of(board), evaluation)
    assert not re.search(r"\b(nan|inf|None)\b", page)
    return page


def headings(page):
    return re.findall("<h2>(.*?)</h2>", page)


def test_shares_are_those_of_the_analysis_of_variance():
    rng = np.random.default_rng(0)
    scores = rng.normal(size=(4, 3, 2, 5)) + rng.normal(size=(4, 1, 1, 1))  # a, b, fold, seed
    points = full_grid(alpha=range(4), decay=range(3))

    def scoring(point, seed, fold):
        return scores[point["alpha"], point["decay"], fold, seed]

    shares = decompose(study(board_of(points, scoring, seeds=5, folds=2, baseline=100.0)))
    found = shares.axes | shares.noise
    assert {name: share * scores.var() for name, share in found.items()} == pytest.approx(
        {
            "alpha": scores.mean(axis=(1, 2, 3)).var(),
            "decay": scores.mean(axis=(0, 2, 3)).var(),
            "folds": scores.mean(axis=3).var(axis=2).mean(),
            "seeds": scores.var(axis=3).mean(),
        }
    )
    assert sum(found.values()) + shares.together == pytest.approx(1)


def test_a_sampled_axis_without_effect_explains_little():
    draws = np.random.default_rng(0).random((300, 2)).tolist()
    points = [{"alpha": alpha, "decay": decay} for alpha, decay in draws]
    shares = decompose(study(board_of(points, lambda point, *_: point["decay"])))
    assert shares.axes["decay"] > 0.95
    assert shares.axes["alpha"] < 0.01


def test_one_wild_setting_does_not_set_the_scale():
    scores = {0.01: 0.5, 0.1: 0.6, 1.0: 1e5}
    board = board_of(GRID, lambda point, *_: scores[point["alpha"]], baseline=0.9)
    assert study(board).ceiling == pytest.approx(1.0)
    assert "off the chart" in page_of(board)


@pytest.mark.parametrize(("higher", "best"), [(False, "0.11"), (True, "0.21")])
def test_heat_map_cells_hold_the_best_score_and_mark_divergence(higher, best):
    def scoring(point, seed, fold):
        if point["alpha"] == 1 or (point["alpha"], point["epochs"], seed) == (0.1, 2, 0):
            return None
        return point["alpha"] * 10 * (1 + len(point["hidden"])) + 0.01

    points = full_grid(alpha=[0.01, 0.1, 1.0], hidden=[(), (4,)], epochs=[1, 2])
    page = page_of(board_of(points, scoring, seeds=2, metric=Metric("val_x", higher)))
    cells = dict(re.findall(r"<g><title>(.*?): (.*?)</title>", page))
    assert len(cells) == 6
    assert cells[f"alpha 0.01, hidden {[4] if higher else []}"] == best
    assert cells["alpha 0.1, hidden []"] == "1.01, 1 diverged"
    assert cells["alpha 1, hidden [4]"] == "2 diverged"
    assert page.count('<path class="some-diverged"') == 2


def test_bands_span_the_seeds_and_hold_a_stopped_run_at_its_last_value():
    curves = [[9.0, 4.0], [8.0, 6.0, 5.0], [7.0, 2.0, 1.0]]
    summary = band([Curve(np.arange(len(values)), np.array(values)) for values in curves])
    assert np.array(summary).tolist() == [[0, 1, 2], [7, 2, 1], [8, 4, 4], [9, 6, 5]]


def test_the_confusion_matrix_has_a_row_for_each_actual_class():
    evaluation = Evaluation({}, np.array([0, 0, 0, 1]), np.array([0, 1, 1, 1]), ("y",), ("a", "b"))
    body = page_of(board_of(GRID, lambda *_: 1.0), evaluation).partition("<tbody>")[2]
    assert re.findall(r">(\w+)</t[hd]>", body) == ["a", "1", "2", "b", "0", "1"]


def test_many_classes_are_merged_without_losing_a_row():
    actual = np.arange(5_000) % 500
    evaluation = Evaluation({}, actual, actual[::-1], ("y",), tuple(f"c{n}" for n in range(500)))
    body = page_of(board_of(GRID, lambda *_: 1.0), evaluation).partition("<tbody>")[2]
    counts = [int(count.replace(",", "")) for count in re.findall(r">([\d,]+)</td>", body)]
    assert (len(counts), sum(counts)) == (400, 5_000)


@pytest.mark.parametrize("classes", [(), ('"><script>', "<script>")])
def test_users_text_is_escaped(classes):
    text = '"><script>{x}'
    rows = np.array([0, 1]) if classes else np.array([[0.0], [1.0]])
    board = board_of(GRID, lambda *_: 1.0, experiment=text, notes=[text])
    page = page_of(board, Evaluation({"rmse": 1}, rows, rows, (text,), classes))
    assert "<script" not in page
    assert page.count("&quot;&gt;&lt;script&gt;{x}") >= 4


@pytest.mark.parametrize(
    ("points", "scoring", "sections"),
    [
        ([{}], lambda *_: 1.0, []),
        (full_grid(alpha=[0.1, 1.0]), lambda p, *_: p["alpha"], ["What", "Score"]),
        (GRID, lambda *_: 0.0, ["Score", "alpha"]),
        (GRID, lambda *_: None, ["alpha"]),
        (GRID, lambda _, seed, fold: "missing" if seed else 1.0, []),
        (
            [*GRID, {"alpha": 0.5, "hidden": (4,), "batch_size": "full"}, {"batch_size": 8}],
            lambda p, *_: p.get("alpha", 3.0),
            ["What", "Score", "alpha"],
        ),
    ],
    ids=["no axis", "one axis", "all tied", "all diverged", "none complete", "union"],
)
def test_sections_with_nothing_to_show_are_left_out(points, scoring, sections):
    found = [
        heading.split()[0] for heading in headings(page_of(board_of(points, scoring, seeds=2)))
    ]
    assert found == ["Leaderboard", "Loss", *sections]


def test_a_large_search_gives_a_small_page():
    rng = np.random.default_rng(0)
    names = ("alpha", "decay", "momentum")
    points = [dict(zip(names, row, strict=True)) for row in rng.random((30_000, 3)).tolist()]
    progress = [Step(10, 0.9), Step(500, 0.2), Step(9_000, 0.2)]
    board = board_of(points, lambda *_: rng.random(), method="random", progress=progress)
    actual, predicted = rng.random((2, 200_000, 1))
    page = page_of(board, Evaluation({}, actual, predicted, ("y",), ()))
    assert "Best score against work spent" in headings(page)
    assert len(page) < 400_000


scores = st.none() | st.floats(-1e150, 1e150) | st.sampled_from([0.0, 1.0, 1 + 1e-15])


@given(st.lists(scores, min_size=12, max_size=12), scores, st.booleans())
def test_any_scores_give_a_page_of_finite_numbers(values, baseline, higher):
    metric = Metric("val_x", higher)
    board = board_of(GRID, lambda *_: values.pop(), seeds=2, baseline=baseline, metric=metric)
    assert "Leaderboard" in headings(page_of(board))


@given(st.lists(st.floats(-1e200, 1e200), min_size=1), st.sampled_from([4, np.inf]))
def test_ticks_are_few_distinct_and_in_order(values, log_past):
    scale = Scale.around(values, log_past)
    positions, labels = zip(*scale.ticks(), strict=True)
    assert 2 <= len(set(labels)) == len(labels) <= 9
    assert all(a < b for a, b in pairwise(scale.share(positions)))


def test_numbers():
    written = [number(value) for value in (0.012341, 12345.6, 1.2e-7, -0.0, 3e12)]
    assert written == ["0.01234", "12,346", "1.2e-7", "0", "3e12"]


def test_a_column_has_one_notation():
    board = board_of(
        full_grid(alpha=[1e-5, 0.1]), lambda p, seed, _: 23608 + 1500 * seed + p["alpha"], seeds=2
    )
    assert result_columns(board, board.entries) == {
        "val_rmse": ["24358"] * 2,
        "std err": ["750"] * 2,
    }
    assert value_columns(board, 2) == {"alpha": ["0.00001", "0.1"]}
    assert written([1.25e-9, 300.0, "full"]) == ["1.25e-09", "3e+02", "full"]


def test_each_top_setting_has_its_own_panel_of_curves_over_its_own_epochs():
    board = board_of(full_grid(epochs=[10, 160]), lambda point, *_: point["epochs"])
    steps = {e.runs[0].run_id: np.arange(e.setting.values["epochs"] + 1) for e in board.entries}
    page = render(board, {"loss": {run: Curve(s, 1 / (1 + s)) for run, s in steps.items()}}, None)
    panels = re.findall("<figure>.*?</figure>", page)
    assert len(panels) == 2
    for panel in panels:
        [line] = re.findall(r'class="line" d="M(.*?)h0"', panel)
        across = [float(point.partition(",")[0]) for point in line.split()]
        assert across[-1] - across[0] > 250


def test_axes_that_change_together_are_not_credited():
    points = [{"alpha": 0.1, "hidden": (4,)}, {"alpha": 1.0, "hidden": (8,)}]
    page = page_of(board_of(points, lambda point, seed, _: point["alpha"] + seed, seeds=2))
    assert headings(page) == ["Leaderboard", "Loss curves"]
