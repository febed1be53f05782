"""What stands for a leaderboard in MLflow, read with the stock client."""

import re

import numpy as np
import pytest

import sweeps
from tests.support import client, history, run_grid, runs, write_grid

GRID = {"alpha": [0.001, 0.01, 2], "epochs": [5, 10], "batch_size": "full", "seed": [0, 1, 2]}


def test_each_line_is_a_run_with_its_means():
    outcome = run_grid(write_grid(GRID))
    lines = runs("setting")
    for rank, (run, entry) in enumerate(zip(lines, outcome.leaderboard.entries, strict=True), 1):
        same = " and ".join(f"params.{n} = '{run.data.params[n]}'" for n in ("alpha", "epochs"))
        members = runs(where=same)
        assert (run.data.metrics["rank"], len(members)) == (rank, 3)
        if entry.complete:
            mean = np.mean([member.data.metrics["val_rmse"] for member in members])
            assert run.data.metrics["val_rmse"] == pytest.approx(mean)
            assert run.data.metrics["std_err"] == entry.error
            curves = [[*history(member.info.run_id, "loss").values()] for member in members]
            assert [*history(run.info.run_id, "loss").values()] == pytest.approx(np.mean(curves, 0))
    assert len({run.info.run_id[:8] for run in lines}) == 6


def test_a_name_holds_the_params_as_they_are_searched_for():
    run_grid(write_grid({"alpha": [2, 1 / 3, 1e-5], "epochs": 1, "hidden": [[], [2, 2]]}))
    for run in runs() + runs("setting"):
        named = dict(re.findall(r"(\w+)=(\[.*?]|\S+)", run.info.run_name))
        assert named == {name: run.data.params[name] for name in ("alpha", "hidden")}


def test_the_newest_runs_and_the_description_follow_the_last_sweep():
    path, links = write_grid(GRID), []
    for overrides in ({}, {"grid.alpha": 0.001}, {}, {}):
        outcome = sweeps.run(path, overrides=overrides, ray=False)
        links.append(outcome.link)
        summary, first = client().search_runs(["1"], max_results=2)
        assert summary.data.metrics["best_score"] == first.data.metrics["val_rmse"]
        assert summary.data.metrics["best_score"] == outcome.best.score
        assert summary.info.run_id in client().get_experiment("1").tags["mlflow.note.content"]
    assert (len(runs("summary")), len(runs("setting"))) == (3, 6 + 2 + 6)
    assert sweeps.load(path).link == links[3] == links[2] != links[1]

    client().set_experiment_tag("1", "mlflow.note.content", "Ours")
    sweeps.run(path, overrides={"grid.alpha": 0.01}, ray=False)
    assert client().get_experiment("1").tags["mlflow.note.content"] == "Ours"
    assert "trial" in sweeps.load(path, overrides={"rank_by": "val_mae"}).link


def test_advice_knows_what_other_grids_have_stored():
    grid = {"alpha": [1e-5, 1e-4, 1e-3], "epochs": 5, "init": "zeros", "seed": [0, 1, 2]}

    def notes(**changes):
        return " ".join(run_grid(write_grid(grid | changes)).leaderboard.notes)

    assert "Try beyond it." in notes() and "Try more." in notes()
    notes(alpha=1e4)
    assert "range. The store holds alpha=10000, which diverges." in notes()
    notes(alpha=0.01), notes(epochs=50)
    assert "range. The store holds alpha=0.01, which does better: add it" in notes()
    assert "epochs. The store holds epochs=50, which does better" in notes()
