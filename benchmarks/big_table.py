"""Time and memory from a large CSV to arrays that are ready to train, beside DuckDB's own read.

    python benchmarks/big_table.py [--rows 1000000] [--columns 50] [--repeats 3]

Each measurement is a new process. Its clock starts after its imports, and "start-up" is the
memory it holds then. Times are the fastest of the repeats.
"""

import argparse
import json
import resource
import sys
import tempfile
import time
from pathlib import Path

import duckdb
from harness import print_header, print_row, timed

from sweeps.table.dataset import load
from sweeps.table.reading import bulk, delimited  # noqa: F401 (imported before the clock starts)
from sweeps.table.spec import DataSpec


def write_table(path, rows, columns, mixed):
    def uniform(column):
        return f"(hash(hash(range) // 7 + {column} * 1000003) % 2000000) / 10000 - 100"

    cells = [f"round({uniform(column)}, 4)" for column in range(columns)]
    if mixed:
        for column in range(0, columns - 1, 10):
            cells[column] = f"['north', 'south', 'east'][1 + (hash(range, {column}) % 3)::INT]"
            cells[column + 1] = f"CASE WHEN range % 50 != 7 THEN {cells[column + 1]} END"
        cells[-1] = f"CASE WHEN {uniform(columns)} > 0 THEN 'yes' ELSE 'no' END"
    selected = ", ".join(f"{cell} AS c{column}" for column, cell in enumerate(cells))
    duckdb.execute(f"COPY (SELECT {selected} FROM range({rows})) TO ? (FORMAT csv)", [str(path)])


def read_with_duckdb(path):
    duckdb.connect().execute("CREATE TABLE t AS FROM read_csv(?)", [str(path)])
    return 0


def make_ready(path):
    """All that `sweep run` does with a table before it trains. Returns the arrays' bytes."""
    dataset = load(DataSpec(path=path.name, target=-1), path.parent)
    assert dataset.fingerprint and dataset.columns and not dataset.notes and dataset.baseline()
    split = dataset.split(0, "softmax" if dataset.classes else "linear", "float32")
    return sum(array.nbytes for array in (split.x, split.y, *split.validation))


def peak_bytes():
    status = Path("/proc/self/status")
    if status.exists():  # on Linux, ru_maxrss starts from the parent's peak
        return int(status.read_text().split("VmHWM:")[1].split()[0]) * 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def measure(reader, path):
    start_up, start, cpu = peak_bytes(), time.perf_counter(), time.process_time()
    size = {"duckdb": read_with_duckdb, "gdsweep": make_ready}[reader](Path(path))
    seconds, cpu = time.perf_counter() - start, time.process_time() - cpu
    print(json.dumps([seconds, cpu, peak_bytes() - start_up, size]))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--columns", type=int, default=50)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        return measure(*arguments.measure)

    print_header(
        "Table",
        "DuckDB",
        "Ready to train",
        "Ratio",
        "Memory above start-up",
        "float32 arrays",
        "Ratio",
    )
    for name, mixed in [("numbers", False), ("with text, gaps and classes", True)]:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "table.csv")
            write_table(path, arguments.rows, arguments.columns, mixed)
            command = [sys.executable, Path(__file__).resolve(), "--measure"]
            results = {"duckdb": [], "gdsweep": []}
            for _ in range(arguments.repeats):
                for reader, found in results.items():
                    found.append(json.loads(timed([*command, reader, path], folder)[1]))
        (theirs, their_cpu, _, _), (ours, our_cpu, _, size) = map(min, results.values())
        memory = max(result[2] for result in results["gdsweep"])
        print_row(
            f"{arguments.rows:,} x {arguments.columns}, {name}",
            f"{theirs:.2f} s ({their_cpu:.2f} CPU)",
            f"{ours:.2f} s ({our_cpu:.2f} CPU)",
            f"{ours / theirs:.2f}",
            f"{memory / 1e6:.0f} MB",
            f"{size / 1e6:.0f} MB",
            f"{memory / size:.2f}",
        )


if __name__ == "__main__":
    main()
