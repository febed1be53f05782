"""When a job is due, by Debian cron's rules for weekdays and clock changes."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo

from cronsim import CronSim, CronSimError

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_RANGES = {
    "minute": (0, 59),
    "hour": (0, 23),
    "day-of-month": (1, 31),
    "month": (1, 12),
    "day-of-week": (0, 7),
}
_REMEDY = 'Write minute, hour, day of month, month and weekday, like "30 2 * * *".'


def five_fields(line: str) -> str:
    """Return the five fields of a cron line, or raise ValueError with the remedy."""
    fields = _NICKNAMES.get(line.strip().lower(), line).split()
    if len(fields) != 5:
        raise ValueError(f"must have 5 fields, but has {len(fields)}. {_REMEDY}")
    expression = " ".join(fields)
    try:
        next(CronSim(expression, datetime(2000, 1, 1)))
    except CronSimError as error:
        name = str(error).split()[-1]
        remedy = _remedy(name, dict(zip(_RANGES, fields, strict=True))[name])
        raise ValueError(f"has a bad {name}. {remedy}") from None
    except StopIteration:
        raise ValueError(f"names a day that never comes. {_REMEDY}") from None
    return expression


def _remedy(name: str, field: str) -> str:
    low, high = _RANGES[name]
    for first, last in re.findall(r"(\w+)-(\w+)", field):
        if not _is_valid(name, f"{first}-{last}") and _is_valid(name, f"{last}-{first}"):
            if name == "day-of-week" and last.lower() in ("sun", "0"):
                return f"{first}-{last} runs backwards, as Sunday is day 0. Write {first}-7."
            return f"{first}-{last} runs backwards. Write {first}-{high},{low}-{last}."
    if name == "day-of-month" and _is_valid(name, field):
        return "None of its months has that day. L stands for a month's last."
    return f"It takes {low} to {high}. {_REMEDY}"


def _is_valid(name: str, field: str) -> bool:
    try:
        CronSim(" ".join(field if n == name else "*" for n in _RANGES), datetime(2000, 1, 1))
    except CronSimError:
        return False
    return True


@dataclass(frozen=True)
class Schedule:
    """A checked cron line, read on the clocks of one time zone."""

    cron: str
    zone: tzinfo

    def __str__(self) -> str:
        return f"{self.cron} {self.zone}"

    def after(self, moment: datetime) -> Iterator[datetime]:
        """Yield the times later than `moment`, in UTC, where comparing and subtracting are safe."""
        for local in CronSim(self.cron, moment.astimezone(self.zone)):
            # Started in the repeat of an hour, cronsim first offers the times of its first pass.
            if (time := local.astimezone(UTC)) > moment:
                moment = time
                yield time

    def local(self, moment: datetime) -> datetime:
        """The moment on this zone's clocks, to the second, with a fixed offset."""
        return datetime.fromisoformat(moment.astimezone(self.zone).isoformat(timespec="seconds"))
