"""Commands that use a trained model."""

import sys
from contextlib import ExitStack, closing
from functools import partial
from io import TextIOWrapper
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from gdbase.errors import InputError
from gdbase.wording import printable
from sweeps.cli.options import GridFile, Overrides, RunId, TrackingUri

if TYPE_CHECKING:
    from sweeps.grid.spec import Grid
    from sweeps.model.model import Model


def predict(
    source: Annotated[
        Path, Argument(metavar="GRID", help="The grid file, or a file from `sweep export`.")
    ],
    table: Annotated[Path, Argument(help="The rows to predict.")],
    output: Annotated[Path | None, Option("--output", "-o", help="Default: stdout.")] = None,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Add a column for each class.")
    ] = False,
    run_id: RunId = None,
    tracking_uri: TrackingUri = None,
    overrides: Overrides = None,
) -> None:
    """Predict a table's rows with the winner, as CSV."""
    from sweeps.cli.outputs import replacing
    from sweeps.grid.spec import reading_overrides
    from sweeps.model.model import Model
    from sweeps.model.predictions import write_predictions

    inputs = [source, table]
    if source.suffix.lower() in (".safetensors", ".onnx"):
        if run_id:
            raise InputError(f"{source} holds one model, so --run can't choose. Give a grid file.")
        model, reading = Model.load(source), reading_overrides(overrides or ())
    else:
        grid, model = _stored_model(source, run_id, tracking_uri, overrides)
        inputs, reading = [*inputs, *grid.files.values()], grid.spec.data
    with ExitStack() as stack:
        out = sys.stdout
        if output is None and isinstance(out, TextIOWrapper):
            out.reconfigure(encoding="utf-8")  # as in a file, whatever the locale
        if output is not None:
            draft = stack.enter_context(replacing(output, inputs))
            out = stack.enter_context(draft.open("w", encoding="utf-8", newline=""))
        notes = write_predictions(model, table, out, probabilities=probabilities, reading=reading)
    for note in notes:
        print(printable(note), file=sys.stderr)


def export(
    grid: GridFile,
    output: Annotated[Path, Option("--output", "-o", help="A .safetensors or .onnx file.")],
    run_id: RunId = None,
    tracking_uri: TrackingUri = None,
    overrides: Overrides = None,
) -> None:
    """Save the winner, with its preprocessing and labels, as one file."""
    from sweeps.cli.outputs import replacing
    from sweeps.model import export as exporting

    named, model = _stored_model(grid, run_id, tracking_uri, overrides)
    with replacing(output, [grid, *named.files.values()]) as draft:
        exporting.export(model, draft)
    print(output)


def _stored_model(
    path: Path, run_id: str | None, uri: str | None, overrides: list[str] | None
) -> tuple[Grid, Model]:
    from sweeps.grid.spec import read_grid
    from sweeps.running.choice import loader
    from sweeps.running.damage import load_model
    from sweeps.running.recall import recall
    from sweeps.running.sweep import open_sweep, store_of

    warn = partial(print, file=sys.stderr)
    grid = read_grid(path, overrides or ())
    with closing(store_of(grid, uri)) as store:
        if run_id:
            return grid, load_model(store, run_id)
        gone = [file for file in grid.files.values() if not file.exists()]
        choice, dataset = recall(grid, None if gone else open_sweep(grid), store, warn)
        if choice.model is None:
            raise InputError(f"{path}: every run diverged, so there is no model. Lower alpha.")
        if gone:
            warn(f"{gone[0]} is gone, so this is the last sweep's winner.")
        for note in choice.gaps:
            warn(note)
        return grid, loader(choice, store, dataset)(choice.model.run_id)
