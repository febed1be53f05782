"""Show what `sweep plan` found."""

from datetime import timedelta
from typing import Any

from gdbase.wording import aligned, counted, printable
from sweeps.grid.axes import Axis, Interval
from sweeps.planning.settings import show
from sweeps.running.budget import size
from sweeps.running.preview import Preview
from sweeps.running.sweep import Sweep

SHOWN = 8  # values of an axis


def print_plan(sweep: Sweep, preview: Preview) -> None:
    print(printable("\n".join(sweep.describe_data())))
    for block in sweep.grid.blocks:
        print()
        print(aligned([[name, _describe(axis)] for name, axis in block.axes.items()]))
    seconds, memory, disk = preview.cost
    print(
        f"\n{counted(preview.runs, 'run')} of {counted(preview.settings, 'setting')}, "
        f"up to {preview.epochs:,} epochs in all, by {sweep.grid.spec.search.method} search, "
        f"ranked by {sweep.metric.rank_by}.\n"
        f"Roughly {timedelta(seconds=max(round(seconds), 1))} on this machine, "
        f"{size(memory)} of memory and {size(disk)} of disk. "
        f"It can use about {counted(preview.usable_cores, 'core')}."
    )


def plan_json(sweep: Sweep, preview: Preview) -> dict[str, Any]:
    dataset = sweep.dataset
    return {
        "experiment": sweep.grid.experiment,
        "planned": preview.runs,
        "settings": preview.settings,
        "epochs": preview.epochs,
        "method": sweep.grid.spec.search.method,
        "metric": sweep.metric.name,
        "grid": [
            {name: _as_json(axis) for name, axis in block.axes.items()}
            for block in sweep.grid.blocks
        ],
        "rows": dataset.rows,
        "task": dataset.task,
        "targets": dataset.targets,
        "columns": dict(dataset.columns),
        "notes": dataset.notes,
        "fingerprint": dataset.fingerprint,
        "estimate": preview.cost._asdict() | {"usable_cores": preview.usable_cores},
    }


def _describe(axis: Axis) -> str:
    values = axis.values
    if isinstance(axis, Interval):
        return f"{show(values[0])} to {show(values[1])}, sampled{' on a log scale' * axis.log}"
    if len(values) <= SHOWN:
        return ", ".join(show(value, 5) for value in values)
    first = ", ".join(show(value, 5) for value in values[: SHOWN // 2])
    return f"{first}, ... {show(values[-1], 5)} ({len(values):,} values)"


def _as_json(axis: Axis) -> Any:
    if isinstance(axis, Interval):
        return {"from": axis.low, "to": axis.high, "log": axis.log}
    return axis.values
