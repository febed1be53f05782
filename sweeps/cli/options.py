"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

GridFile = Annotated[Path, Argument(metavar="GRID", help="The grid file.", show_default=False)]
TrackingUri = Annotated[
    str | None,
    Option(
        metavar="URI",
        help="The MLflow store. Default: MLFLOW_TRACKING_URI, the grid file's tracking.uri, "
        "or sqlite:///mlflow.db.",
    ),
]
Overrides = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Replace a key of the grid file: grid.alpha=0.1."),
]
Workers = Annotated[
    int | None, Option(min=1, max=100_000, metavar="N", help="Cores to train on. Default: all.")
]
Json = Annotated[bool, Option("--json", help="Print one JSON document and nothing else.")]
RunId = Annotated[
    str | None, Option("--run", metavar="ID", help="Use this run's model, not the winner's.")
]
