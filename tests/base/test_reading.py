import contextlib
import json
import math
import re

import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from gdbase.errors import InputError
from gdbase.yamlfile.document import read
from gdbase.yamlfile.parser import MAX_BYTES, MAX_DEPTH, MAX_VALUES

GRID = "name: größe\ngrid:\n  # rates\n  alpha: [0.1, 1]\n\n  hidden:\n    - 4\n"
reusing_one_file = settings(
    suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150
)


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ("[1e-2, 1e1]", [0.01, 10.0]),
        ("[on, off, yes, no, y, n]", ["on", "off", "yes", "no", "y", "n"]),
        ("[010, -3, 0x1F, 0o17, 10_000]", [10, -3, 31, 15, 10_000]),
        ("[.5, 5., -.inf, +1.5E3, .5e3]", [0.5, 5.0, -math.inf, 1500.0, 500.0]),
        ("[true, FALSE, ~, null, 'true', '1']", [True, False, None, None, "true", "1"]),
        ("[2027-01-04, 2:30, 2027_01, 1.2.3]", ["2027-01-04", "2:30", "2027_01", "1.2.3"]),
        (json.dumps({"🐧": "a🐧"}), {"🐧": "a🐧"}),
        ("[!!float 1e-3, !!str 7]", [0.001, "7"]),
        ("{uri: sqlite:///a.db, 2027: x}", {"uri": "sqlite:///a.db", "2027": "x"}),
        ("30 2 * * *", "30 2 * * *"),
        ("", None),
    ],
)
def test_values_mean_what_yaml_1_2_says(load, written, meant):
    assert repr(load(f"value: {written}").data["value"]) == repr(meant)


@pytest.mark.parametrize(
    "saved",
    [
        GRID.encode("utf-8-sig"),
        GRID.encode("utf-16"),
        GRID.replace("\n", "\r\n"),
        GRID.replace("\n", "\r"),
        GRID.replace("\n", " \t\n"),
        GRID.replace(": ", ":\t").replace("- ", "-\t").replace("  #", "\t#"),
        GRID.rstrip(),
        f"%YAML 1.2\n---\n{GRID}...\n",
        f"---\n{GRID}---\n",
    ],
)
def test_files_as_people_save_them(load, saved):
    assert load(saved).data == {"name": "größe", "grid": {"alpha": [0.1, 1], "hidden": [4]}}


def test_aliases_and_merges(load):
    document = load("a: &a {x: 1, y: 2}\nb: &b {x: 3, z: 4}\nc:\n  y: 5\n  <<: [*a, *b]\nd: *b\n")
    assert document.data["c"] == {"x": 1, "y": 5, "z": 4}
    assert document.data["d"] == {"x": 3, "z": 4}
    assert str(document.error(("c", "z"), "no")) == "grid.yaml:2: c.z: no"


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("grid:\n  alpha: 1\n  alpha: 2\n", ':3: "alpha" is written twice, first on line 2'),
        ("grid:\n\talpha: 1\n", ":2: is indented with a tab"),
        ("a: 1\ncron: */5 * * * *\n", ":2: is not valid YAML.* in quotes"),
        ("a:\xa01\nb: 2\n", ":1: has a no-break space"),
        ("a: 1\nb: [1, 2\n", ":2: is not valid YAML"),
        ("a: 1\nb:2\nc: 3\n", ":2: is not valid YAML.*space after each colon"),
        ('path: "C:\\Users\\me"\n', ":1: .*single quotes"),
        ("missing: [NA, ?]\n", ":1: .* in quotes"),
        ("a: 1\n---\nb: 2\n", ":3: starts a second document"),
        ("a: &a [*a]\n", ':1: uses the alias "a"'),
        ("a: !!python/object/apply:os.getcwd []\n", ":1: has the tag"),
        ("a:\n  <<: 3\n", ":2: << merges mappings"),
        ("a: 1\nb: \x01\n", ":2: holds a control character"),
        ("a: 1\nb: größe\n".encode("latin-1"), ":2: is not UTF-8"),
        ("# nothing\n", ":1: is empty"),
        ("- 1\n", ":1: is a list"),
        ("x,y\n1,2\n", ":1: is text"),
    ],
)
def test_bad_files_are_refused_with_line_and_remedy(load, content, message):
    with pytest.raises(InputError, match=f"^grid.yaml{message}"):
        load(content)


def test_a_missing_file_or_a_folder_is_refused(tmp_path):
    for path in (tmp_path / "absent.yaml", tmp_path):
        with pytest.raises(InputError, match="can't be read"):
            read(path)


def test_a_syntax_error_does_not_repeat_the_line(load):
    with pytest.raises(InputError) as caught:
        load("notify: https://example.org/secret: [\n")
    assert "secret" not in str(caught.value)


def chain(first, link, length):
    return f"a0: &a0 {first}\n" + "".join(
        f"a{n}: &a{n} {link.replace('*', f'*a{n - 1}')}\n" for n in range(1, length)
    )


@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param("a: " + "[" * 1_000_000, "levels deep", id="nesting"),
        pytest.param(chain("1", "[*]", 100), "levels deep", id="nesting by alias"),
        pytest.param(chain("1", "[*, *, *, *, *, *, *, *]", 20), "values", id="aliases"),
        pytest.param(chain("x" * 100_000, "[*, *, *, *]", 6), "characters", id="long aliases"),
        pytest.param("a: [" + "1," * MAX_VALUES + "]", "values", id="values"),
        pytest.param("".join(f"%TAG !a{n}! b\n" for n in range(2_000)), "%TAG", id="directives"),
        pytest.param("#" * (MAX_BYTES + 1), "bytes", id="size"),
    ],
)
def test_limits(load, content, message):
    with pytest.raises(InputError, match=message):
        load(content)


def test_input_within_the_limits_is_read(load):
    rows = [[row + column / 8 for column in range(10)] for row in range(5_000)]
    assert load(f"rows: {rows}").data["rows"] == rows
    assert "a" in load("a: " + "[" * MAX_DEPTH + "]" * MAX_DEPTH).data


words = st.text(st.characters(codec="ascii", categories=["L", "N", "P", "Zs"]), min_size=1)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(-1e300, 1e300) | words,
    lambda inner: st.lists(inner) | st.dictionaries(words, inner),
    max_leaves=10,
)


@reusing_one_file
@given(values)
def test_json_reads_back(load, value):
    assert load(json.dumps({"value": value})).data == {"value": value}


@reusing_one_file
@given(st.from_regex(r"[-+]?[0-9]{0,3}(\.[0-9]{1,2})?([eE][-+][0-9])?[a-z]?", fullmatch=True))
def test_scalars_agree_with_the_core_schema_of_yaml_1_2(load, scalar):
    meant = scalar
    if re.fullmatch(r"[-+]?[0-9]+", scalar):
        meant = int(scalar)
    elif re.fullmatch(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?", scalar):
        meant = float(scalar)
    assume(scalar not in ("", "-"))
    assert repr(load(f"value: {scalar}").data["value"]) == repr(meant)


pieces = st.sampled_from(
    [*"[]{},?|>'\"\\#%\t\n\r\x85\ufeff", ": ", "- ", "  ", "a", "1", "&a ", "*a", "<<", "!", "---"]
)


@reusing_one_file
@given(st.binary() | st.lists(pieces, max_size=30).map(lambda parts: "a: " + "".join(parts)))
def test_any_input_gives_a_document_or_an_input_error(load, content):
    with contextlib.suppress(InputError):
        assert isinstance(load(content).data, dict)
