"""The kernel cache, and processors other than this one."""

import errno
import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import Mock, patch

import llvmlite.binding as llvm
import pytest

import gdengine
from gdengine import Config, packing
from gdengine.cache import cache_folder
from gdengine.kernels import machine_code, program, target, workspace
from gdengine.kernels.layouts.training import Feed
from tests.engine.cases import LAYOUTS, assert_follows_reference, table

HOST = target.host()
SCRIPT = """
import sys, gdengine
assert "llvmlite" not in sys.modules
configs = [gdengine.Config(hidden=(int(sys.argv[1]),), epochs=2)]
from unittest.mock import Mock
from gdengine.kernels import machine_code
machine_code.compile_object = compiler = Mock(wraps=machine_code.compile_object)
gdengine.warm_up(configs, 1, 1)
compiled = compiler.call_count
(result,) = gdengine.train(configs, [[1]] * 9, [2] * 9)
prediction = result.predict([[1]]).item()
assert compiler.call_count == compiled, "warm_up left something out"
print(compiled, "numba" in sys.modules, prediction)
"""


def start(cache, width=4, folder=None, **variables):
    environment = os.environ | {"GDSWEEP_CACHE": str(cache)} | variables
    command = [sys.executable, "-B", "-c", SCRIPT, str(width)]
    return subprocess.Popen(command, env=environment, cwd=folder, stdout=subprocess.PIPE, text=True)


def finish(process):
    """Return how many kernels the process compiled, if it imported Numba, and its prediction."""
    compiled, numba, prediction = process.communicate()[0].split()
    return int(compiled), numba == "True", float(prediction)


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    """A cache that two processes filled at once, and what they printed."""
    cache = tmp_path_factory.mktemp("cache")
    return cache, [finish(process) for process in [start(cache), start(cache)]]


def test_processes_that_start_together_compile_each_kernel_once(filled):
    cache, (first, second) = filled
    assert first[0] + second[0] == len(list(cache.rglob("*.bin"))) > 0
    assert first[2] == second[2]


def test_a_warm_process_needs_no_compiler_even_for_a_new_shape(filled):
    cache, (first, _) = filled
    assert finish(start(cache)) == (0, False, first[2])
    assert finish(start(cache, width=13))[:2] == (0, False)


def test_a_damaged_file_is_compiled_again(filled, tmp_path):
    cache = shutil.copytree(filled[0], tmp_path / "cache")
    path = next(cache.rglob("differentiate-*.bin"))
    path.write_bytes(path.read_bytes()[:-100])
    assert finish(start(cache)) == (1, False, filled[1][0][2])


def test_kernels_compile_though_numbas_jit_is_disabled(filled, tmp_path):
    cache = shutil.copytree(filled[0], tmp_path / "cache")
    for name in ("train", "predict"):
        next(cache.rglob(f"{name}-*.bin")).unlink()
    assert finish(start(cache, NUMBA_DISABLE_JIT="1")) == (2, True, filled[1][0][2])


@pytest.mark.parametrize("refused", ["os.mkdir", "os.open", "pathlib.Path.write_bytes"])
def test_a_disk_out_of_room_costs_only_compiling(refused, tmp_path, monkeypatch):
    monkeypatch.setenv("GDSWEEP_CACHE", str(tmp_path / "cache"))
    build = Mock(return_value=b"image")
    with patch(refused, side_effect=OSError(errno.ENOSPC, "No space left on device")):
        assert machine_code._cached("routine", build) == b"image"
    assert build.call_count == 1


def test_a_change_to_a_formula_is_noticed(filled, tmp_path):
    cache = shutil.copytree(filled[0], tmp_path / "cache")
    package = shutil.copytree(Path(gdengine.__file__).parent, tmp_path / "gdengine")
    source = package / "kernels" / "activations.py"
    source.write_text(source.read_text().replace("scale=-1", "scale=-2"))
    assert finish(start(cache, folder=tmp_path))[2] != filled[1][0][2]


def test_an_unwritable_cache_falls_back_to_a_private_folder(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("GDSWEEP_CACHE", str(tmp_path / "file"))
    folder = cache_folder("kernels")
    assert folder.is_dir() and folder.parent.stat().st_mode & 0o077 == 0


TARGETS = {
    "SSE2": target.Target.of(HOST.triple, "x86-64", ""),
    "AVX2": target.Target.of(HOST.triple, "x86-64-v3", "+avx2,+fma"),
    "AVX-512 blocking": HOST._replace(vector_bytes=64, registers=32),
}


@pytest.mark.skipif("+avx2" not in HOST.features, reason="needs an x86 processor with AVX2")
@pytest.mark.parametrize("name", TARGETS)
def test_other_vector_widths_follow_numpy(name, monkeypatch):
    if TARGETS[name][3:] == HOST[3:]:
        pytest.skip("every other test runs at this width")
    monkeypatch.setattr(target, "host", lambda: TARGETS[name])
    assert packing.pack_size(Config(), 50, 5) == TARGETS[name].vector_bytes // 4
    for layout in LAYOUTS.values():
        assert_follows_reference(Config(epochs=2, **layout), *table(outputs=1), neighbours=40)


@pytest.mark.parametrize(
    "foreign",
    [
        target.Target.of("x86_64-unknown-linux-gnu", "x86-64-v4", "+avx512f"),
        target.Target.of("aarch64-unknown-linux-gnu", "generic", "+neon"),
    ],
    ids=["AVX-512", "NEON"],
)
def test_routines_compile_for_processors_that_may_not_be_here(foreign, monkeypatch):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    try:
        llvm.Target.from_triple(foreign.triple)
    except RuntimeError:
        pytest.skip("this build of llvmlite has no such back end")
    images = []

    def compile_only(name, variant, target, source):
        images.append(machine_code.compile_object(source(), target))
        return 0

    monkeypatch.setattr(target, "host", lambda: foreign)
    monkeypatch.setattr(machine_code, "load", compile_only)
    config = Config(hidden=(9,), output="softmax", optimizer="adam", scale_rate=1.0)
    for feed, registers in [(Feed.STAIRS, 0), (Feed.APART, 1)]:
        assert workspace.training_layout(config, (9, 9, 9), 32, feed, registers).assembled
    workspace._layout.cache_clear()
    program._address.cache_clear()
    assert images and all(image.startswith(b"\x7fELF") for image in images)
