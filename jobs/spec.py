"""The jobs file."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo, available_timezones

import tzlocal
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    SecretStr,
    field_validator,
)

from gdbase.duration import seconds
from gdbase.errors import InputError
from gdbase.wording import Key, nearest, shown
from gdbase.yamlfile.document import read
from jobs.cron import Schedule, five_fields

MAX_JOBS = 1_000
MAX_RETRIES = 100

_JOB_NAME = re.compile(r"\w[\w .-]{0,59}")  # it also names files
_SET_KEY = re.compile(r"[\w-]+(\.[\w-]+)*")


def _one_line(text: str) -> str:
    if not text.strip() or not text.isprintable():
        raise ValueError("must be one line of text.")
    return text


def _known_zone(name: str) -> str:
    try:
        ZoneInfo(name)
    except KeyError, OSError, ValueError, TypeError:
        raise ValueError(
            f"there is no time zone {shown(name)}. {nearest(name, sorted(available_timezones()))}"
        ) from None
    return name


Line = Annotated[str, AfterValidator(_one_line)]
Zone = Annotated[Line, AfterValidator(_known_zone)]
Duration = Annotated[float, BeforeValidator(seconds, json_schema_input_type=str | float)]


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, coerce_numbers_to_str=True)


class JobSpec(_Section):
    """Sweeps that run on a schedule."""

    grid: Line | Annotated[list[Line], Field(min_length=1)] = Field(
        description="A grid file, or a list of them to run in turn. Relative to the jobs file."
    )
    cron: Annotated[str, AfterValidator(five_fields)] = Field(
        description="Minute, hour, day of month, month and weekday; or @daily and the like."
    )
    timezone: Zone | None = Field(None, description="Takes the place of the file's time zone.")
    timeout: Duration | None = Field(None, description="The longest that one attempt may take.")
    retries: int = Field(
        0, ge=0, le=MAX_RETRIES, strict=True, description="More attempts at a grid that fails."
    )
    retry_delay: Duration = Field(10.0, description="The wait before each retry.")
    keep_logs: Duration = Field(90 * 86_400.0, description="The age at which a log is removed.")
    overrides: dict[str, Any] = Field(
        {}, alias="set", description="Grid file keys to replace, as `sweep run --set` does."
    )
    model: Line | None = Field(
        None, alias="register", description="The registered model that gets each winner."
    )
    notify: SecretStr | None = Field(None, description="A URL that gets a JSON POST per firing.")
    address: Line | None = Field(None, description="The Ray cluster to train on.")
    tracking_uri: SecretStr | None = Field(None, description="The MLflow store.")
    workers: int | None = Field(None, ge=1, strict=True, description="The most cores to use.")

    @field_validator("overrides")
    @classmethod
    def _dotted_keys(cls, overrides: dict[str, Any]) -> dict[str, Any]:
        for key in overrides:
            if not _SET_KEY.fullmatch(key):
                raise ValueError(f"{shown(key)} is not a key. Write it like grid.epochs: 500.")
        return overrides

    @field_validator("notify", "tracking_uri", mode="before")
    @classmethod
    def _secret_line(cls, value: Any) -> Any:
        return value if value is None else _one_line(value if isinstance(value, str) else "")

    @field_validator("notify")
    @classmethod
    def _web_address(cls, url: SecretStr | None) -> SecretStr | None:
        try:
            parts = urlsplit(url.get_secret_value()) if url else None
            if not parts or (parts.scheme in ("http", "https") and parts.hostname):
                return url
        except ValueError:
            pass  # urllib's own message quotes the URL
        raise ValueError("must be a URL that starts with https:// or http://.")


class JobsSpec(_Section):
    """A gdsweep jobs file."""

    timezone: Zone | None = Field(
        None, description="Such as Europe/Berlin. Default: the machine's."
    )
    jobs: dict[str, JobSpec] = Field(
        min_length=1, max_length=MAX_JOBS, description="The jobs, by name."
    )


@dataclass(frozen=True)
class Job:
    """A checked job."""

    name: str
    spec: JobSpec
    schedule: Schedule
    folder: Path  # of the jobs file: the sweeps' working folder
    grids: dict[str, Path]  # by the name that the jobs file gives


def read_jobs(path: Path) -> dict[str, Job]:
    """Read a jobs file, or raise InputError with the file and line of what is wrong."""
    document = read(path)
    spec = document.validate(JobsSpec)
    folder = path.resolve().parent
    jobs = {}
    with document.locating():
        for name, job in spec.jobs.items():
            if not _JOB_NAME.fullmatch(name):
                raise InputError(
                    "is not a job's name. Use up to 60 letters, digits, spaces, dots, - and _, "
                    "starting with a letter or digit.",
                    key=("jobs", name),
                )
            schedule = Schedule(job.cron, _zone(job.timezone or spec.timezone))
            jobs[name] = Job(name, job, schedule, folder, _grids(name, job, folder))
    return jobs


def _zone(name: str | None) -> ZoneInfo:
    try:
        return ZoneInfo(name) if name else tzlocal.get_localzone()
    except LookupError, ValueError:
        raise InputError(
            "is missing, and the machine's time zone has no name. Add `timezone: UTC` or another.",
            key=("timezone",),
        ) from None


def _grids(name: str, job: JobSpec, folder: Path) -> dict[str, Path]:
    grids: dict[str, Path] = {}
    for index, grid in enumerate([job.grid] if isinstance(job.grid, str) else job.grid):
        key: Key = ("jobs", name, "grid", *([] if isinstance(job.grid, str) else [index]))
        grids[grid] = folder / os.path.expanduser(grid)
        if not os.path.isfile(grids[grid]):
            raise InputError(
                f"there is no file {shown(grid)}. Paths start from the jobs file's folder.", key=key
            )
    return grids
