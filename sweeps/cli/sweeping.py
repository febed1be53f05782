"""Commands that write, check and run a grid file."""

import json
import os
import shlex
import sys
from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Exit, Option

from gdbase.errors import InputError
from sweeps.cli.options import GridFile, Json, Overrides, TrackingUri, Workers


def init(
    table: Annotated[Path, Argument(help="CSV, TSV, Parquet, xlsx or npz.", show_default=False)],
    target: Annotated[
        list[str],
        Option(metavar="COLUMN", help="What to predict: a name, or a position (-1 is the last)."),
    ],
    task: Annotated[
        Literal["regression", "classification"] | None,
        Option(help="Needed when the target holds a few whole numbers."),
    ] = None,
    output: Annotated[
        Path | None, Option("--output", "-o", help="Default: named after the table.")
    ] = None,
    overrides: Annotated[
        list[str] | None,
        Option("--set", metavar="data.KEY=VALUE", help="Such as data.encoding=cp1252."),
    ] = None,
) -> None:
    """Write a commented grid file for a table. Never overwrites."""
    from sweeps.grid.spec import data_overrides
    from sweeps.grid.starter import write_starter

    path = write_starter(table, target, output, task, data_overrides(overrides or ()))
    print(f"Wrote {path}. Next: sweep run {shlex.quote(str(path))}")


def plan(
    grid: GridFile, overrides: Overrides = None, workers: Workers = None, as_json: Json = False
) -> None:
    """Check a grid and its data, and show what it would train."""
    from sweeps.cli.plans import plan_json, print_plan
    from sweeps.grid.spec import read_grid
    from sweeps.running.preview import preview
    from sweeps.running.sweep import open_sweep

    sweep = open_sweep(read_grid(grid, overrides or ()))
    size = preview(sweep, workers)
    if as_json:
        print(json.dumps(plan_json(sweep, size)))
    else:
        print_plan(sweep, size)


def run(
    grid: GridFile,
    tracking_uri: TrackingUri = None,
    overrides: Overrides = None,
    workers: Workers = None,
    address: Annotated[
        str | None,
        Option(
            metavar="HOST:PORT|URL",
            help="A Ray cluster: host:6379 from one of its nodes, http://head:8265 from elsewhere. "
            "Default: RAY_ADDRESS, or this machine.",
        ),
    ] = None,
    detach: Annotated[
        bool, Option("--detach", help="With an http address: submit the sweep and return.")
    ] = False,
    no_ray: Annotated[
        bool, Option("--no-ray", help="Run the same tasks in this process, for a debugger.")
    ] = False,
    time_limit: Annotated[
        str | None,
        Option(metavar="TIME", help="Stop after this long (90s, 2h) with the best so far."),
    ] = None,
    register: Annotated[
        str | None,
        Option(metavar="NAME", help="Register the winner; it is champion if it beats the last."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Train the runs that the store lacks, and print the leaderboard.

    \b
    Examples:
      sweep run grid.yaml
      sweep run grid.yaml --set 'grid.alpha=[0.1, 0.3]' --time-limit 5m
    """
    from sweeps.execution.placement import Placement
    from sweeps.execution.ray.connection import preload

    if not (no_ray or address or os.environ.get("RAY_ADDRESS")):
        preload(Placement(workers=workers))  # on another core, beside the imports below

    from gdbase.duration import seconds
    from sweeps.cli.boards import print_failures, print_outcome
    from sweeps.cli.progress import ProgressDisplay
    from sweeps.grid.spec import read_grid
    from sweeps.running import driver

    try:
        limit = None if time_limit is None else seconds(time_limit)
    except ValueError as error:
        raise InputError(f"--time-limit: {error}") from None
    if no_ray and address:
        raise InputError("--no-ray trains in this process, so it can't take --address.")
    placement = driver.choose_placement(address, workers, not no_ray)
    if placement.is_job:
        assert placement.address is not None
        flags = {"--workers": workers, "--time-limit": time_limit, "--register": register}
        arguments = [f"{flag}={value}" for flag, value in flags.items() if value is not None]
        arguments += [f"--set={override}" for override in overrides or ()] + ["--json"] * as_json
        raise Exit(_submit(placement.address, grid, overrides, arguments, tracking_uri, detach))
    if detach:
        raise InputError("--detach needs a cluster's Jobs API: add --address http://head:8265.")
    try:
        with ProgressDisplay() as display:
            outcome = driver.run(
                read_grid(grid, overrides or ()),
                placement,
                tracking_uri=tracking_uri,
                register=register,
                time_limit=limit,
                on_progress=display.update,
                on_note=display.say,
                on_warning=display.say,
            ).outcome
    except KeyboardInterrupt:
        print("Stopped. Finished runs are kept: run it again to continue.", file=sys.stderr)
        raise
    print_failures(outcome)
    if as_json:
        print(json.dumps(outcome.to_json()))
    else:
        print_outcome(outcome, top=10)
    if outcome.failed or (outcome.diverged and not outcome.best):
        raise Exit(1)


def _submit(
    address: str,
    path: Path,
    overrides: list[str] | None,
    arguments: list[str],
    flag: str | None,
    detach: bool,
) -> int:
    from sweeps.execution.ray.submission import submit
    from sweeps.grid.spec import read_grid
    from sweeps.running.sweep import open_sweep, tracking_uri

    grid = open_sweep(read_grid(path, overrides or ())).grid  # bad input fails here, not there
    artifacts = grid.spec.tracking.artifacts
    if artifacts and ":" not in artifacts and not Path(artifacts).is_absolute():
        raise grid.document.error(
            ("tracking", "artifacts"),
            "is a relative path, which in a cluster's job is a temporary folder. Give an "
            "absolute path on the cluster, or a URL.",
        )
    uri = tracking_uri(flag, grid)
    return submit(address, path, grid.files, arguments, tracking_uri=uri, detach=detach)


def schema(
    jobs: Annotated[bool, Option("--jobs", help="Of jobs files, not grid files.")] = False,
) -> None:
    """Print the JSON Schema of grid files, for editors.

    \b
    Save it as grid.schema.json, and start a grid file with:
      # yaml-language-server: $schema=grid.schema.json
    """
    from jobs.spec import JobsSpec
    from sweeps.grid.schema import grid_schema
    from sweeps.search.methods import METHODS

    print(json.dumps(JobsSpec.model_json_schema() if jobs else grid_schema(METHODS), indent=2))
