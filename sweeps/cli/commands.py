"""The list of commands."""

from typing import Annotated

from typer import Exit, Option, Typer

from jobs.cli import app as schedule
from sweeps.cli import keeping, models, results, sweeping

app = Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for command in (
    sweeping.init,
    sweeping.plan,
    sweeping.run,
    results.best,
    results.report,
    results.ui,
    models.predict,
    models.export,
    sweeping.schema,
    keeping.prune,
):
    app.command()(command)
app.command("list")(keeping.list_sweeps)
app.add_typer(schedule, name="schedule")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"gdsweep {version('gdsweep')}")
        raise Exit


@app.callback()
def sweep(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Train thousands of small neural networks, and compare them in MLflow.

    \b
    From a table to predictions:
      sweep init sales.csv --target revenue
      sweep run sales.yaml
      sweep predict sales.yaml new.csv
    """
