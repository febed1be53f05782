"""Set the time that `sweep plan` estimates beside what `sweep run` takes, for every search."""

import json
import tempfile
from pathlib import Path

from harness import EXAMPLES, SWEEP, print_header, print_row, timed

DATA = {"path": str(EXAMPLES / "diabetes.csv"), "target": "progression"}
ALPHA = {"from": 1e-4, "to": 0.03, "log": True}
SMALL = {"hidden": [[8], [16]], "activation": ["tanh", "relu"], "epochs": 64, "seed": [0, 1]}
COSTLY = SMALL | {"hidden": [[48], [64, 32]], "optimizer": "adam", "epochs": 640}


def main():
    print_header("Search", "Networks", "Runs", "Estimate, s", "Measured, s", "Ratio")
    for name, grid, trials in (
        ("small", SMALL, 32),
        ("small", SMALL, 2000),
        ("costly", COSTLY, 128),
    ):
        for method in ("grid", "random", "halving", "tpe"):
            sampled = {"trials": trials} if method != "grid" else {}
            alpha = ALPHA if sampled else ALPHA | {"count": trials // 4}
            search = {"method": method, **sampled}
            text = json.dumps({"data": DATA, "grid": grid | {"alpha": alpha}, "search": search})
            with tempfile.TemporaryDirectory() as folder:
                Path(folder, "grid.yaml").write_text(text)
                plan = json.loads(timed([*SWEEP, "plan", "grid.yaml", "--json"], folder)[1])
                measured = timed([*SWEEP, "run", "grid.yaml"], folder)[0]
            figures = plan["estimate"]["seconds"], measured, plan["estimate"]["seconds"] / measured
            print_row(method, name, f"{plan['planned']:,}", *(f"{each:.2f}" for each in figures))


if __name__ == "__main__":
    main()
