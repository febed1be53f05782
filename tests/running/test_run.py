"""What a sweep stores and reports."""

import csv
import json
import shutil
import statistics
from pathlib import Path

import pytest

import sweeps
from tests.support import (
    DIABETES,
    EXAMPLES,
    PENGUINS,
    artifact,
    client,
    history,
    runs,
    sweep,
    sweep_json,
    weights,
    write_grid,
)


def run(grid, *arguments, **more):
    return sweeps.run(write_grid(grid, *arguments, **more), ray=False)


def test_a_run_holds_its_params_curves_scores_and_tags():
    outcome = run({"alpha": [0.01, 0.1], "seed": [2, 3], "hidden": 4, "epochs": 250})
    found = {run.info.run_name: run for run in runs()}
    assert sorted(found) == [f"alpha={a} seed={s}" for a in (0.01, 0.1) for s in (2, 3)]
    one = found["alpha=0.1 seed=3"]
    expected = {"alpha": "0.1", "hidden": "[4]", "bias": "true", "fold": "0", "loss": "mse"}
    assert one.data.params.items() >= {**expected, "target": "progression"}.items()
    assert "momentum" not in one.data.params
    assert one.data.metrics.items() >= {"alpha": 0.1, "seed": 3, "epochs_run": 250}.items()
    assert one.data.tags["sweep.data"] == outcome.fingerprint

    with artifact(one.info.run_id, "curve.csv").open() as file:
        full = [float(row["val_loss"]) for row in csv.DictReader(file)]
    thinned = history(one.info.run_id, "val_loss")
    assert len(full) == 251
    assert 100 < len(thinned) <= 102
    assert {0, 250, full.index(min(full))} <= thinned.keys()
    assert thinned == pytest.approx({step: full[step] for step in thinned})

    best = runs(where=f"metrics.alpha = {outcome.best.params['alpha']}")
    assert outcome.best.score == statistics.fmean(run.data.metrics["val_rmse"] for run in best)
    assert outcome.best.run_id == min(best, key=lambda r: r.data.metrics["val_rmse"]).info.run_id


def test_the_summary_holds_the_evidence_and_no_password():
    uri = "postgresql://ann:hunter2@127.0.0.1:9/db"
    grid = write_grid({"alpha": [0.01, 0.1]}, DIABETES | {"test": 0.2}, tracking={"uri": uri})
    printed = sweep_json("run", grid, "--no-ray", "--tracking-uri", "sqlite:///mlflow.db")
    (summary,) = runs("summary")
    assert summary.data.tags["sweep.winner"] == printed["best"]["run_id"]
    assert summary.data.metrics["test_rmse"] == printed["test_score"]
    files = {path.name: path.read_text() for path in artifact(summary.info.run_id, "").iterdir()}
    assert sorted(files) == ["grid.yaml", "leaderboard.csv", "report.html", "sweep.json"]
    assert "mlflow" in json.loads(files["sweep.json"])["versions"]
    assert "hunter2" not in "".join(files.values())


@pytest.mark.parametrize("more", [{}, {"patience": 5}])
@pytest.mark.parametrize("alphas", [[1e6, 0.01], [0.01, 1e6]])
def test_a_diverged_run_is_a_result_that_harms_no_other(alphas, more):
    outcome = run({"alpha": alphas, **more})
    assert (outcome.trained, outcome.diverged, outcome.best.params["alpha"]) == (2, 1, 0.01)
    (lost,) = runs(where="tags.sweep.outcome = 'diverged'")
    assert lost.info.status == "FAILED"
    assert client().list_artifacts(lost.info.run_id, "model") == []
    assert [r.info.run_id for r in runs(where="metrics.val_rmse < 1e9")] == [outcome.best.run_id]
    assert run({"alpha": alphas, **more}).trained == 0

    alone = run({"alpha": 0.01, **more}, name="alone")
    ours, theirs = weights(outcome.best.run_id), weights(alone.best.run_id)
    assert all(ours[name].tobytes() == theirs[name].tobytes() for name in ours)


def test_exit_code_is_one_when_every_run_diverges():
    printed = sweep_json("run", write_grid({"alpha": [1e6, 1e7]}), "--no-ray", code=1)
    assert (printed["diverged"], printed["best"]) == (2, None)
    assert "Every run diverged" in sweep("best", "grid.yaml").stdout
    assert "no model" in sweep("export", "grid.yaml", "-o", "m.onnx", code=2).stderr


def test_tied_settings_have_the_same_winner_at_any_worker_count():
    grid = {"init": "zeros", "bias": False, "activation": "relu", "hidden": [[8], [2], [4]]}
    path = write_grid(grid | {"alpha": [0.3, 0.1, 0.2]})
    one, two = (
        sweep_json("run", path, "--workers", n, "--tracking-uri", f"sqlite:///{n}.db")["best"]
        for n in (1, 2)
    )
    assert (one["params"], one["score"]) == (two["params"], two["score"])
    assert (one["params"]["hidden"], one["params"]["alpha"]) == ([2], 0.1)


def test_a_finished_grid_trains_nothing_and_imports_neither_ray_nor_mlflow(monkeypatch):
    grid = write_grid("{seed: {from: 0, to: 1000}, epochs: 2}")
    first = sweep_json("run", grid, "--no-ray")
    monkeypatch.setenv("PYTHONPROFILEIMPORTTIME", "1")
    done = sweep("run", grid, "--json")
    second = json.loads(done.stdout)
    assert (first["trained"], second["trained"], second["reused"]) == (1001, 0, 1001)
    assert first["best"] == second["best"]
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & {"ray", "mlflow", "numba", "pandas", "scipy", "sklearn"}
    assert (len(runs()), len(runs("summary"))) == (1001, 1)


def test_only_new_and_deleted_points_train():
    first = run({"alpha": [0.01, 0.1]})
    client().delete_run(first.best.run_id)
    second = run({"alpha": [0.01, 0.1, 0.03]})
    assert (second.planned, second.trained, second.reused) == (3, 2, 1)
    assert sorted(run.data.params["alpha"] for run in runs()) == ["0.01", "0.03", "0.1"]


def test_changed_data_trains_anew_and_until_then_the_last_sweep_is_shown():
    table = Path(shutil.copy(EXAMPLES / "diabetes.csv", "t.csv"))
    data = {"path": "t.csv", "target": "progression", "test": 0.2}
    first = run({"alpha": [0.01, 0.1]}, data)
    table.write_text("".join(table.read_text().splitlines(keepends=True)[:-20]))
    done = sweep("best", "grid.yaml", "--json")
    assert "data has changed" in done.stderr
    assert json.loads(done.stdout)["best"] == json.loads(json.dumps(first.to_json()["best"]))
    assert run({"alpha": [0.01, 0.1]}, data).trained == 2


def test_under_folds_the_winner_is_refitted():
    grid = {"alpha": [0.01, 0.3], "seed": [5, 4], "patience": 3, "epochs": 400}
    outcome = run(grid, PENGUINS | {"folds": 3, "test": 0.2})
    assert (outcome.planned, outcome.trained) == (12, 12)
    (refit,) = runs("refit")
    assert refit.info.run_id == outcome.best.run_id
    winners = runs(where=f"metrics.alpha = {outcome.best.params['alpha']}")
    median = statistics.median(run.data.metrics["best_epoch"] for run in winners)
    assert refit.data.params["seed"] == "4"
    assert 0 <= refit.data.metrics["epochs_run"] - median <= 0.5
    assert outcome.leaderboard.test_scores["test_accuracy"] > 0.9
    assert run(grid, PENGUINS | {"folds": 3, "test": 0.2}).best == outcome.best
    assert len(runs("summary")) == 1


def test_a_flag_beats_the_environment_which_beats_the_file(monkeypatch):
    grid = write_grid({"epochs": 1}, tracking={"uri": "sqlite:///file.db"})

    def stores(**options):
        sweeps.run(grid, ray=False, **options)
        return sorted(path.stem for path in Path().glob("*.db"))

    monkeypatch.setenv("MLFLOW_TRACKING_URI", "sqlite:///environment.db")
    assert stores(tracking_uri="sqlite:///flag.db") == ["flag"]
    assert stores() == ["environment", "flag"]
    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    assert stores() == ["environment", "file", "flag"]


def test_a_fold_with_one_class_has_no_auc():
    rows = "".join(f"{row},{'yes' if row < 4 else 'no'}\n" for row in range(100))
    Path("t.csv").write_text("x,y\n" + rows)
    data = {"path": "t.csv", "target": "y", "folds": 5}
    assert run({"epochs": 2}, data).trained == 5
    with pytest.raises(sweeps.InputError, match="rank_by"):
        run({"epochs": 2}, data, rank_by="val_auc")


def test_the_last_sweep_is_ranked_by_a_score_that_it_has():
    first = run({"epochs": 2}, DIABETES | {"validation": 0})
    printed = sweep_json("best", write_grid({"epochs": 2}))
    assert (printed["metric"], printed["best"]["score"]) == ("train_rmse", first.best.score)


def test_set_replaces_a_key_under_its_other_name():
    grid = write_grid({"learning_rate": [1, 2], "epochs": 1})
    assert sweeps.run(grid, overrides=["grid.alpha=0.1"], ray=False).best.params["alpha"] == 0.1


def test_mlflows_filtered_and_sorted_search_is_not_quadratic():
    from sqlalchemy import Engine, event

    run({"epochs": 1})
    plans = []

    def explain(connection, cursor, statement, parameters, *_):
        if "DISTINCT runs" in statement:
            plans.extend(
                row[3] for row in cursor.execute(f"EXPLAIN QUERY PLAN {statement}", parameters)
            )

    event.listen(Engine, "before_cursor_execute", explain)
    try:
        client().search_runs(["1"], "tags.sweep.kind = 'trial'", order_by=["metrics.val_rmse"])
    finally:
        event.remove(Engine, "before_cursor_execute", explain)
    assert plans
    assert not [step for step in plans if step.startswith("SCAN anon")]
