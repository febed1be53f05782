"""What a grid file means, and what is refused."""

import json
import resource
from pathlib import Path

import jsonschema
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from gdbase.yamlfile.document import read
from sweeps import InputError
from sweeps.grid.axes import HYPERPARAMETERS, read_blocks
from sweeps.grid.schema import grid_schema
from sweeps.grid.spec import read_grid
from sweeps.running.preview import preview
from sweeps.running.sweep import open_sweep
from sweeps.search.methods import METHODS
from tests.support import DIABETES, EXAMPLES, PENGUINS, sweep, write_grid

INLINE = {"inputs": [[0, 1], [1, 0]], "targets": [[1], [0]]}


def values(text):
    (axis,) = read_grid(write_grid(f"{{{text}}}")).blocks[0].axes.values()
    return axis.values


def planned(grid, data=DIABETES, **more):
    return open_sweep(read_grid(write_grid(grid, data, **more))).space.settings()


def keys(grid, data=DIABETES, **more):
    return [key for setting in planned(grid, data, **more) for key in setting.keys]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("alpha: [1e-2, 1e1]", (0.01, 10.0)),
        ("learning_rate: 1", (1.0,)),
        ("alpha: [0.1, 1e-1, .1]", (0.1,)),
        ("alpha: {from: 0.1, to: 0.5, step: 0.1}", (0.1, 0.2, 0.3, 0.4, 0.5)),
        ("alpha: {from: 1e-4, to: 1e-1, count: 4, log: true}", (1e-4, 1e-3, 1e-2, 0.1)),
        ("alpha: {from: 1, to: 3}", (1.0, 2.0, 3.0)),
        ("epochs: {from: 10, to: 55, step: 20}", (10, 30, 50, 55)),
        ("epochs: {from: 3, to: 1}", (3, 2, 1)),
        ("epochs: {from: 1, to: 3, count: 9}", (1, 2, 3)),
        ("epochs: 1e3", (1000,)),
        ("seed: {from: 4, to: 4}", (4,)),
        ("hidden: []", ((),)),
        ("hidden: 16", ((16,),)),
        ("hidden: [16]", ((16,),)),
        ("hidden: [[], 16, [16], [32, 16]]", ((), (16,), (32, 16))),
        ("hidden: {from: 4, to: 16, count: 3, log: true}", ((4,), (8,), (16,))),
        ("batch_size: [1, full]", (1, "full")),
        ("patience: [none, null, 5]", (None, 5)),
        ("activation: ReLU", ("relu",)),
    ],
)
def test_axis_values(text, expected):
    assert repr(values(text)) == repr(expected)


@given(st.floats(1e-9, 1e3), st.floats(1.01, 1e6), st.integers(2, 200), st.booleans())
def test_ranges_match_numpy(start, ratio, count, log):
    spec = {"from": start, "to": start * ratio, "count": count, "log": log}
    found = read_blocks({"alpha": spec}, sampled=False)[0].axes["alpha"].values
    expected = (np.geomspace if log else np.linspace)(start, start * ratio, count)
    np.testing.assert_allclose(found, expected, rtol=1e-11)
    assert (found[0], found[-1]) == (start, start * ratio)


@pytest.mark.parametrize(
    ("grid", "words"),
    [
        ("alpha: 0.1\n  alpha: 0.2", ["grid.yaml:4", "alpha"]),
        ("epoch: 5", ["grid.yaml:3", '"epochs"']),
        ("alpha: 1\n  learning_rate: 2", ["grid.yaml:4", "both"]),
        ("alpha: {from: 0, to: 1, count: 3, log: true}", ["grid.alpha.from", "above 0"]),
        ("alpha: {from: -4, to: -1, count: 3, log: true}", ["not exponents"]),
        ("alpha: {from: 0.1, to: 1}", ["count or a step"]),
        ("alpha: {from: 0.1, to: 1, count: 1}", ["grid.alpha.count", "at least 2"]),
        ("alpha: []", ["grid.alpha", "empty"]),
        ("alpha: 0,1", ["Decimals take a point"]),
        ("alpha: .nan", ["a number above 0"]),
        ("epochs: 2.5", ["whole number"]),
        ("epochs: true", ["whole number"]),
        ("hidden: [32, 16]", ["[[32, 16]]", "[[32], [16]]"]),
        ("output: softmax", ["grid.output", "task: classification"]),
        ("class_weight: balanced", ["grid.class_weight", "classes"]),
        ("loss: cross_entropy", ["grid.loss", "linear"]),
        ("hidden: [[11000, 11000]]", ["grid.hidden", "limit of 100,000,000"]),
    ],
)
def test_refusals_name_the_place_and_cause(grid, words):
    with pytest.raises(InputError) as refusal:
        planned(f"\n  {grid}")
    assert all(word in str(refusal.value) for word in words), refusal.value


@pytest.mark.parametrize(
    ("grid", "more", "words"),
    [
        ({"patience": 3}, {}, "no rows are held out"),
        ({}, {"rank_by": "val_rmse"}, "train_rmse"),
        ({}, {"search": {"method": "random"}}, "needs `trials`"),
        ({}, {"search": {"trials": 4}}, "method: random"),
        ({}, {"search": {"method": "halfing"}}, "halving"),
        ({}, {"initial_weights": [{"weight": [[1, 2]]}]}, "bias: false"),
        ({}, {"initial_weights": [{"weight": [[1]], "bias": [0]}]}, "1 rows (one per output) of 2"),
        ({}, {"initial_weights": [{"weight": [[1, 2], [3]]}]}, "rows of different lengths"),
        ({"hidden": 3}, {"initial_weights": [{"weight": [[1, 2]]}]}, "hidden: [[]]"),
        ({}, {"initial_weights": "absent.safetensors"}, "absent.safetensors"),
    ],
)
def test_refusals_across_sections(grid, more, words):
    with pytest.raises(InputError, match=r"grid\.yaml:\d") as refusal:
        planned(grid, INLINE, **more)
    assert words in str(refusal.value)


def test_a_column_may_be_named_on():
    Path("t.csv").write_text("x,on\n" + "".join(f"{i},{i * 0.7:.1f}\n" for i in range(30)))
    Path("grid.yaml").write_text("data:\n  path: t.csv\n  target: on\n")
    assert open_sweep(read_grid(Path("grid.yaml"))).dataset.targets == ("on",)


@pytest.mark.parametrize(
    ("grid", "count"),
    [
        ({"optimizer": ["sgd", "momentum"], "momentum": [0.5, 0.9]}, 3),
        ({"hidden": [[], [4]], "activation": ["tanh", "relu"]}, 3),
        ({"shuffle": [True, False], "shuffle_seed": [0, 1]}, 3),
        ({"batch_size": [32, 512, 1024, "full"], "shuffle": [True, False]}, 3),
        ({"init": ["zeros", "he"], "seed": [0, 1, 2], "shuffle_seed": 0}, 4),
        ({"init": ["zeros", "he"], "seed": [0, 1, 2], "batch_size": "full"}, 4),
        ({"init": "zeros", "seed": [0, 1, 2]}, 3),
        ([{"alpha": [0.1, 0.01]}, {"epochs": [100, 5]}], 3),
        ([{"seed": [0, 1]}, {"seed": [1, 2]}], 3),
    ],
)
def test_combinations_that_change_nothing_are_one_run(grid, count):
    found = keys(grid)
    assert len(found) == len(set(found)) == count


def test_keys_depend_on_the_run_and_its_data_alone():
    (key,) = keys({"alpha": 0.1})
    assert key in keys({"learning_rate": [1, 0.1], "epochs": [100, 7], "loss": "mse", "seed": 0})
    assert [key] == keys({"alpha": 0.1}, name="other", rank_by="val_r2")
    others = [
        keys({"alpha": 0.1, "seed": 1}),
        keys({"alpha": 0.1}, DIABETES | {"split_seed": 1}),
        keys({"alpha": 0.1}, DIABETES | {"drop": ["sex"]}),
        keys({"alpha": 0.1}, initial_weights=[{"weight": [[0] * 10], "bias": [0]}]),
        keys({"alpha": 0.1}, initial_weights=[{"weight": [[0] * 10], "bias": [1]}]),
    ]
    assert len({key, *(other for (other,) in others)}) == 6


def test_output_and_loss_follow_the_target():
    def pairs(settings):
        return [(s.parameters()["output"], s.parameters()["loss"]) for s in settings]

    assert pairs(planned({})) == [("linear", "mse")]
    assert pairs(planned({}, PENGUINS)) == [("softmax", "cross_entropy")]
    assert pairs(planned({"output": ["sigmoid", "linear"]}, PENGUINS)) == [
        ("sigmoid", "cross_entropy"),
        ("linear", "mse"),
    ]


BOMB = "&a [1, 1]\n" + "".join(
    f"{n}: &{n} [{f'*{p}, ' * 20}]\n" for p, n in zip("abcdefgh", "bcdefghi", strict=True)
)


@pytest.mark.parametrize(
    "grid",
    [
        "{seed: {from: 0, to: 4000000000}}",
        "{alpha: {from: 1e-9, to: 1, step: 1e-300}}",
        "{alpha: {from: 1, to: 2, count: 1e15}}",
        "{seed: {from: 1, to: 2000}, epochs: {from: 1, to: 2000}}",
        "{epochs: 1e12}",
        "{hidden: [[1000000, 1000000]]}",
        "[" * 5000,
        BOMB,
    ],
    ids=range(8),
)
def test_input_past_a_limit_is_refused_within_little_memory(grid):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))

    done = sweep("run", write_grid(grid), code=2, preexec_fn=cap)
    assert "grid.yaml" in done.stderr
    assert [path.name for path in Path().iterdir()] == ["grid.yaml"]


def test_a_sweep_that_cannot_fit_is_refused_before_anything_is_written():
    grid = write_grid("{seed: {from: 1, to: 20000}, epochs: 1e7}", tracking={"curve_points": "all"})
    assert "needs about" in sweep("run", grid, code=2).stderr
    assert [path.name for path in Path().iterdir()] == ["grid.yaml"]


SCALARS = st.one_of(
    st.integers(-2, 6),
    st.floats(),
    st.sampled_from([10**30, 0.5, 1e-320, True, None, "full", "none", "relu", "adam", "softmax"]),
    st.text(max_size=3),
)
WORDS = st.sampled_from(["from", "to", "count", "step", "log", "weight", "bias", "uri", "x"])
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner), max_leaves=6
)
RANGES = st.fixed_dictionaries(
    {"from": SCALARS, "to": SCALARS}, optional={"count": SCALARS, "step": SCALARS, "log": SCALARS}
)
BLOCKS = st.dictionaries(st.sampled_from([*HYPERPARAMETERS]), VALUES | RANGES, max_size=2)
SEARCHES = st.fixed_dictionaries(
    {"method": st.sampled_from(["random", "halving", "tpe"]), "trials": st.integers(1, 5)}
)


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    BLOCKS | st.lists(BLOCKS, max_size=2) | VALUES,
    st.dictionaries(
        st.sampled_from(["name", "initial_weights", "tracking", "rank_by", "search"]),
        VALUES,
        max_size=1,
    )
    | st.fixed_dictionaries({"search": SEARCHES}),
)
def test_any_grid_file_gives_a_plan_or_a_located_error(grid, more):
    try:
        size = preview(open_sweep(read_grid(write_grid(json.dumps(grid), INLINE, **more))), None)
    except InputError as error:
        assert str(error).startswith("grid.yaml")
    else:
        assert size.runs >= size.settings >= 1


def test_the_schema_accepts_the_examples_and_catches_slips():
    validator = jsonschema.Draft202012Validator(grid_schema(METHODS))
    validator.check_schema(validator.schema)
    for path in set(EXAMPLES.glob("*.yaml")) - {EXAMPLES / "nightly.yaml"}:
        validator.validate(read(path).data)
    for grid in ({"epoch": 5}, {"alpha": 0}, {"activation": ["gelu"]}, {"seed": {"from": 1}}):
        assert not validator.is_valid({"data": DIABETES, "grid": grid})
