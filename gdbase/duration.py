"""Lengths of time as people write them."""

import re

_UNITS = {"d": 86_400, "h": 3_600, "m": 60, "s": 1}
_NUMBER = r"[0-9]{1,12}(?:\.[0-9]{1,12})?"
_PARTS = re.compile("".join(rf"(?:({_NUMBER}) ?{unit} ?)?" for unit in _UNITS), re.IGNORECASE)
MAX_DAYS = 365


def seconds(duration: object) -> float:
    """Return the seconds in "2h", "1h30m", "90s" or 90, or raise ValueError with the remedy."""
    text = str(duration).strip() if isinstance(duration, str | int | float) else ""
    total = 0.0
    if re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
        total = float(text)
    elif parts := _PARTS.fullmatch(text):
        total = sum(
            float(count) * size
            for count, size in zip(parts.groups("0"), _UNITS.values(), strict=True)
        )
    if not 0 < total <= MAX_DAYS * _UNITS["d"]:
        raise ValueError(
            f"must be a length of time above zero and at most {MAX_DAYS} days. "
            "Write it like 90s, 10m, 1h30m or 2d."
        )
    return total
