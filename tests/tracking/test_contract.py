"""One contract for every way into a store, read back with the stock MLflow client."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from mlflow.artifacts import download_artifacts
from mlflow.entities import Metric, Param, ViewType
from numpy.testing import assert_array_equal

from gdbase.errors import DamagedError, InputError
from sweeps.planning.trials import Curve
from sweeps.tracking import connect
from sweeps.tracking.links import runs_link
from sweeps.tracking.public import PROGRESS_TAG
from sweeps.tracking.registry import Registry
from sweeps.tracking.store import (
    DATA_TAG,
    FORMAT_TAG,
    KEY_TAG,
    KIND_TAG,
    LIVE,
    OUTCOME_TAG,
    SETTING,
    SOURCE_TAG,
    Stored,
)
from tests.tracking.runs import TRIALS, WEIGHTS, keys_in, keys_of, make_run, make_runs, stock_client

WAYS = {
    "sqlite": "BulkStore",
    "postgres": "DelegatingStore",
    "route": "RoutedStore",
    "stock server": "PublicStore",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("odd 100%41 #?")


@pytest.fixture(params=WAYS)
def reopen(request, name, folder):
    """Return a function that opens the test's experiment, as a new sweep would."""
    uri = {
        "sqlite": lambda: connect.sqlite.uri_of(folder / "mlflow.db"),
        "postgres": lambda: request.getfixturevalue("postgres_uri"),
        "route": lambda: request.getfixturevalue("ours").url,
        "stock server": lambda: request.getfixturevalue("stock").url,
    }[request.param]()
    store = connect.open_store(uri, name)
    assert type(store._backend).__name__ == WAYS[request.param]
    return lambda experiment=name: connect.open_store(uri, experiment, str(folder / "files"))


@pytest.fixture
def store(reopen):
    return reopen()


def test_a_run_reads_back_as_one_that_the_stock_client_logged(store, tmp_path):
    run = make_run(1, points=300)
    [ours] = store.write([run])

    client = stock_client(store)
    tags = {**run.tags, KEY_TAG: run.key, FORMAT_TAG: "1"}
    theirs = client.create_run(store.experiment_id, run.start_ms, tags, run.name).info.run_id
    metrics = [Metric(key, value, 0, 0) for key, value in run.metrics.items()]
    for key, curve in run.curves.items():
        metrics += [Metric(key, float(v), 0, int(step)) for step, v in zip(*curve, strict=True)]
    client.log_batch(theirs, metrics, [Param(*param) for param in run.params.items()])
    for path, content in run.files.items():
        (tmp_path / Path(path).name).write_bytes(content)
        client.log_artifact(theirs, tmp_path / Path(path).name, "model")
    client.set_terminated(theirs, end_time=run.end_ms)

    def seen(run_id):
        whole = client.get_run(run_id).to_dictionary()
        whole["data"]["tags"].pop(PROGRESS_TAG, None)
        whole["info"] = {k: str(v).replace(run_id, "ID") for k, v in whole["info"].items()}
        for key in [*run.metrics, *run.curves]:
            whole[key] = sorted((m.step, m.value) for m in client.get_metric_history(run_id, key))
        whole["files"] = [(f.path, f.file_size) for f in client.list_artifacts(run_id, "model")]
        copy = download_artifacts(
            run_id=run_id, artifact_path=WEIGHTS, tracking_uri=client.tracking_uri
        )
        return whole | {"weights": Path(copy).read_bytes()}

    assert seen(ours) == seen(theirs)
    assert seen(ours)["weights"] == run.files[WEIGHTS]


def test_search_sorts_and_filters_and_skips_the_diverged(store):
    runs = make_runs(4)
    empty = Curve(np.array([], np.int64), np.array([]))
    diverged = make_run(
        9, tags={OUTCOME_TAG: "diverged"}, metrics={}, curves={"loss": empty}, files={}, failed=True
    )
    *ids, diverged_id = store.write([*runs, diverged])

    def search(condition, *order):
        found = stock_client(store).search_runs([store.experiment_id], condition, order_by=order)
        return [run.info.run_id for run in found]

    by_score = [ids[i] for i in np.argsort([run.metrics["val_rmse"] for run in runs])]
    by_last_loss = [ids[i] for i in np.argsort([-run.curves["loss"].values[-1] for run in runs])]
    assert search("metrics.val_rmse < 1e9", "metrics.val_rmse") == by_score
    assert search("tags.`sweep.kind` = 'trial'", "metrics.loss DESC") == by_last_loss
    assert search("params.seed = '2' and attributes.run_name = 'seed=2'") == [ids[2]]
    assert search("attributes.status = 'FAILED'") == [diverged_id]
    assert store.find({OUTCOME_TAG: "diverged"}, ["val_rmse"]) == {
        diverged.key: Stored(diverged_id, "diverged", {})
    }


def test_own_reads(store, reopen, name):
    runs = make_runs(3)
    ids = store.write([*runs[::-1], make_run(3, tags={DATA_TAG: "other"})])[2::-1]
    [foreign] = reopen(name + "2").write([make_run(4)])
    stock_client(store).create_run(store.experiment_id, tags=TRIALS)  # not a sweep's

    reader = reopen()
    assert list(reader.find(TRIALS, ["val_rmse", "absent"]).items()) == [
        (run.key, Stored(run_id, "completed", {"val_rmse": run.metrics["val_rmse"]}))
        for run, run_id in zip(runs, ids, strict=True)
    ]
    assert reader.experiment_id == store.experiment_id
    assert reader.curves(ids, "absent") == {}
    assert_array_equal(reader.curves(ids, "loss")[ids[1]], runs[1].curves["loss"])
    assert reader.read_file(foreign, WEIGHTS) == make_run(4).files[WEIGHTS]
    weights = [run.files[WEIGHTS] for run in runs]
    assert reader.read_files([*ids, "0" * 32], WEIGHTS) == [*weights, None]
    assert reader.read_files(ids[:1], "absent") == [None]
    for run_id, path, cause in [
        (ids[0], "curve.csv", "has no file"),
        ("0" * 32, WEIGHTS, "no run"),
        ("it's ?", WEIGHTS, "no run"),
        (ids[0], "../../x", "not a valid name"),
    ]:
        with pytest.raises(InputError, match=cause):
            reader.read_file(run_id, path)


def test_reading_creates_nothing(store, reopen, name):
    reopen(name + "2").prepare()
    assert store.find({}, []) == {}
    assert store.experiment_id is None
    assert stock_client(store).get_experiment_by_name(name) is None


def test_a_key_is_stored_once(store, reopen):
    a, b, c = make_runs(3)
    first = store.write([a, b, a])
    second = reopen().write([c, b])
    assert (first[0], first[1]) == (first[2], second[1])
    assert store.write([c]) == second[:1]
    assert keys_in(store) == keys_of([a, b, c])


def test_writers_at_once_double_nothing(store, reopen):
    runs = make_runs(8)

    def sweep(order):
        writer = reopen()
        for start in (0, 4):
            writer.write(order[start : start + 4])

    with ThreadPoolExecutor() as pool:
        list(pool.map(sweep, [runs, runs, runs[::-1]]))
    assert keys_in(store) == keys_of(runs)
    for run in runs:
        assert store.read_file(store.write([run])[0], WEIGHTS) == run.files[WEIGHTS]


def test_a_deleted_run_is_written_again_and_may_be_restored(store):
    run = make_run(0)
    [old] = store.write([run])
    client = stock_client(store)
    client.delete_run(old)
    assert store.find(TRIALS, []) == {}

    [new] = store.write([make_run(0, start_ms=run.start_ms + 1)])
    deleted = client.search_runs([store.experiment_id], run_view_type=ViewType.DELETED_ONLY)
    assert [each.info.run_id for each in deleted] == [old] != [new]
    assert store.find(TRIALS, [])[run.key].run_id == new

    client.restore_run(old)
    assert store.find(TRIALS, [])[run.key].run_id == old
    assert store.write([run]) == [old]
    assert keys_in(store) == [run.key] * 2


def test_a_missing_or_empty_file_is_damage_and_a_missing_run_is_not(store):
    [run_id] = store.write([make_run(0, files={"empty": b""})])
    for path in ("empty", WEIGHTS):
        with pytest.raises(DamagedError, match=f"Run {run_id} has no file {path}"):
            store.read_file(run_id, path)
    with pytest.raises(InputError) as refusal:
        store.read_file("0" * 32, WEIGHTS)
    assert not isinstance(refusal.value, DamagedError)


def test_only_a_sweeps_runs_in_this_experiment_are_discarded(store, reopen, name):
    damaged, sound = store.write(make_runs(2))
    [elsewhere] = reopen(name + "2").write([make_run(0)])
    client = stock_client(store)
    foreign = client.create_run(store.experiment_id).info.run_id

    reopen().discard([damaged, damaged, elsewhere, foreign, "0" * 32])
    stages = [client.get_run(i).info.lifecycle_stage for i in (damaged, sound, elsewhere, foreign)]
    assert stages == ["deleted", "active", "active", "active"]
    again = store.write(make_runs(2))
    assert (again[0] != damaged, again[1]) == (True, sound)


def test_a_deleted_experiment_is_named_and_left_alone(store, reopen):
    store.write([make_run(0)])
    stock_client(store).delete_experiment(store.experiment_id)
    assert reopen().find({}, []) == {}
    with pytest.raises(InputError, match="was deleted"):
        reopen().prepare()
    with pytest.raises(InputError, match="was deleted"):
        store.write([make_run(1)])


def test_odd_text_stays_text(store):
    odd = "'; DROP TABLE runs; -- \" %s ? \\N \\ \t\r\n <script> é 🙂"
    tags = {"odd": odd, "long": "t" * 9000, "bytes": "a\0\udcffb", "empty": ""}
    run = make_run(0, name="n" * 300, params={"odd": odd, "long": "p" * 9000}, tags=tags)
    run_id, _ = store.write([run, make_run(1)])

    stored = stock_client(store).get_run(run_id)
    assert stored.info.run_name == "n" * 249 + "…"
    assert stored.data.params == {"odd": odd, "long": "p" * 5999 + "…"}
    assert [stored.data.tags[key] for key in tags] == [odd, "t" * 7999 + "…", "a\ufffd\ufffdb", ""]
    for key, value in tags.items():
        assert list(store.find({key: value}, [])) == [run.key]
    assert store.find({"odd": "x' or tags.odd != 'x"}, []) == {}


def test_extreme_numbers_keep_every_bit(store):
    values = np.array([0.1 + 0.2, 5e-324, -1.7976931348623157e308, 1e22, 0.0, 3.0])
    curve = Curve(np.array([0, 1, 2, 3, 10**6, 2**40]), values)
    [run_id] = store.write([make_run(0, curves={"loss": curve}, metrics={"x": np.float32(0.5)})])
    read = store.curves([run_id], "loss")[run_id]
    assert (read.steps.tolist(), read.values.tolist()) == (curve.steps.tolist(), values.tolist())


def test_a_bad_run_writes_nothing(store):
    store.prepare()
    with pytest.raises(InputError, match="not finite"):
        store.write([make_run(0), make_run(1, metrics={"val_rmse": float("nan")})])
    assert keys_in(store) == []


def test_a_newer_format_is_refused(store):
    [run_id] = store.write([make_run(0)])
    stock_client(store).set_tag(run_id, FORMAT_TAG, "2")
    with pytest.raises(InputError, match="Upgrade gdsweep"):
        store.find(TRIALS, [])


def test_the_experiment_opens_on_runs_with_a_saved_view(store):
    store.prepare()
    assert "searchFilter" in runs_link(store, TRIALS, "val_rmse", True)
    assert list(store.experiment_tags()) == ["mlflow.experimentKind"]
    link = runs_link(store, TRIALS, "val_rmse", True, save=True)
    assert runs_link(store, TRIALS, "val_rmse", True) == link
    tags = stock_client(store).get_experiment(store.experiment_id).tags
    assert tags.pop("mlflow.experimentKind") == "custom_model_development"
    [view] = tags
    assert f"viewStateShareKey={view.removeprefix('mlflow.sharedViewState.')}&" in link


def test_a_stand_in_runs_grows_and_goes(store):
    def live(points):
        return make_run(0, points, tags={KIND_TAG: LIVE}, metrics={}, files={})

    [trial], [run_id] = store.write([make_run(1)]), store.write([live(3)])
    assert store.write([live(6), live(6)]) == store.write([live(4)]) * 2 == [run_id] * 2
    client = stock_client(store)
    run = client.get_run(run_id)
    assert (run.info.status, run.info.end_time) == ("RUNNING", None)
    assert run.data.metrics["loss"] == live(6).curves["loss"].values[-1]
    assert sorted(point.step for point in client.get_metric_history(run_id, "loss")) == [
        *range(0, 12, 2)
    ]
    store.remove([run_id, trial, "0" * 32])
    assert [run.info.run_id for run in client.search_runs([store.experiment_id])] == [trial]
    assert store.write([live(3)]) != [run_id]


def test_pruning_keeps_scores_and_touches_only_this_experiments_trials(store, reopen, name):
    tags = {**TRIALS, SOURCE_TAG: "/a/grid.yaml"}
    kinds = ("trial", "trial", "refit", SETTING)
    runs = [make_run(n, tags=tags | {KIND_TAG: kind}) for n, kind in enumerate(kinds)]
    pruned, kept, refit, setting = ids = store.write(runs)
    [foreign] = reopen(name + "2").write([make_run(9)])
    assert {name, name + "2"} <= {*store.experiments()}
    assert sorted(store.listing()) == sorted(
        (run_id, run.kind, "f00d", "/a/grid.yaml", run.end_ms)
        for run_id, run in zip(ids, runs, strict=True)
    )
    before = store.size([pruned])
    for _ in range(2):
        store.prune([pruned, refit, setting, foreign])
    assert store.size([pruned]) < before - 500
    assert [*store.find({}, ["val_rmse"]).values()] == [
        Stored(run_id, "", {"val_rmse": run.metrics["val_rmse"]}, run_id == pruned)
        for run_id, run in zip(ids[:3], runs, strict=False)
    ]
    files = store.read_files([pruned, kept, refit, foreign], WEIGHTS)
    assert [*map(bool, files)] == [False, True, True, True]
    assert stock_client(store).get_run(pruned).data.params == runs[0].params


def test_an_experiments_tag_can_be_changed(store):
    store.prepare()
    for value in "ab":
        store.tag_experiment("note", value)
    assert store.experiment_tags()["note"] == "b"


def test_registry(store):
    first, second = store.write(make_runs(2))
    registry, model = Registry(store), f"model-{first}"
    files = [{**run.files, "rows.npz": b"evidence"} for run in make_runs(2)]
    assert registry.champion(model) is None

    one = registry.add(model, first, {"score": "0.5"}, files[0])
    assert one[:4] == (model, 1, first, {"score": "0.5", "sweep.run": first})
    assert registry.champion(model) is None
    assert registry.crown(one, None)
    two = registry.add(model, second, {}, files[1])
    assert (registry.add(model, first, {}, files[0]), two.number) == (one, 2)
    assert (registry.crown(two, None), registry.champion(model)) == (False, one)
    assert registry.crown(two, one)
    assert int(stock_client(store).get_model_version_by_alias(model, "champion").version) == 2
    assert {path: registry.read_file(two, path) for path in files[1]} == files[1]
    named = [registry.resolve(f"models:/{model}{end}") for end in ("/1", "/latest", "@champion")]
    assert named == [one, two, two]
    for end in ("/3", "@other", "", "x/latest"):
        with pytest.raises(InputError, match="no "):
            registry.resolve(f"models:/{model}{end}")


def test_of_challengers_at_once_exactly_one_is_crowned(store, reopen, monkeypatch):
    [run_id] = store.write([make_run(0)])
    model, together = f"model-{run_id}", threading.Barrier(3)
    look = Registry.champion
    monkeypatch.setattr(Registry, "champion", lambda *given: (look(*given), time.sleep(0.1))[0])

    def challenge(number):
        registry = Registry(reopen())
        version = registry.add(model, run_id, {}, make_run(number).files)
        together.wait(60)
        return version.number, registry.crown(version, None)

    with ThreadPoolExecutor(3) as pool:
        crowned = dict(pool.map(challenge, range(3)))
    assert sorted(crowned) == [1, 2, 3]
    assert [n for n in crowned if crowned[n]] == [Registry(store).champion(model).number]
    assert stock_client(store).get_registered_model(model).tags == {}
