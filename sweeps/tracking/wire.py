"""Runs as bytes, for the bulk route and the spool.

A message is a line that names the format, a line of JSON with an object per run, and then for
each run its curves (int64 steps, float64 values, little-endian) and its files, in the JSON's order.
"""

from collections.abc import Iterable
from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, NonNegativeInt, TypeAdapter, ValidationError

from gdbase.errors import InputError
from sweeps.planning.trials import Curve
from sweeps.tracking.entries import (
    NAME_LENGTH,
    TAG_LENGTH,
    check_runs,
    fitted,
    fitted_values,
    params_of,
)
from sweeps.tracking.store import FORMAT_VERSION, Run

ROUTES = "/api/2.0/gdsweep"
MOST_BYTES = 64 << 20  # in a request
MOST_RUNS = 2048  # in a message
OUTSIDE, TOO_LARGE = DECLINED = 409, 413  # HTTP statuses that send a client to MLflow's own API

_MOST_ENTRIES = 1000  # of each kind, in a run
_NAME = b"gdsweep runs "
_FIRST_LINE = _NAME + FORMAT_VERSION.encode()


class OtherFormatError(InputError):
    """The message is sound, but from a release with another format."""


class _Header(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)

    key: str
    name: str
    params: dict[str, str] = Field(max_length=_MOST_ENTRIES)
    tags: dict[str, str] = Field(max_length=_MOST_ENTRIES)
    metrics: dict[str, float] = Field(max_length=_MOST_ENTRIES)
    curves: dict[str, NonNegativeInt] = Field(max_length=_MOST_ENTRIES)  # points
    files: dict[str, NonNegativeInt] = Field(max_length=_MOST_ENTRIES)  # bytes
    start_ms: int
    end_ms: int
    failed: bool


_JSON: TypeAdapter[Any] = TypeAdapter(Any, config=ConfigDict(ser_json_inf_nan="constants"))
_HEADERS: TypeAdapter[list[_Header]] = TypeAdapter(
    Annotated[list[_Header], Field(max_length=MOST_RUNS, fail_fast=True)]
)


def encode(runs: Iterable[Run]) -> bytes:
    headers = []
    parts: list[bytes] = []
    for run in runs:
        headers.append(
            {
                "key": run.key,
                "name": fitted(run.name, NAME_LENGTH),
                "params": params_of(run),
                "tags": fitted_values(run.tags, TAG_LENGTH),
                "metrics": {name: float(value) for name, value in run.metrics.items()},
                "curves": {name: len(curve.steps) for name, curve in run.curves.items()},
                "files": {path: len(content) for path, content in run.files.items()},
                "start_ms": run.start_ms,
                "end_ms": run.end_ms,
                "failed": run.failed,
            }
        )
        for steps, values in run.curves.values():
            parts += np.asarray(steps, "<i8").tobytes(), np.asarray(values, "<f8").tobytes()
        parts += run.files.values()
    return b"".join([_FIRST_LINE, b"\n", _JSON.dump_json(headers), b"\n", *parts])


def decode(message: bytes) -> list[Run]:
    """Return the runs, checked. Raise `InputError` for any message that `encode` didn't make."""
    lines = message.split(b"\n", 2)
    if len(lines) < 3 or not lines[0].startswith(_NAME):
        raise InputError("These bytes are not a message of runs.")
    if lines[0] != _FIRST_LINE:
        raise OtherFormatError(
            f"These runs are of another format than {FORMAT_VERSION}. Upgrade gdsweep."
        )
    try:
        headers = _HEADERS.validate_json(lines[1])
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"A run is malformed at {first['loc']}: {first['msg']}.") from None
    body = lines[2]
    if len(body) != sum(16 * sum(h.curves.values()) + sum(h.files.values()) for h in headers):
        raise InputError("The curves and files are not as long as the runs say.")

    runs = []
    at = 0
    for header in headers:
        curves, files = {}, {}
        for name, points in header.curves.items():
            steps = np.frombuffer(body, "<i8", points, at)
            curves[name] = Curve(steps, np.frombuffer(body, "<f8", points, at + 8 * points))
            at += 16 * points
        for path, size in header.files.items():
            files[path] = body[at : at + size]
            at += size
        fields: dict[str, Any] = vars(header) | {"curves": curves, "files": files}
        runs.append(Run(**fields))
    check_runs(runs)
    return runs
