from typing import Literal

import pytest
from pydantic import BaseModel, ConfigDict, Field, field_validator

from gdbase.duration import seconds
from gdbase.errors import InputError
from gdbase.wording import nearest


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Span(Strict):
    start: float = Field(alias="from")
    to: float


class Axes(Strict):
    alpha: float | list[float] | Span = 0.1
    epochs: int = Field(1, ge=0)
    init: Literal["he", "zeros"] = "he"


class File(Strict):
    name: str = ""
    grid: Axes | list[Axes]

    @field_validator("name")
    @classmethod
    def short(cls, name):
        if len(name) > 5:
            raise ValueError("is too long. Shorten it.")
        return name


def complaint(document):
    with pytest.raises(InputError) as caught:
        document.validate(File)
    return str(caught.value)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("grid:\n  epoch: 5", '2: grid.epoch: unknown key. Did you mean "epochs"?'),
        ("grid:\n- {}\n- zzz: 5", "3: grid.1.zzz: unknown key. Use alpha, epochs or init."),
        ("gird: {}", '1: gird: unknown key. Did you mean "grid"?'),
        ("grid: {alpha: {form: 1}}", '1: grid.alpha.form: unknown key. Did you mean "from"?'),
        ("grid:\n  alpha: {from: 1}", "2: grid.alpha.to: is missing. Add it."),
        ("grid:\n  epochs: -1", "2: grid.epochs: is -1, but must be at least 0."),
        ("grid:\n  init: x", '2: grid.init: is "x", but must be he or zeros.'),
        ("grid:\n  alpha:\n  - 1\n  - x", '4: grid.alpha.1: is "x", but must be a number.'),
        ("grid: 3", "1: grid: is 3, but must be a mapping of keys to values or a list."),
        ("name: 7\ngrid: {}", "1: name: is 7, but must be text. Put it in quotes."),
        ("grid: {}\nname: abcdef", "2: name: is too long. Shorten it."),
        (
            "grid: {epochs: 'db://me:secret@host'}",
            '1: grid.epochs: is "db://...", but must be a whole number.',
        ),
    ],
)
def test_validation_names_line_key_and_remedy(load, text, message):
    assert complaint(load(text)) == f"grid.yaml:{message}"


def test_locating_uses_the_nearest_ancestor_in_the_file(load):
    document = load("name: a\ndata:\n  path: b\n")
    with pytest.raises(InputError, match=r"^grid.yaml:2: data.target: no$"), document.locating():
        raise InputError("no", key=("data", "target"))
    with pytest.raises(InputError, match=r"^no$"), document.locating():
        raise InputError("no")


def test_overrides_are_yaml_and_leave_the_original_alone(load):
    document = load("grid:\n- &a {alpha: 1}\n- *a\n")
    changed = document.overridden(["grid.epochs=[1, 2]", "grid.1.alpha=1e-2", "search.seed=a=b"])
    assert changed.data == {
        "grid": [{"alpha": 1, "epochs": [1, 2]}, {"alpha": 0.01, "epochs": [1, 2]}],
        "search": {"seed": "a=b"},
    }
    assert document.data == {"grid": [{"alpha": 1}, {"alpha": 1}]}


def test_errors_in_overridden_keys_name_the_flag(load):
    document = load("grid:\n  epochs: 1\n")
    assert complaint(document.overridden(["grid.epochs=-1"])).startswith("--set grid.epochs: is -1")
    assert complaint(document.overridden(["gird.a=1"])).startswith("--set gird.a: gird: unknown")
    assert complaint(load("grid: {init: x}").overridden(["grid.epochs=1"])).startswith("grid.yaml")


@pytest.mark.parametrize("assignment", ["grid", "=1", "a..b=1", "a=[", "grid.5=1", "grid.0.a.b=1"])
def test_bad_overrides_are_refused(load, assignment):
    with pytest.raises(InputError, match=r"^--set "):
        load("grid: [{a: 1}]").overridden([assignment])


def test_nearest_ignores_case_and_keeps_lists_short():
    assert nearest("MASS", ["mass", "year"]) == 'Did you mean "mass"?'
    assert nearest("?", map(str, range(100))).endswith("29 or one of 70 more.")


@pytest.mark.parametrize(
    ("written", "meant"),
    [("2h", 7200), ("1h30m", 5400), ("1h 30m", 5400), ("1.5d", 129_600), (90, 90), ("0.5", 0.5)],
)
def test_durations(written, meant):
    assert seconds(written) == meant


@pytest.mark.parametrize("written", ["", "h", "2 weeks", "30m1h", 0, -1, True, None, "400d", 1e400])
def test_bad_durations(written):
    with pytest.raises(ValueError, match="Write it like"):
        seconds(written)
