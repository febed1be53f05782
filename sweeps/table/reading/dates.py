"""What the text of a date or time means, and what a column of them shows about its form."""

import calendar
import re
from collections.abc import Iterable
from datetime import datetime
from itertools import filterfalse

POSIX_FIRST_YEAR = 1969
_UNSURE_LAST_YEARS = range(40, 69)  # of two digits: births up to 1960, or loans up to 2060
_MONTHS = [month.name.lower() for month in calendar.Month]  # English in any locale
_MONTH = "(?P<m>" + "|".join(f"{name}|{name[:3]}" for name in _MONTHS) + r"|sept)\.?"
_YEAR = r"(?P<y>\d{4}|\d\d)"
_TIME = (
    r"(?:(?:T|,? +)(?P<hour>\d\d?)(?P<rest>:\d\d(?::\d\d(?:[.,]\d+)?)?) ?(?P<half>[ap]m)?"
    r" ?(?:(?P<offset>[-+]\d\d(?::?\d\d)?)|(?P<utc>Z|UTC|GMT))?)?"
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
    """Whether `text` is a date like 01/02/24, which could start with the day, month or year."""
    return "first" in (_parts(text.strip()) or ())


def _not_iso(texts: Iterable[str]) -> list[dict[str, str]]:
    return [parts for text in filterfalse(_ISO.match, texts) if (parts := _parts(text.strip()))]


def evident_order(texts: Iterable[str]) -> str | None:
    """With the year last, the order shown by the first date that can be read only one way."""
    for text in filterfalse(_ISO.match, texts):
        parts = _parts(text.strip())
        if parts and "first" in parts:
            if int(parts["second"]) > 12:
                return "mdy"
            if int(parts["first"]) > 12 or text.count(".") >= 2:
                return "dmy"
    return None


def order_of(texts: list[str], usual: str | None = None, years: range | None = None) -> str | None:
    """The order that `texts` settle, helped by that of the training table and by its `years`."""
    year_last = evident_order(texts) or (None if usual == "ymd" else usual)
    dates = [parts for parts in _not_iso(texts) if "first" in parts]
    ymd = [(int(date["first"]), int(date["second"]), int(date["y"])) for date in dates]
    if not ymd or any(
        len(date["first"]) != 2 or month > 12 or not 1 <= day <= 31
        for date, (_, month, day) in zip(dates, ymd, strict=True)
    ):
        return year_last
    firsts, lasts = {date[0] for date in ymd}, {date[2] for date in ymd}
    if not firsts <= set(range(1, 32)):
        return "ymd"
    if years is not None:
        near = {year % 100 for year in range(years.start - 3, years.stop + 3)}
        if usual == "ymd":
            return None if lasts <= near and not firsts <= near else "ymd"
        if usual or not firsts <= near:
            return year_last
        return None if lasts <= near else "ymd"
    if len(firsts) >= len(lasts):  # days usually take more values than years
        return year_last
    readings = {
        "ymd": ymd,
        "dmy": [(last, second, first) for first, second, last in ymd],
        "mdy": [(last, first, second) for first, second, last in ymd],
    }
    in_time = [o for o, rows in readings.items() if sorted(rows) in (rows, rows[::-1])]
    if "ymd" in in_time:
        return "ymd" if len(in_time) == 1 else None
    return year_last if year_last in in_time else None


def first_year_of(texts: list[str], order: str | None) -> int | None:
    """The start of a century that keeps years of two digits together, if there is a clear one."""
    dates = _not_iso(texts)
    written = (date["first" if order == "ymd" and "first" in date else "y"] for date in dates)
    years = sorted({int(year) for year in written if len(year) == 2})
    if not years:
        return POSIX_FIRST_YEAR
    following = [*years[1:], years[0] + 100]
    gap, last = max((after - year, year) for year, after in zip(years, following, strict=True))
    if gap < 5 or last in _UNSURE_LAST_YEARS:
        return None
    return _full_year(last, POSIX_FIRST_YEAR) - 99


def _full_year(year: int, first_year: int) -> int:
    return first_year + (year - first_year) % 100


def moment(text: str, order: str | None, first_year: int = POSIX_FIRST_YEAR) -> datetime | None:
    """The date and time that `text` spells, or None."""
    text = text.strip()
    try:
        iso = text if _ISO.fullmatch(text) else _as_iso(text, order, first_year)
        return datetime.fromisoformat(iso)
    except ValueError:
        return None


def _as_iso(text: str, order: str | None, first_year: int) -> str:
    parts = _parts(text)
    if parts is None or ("first" in parts and order is None):
        raise ValueError(text)
    if "first" in parts:
        parts.update(zip(order or "", (parts["first"], parts["second"], parts["y"]), strict=True))
    year, month, hour = int(parts["y"]), parts["m"].lower(), int(parts["hour"] or 0)
    if len(parts["y"]) <= 2:
        year = _full_year(year, first_year)
    if month.isalpha():
        month = str([name[:3] for name in _MONTHS].index(month[:3]) + 1)
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"].lower() == "pm")
    time = f"{hour:02}{parts['rest'] or ':00'}{parts['offset'] or 'Z' * bool(parts['utc'])}"
    return f"{year:04}-{month:0>2}-{parts.get('d', '1'):0>2}T{time}"
