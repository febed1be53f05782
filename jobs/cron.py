"""When a job is due, by Debian cron's rules for weekdays and clock changes."""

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
        raise ValueError(f"has a {str(error).lower()}. {_REMEDY}") from None
    except StopIteration:
        raise ValueError(f"names a day that never comes. {_REMEDY}") from None
    return expression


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
