import dataclasses
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from mlflow.utils import validation

from gdbase.errors import InputError
from sweeps.planning.trials import Curve
from sweeps.tracking import entries
from sweeps.tracking.store import Run
from sweeps.tracking.wire import decode, encode
from tests.tracking.runs import make_run, make_runs

numbers = st.floats(allow_nan=False, allow_infinity=False)
texts = st.dictionaries(
    st.text("abc_", min_size=1), st.text(st.characters(min_codepoint=1, codec="utf-8"))
)
curves = st.lists(numbers).map(lambda values: Curve(np.arange(len(values)), np.array(values)))
runs = st.builds(
    Run,
    key=st.text("0123abc", min_size=1, max_size=64),
    name=st.text("a =\n"),
    params=texts,
    tags=texts,
    metrics=st.dictionaries(st.sampled_from("xyz"), numbers),
    curves=st.dictionaries(st.sampled_from("uvw"), curves),
    files=st.dictionaries(st.sampled_from(["a", "b/c", "b/d/e"]), st.binary()),
    start_ms=st.integers(0, 2**50),
    end_ms=st.integers(0, 2**50),
    failed=st.booleans(),
)


def plain(run):
    lists = {name: (c.steps.tolist(), c.values.tolist()) for name, c in run.curves.items()}
    return dataclasses.replace(run, curves=lists)


@given(st.lists(runs, max_size=3))
def test_runs_survive_the_wire(sent):
    assert list(map(plain, decode(encode(sent)))) == list(map(plain, sent))


@given(st.integers(0, 600), st.integers(0, 20), st.binary(max_size=8))
def test_a_damaged_message_is_refused_or_gives_valid_runs(at, cut, inserted):
    message = encode(make_runs(1))
    received = []
    with suppress(InputError):
        received = decode(message[:at] + inserted + message[at + cut :])
    entries.check_runs(received)
    assert len(received) <= 1


@given(st.text("a./ :\\é$\n", max_size=6))
def test_no_name_passes_that_mlflow_would_refuse(name):
    with suppress(InputError):
        entries.check_name(name)
        validation._validate_metric_name(name)


def test_the_lengths_are_mlflows():
    assert entries.NAME_LENGTH == validation.MAX_ENTITY_KEY_LENGTH
    assert entries.PARAM_LENGTH == validation.MAX_PARAM_VAL_LENGTH
    assert entries.TAG_LENGTH == validation.MAX_TAG_VAL_LENGTH


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"files": {"../x": b""}}, "not a valid name"),
        ({"files": {"/x": b""}}, "not a valid name"),
        ({"files": {"a": b"", "a/b/c": b""}}, "both a file and a folder"),
        ({"files": dict.fromkeys(map(str, range(1001)), b"")}, "at most 1000"),
        ({"params": {"<b>": ""}}, "not a valid name"),
        ({"key": "' or '"}, "not a valid run key"),
        ({"end_ms": 2**63}, "impossible time"),
        ({"metrics": {"loss": 1.0}}, "same name"),
        ({"curves": {"c": Curve(np.array([0, 0]), np.ones(2))}}, "don't ascend"),
        ({"curves": {"c": Curve(np.array([0]), np.array([np.nan]))}}, "not finite"),
    ],
)
def test_bad_runs_are_refused(change, cause):
    with pytest.raises(InputError, match=cause):
        decode(encode([make_run(0), make_run(1, **change)]))
