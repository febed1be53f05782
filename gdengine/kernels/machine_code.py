"""Compiled kernels, kept on disk as object files and loaded without Numba.

Importing Numba and reading its own cache would take longer than most sweeps train.
"""

import ctypes
import functools
import gc
import hashlib
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

import llvmlite
import llvmlite.binding as llvm

from gdengine.cache import cache_folder
from gdengine.kernels.target import Target

_DIGEST_BYTES = hashlib.sha256().digest_size
_lock = threading.Lock()
_libraries: dict[str, llvm.ResourceTracker] = {}  # holding one keeps its code in memory


@functools.cache
def kernel(name: str, target: Target) -> Callable[[int], None]:
    """Return a kernel of `loops`. It takes the address of a job, and releases the GIL."""

    def source() -> str:
        from gdengine.kernels import loops

        return loops.source(name)

    return ctypes.CFUNCTYPE(None, ctypes.c_int64)(load(name, "", target, source))


def load(name: str, variant: str, target: Target, source: Callable[[], str]) -> int:
    """Return the address of the function `name` of an LLVM module, compiled if none is cached.

    `variant` must tell apart all modules that these sources can give for that name and target.
    """
    key = hashlib.sha256(repr((_toolchain(), target, variant)).encode()).hexdigest()
    stem = f"{name}-{key[:32]}"
    with _lock:
        if stem not in _libraries:
            image = _cached(stem, lambda: _build(source, target))
            library = llvm.JITLibraryBuilder().add_object_img(image).add_current_process()
            _libraries[stem] = library.export_symbol(name).link(_linker(), stem)
        return _libraries[stem][name]


def _build(source: Callable[[], str], target: Target) -> bytes:
    """Compile with the garbage collector paused, which spares it many passes over the module."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        return compile_object(source(), target)
    finally:
        if collecting:
            gc.enable()


def compile_object(source: str, target: Target) -> bytes:
    """Turn LLVM source into an object file."""
    _linker()  # registers this machine's back end
    machine = llvm.Target.from_triple(target.triple).create_target_machine(
        cpu=target.cpu, features=target.features, opt=2, reloc="pic", codemodel="small"
    )
    module = llvm.parse_assembly(source)
    module.triple, module.data_layout = target.triple, str(machine.target_data)
    module.verify()
    # The routines are vectorised and unrolled as written.
    tuning = llvm.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_unrolling = False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return machine.emit_object(module)


def _read(path: Path) -> bytes | None:
    """Return a cached object file, unless it is missing or damaged."""
    try:
        content = path.read_bytes()
    except OSError:
        return None
    digest, image = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
    return image if hashlib.sha256(image).digest() == digest else None


def _cached(stem: str, build: Callable[[], bytes]) -> bytes:
    """Return an object file, built by one process at a time. On a full disk each builds its own."""
    image = None
    with suppress(OSError):
        path = cache_folder("kernels") / f"{stem}.bin"
        if not (image := _read(path)):
            from filelock import FileLock

            with FileLock(path.with_suffix(".lock")):
                if not (image := _read(path)):  # another process may have built it meanwhile
                    image = build()
                    path.write_bytes(hashlib.sha256(image).digest() + image)
    return image or build()


@functools.cache
def _toolchain() -> str:
    """Digest the kernels' sources and the versions of what compiles them."""
    numba = find_spec("numba")
    assert numba and numba.origin, "Numba is a dependency"
    files = [
        *sorted(Path(__file__).parent.rglob("*.py")),
        Path(numba.origin).with_name("_version.py"),
    ]
    contents = b"".join(file.read_bytes() for file in files)
    return hashlib.sha256(contents + llvmlite.__version__.encode()).hexdigest()


@functools.cache
def _linker() -> llvm.LLJIT:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    return llvm.create_lljit_compiler()
