"""Makes training misbehave, in any Python that has this folder on PYTHONPATH.

A pack's batch size picks its fate, so a grid file can ask for each. See `support.py`.
"""

import importlib.machinery
import os
import signal
import sys
import time
from pathlib import Path

HELD, RAISES, DIES, EXHAUSTS, LACKS_LIBRARY = 7, 11, 12, 13, 15


def sabotaged(train):
    def wrapper(configs, *arguments, **options):
        folder = Path(os.environ["SABOTAGE_FOLDER"])
        fate = configs[0].batch_size
        resumed = max((state.epoch for state in options["resume"] if state), default=0)
        with (folder / "calls").open("a") as calls:
            print(os.getpid(), fate, resumed, file=calls)
        while fate == HELD and (folder / "hold").exists():
            time.sleep(0.02)
        if fate == RAISES:
            raise ArithmeticError("asked to fail")
        if fate == DIES:
            os.kill(os.getpid(), signal.SIGKILL)
        if fate == EXHAUSTS:
            bytearray(2**60)
        if fate == LACKS_LIBRARY:
            importlib.import_module("a_library_of_ours")
        return train(configs, *arguments, **options)

    return wrapper


class Finder:
    @staticmethod
    def find_spec(name, path, target=None):
        if name != "gdengine":
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_sabotage(module):
            execute(module)
            module.train = sabotaged(module.train)

        spec.loader.exec_module = execute_and_sabotage
        return spec


if __name__ == "sitecustomize":
    sys.meta_path.insert(0, Finder)
