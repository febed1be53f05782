"""YAML text to plain values and the line of each, within fixed limits.

libyaml scans the text, about 30 times as fast as a parser in Python, and its events are given
their meaning here, by YAML 1.2's core schema: `1e-2` is a number, `010` is ten, and `on`, `no`,
`2:30` and `2027-01-04` are text. Keys are always text. `<<` merges and `10_000` also work.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

import yaml

from gdbase.wording import shown

MAX_BYTES = 8_000_000
MAX_VALUES = 500_000  # this and MAX_BYTES count an alias as all that it stands for
MAX_DEPTH = 32
_MAX_TAG_DIRECTIVES = 1_000  # libyaml compares each with all before it

_STANDARD_TAG = "tag:yaml.org,2002:"
_SCALARS = re.compile(
    r"""(?P<int>[-+]?(?:[0-9]{1,100}|[0-9]{1,3}(?:_[0-9]{3}){1,30}))
      | (?P<float>[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)
      | (?P<radix>0x[0-9a-fA-F]{1,100}|0o[0-7]{1,100})
      | (?P<special>[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN))
      | (?P<bool>true|True|TRUE|false|False|FALSE)
      | (?P<null>null|Null|NULL|~|)""",
    re.VERBOSE,
)
_CONVERTERS: dict[str | None, Callable[[str], Any]] = {
    "int": int,
    "float": float,
    "radix": lambda text: int(text, 0),
    "special": lambda text: float(text.replace(".", "")),
    "bool": lambda text: text.lower() == "true",
    "null": lambda text: None,
}
# YAML 1.2 allows tabs on a blank line, before a comment and after a dash; libyaml doesn't.
_HARMLESS_TABS = re.compile(r"^[ \t]++(?=#|\r?$)|^ *+-\t", re.MULTILINE)
_NO_BREAK_SPACE = re.compile(rb"^ *(?:[\w.]+:|-)?\xc2\xa0")  # as pasted from a web page
_TOO_DEEP = f"is nested over {MAX_DEPTH} levels deep, the limit. Flatten it."
_QUOTE_IT = 'Put text that starts with one of * & ! ? % @ ` or holds ": " in quotes.'


class ParseError(Exception):
    """The text is not YAML that we accept. `line` counts from 1."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


class Place(NamedTuple):
    """The line of a value (of its key, in a mapping), and the places of the values inside it."""

    line: int
    inside: dict[Any, Place] | None = None


class _Anchored(NamedTuple):
    value: Any
    place: Place
    values: int
    characters: int
    depth: int


def parse(text: str) -> tuple[Any, Place]:
    """Return the one document in `text` (None if it is empty) and its places."""
    if "\t" in text:
        text = _HARMLESS_TABS.sub(lambda match: match[0].replace("\t", " "), text)
    if text.count("%TAG") > _MAX_TAG_DIRECTIVES:
        raise ParseError(1, "has many %TAG directives, which mean nothing here. Remove them.")
    encoded = text.encode(errors="backslashreplace")
    try:
        return _Builder(encoded).document()
    except yaml.reader.ReaderError as error:
        raise ParseError(
            encoded.count(b"\n", 0, error.position) + 1,
            "holds a control character, which YAML doesn't allow. Remove it.",
        ) from None
    except yaml.MarkedYAMLError as error:
        raise _explained(error, encoded) from None


def _explained(error: yaml.MarkedYAMLError, encoded: bytes) -> ParseError:
    """Reword libyaml's complaint. The line itself may hold a secret, so it is not quoted."""
    lines = encoded.splitlines()
    mark = error.problem_mark
    if error.context_mark and (not mark or mark.line >= len(lines) or "key" in str(error.context)):
        mark = error.context_mark  # where the unfinished thing began
    number = min(mark.line + 1, len(lines)) if mark else 1
    if re.match(rb" *\t", b"".join(lines[number - 1 : number])):
        return ParseError(number, "is indented with a tab, which YAML doesn't allow. Use spaces.")
    for suspect, line in enumerate(lines[:number], start=1):
        if _NO_BREAK_SPACE.search(line):
            return ParseError(suspect, "has a no-break space where YAML needs a space. Retype it.")
    problem = error.problem
    if "nesting depth" in str(problem):  # libyaml looks ahead, and may reach its own limit first
        return ParseError(number, _TOO_DEEP)
    if error.context_mark and error.context_mark.line + 1 != number:
        problem = f"{problem} {error.context} from line {error.context_mark.line + 1}"
    if "escape" in str(problem) or "hexdecimal" in str(problem):
        remedy = "Put text with backslashes in single quotes."
    else:
        remedy = f"Check the indentation, brackets and the space after each colon. {_QUOTE_IT}"
    return ParseError(number, f"is not valid YAML: {problem}. {remedy}")


class _Builder:
    """Builds values from libyaml's events, and stops reading as soon as a limit is passed."""

    def __init__(self, encoded: bytes) -> None:
        self._next: Callable[[], Any] = yaml.CBaseLoader(encoded).get_event
        self._anchors: dict[str, _Anchored] = {}
        self._values = 0
        self._characters = 0
        self._deepest = 0

    def document(self) -> tuple[Any, Place]:
        self._next()  # the stream's start
        if isinstance(self._next(), yaml.StreamEndEvent):
            return None, Place(1)
        built = self._node(self._next(), 0)
        self._next()  # the document's end
        while not isinstance(self._next(), yaml.StreamEndEvent):
            event = self._next()
            if getattr(event, "value", None) != "":  # a closing --- starts an empty document
                raise ParseError(_line(event), "starts a second document. Remove the --- above.")
            self._next()
        return built

    def _node(self, event: Any, depth: int) -> tuple[Any, Place]:
        if event.anchor is None:
            return self._content(event, depth)
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        values, characters, deepest = self._values, self._characters, self._deepest
        self._deepest = depth
        value, place = self._content(event, depth)
        self._anchors[event.anchor] = _Anchored(
            value,
            place,
            self._values - values,
            self._characters - characters,
            self._deepest - depth,
        )
        self._deepest = max(deepest, self._deepest)
        return value, place

    def _alias(self, event: Any, depth: int) -> tuple[Any, Place]:
        anchored = self._anchors.get(event.anchor)
        if anchored is None:
            raise ParseError(
                _line(event),
                f"uses the alias {shown(event.anchor)}, but no finished value above has that "
                f"anchor. {_QUOTE_IT}",
            )
        self._count(event, anchored.values, anchored.characters, depth + anchored.depth)
        return anchored.value, anchored.place

    def _content(self, event: Any, depth: int) -> tuple[Any, Place]:
        if isinstance(event, yaml.ScalarEvent):
            self._count(event, 1, len(event.value), depth)
            return _scalar(event), Place(_line(event))
        self._count(event, 1, 0, depth)
        _check_tag(event, "seq", "map")
        if isinstance(event, yaml.SequenceStartEvent):
            return self._sequence(event, depth + 1)
        return self._mapping(event, depth + 1)

    def _sequence(self, start: Any, depth: int) -> tuple[list[Any], Place]:
        values: list[Any] = []
        places = {}
        while not isinstance(event := self._next(), yaml.SequenceEndEvent):
            value, places[len(values)] = self._node(event, depth)
            values.append(value)
        return values, Place(_line(start), places)

    def _mapping(self, start: Any, depth: int) -> tuple[dict[str, Any], Place]:
        values: dict[str, Any] = {}
        places: dict[str, Place] = {}
        written: dict[str, int] = {}
        while not isinstance(event := self._next(), yaml.MappingEndEvent):
            line = _line(event)
            if not isinstance(event, yaml.ScalarEvent) or not event.value:
                raise ParseError(line, f"has a key that is not a name. {_QUOTE_IT}")
            key = event.value
            if key in written:
                raise ParseError(
                    line, f"{shown(key)} is written twice, first on line {written[key]}. Keep one."
                )
            written[key] = line
            self._node(event, depth)
            value, place = self._node(self._next(), depth)
            if key == "<<" and not event.style:
                _merge(value, place, values, places, line)
            else:
                values[key], places[key] = value, Place(line, place.inside)
        return values, Place(_line(start), places)

    def _count(self, event: Any, values: int, characters: int, depth: int) -> None:
        self._values += values
        self._characters += characters
        if depth > self._deepest:
            self._deepest = depth
            if depth > MAX_DEPTH:
                raise ParseError(_line(event), _TOO_DEEP)
        if self._values > MAX_VALUES or self._characters > MAX_BYTES:
            raise ParseError(
                _line(event),
                f"passes the limit of {MAX_VALUES:,} values or {MAX_BYTES:,} characters, with "
                "aliases written out. Keep large data in a file of its own.",
            )


def _merge(
    value: Any, place: Place, values: dict[str, Any], places: dict[str, Place], line: int
) -> None:
    """Add the keys that `values` lacks from a mapping, or from each of a list of them."""
    inside = place.inside or {}
    sources = zip(value, inside.values(), strict=True) if type(value) is list else [(value, place)]
    for source, source_place in sources:
        if not isinstance(source, dict):
            raise ParseError(line, f"<< merges mappings, not {shown(source)}. Write <<: *anchor.")
        for key, key_place in (source_place.inside or {}).items():
            values.setdefault(key, source[key])
            places.setdefault(key, key_place)


def _scalar(event: Any) -> Any:
    if event.tag is None:
        is_text = bool(event.style)
    else:
        _check_tag(event, "str", "int", "float", "bool", "null")
        is_text = event.tag == f"{_STANDARD_TAG}str"
    match = None if is_text else _SCALARS.fullmatch(event.value)
    return _CONVERTERS[match.lastgroup](event.value) if match else event.value


def _check_tag(event: Any, *allowed: str) -> None:
    if event.tag is not None and event.tag.removeprefix(_STANDARD_TAG) not in allowed:
        raise ParseError(
            _line(event), f"has the tag {shown(event.tag)}, which means nothing here. {_QUOTE_IT}"
        )


def _line(event: Any) -> int:
    return event.start_mark.line + 1
