"""How messages quote, count and list things."""

import difflib
from collections.abc import Iterable, Sequence

Key = tuple[str | int, ...]

_LONGEST_QUOTE = 60
_MOST_LISTED = 30


def shown(value: object) -> str:
    """Describe a value briefly. A URL may hold a password or token, so it is never repeated."""
    if isinstance(value, str):
        return f'"{_legible(value)}"'
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, dict):
        return "a mapping"
    if isinstance(value, list | tuple):
        return "a list"
    return "empty" if value is None else _legible(str(value))


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Set rows in columns. Nothing is wrapped or cut, so a value can always be copied."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)


def dotted(key: Key) -> str:
    """Spell a key as `--set` takes it: grid.alpha, or grid.1.alpha inside a list."""
    return ".".join(_legible(str(part)) for part in key)


def either(choices: Iterable[str]) -> str:
    """Join choices as "a, b or c"."""
    *others, last = choices
    return f"{', '.join(others)} or {last}" if others else last


def nearest(word: object, known: Iterable[str]) -> str:
    """Suggest the known word that was probably meant, or else list the known ones."""
    by_lowercase = {name.lower(): name for name in known}
    if close := difflib.get_close_matches(str(word).lower()[:_LONGEST_QUOTE], by_lowercase, n=1):
        return f"Did you mean {shown(by_lowercase[close[0]])}?"
    names = [_legible(name) for name in by_lowercase.values()]
    if len(names) > _MOST_LISTED:
        names[_MOST_LISTED:] = [f"one of {len(names) - _MOST_LISTED:,} more"]
    return f"Use {either(names)}." if names else "There is none to choose from."


def printable(text: str) -> str:
    """Spell out what a terminal would act on, except line ends."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def _legible(text: str) -> str:
    scheme, separator, _ = text.partition("://")
    if separator:
        text = f"{scheme}://..."
    if len(text) > _LONGEST_QUOTE:
        text = f"{text[:_LONGEST_QUOTE]}..."
    return printable(text).replace("\n", "\\n")
