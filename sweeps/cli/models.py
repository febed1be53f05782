"""Commands that use a trained model."""

import re
import sys
from contextlib import ExitStack, closing
from functools import partial
from io import TextIOWrapper
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from gdbase.errors import InputError
from gdbase.wording import printable
from sweeps.cli.options import Overrides, RunId, TrackingUri

if TYPE_CHECKING:
    from sweeps.grid.spec import Grid
    from sweeps.model.model import Model

Source = Annotated[
    str,
    Argument(
        metavar="GRID",
        help="The grid file, a file from `sweep export`, or a URI such as models:/NAME@champion.",
    ),
]
_RUN_URI = re.compile(r"runs:/+(\w+)(?:/model)?/?")


def predict(
    source: Source,
    table: Annotated[Path, Argument(help="The rows to predict.")],
    output: Annotated[Path | None, Option("--output", "-o", help="Default: stdout.")] = None,
    probabilities: Annotated[
        bool, Option("--probabilities", help="Add a column for each class.")
    ] = False,
    keep: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="Copy this column, such as an id, into the output."),
    ] = None,
    run_id: RunId = None,
    tracking_uri: TrackingUri = None,
    overrides: Overrides = None,
) -> None:
    """Predict a table's rows with the winner, as CSV."""
    from sweeps.cli.outputs import replacing
    from sweeps.grid.spec import reading_overrides
    from sweeps.model.predictions import write_predictions

    grid, model = _model(source, run_id, tracking_uri, overrides)
    reading = grid.spec.data if grid else reading_overrides(overrides or ())
    with ExitStack() as stack:
        out = sys.stdout
        if output is None and isinstance(out, TextIOWrapper):
            out.reconfigure(encoding="utf-8")  # as in a file, whatever the locale
        if output is not None:
            draft = stack.enter_context(replacing(output, [table, *_inputs(source, grid)]))
            out = stack.enter_context(draft.open("w", encoding="utf-8", newline=""))
        notes = write_predictions(
            model, table, out, probabilities=probabilities, reading=reading, keep=keep or ()
        )
    for note in notes:
        print(printable(note), file=sys.stderr)


def export(
    source: Source,
    output: Annotated[Path, Option("--output", "-o", help="A .safetensors or .onnx file.")],
    run_id: RunId = None,
    tracking_uri: TrackingUri = None,
    overrides: Overrides = None,
) -> None:
    """Save the winner, with its preprocessing and labels, as one file."""
    from sweeps.cli.outputs import replacing
    from sweeps.model import export as exporting

    grid, model = _model(source, run_id, tracking_uri, overrides)
    with replacing(output, _inputs(source, grid)) as draft:
        exporting.export(model, draft)
    print(output)


def _inputs(source: str, grid: Grid | None) -> list[Path]:
    return [Path(source), *(grid.files.values() if grid else ())]


def _model(
    source: str, run_id: str | None, uri: str | None, overrides: list[str] | None
) -> tuple[Grid | None, Model]:
    from sweeps.model.model import Model

    is_uri = source.startswith(("models:", "runs:"))
    if not is_uri and Path(source).suffix.lower() not in (".safetensors", ".onnx"):
        return _model_of_grid(Path(source), run_id, uri, overrides)
    if run_id:
        raise InputError(f"{source} holds one model, so --run can't choose. Give a grid file.")
    return None, _model_at(source, uri) if is_uri else Model.load(Path(source))


def _model_at(source: str, uri: str | None) -> Model:
    from sweeps.model.files import WEIGHTS_PATH
    from sweeps.model.model import Model
    from sweeps.running.damage import load_model
    from sweeps.running.sweep import tracking_uri
    from sweeps.tracking.connect import open_store
    from sweeps.tracking.registry import Registry

    with closing(open_store(tracking_uri(uri), "Default")) as store:
        if source.startswith("models:"):
            registry = Registry(store)
            return Model.from_bytes(registry.read_file(registry.resolve(source), WEIGHTS_PATH))
        if not (match := _RUN_URI.fullmatch(source)):
            raise InputError(f"{source} names no model of a run. Write runs:/ID/model.")
        return load_model(store, match[1])


def _model_of_grid(
    path: Path, run_id: str | None, uri: str | None, overrides: list[str] | None
) -> tuple[Grid, Model]:
    from sweeps.grid.spec import read_grid
    from sweeps.running.choice import loader
    from sweeps.running.damage import load_model
    from sweeps.running.recall import recall
    from sweeps.running.sweep import open_if_there, store_of

    warn = partial(print, file=sys.stderr)
    grid = read_grid(path, overrides or ())
    with closing(store_of(grid, uri)) as store:
        if run_id:
            return grid, load_model(store, run_id)
        sweep = open_if_there(grid)
        choice, dataset = recall(grid, sweep, store, warn)
        if choice.model is None:
            raise InputError(f"{path}: {choice.why_no_model}")
        if sweep is None:
            gone = next(file for file in grid.files.values() if not file.exists())
            warn(f"{gone} is gone, so this is the last sweep's winner.")
        for note in choice.gaps:
            warn(note)
        return grid, loader(choice, store, dataset)(choice.model.run_id)
