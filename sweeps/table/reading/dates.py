"""Dates and times, as seconds since 1970. Times with an offset are taken in UTC."""

import re
from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import filterfalse

_EPOCH = datetime(1970, 1, 1)
_MONTHS = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
]
_MONTH = "(?P<m>" + "|".join(f"{name}|{name[:3]}" for name in _MONTHS) + r"|sept)\.?"
_YEAR = r"(?P<y>\d{4}|\d\d)"
_TIME = (
    r"(?:(?:T|,? +)(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?P<half>[ap]m)?"
    r" ?(?:(?P<offset>[-+]\d\d(?::?\d\d)?)|Z|UTC|GMT)?)?"
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[T ]\d\d:[-+:.\dZ]+)?")
_FORMS = [
    re.compile(form + _TIME, re.IGNORECASE | re.ASCII)
    for form in (
        r"(?P<y>\d{4})[-/.](?P<m>\d\d?)[-/.](?P<d>\d\d?)",
        r"(?P<y>(?:19|20)\d\d)[-/](?P<m>0[1-9]|1[0-2])",
        rf"(?P<first>\d\d?)[-/](?P<second>\d\d?)[-/]{_YEAR}",
        r"(?P<first>\d\d?)\.(?P<second>\d\d?)\.(?P<y>\d{4})",
        r"(?P<first>\d\d)\.(?P<second>\d\d)\.(?P<y>\d\d)",
        rf"(?P<d>\d\d?)\.?[- ]{_MONTH}[- ,]+{_YEAR}",
        rf"{_MONTH} (?P<d>\d\d?),? {_YEAR}",
        rf"{_MONTH}[- ](?P<y>\d{{4}})",
    )
]


def _parts(text: str) -> dict[str, str] | None:
    for form in _FORMS:
        if match := form.fullmatch(text):
            return match.groupdict()
    return None


def resembles_date(text: str) -> bool:
    return _parts(text.strip()) is not None


def needs_order(text: str) -> bool:
    """Whether `text` is a date like 01/02/2024, which could start with the day or the month."""
    return "first" in (_parts(text.strip()) or ())


def evident_order(texts: Iterable[str]) -> str | None:
    """The order, dmy or mdy, shown by the first date that can be read only one way."""
    for text in filterfalse(_ISO.match, texts):
        parts = _parts(text.strip())
        if parts and "first" in parts:
            if int(parts["second"]) > 12:
                return "mdy"
            if int(parts["first"]) > 12 or text.count(".") >= 2:
                return "dmy"
    return None


def seconds(text: str, order: str | None) -> float | None:
    """The moment that `text` spells, or None."""
    text = text.strip()
    try:
        moment = datetime.fromisoformat(text if _ISO.fullmatch(text) else _as_iso(text, order))
    except ValueError:
        return None
    return (moment - (_EPOCH.replace(tzinfo=UTC) if moment.tzinfo else _EPOCH)).total_seconds()


def _as_iso(text: str, order: str | None) -> str:
    parts = _parts(text)
    if parts is None or ("first" in parts and order is None):
        raise ValueError(text)
    if "first" in parts:
        parts.update(zip(order or "", (parts["first"], parts["second"]), strict=False))
    year, month, hour = int(parts["y"]), parts["m"].lower(), int(parts["hour"] or 0)
    if len(parts["y"]) == 2:
        year += 2000 if year < 69 else 1900  # as POSIX reads two-digit years
    if month.isalpha():
        month = str([name[:3] for name in _MONTHS].index(month[:3]) + 1)
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"].lower() == "pm")
    time = f"{hour:02}{parts['rest'] or ':00'}{parts['offset'] or ''}"
    return f"{year:04}-{month:0>2}-{parts.get('d', '1'):0>2}T{time}"
