"""Commands that keep house in a store."""

import json
import sys
from contextlib import closing
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from gdbase.wording import aligned, counted, printable
from sweeps.cli.options import GridFile, Json, Overrides, TrackingUri

if TYPE_CHECKING:
    from sweeps.running.inventory import Holding


def list_sweeps(
    grid: Annotated[Path | None, Argument(help="List the store that this grid file names.")] = None,
    tracking_uri: TrackingUri = None,
    as_json: Json = False,
) -> None:
    """List the store's sweeps, newest first."""
    from gdbase.credentials import redact
    from sweeps.grid.spec import read_grid
    from sweeps.running import sweep
    from sweeps.running.inventory import holdings

    named = read_grid(grid) if grid else None
    uri = sweep.tracking_uri(tracking_uri, named)
    found = holdings(uri, named.artifacts if named else None)
    if as_json:
        rows = [{"ended": _ended(each).isoformat(), **each._asdict()} for each in found]
        print(json.dumps({"sweeps": [{k: row[k] for k in row if k != "end_ms"} for row in rows]}))
    elif found:
        header = ["ended", "experiment", "grid", "data", "runs", "disk", "score", "winner"]
        print(aligned([header, *([*map(printable, _cells(each))] for each in found)]))
    else:
        print(f"{redact(uri)} holds no sweeps. Give --tracking-uri for another store.")


def prune(
    grid: GridFile,
    keep: Annotated[int, Option(min=1, metavar="N", help="How many settings stay whole.")] = 10,
    yes: Annotated[bool, Option("--yes", help="Do it. Without this, nothing changes.")] = False,
    tracking_uri: TrackingUri = None,
    overrides: Overrides = None,
) -> None:
    """Free the curves and weights of all but the best settings' runs. Their scores stay."""
    from sweeps.grid.spec import read_grid
    from sweeps.running.budget import size
    from sweeps.running.pruning import plan_pruning
    from sweeps.running.recall import recall
    from sweeps.running.sweep import open_if_there, store_of

    named = read_grid(grid, overrides or ())
    with closing(store_of(named, tracking_uri)) as store:
        choice, _ = recall(named, open_if_there(named), store, partial(print, file=sys.stderr))
        pruning = plan_pruning(choice, store, keep)
        if yes:
            store.prune([*pruning.outdated, *pruning.runs])
    if not (pruning.new or pruning.outdated):
        print(f"There is nothing more to prune beyond the best {counted(keep, 'setting')}.")
        return
    runs = f"{counted(pruning.new, 'run')} of {counted(pruning.settings, 'setting')}"
    lines = counted(len(pruning.outdated), "line")
    print(
        f"{'Pruned' if yes else 'Would prune'} the curves and weights of {runs}"
        f"{f', and {lines} of earlier leaderboards' * bool(pruning.outdated)}, from {store.uri}. "
        f"They {'took' if yes else 'take'} about {size(pruning.size)}."
    )
    if pruning.spared:
        print(f"Spared, as a sweep's model or a registered one: {counted(pruning.spared, 'run')}.")
    if not yes:
        print("Nothing was changed. Add --yes to do it.")


def _ended(holding: Holding) -> datetime:
    return datetime.fromtimestamp(holding.end_ms // 1000).astimezone()


def _cells(holding: Holding) -> list[str]:
    from sweeps.report.tabulation import written
    from sweeps.running.budget import size

    about = [holding.table, f"({', '.join(holding.targets)})" if holding.targets else None]
    swept = " ".join(f"{name}={value}" for name, value in (holding.winner or {}).items())
    return [
        f"{_ended(holding):%Y-%m-%d %H:%M}",
        holding.experiment,
        holding.grid,
        " ".join(filter(None, [*about, holding.fingerprint[:8]])),
        f"{holding.runs:,}",
        size(holding.disk_bytes),
        "-" if holding.score is None else f"{holding.metric} {written([holding.score])[0]}",
        "none yet" if holding.winner is None else swept or "the only setting",
    ]
