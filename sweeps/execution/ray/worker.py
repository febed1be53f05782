"""The program that a local Ray starts for each core."""

import gc
from contextlib import suppress
from importlib import import_module

if __name__ == "__main__":
    gc.disable()  # importing makes many objects and almost no garbage
    from sweeps.execution.ray.internals import serve_as_worker

    for module in ("sweeps.execution.task", "sweeps.table.split", "gdengine.cohort"):
        import_module(module)
    from gdengine.kernels import machine_code, target

    # On a machine's first sweep this compiles, while the driver is still making the store.
    with suppress(Exception):  # a task meets the same error, and reports it
        machine_code.kernel("train", target.host())
    gc.freeze()
    gc.enable()
    serve_as_worker()
