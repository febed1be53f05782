"""The `data` section of a grid file."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainValidator, model_validator

from sweeps.table.reading.limits import MAX_FOLDS, MAX_MAGNITUDE
from sweeps.table.reading.spec import Reading, Reference, listed, reference

Task = Literal["regression", "classification"]


def _references(value: Any) -> tuple[str | int, ...]:
    return tuple(reference(each) for each in listed(value))


def _matrix(value: Any) -> tuple[tuple[float, ...], ...]:
    if not isinstance(value, list | tuple) or not value:
        raise ValueError("must be a list of rows, such as [[0, 1], [1, 0]].")
    rows = [listed(row) for row in value]
    for number, row in enumerate(rows, 1):
        if not row or len(row) != len(rows[0]):
            raise ValueError(
                f"row {number} has {len(row)} values. "
                "Give every row the same number of values, at least one."
            )
        for cell in row:
            if type(cell) not in (int, float) or not abs(cell) <= MAX_MAGNITUDE:
                raise ValueError(
                    f"row {number} holds {cell!r}. Inline rows take finite numbers only: "
                    "put other data in a file, and name it with `path`."
                )
    return tuple(tuple(float(cell) for cell in row) for row in rows)


References = Annotated[
    tuple[str | int, ...],
    PlainValidator(_references, json_schema_input_type=str | int | list[str | int]),
]
Matrix = Annotated[
    tuple[tuple[float, ...], ...],
    PlainValidator(_matrix, json_schema_input_type=list[float | list[float]]),
]


class DataSpec(Reading):
    """Where the table is, what its columns are for, and which rows are held out."""

    path: str | None = Field(
        default=None,
        description="A CSV, TSV, Parquet, xlsx or npz file, relative to the grid file.",
    )
    dataset: Literal["breast_cancer", "diabetes", "digits", "iris", "linnerud", "wine"] | None = (
        Field(default=None, description="One of scikit-learn's bundled tables, in place of `path`.")
    )
    inputs: Matrix | None = Field(default=None, description="Rows of numbers, in place of `path`.")
    targets: Matrix | None = Field(
        default=None, description="The wanted outputs for each row of `inputs`."
    )
    target: References = Field(
        default=(),
        description="The columns to predict, by name or by position from 0; -1 is the last.",
    )
    features: References | None = Field(
        default=None, description="The input columns. Default: every other column."
    )
    drop: References = Field(default=(), description="Columns to leave out.")
    categorical: References = Field(
        default=(), description="Columns to one-hot encode, whatever they look like."
    )
    numeric: References = Field(
        default=(), description="Columns of quantities that look like codes, such as 007."
    )
    match_case: bool | None = Field(
        default=None, description="Whether labels that differ only in case are different labels."
    )
    task: Task | None = Field(
        default=None, description="Whether the target is a quantity or a class."
    )
    validation: float | None = Field(
        default=None,
        ge=0,
        lt=1,
        strict=True,
        description="Share of rows that rank the settings. Default: 0.2, or 0 for inline rows.",
    )
    folds: int | None = Field(
        default=None,
        ge=2,
        le=MAX_FOLDS,
        strict=True,
        description="Cross-validate with this many folds, in place of `validation`.",
    )
    test: float = Field(
        default=0.0,
        ge=0,
        lt=1,
        strict=True,
        description="Share of rows scored for the winner only.",
    )
    split_seed: int = Field(
        default=0, ge=0, lt=2**32, strict=True, description="Draws the held-out rows."
    )
    group: Reference | None = Field(
        default=None, description="A column whose rows stay on one side of every split."
    )
    time: Reference | None = Field(
        default=None, description="A column to sort by, so that later rows are held out."
    )
    standardize: bool | None = Field(
        default=None,
        description="Scale numeric inputs and targets. Default: true, or false for inline rows.",
    )
    transform: Literal["log", "log1p"] | None = Field(
        default=None,
        description="Train on log(target) or log(1 + target). Scores stay in the target's units.",
    )

    @property
    def validation_share(self) -> float:
        """The share of all rows in the single validation split; 0 under `folds`."""
        if self.folds:
            return 0.0
        if self.validation is None:
            return 0.0 if self.inputs else 0.2
        return self.validation

    @property
    def standardized(self) -> bool:
        return not self.inputs if self.standardize is None else self.standardize

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if [self.path, self.dataset, self.inputs].count(None) != 2:
            raise ValueError("give exactly one of `path`, `dataset`, or `inputs` with `targets`.")
        if self.targets and not self.inputs:
            raise ValueError("`targets` goes with inline `inputs`. To name columns, use `target`.")
        if self.inputs and len(self.inputs) != len(self.targets or ()):
            raise ValueError(
                f"`inputs` has {len(self.inputs)} rows and `targets` has "
                f"{len(self.targets or ())}. Give one row of `targets` for each row of `inputs`."
            )
        if self.path is not None and not self.target:
            raise ValueError("name the column to predict with `target`; -1 is the last column.")
        if self.validation_share + self.test >= 1:
            raise ValueError("`validation` and `test` leave no rows to train on. Lower them.")
        if self.group is not None and self.time is not None:
            raise ValueError(
                "`group` and `time` can't both decide the split, as a group may span the cut "
                "in time. Keep the one that matches how the model will be used."
            )
        return self
