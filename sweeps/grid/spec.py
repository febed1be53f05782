"""The grid file's top-level keys, read and checked without looking at the data."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from os.path import expanduser
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from gdbase.yamlfile.document import Document, read
from sweeps.grid.axes import ALIASES, HYPERPARAMETERS, MAX_RUNS, Block, read_blocks
from sweeps.table.spec import DataSpec, Reading


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class TrackingSpec(Section):
    uri: str | None = Field(default=None, description="The MLflow tracking URI.")
    artifacts: str | None = Field(
        default=None, description="Where a new experiment keeps its files."
    )
    curve_points: Annotated[int, Field(ge=1, strict=True)] | Literal["all"] = Field(
        default=100, description="The most epochs of a curve that its metric keeps."
    )


class SearchSpec(Section):
    method: str = Field(default="grid", description="How settings are chosen.")
    trials: int | None = Field(
        default=None, ge=1, le=MAX_RUNS, strict=True, description="How many settings to sample."
    )
    seed: int = Field(default=0, ge=0, lt=2**32, strict=True, description="Seeds the sampler.")


class GridSpec(Section):
    """A gdsweep grid file."""

    name: str | None = Field(
        default=None,
        min_length=1,
        max_length=250,
        pattern=r"^[^\x00-\x1f]+$",
        description="The MLflow experiment. Default: the file's name without its suffix.",
    )
    data: DataSpec = Field(description="The table, and how it is read and split.")
    grid: Any = Field(default={}, description="One value is fixed; a list or a range is an axis.")
    initial_weights: Any = Field(default=None, description="A list of layers, or a weights file.")
    tracking: TrackingSpec = Field(default=TrackingSpec(), description="Where results go.")
    rank_by: str | None = Field(default=None, description="The score that orders the leaderboard.")
    ensemble: bool = Field(
        default=False, strict=True, description="Make the sweep's model a blend of its runs."
    )
    search: SearchSpec = Field(
        default=SearchSpec(), description="Sample the grid, or cut it short."
    )


@dataclass(frozen=True)
class Grid:
    """A checked grid file."""

    document: Document
    spec: GridSpec
    blocks: tuple[Block, ...]
    overrides: tuple[str, ...]

    @property
    def folder(self) -> Path:
        return self.document.path.absolute().parent

    @property
    def experiment(self) -> str:
        return self.spec.name or self.document.path.stem

    @property
    def artifacts(self) -> str | None:
        """`tracking.artifacts`, where a folder follows the file as other paths do."""
        given = self.spec.tracking.artifacts
        return given if not given or ":" in given else str(self.folder / expanduser(given))

    @property
    def files(self) -> dict[str, Path]:
        """The other files that it names, by key."""
        named = {"data.path": self.spec.data.path, "initial_weights": self.spec.initial_weights}
        return {
            key: self.folder / expanduser(name)
            for key, name in named.items()
            if isinstance(name, str)
        }


class _DataOnly(Section):
    data: dict[str, Any] = {}


class _ReadingOnly(Section):
    data: Reading | None = None


def data_overrides(overrides: Sequence[str]) -> dict[str, Any]:
    """The `--set data.KEY=VALUE` flags of a command that has no grid file."""
    return _blank().overridden(overrides).validate(_DataOnly).data


def reading_overrides(overrides: Sequence[str]) -> Reading | None:
    """The same, where only the keys on how to read a file make sense."""
    return _blank().overridden(overrides).validate(_ReadingOnly).data


def _blank() -> Document:
    return Document(Path("--set"), "", {})


def read_grid(path: Path, overrides: Sequence[str] = ()) -> Grid:
    """Read a grid file, after applying overrides such as `grid.alpha=0.1`."""
    return check_grid(read(path), overrides)


def check_grid(document: Document, overrides: Sequence[str] = ()) -> Grid:
    document = document.overridden(_as_spelled(override, document) for override in overrides)
    if stray := next((key for key in document.data if key in HYPERPARAMETERS), None):
        raise document.error((stray,), f"belongs under grid, as grid.{stray}.")
    spec = document.validate(GridSpec)
    search = spec.search
    with document.locating():
        blocks = read_blocks({} if spec.grid is None else spec.grid, sampled=bool(search.trials))
    return Grid(document, spec, blocks, tuple(overrides))


def _as_spelled(override: str, document: Document) -> str:
    """Let `grid.alpha=...` replace the file's `learning_rate`, and the other way round."""
    section = document.data.get("grid")
    written = section[0] if isinstance(section, list) and section else section
    for pair in ALIASES.items():
        for asked, other in (pair, pair[::-1]):
            if isinstance(written, dict) and other in written:
                override = re.sub(rf"^grid\.{asked}\b", f"grid.{other}", override)
    return override
