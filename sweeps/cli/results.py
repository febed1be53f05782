"""Commands that show a sweep's results."""

import json
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option

from gdbase.errors import InputError
from gdbase.wording import printable
from sweeps.cli.options import GridFile, Json, Overrides, TrackingUri

if TYPE_CHECKING:
    from sweeps.running.findings import Findings
    from sweeps.running.sweep import Sweep
    from sweeps.tracking.store import Store


@contextmanager
def reading(
    path: Path, uri: str | None, overrides: list[str] | None
) -> Iterator[tuple[Sweep, Store, Findings]]:
    from sweeps.grid.spec import read_grid
    from sweeps.running.recall import findings_of, recall
    from sweeps.running.sweep import open_sweep, store_of

    sweep = open_sweep(read_grid(path, overrides or ()))
    with closing(store_of(sweep.grid, uri)) as store:
        recalled = recall(sweep.grid, sweep, store, partial(print, file=sys.stderr))
        yield sweep, store, findings_of(recalled, store)


def best(
    grid: GridFile,
    tracking_uri: TrackingUri = None,
    overrides: Overrides = None,
    top: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Settings to show. Default: 20; all in CSV and JSON."),
    ] = None,
    as_csv: Annotated[bool, Option("--csv", help="Print the leaderboard as CSV.")] = False,
    as_json: Json = False,
) -> None:
    """Print the leaderboard of a grid's stored runs."""
    from sweeps.cli.boards import print_outcome
    from sweeps.report.tabulation import json_rows, write_csv
    from sweeps.running.ending import describe_outcome

    if as_csv and as_json:
        raise InputError("--csv and --json both print the leaderboard. Choose one.")
    with reading(grid, tracking_uri, overrides) as (sweep, store, findings):
        outcome = describe_outcome(findings, store, sweep.dataset.rows)
    if as_csv:
        write_csv(outcome.leaderboard, sys.stdout, top)
    elif as_json:
        print(json.dumps(outcome.to_json() | {"leaderboard": [*json_rows(findings.board, top)]}))
    else:
        print_outcome(outcome, top or 20)


def report(
    grids: Annotated[
        list[Path], Argument(metavar="GRID...", help="One grid file, or several to compare.")
    ],
    output: Annotated[
        Path | None, Option("--output", "-o", help="Default: the grid file's name, as .html.")
    ] = None,
    tracking_uri: TrackingUri = None,
    overrides: Overrides = None,
) -> None:
    """Write the leaderboard and its plots as one HTML file, or compare several sweeps in one."""
    from sweeps.cli.outputs import replacing
    from sweeps.report.comparison import Compared, render_comparison, verdict
    from sweeps.running.findings import report_of, top_curves

    inputs, compared = [*grids], []
    for grid in grids:
        with reading(grid, tracking_uri, overrides) as (sweep, store, findings):
            inputs += sweep.grid.files.values()
            if len(grids) == 1:
                page = report_of(findings, store.curves)
                continue
            then = findings.choice.plan.space.basis.fingerprint
            rows = sweep.dataset.scored_rows() if then == sweep.dataset.fingerprint else then
            curves = top_curves(findings.choice, store.curves)
            compared.append(Compared(str(grid), findings.board, curves, rows))
    if compared:
        page = render_comparison(compared)
        print(printable(verdict(compared)), file=sys.stderr)
    path = output or Path(f"{'-vs-'.join(grid.stem for grid in grids[:3])}.html")
    with replacing(path, inputs) as draft:
        draft.write_text(page, encoding="utf-8")
    print(path)


def ui(
    grid: Annotated[
        Path | None, Argument(help="Serve the store that this grid file names.")
    ] = None,
    tracking_uri: TrackingUri = None,
    artifacts: Annotated[
        str | None,
        Option(metavar="FOLDER", help="Where files go. Default: beside a SQLite store."),
    ] = None,
    port: Annotated[int, Option(min=1, max=65535, metavar="N", help="The port.")] = 5000,
    host: Annotated[str, Option(metavar="ADDRESS", help="What to listen on.")] = "127.0.0.1",
    auth: Annotated[bool, Option("--auth", help="Require MLflow's basic auth.")] = False,
) -> None:
    """Start MLflow's server and UI on the store."""
    from sweeps.grid.spec import read_grid
    from sweeps.running import sweep
    from sweeps.tracking.server.ui import serve

    named = read_grid(grid) if grid else None
    artifacts = artifacts or (named.artifacts if named else None)
    raise Exit(serve(sweep.tracking_uri(tracking_uri, named), artifacts, host, port, auth))
