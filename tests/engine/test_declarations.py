"""What `Config` declares is implemented, or fails loudly."""

import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from gdengine import Config, config, packing, train
from gdengine.config import PARAMETERS, default_loss, pack_key
from gdengine.initializers import INITIALIZERS
from gdengine.kernels.activations import ACTIVATIONS
from gdengine.kernels.losses import LOSSES
from gdengine.kernels.optimizers import OPTIMIZERS
from tests.engine.cases import table

TABLES = [
    ("loss", LOSSES),
    ("init", INITIALIZERS),
    ("activation", ACTIVATIONS),
    ("optimizer", OPTIMIZERS),
    ("optimizer", packing.MOMENTS),
]


@pytest.mark.parametrize(("name", "implemented"), TABLES)
def test_every_declared_word_is_implemented(name, implemented):
    assert set(PARAMETERS[name].words) == set(implemented)


@pytest.mark.parametrize("name", ["loss", "init", "activation", "output", "optimizer"])
def test_a_word_that_is_only_declared_fails_loudly(name, monkeypatch):
    parameter = PARAMETERS[name]
    monkeypatch.setitem(PARAMETERS, name, replace(parameter, words=(*parameter.words, "novel")))
    with pytest.raises(KeyError, match="novel"):
        train([Config(hidden=(3,), epochs=1, **{name: "novel"})], *table()[:2])


def test_a_new_field_is_in_the_pack_key():
    source = Path(config.__file__).read_text()
    source = source.replace(
        "    dtype: str", '    novel: int = _declare(0, "", int)\n    dtype: str'
    )
    check = "print(pack_key(Config(novel=1)) == pack_key(Config()))"
    assert subprocess.check_output([sys.executable, "-c", source + check]).strip() == b"False"
    assert pack_key(Config(alpha=0.5)) == pack_key(Config())


@pytest.mark.parametrize(
    ("output", "numbers", "classes"),
    [("linear", "mse", "mse"), ("sigmoid", "mse", "cross_entropy")],
)
def test_the_default_loss(output, numbers, classes):
    assert Config(output=output).loss == numbers
    assert default_loss(output, classes=True) == classes
    assert Config(output="softmax").loss == "cross_entropy"
