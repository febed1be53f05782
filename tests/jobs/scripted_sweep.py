"""Takes the place of `sweep run`. Its grid file is a JSON list: what to do at each call."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

grid = Path(sys.argv[2])
calls = grid.with_suffix(".calls")
steps = json.loads(grid.read_text())
step = steps[min(len(calls.read_text().splitlines()) if calls.exists() else 0, len(steps) - 1)]
call = {"argv": sys.argv[1:], "cwd": os.getcwd(), "uri": os.getenv("MLFLOW_TRACKING_URI")}
call["pids"] = [os.getppid(), os.getpid()]

if step.get("stubborn"):
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
if step.get("daemon"):  # a grandchild in a session of its own, whose parent is gone
    shell = subprocess.run(
        "sleep 100 >/dev/null & echo $!", shell=True, start_new_session=True, stdout=subprocess.PIPE
    )
    call["pids"].append(int(shell.stdout))
with calls.open("a") as file:
    print(json.dumps(call), file=file)

print(step.get("stderr", "training"), file=sys.stderr, flush=True)
time.sleep(step.get("sleep", 0))
if "score" in step:
    summary = {
        "experiment": grid.stem,
        "planned": 8,
        "trained": 8,
        "failed": 0,
        "best": step["score"] and {"run_id": "abc", "params": {}, "score": step["score"]},
        "metric": "val_rmse",
        "higher_is_better": False,
        "rows": 100,
        "fingerprint": "first",
        "link": "http://127.0.0.1:5000/#/experiments/1",
    }
    print(json.dumps(summary | step.get("summary", {})))
sys.exit(step.get("exit", 0))
