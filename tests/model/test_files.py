"""The weights file."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from gdbase.errors import DamagedError, InputError
from sweeps.model.export import export
from sweeps.model.files import model_files, read_layers
from sweeps.model.model import Model, mixture
from sweeps.model.predictions import prediction_columns
from sweeps.model.pyfunc import _load_pyfunc
from tests.model.support import birds, fit, fit_unlike, predicted
from tests.support import ROOT
from tests.table.support import PENGUINS, write

PATH = Path("m.safetensors")


@pytest.fixture
def model():
    model, _ = fit(PENGUINS, "species")
    export(model, PATH)
    return model


def description():
    with safe_open(PATH, "numpy") as file:
        return json.loads(file.metadata()["gdsweep"])


def test_the_stock_library_reads_weights_and_description(model):
    shapes = {name: tensor.shape for name, tensor in load_file(PATH).items()}
    assert shapes == {
        "layers.0.weight": (6, 15),
        "layers.0.bias": (6,),
        "layers.1.weight": (3, 6),
        "layers.1.bias": (3,),
    }
    assert description()["encoding"]["target"]["labels"] == ["Adelie", "Chinstrap", "Gentoo"]
    assert Model.load(PATH).encoding == model.encoding
    assert_array_equal(read_layers(PATH)[1].weight, model.network.layers[1].weight)


def test_no_model_file_gives_mlflow_anything_to_install_or_unpickle(model):
    files = model_files(model.network, model.encoding)
    assert set(files) == {"model/weights.safetensors", "model/MLmodel"}
    assert not any(word in files["model/MLmodel"] for word in (b"env", b"gdsweep", b"pickle"))


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"format": 99}, "format 99.*Upgrade"),
        ({"activation": "swish"}, "sweep export"),
        ({"encoding": {"task": "regression"}}, "sweep export"),
    ],
)
def test_a_description_that_we_cannot_follow_is_refused(model, change, words):
    save_file(load_file(PATH), "other.safetensors", {"gdsweep": json.dumps(description() | change)})
    with pytest.raises(InputError, match=words):
        Model.load(Path("other.safetensors"))


def test_weights_from_another_program_are_layers_but_not_a_model():
    save_file({"layers.0.weight": np.eye(2)}, PATH)
    [layer] = read_layers(PATH)
    assert layer.bias is None and layer.weight.tolist() == [[1, 0], [0, 1]]
    with pytest.raises(InputError, match="sweep export"):
        Model.load(PATH)
    save_file({"layers.0.weight": np.eye(2), "layers.1.weight": np.eye(3)}, PATH)
    with pytest.raises(InputError, match=r"layers\[1\]"):
        read_layers(PATH)


@pytest.mark.parametrize("name", ["cut.safetensors", "cut.onnx"])
def test_a_damaged_or_absent_file_is_refused(model, name):
    with pytest.raises(InputError, match="No such file"):
        Model.load(Path(name))
    export(model, Path(name))
    with pytest.raises(DamagedError, match=name):
        Model.load(write(Path(name).read_bytes()[:-40], name))


def test_no_changed_byte_or_cut_goes_unnoticed(model):
    content = PATH.read_bytes()
    assert Model.from_bytes(content).checked
    for place in range(0, len(content), 3):
        changed = bytearray(content)
        changed[place] ^= 0x10
        for damaged in (bytes(changed), content[:place]):
            with pytest.raises(DamagedError):
                Model.from_bytes(damaged)


@pytest.mark.parametrize("load", [Model.load, _load_pyfunc])
def test_zeroed_weights_behind_an_intact_header_are_refused(model, load):
    PATH.write_bytes(PATH.read_bytes()[:-64] + bytes(64))
    with pytest.raises(DamagedError, match=r"m\.safetensors is damaged"):
        load(PATH)


def test_a_file_of_format_1_loads_unchecked(model):
    old = description() | {"format": 1}
    del old["crc32"]
    save_file(load_file(PATH), "old.safetensors", {"gdsweep": json.dumps(old)})
    assert not Model.load(Path("old.safetensors")).checked


def test_an_unknown_suffix_is_refused(model):
    with pytest.raises(InputError, match=r"\.onnx"):
        export(model, Path("m.pkl"))


def test_a_blend_knows_what_any_of_its_folds_has_seen():
    frame = birds()
    frame.loc[7, ["island", "year"]] = "Atlantis", 1990
    frame.to_csv("birds.csv", index=False)
    parts = fit_unlike("birds.csv", "species")
    table = fit("birds.csv", "species")[1].rows_of("train", None).table

    def warnings(model):
        return prediction_columns(model, table, probabilities=False)[1]

    assert sum(len(warnings(model)) for model, _ in parts) == 2
    assert not any(warnings(mixture(order)) for order in (parts, parts[::-1]))


def test_a_blend_cannot_be_initial_weights():
    export(mixture(fit_unlike(PENGUINS, "species")), PATH)
    with pytest.raises(InputError, match=r"blend.*--run"):
        read_layers(PATH)


def test_a_stored_blend_predicts_as_it_did():
    """Never regenerate this fixture."""
    folder = ROOT / "tests" / "fixtures" / "blend-format-2"
    answers = predicted(Model.load(folder / "model.safetensors"), folder / "table.csv")
    assert np.allclose(answers["y"], np.loadtxt(folder / "expected.txt"), rtol=1e-5)
