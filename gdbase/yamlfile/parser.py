"""YAML 1.2 text to plain values, by ruamel.yaml, within fixed limits.

Keys, dates and `2027_01` stay text, because they name columns, files and jobs.
"""

import re
import warnings
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, SafeConstructor, ScalarNode
from ruamel.yaml.composer import MaxDepthExceededError
from ruamel.yaml.error import MarkedYAMLError
from ruamel.yaml.reader import ReaderError

from gdbase.wording import Key, shown

MAX_BYTES = 8_000_000
MAX_VALUES = 500_000  # this and MAX_BYTES count an alias as all that it stands for
MAX_DEPTH = 32

_STANDARD = "tag:yaml.org,2002:"
_TAGS = {_STANDARD + name for name in ("map", "seq", "str", "int", "float", "bool", "null")}
_TEXT = re.compile(
    r"(?![-+]?\d{1,3}(_\d{3})+$).*_.*|\d{4}-\d\d?-.*|[-+]?(0b.*|\d{101,})|=|<<", re.S
)
_MISSED = re.compile(r"[-+]?\.\d+[eE]\d+")  # a number that ruamel.yaml takes for text
# YAML 1.2 allows a tab after a colon or dash, and before a comment or a line's end.
_HARMLESS_TABS = re.compile(r"(?<![ \t])[ \t]++(?=#|\r?$)|^ *+(-|[\w.]+:)[ \t]+", re.MULTILINE)
_TOO_DEEP = f"is nested over {MAX_DEPTH} levels deep, the limit. Flatten it."
_TOO_MANY = (
    f"passes the limit of {MAX_VALUES:,} values or {MAX_BYTES:,} characters, with aliases written "
    "out. Keep large data in a file of its own."
)
_QUOTE_IT = 'Put text that starts with one of * & ! ? % @ ` or holds ": " in quotes.'


class ParseError(Exception):
    """The text is not YAML that we accept. `line` counts from 1."""

    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


def parse(text: str) -> tuple[Any, Node | None]:
    """Return the one document in `text` (None if it is empty), and its tree for `line_of`."""
    if text.count(",") + text.count("- ") >= MAX_VALUES:  # far quicker than parsing them
        raise ParseError(1, _TOO_MANY)
    if "%TAG !" in text:
        raise ParseError(1, "has %TAG directives, which mean nothing here. Remove them.")
    if "\t" in text:
        text = _HARMLESS_TABS.sub(lambda match: match[0].replace("\t", " "), text)
    yaml = YAML(typ="safe", pure=True)
    yaml.max_depth = MAX_DEPTH + 1
    try:
        with warnings.catch_warnings(action="ignore"):  # of an anchor that is defined again
            root, *others = [*yaml.compose_all(text)] or [None]
        if extra := [node for node in others if node.value != ""]:  # a closing --- is harmless
            raise ParseError(_line(extra[0]), "starts a second document. Remove the --- above.")
        if root is None:
            return None, None
        _check(root, 0, {})
        return SafeConstructor(loader=yaml).construct_document(root), root
    except ReaderError as error:
        line = text.count("\n", 0, error.position) + 1
        raise ParseError(line, "holds a control character. Remove it.") from None
    except MarkedYAMLError as error:
        raise _explained(error, text.splitlines()) from None
    except AssertionError, KeyError, ValueError:  # such as `!!int x` or `%YAML 1.9`
        raise ParseError(1, f"has a tag or directive that doesn't fit. {_QUOTE_IT}") from None


def line_of(node: Node, key: Key) -> int:
    """The line of a key or, if it isn't in the file, of its nearest ancestor that is."""
    line = _line(node)
    for part in key:
        inside = {name: pair for name, *pair in _children(node)}
        if part not in inside:
            break
        start, node = inside[part]
        line = _line(start)
    return line


def _children(node: Node) -> Iterator[tuple[str | int, Node, Node]]:
    """Each value's key or index, the node at which it starts, and the value."""
    if isinstance(node, MappingNode):
        yield from ((key.value, key, value) for key, value in node.value)
    elif not isinstance(node, ScalarNode):
        yield from ((index, value, value) for index, value in enumerate(node.value))


def _check(node: Node, depth: int, known: dict[int, Any]) -> tuple[int, int, int]:
    """Refuse what is ambiguous or too large. Return a node's values, characters and height."""
    if isinstance(node, ScalarNode) and not node.style and _TEXT.fullmatch(node.value):
        node.tag = _STANDARD + "str"
    elif isinstance(node, ScalarNode) and not node.style and _MISSED.fullmatch(node.value):
        node.tag = _STANDARD + "float"
    if node.tag not in _TAGS:
        message = f"has the tag {shown(node.tag)}, which means nothing here. {_QUOTE_IT}"
        raise ParseError(_line(node), message)
    if isinstance(node, ScalarNode):
        _join_surrogates(node)
        return 1, len(node.value), 0
    if id(node) not in known:
        known[id(node)] = None
        if isinstance(node, MappingNode):
            _check_keys(node)
        sizes = [_check(value, depth + 1, known) for _, _, value in _children(node)]
        values, characters, heights = zip((1, 0, -1), *sizes, strict=True)
        known[id(node)] = sum(values), sum(characters), max(heights) + 1
    if (size := known[id(node)]) is None:
        raise ParseError(_line(node), f"uses the alias {shown(node.anchor)} inside its own value.")
    if size[0] > MAX_VALUES or size[1] > MAX_BYTES or depth + size[2] > MAX_DEPTH:
        raise ParseError(_line(node), _TOO_DEEP if depth + size[2] > MAX_DEPTH else _TOO_MANY)
    return size


def _check_keys(mapping: MappingNode) -> None:
    written: dict[str, Node] = {}
    for key, _ in mapping.value:
        if not isinstance(key, ScalarNode) or not key.value:
            raise ParseError(_line(key), f"has a key that is not a name. {_QUOTE_IT}")
        _join_surrogates(key)
        if (first := written.setdefault(key.value, key)) is not key:
            message = f"is written twice, first on line {_line(first)}. Keep one."
            raise ParseError(_line(key), f"{shown(key.value)} {message}")
        if key.tag != _STANDARD + "merge":
            key.tag = _STANDARD + "str"


def _join_surrogates(node: ScalarNode) -> None:
    """JSON escapes a character such as an emoji in two halves, which ruamel.yaml leaves apart."""
    try:
        node.value = node.value.encode("utf-16", "surrogatepass").decode("utf-16")
    except UnicodeDecodeError:
        raise ParseError(_line(node), "has a \\u escape of half a character. Type it.") from None


def _explained(error: MarkedYAMLError, lines: list[str]) -> ParseError:
    """Reword the parser's complaint. The line itself may hold a secret, so it is not quoted."""
    mark, problem = error.problem_mark, str(error.problem)
    if error.context_mark and (not mark or mark.line >= len(lines) or "key" in str(error.context)):
        mark = error.context_mark  # where the unfinished thing began
    number = min(mark.line + 1, len(lines)) if mark else 1
    if isinstance(error, MaxDepthExceededError):
        return ParseError(number, _TOO_DEEP)
    if "for merging" in problem:
        return ParseError(number, "<< merges mappings only. Write <<: *anchor.")
    if re.match(r" *\t", "".join(lines[number - 1 : number])):
        return ParseError(number, "is indented with a tab, which YAML doesn't allow. Use spaces.")
    for suspect, line in enumerate(lines[:number], start=1):
        if re.match(r" *(?:[\w.]+:|-)?\xa0", line):  # as pasted from a web page
            return ParseError(suspect, "has a no-break space where YAML needs a space. Retype it.")
    remedy = f"Check the indentation, brackets and the space after each colon. {_QUOTE_IT}"
    if "escape" in problem:
        remedy = "Put text with backslashes in single quotes."
    return ParseError(number, f"is not valid YAML: {problem}. {remedy}")


def _line(node: Node) -> int:
    return node.start_mark.line + 1
