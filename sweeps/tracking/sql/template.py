"""The SQL that makes an empty SQLite store, as the installed MLflow would.

MLflow takes seconds to import and replay its migrations, so it does that once per version, in a
child process that runs this module, and the resulting statements are cached.
"""

import gc
import json
import os
import re
import sqlite3
import subprocess
import tempfile
from contextlib import closing, suppress
from importlib.metadata import version
from pathlib import Path

from gdbase.errors import ServiceError
from gdengine.cache import cache_folder
from sweeps.tracking.background import start_module


def empty_store() -> list[str]:
    """Return the statements, to be run in one transaction."""
    cached = cache_folder("stores") / f"mlflow-{version('mlflow')}.json"
    with suppress(OSError, ValueError):  # a missing or half-written file is made again
        return json.loads(cached.read_bytes())
    with start_module(__name__, stderr=subprocess.PIPE, text=True) as child:
        printed, errors = child.communicate()
    if child.returncode:
        raise ServiceError(f"MLflow could not create an empty store: {errors[-500:]}")
    statements = printed.splitlines()[-1]
    with suppress(OSError):
        cached.write_text(statements)
    return json.loads(statements)


def table_names() -> set[str]:
    return set(re.findall(r'^CREATE TABLE "?(\w+)', "\n".join(empty_store()), re.MULTILINE))


def _ask_mlflow() -> list[str]:
    # The user's MLflow settings, such as a workspace, must not shape a file that is cached.
    for name in [name for name in os.environ if name.startswith("MLFLOW_")]:
        del os.environ[name]
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    from mlflow import MlflowClient
    from sqlalchemy import Engine, event

    event.listen(Engine, "connect", lambda raw, _: raw.execute("PRAGMA synchronous = OFF"))
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        MlflowClient("sqlite:///empty.db").search_experiments()
        with closing(sqlite3.connect(Path(folder, "empty.db"))) as connection:
            return list(connection.iterdump())[1:-1]  # without BEGIN and COMMIT


if __name__ == "__main__":
    gc.disable()  # collecting, and tidying up at exit, would be a third of this process's time
    print(json.dumps(_ask_mlflow()), flush=True)
    os._exit(0)
