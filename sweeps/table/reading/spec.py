"""The keys of a grid's `data` section that say how a file is written."""

import io
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PlainValidator, field_validator

DEFAULT_MISSING = ("NA", "N/A", "NaN", "null", "?")


def listed(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def reference(value: Any) -> str | int:
    if type(value) not in (str, int):
        raise ValueError(f"{value!r} is not a name or a position. If it is a name, quote it.")
    return value


def _markers(value: Any) -> tuple[str, ...]:
    markers = ["null" if each is None else each for each in listed(value)]
    if any(type(each) not in (str, int, float) for each in markers):
        raise ValueError('must be a list of the cells that mean "no value", such as [NA, "-"].')
    return tuple(str(each).strip() for each in markers)


Reference = Annotated[str | int, PlainValidator(reference, json_schema_input_type=str | int)]
Markers = Annotated[
    tuple[str, ...],
    PlainValidator(_markers, json_schema_input_type=str | float | list[str | float | None]),
]


class Reading(BaseModel):
    """How a table file is written, for when the file itself doesn't tell."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    header: bool | None = Field(
        default=None, description="Whether the first row holds column names."
    )
    delimiter: str | None = Field(
        default=None,
        description="One character, `tab`, or `space` for columns aligned with spaces.",
    )
    decimal: Literal[".", ","] | None = Field(
        default=None, description="The decimal mark. Stating it also allows thousands separators."
    )
    encoding: str = Field(
        default="utf-8", description="The text encoding, such as cp1252 or utf-16."
    )
    skip_rows: int | None = Field(
        default=None, ge=0, le=1_000_000, strict=True, description="Lines above the table."
    )
    sheet: Reference | None = Field(
        default=None, description="The sheet of a workbook, by name or by position from 0."
    )
    missing: Markers = Field(
        default=DEFAULT_MISSING, description="Cells that mean no value. An empty cell always does."
    )
    date_order: Literal["dmy", "mdy", "ymd"] | None = Field(
        default=None, description="Whether 01/02/24 starts with the day, the month or the year."
    )
    first_year: int | None = Field(
        default=None,
        ge=1000,
        le=9000,
        strict=True,
        description="Years of two digits fall in the hundred years that start with this one.",
    )

    @field_validator("delimiter")
    @classmethod
    def _one_character(cls, value: str | None) -> str | None:
        if value is None:
            return None
        value = {"tab": "\t", "\\t": "\t", "space": " ", "whitespace": " "}.get(value, value)
        if len(value) != 1 or value in '"\r\n\0':
            raise ValueError('must be one character, such as ";", or the word tab or space.')
        return value

    @field_validator("encoding")
    @classmethod
    def _known_encoding(cls, value: str) -> str:
        try:
            io.TextIOWrapper(io.BytesIO(), encoding=value)
        except LookupError:
            raise ValueError(f"{value!r} is not an encoding. Try utf-8 or cp1252.") from None
        return value
