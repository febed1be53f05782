"""The program that a local Ray starts for each core."""

import gc
from importlib import import_module

if __name__ == "__main__":
    gc.disable()  # importing makes many objects and almost no garbage
    from sweeps.execution.ray.internals import serve_as_worker

    for module in ("sweeps.execution.task", "sweeps.table.split", "gdengine.cohort"):
        import_module(module)
    gc.freeze()
    gc.enable()
    serve_as_worker()
