"""A YAML file's values, which remember where they were written."""

import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ruamel.yaml import Node

from gdbase.errors import InputError
from gdbase.wording import Key, dotted, shown
from gdbase.yamlfile.parser import MAX_BYTES, MAX_DEPTH, ParseError, line_of, parse

if TYPE_CHECKING:
    from pydantic import BaseModel


@dataclass(frozen=True)
class Document:
    """`data` holds plain dicts, lists and scalars. Aliases share them, so don't change them."""

    path: Path
    text: str = field(repr=False)
    data: dict[str, Any] = field(repr=False)
    tree: Node | None = field(default=None, repr=False)
    overrides: tuple[tuple[Key, str], ...] = ()  # each key that --set wrote, and that flag's name

    def error(self, key: Key, message: str) -> InputError:
        """Return an error such as "grid.yaml:7: grid.alpha: message".

        A key that isn't in the file gets the line of its nearest ancestor that is.
        """
        name = dotted(key)
        for written, flag in reversed(self.overrides):
            if key[: len(written)] == written:
                return InputError(f"--set {flag}: {'' if name == flag else f'{name}: '}{message}")
        place = f"{self.path}:{line_of(self.tree, key)}: " if self.tree else ""
        return InputError(f"{place}{f'{name}: ' if key else ''}{message}")

    @contextmanager
    def locating(self) -> Iterator[None]:
        """Add the file and line to any InputError that carries a key."""
        try:
            yield
        except InputError as error:
            if error.key is None:
                raise
            raise self.error(error.key, str(error)) from None

    def validate[Model: BaseModel](self, model: type[Model]) -> Model:
        """Return the data as a `model`, or raise InputError for the first thing wrong with it."""
        from pydantic import ValidationError

        from gdbase.yamlfile.validation import explain

        with self.locating():
            try:
                return model.model_validate(self.data)
            except ValidationError as error:
                raise self.error(*explain(error, model, self.data)) from None

    def overridden(self, assignments: Iterable[str]) -> Document:
        """Return a copy with each "grid.alpha=0.1" applied. The values are YAML.

        In a list of mappings, a step that is not an index applies to each mapping.
        """
        data, overrides = self.data, list(self.overrides)
        for assignment in assignments:
            name, equals, text = assignment.partition("=")
            steps = tuple(name.strip().split("."))
            if not equals or not all(steps) or len(steps) > MAX_DEPTH:
                raise InputError(
                    f"--set {shown(assignment)} is not KEY=VALUE. "
                    "Write it like --set grid.alpha=0.1."
                )
            flag = dotted(steps)
            written: list[Key] = []
            try:
                data = _assigned(data, (), steps, parse(text)[0], written)
            except (ParseError, ValueError) as error:
                raise InputError(f"--set {flag}: {error}") from None
            overrides += [(key, flag) for key in written]
        return replace(self, data=data, overrides=tuple(overrides))


def read(path: str | Path) -> Document:
    """Read a YAML file whose top level is a mapping, or raise InputError."""
    path = Path(path)
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: can't be read: {error.strerror}. Check the path.") from None
    if len(raw) > MAX_BYTES:
        raise InputError(
            f"{path}: is over {MAX_BYTES:,} bytes, the limit for a YAML file. "
            "Keep large data in a file of its own."
        )
    try:
        text = raw.decode(json.detect_encoding(raw))  # YAML allows the same encodings as JSON
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: is not UTF-8 text. Save the file as UTF-8.") from None
    return from_text(path, text)


def from_text(path: Path, text: str) -> Document:
    """`path` names the text in messages, and is where its relative paths start."""
    try:
        data, tree = parse(text)
    except ParseError as error:
        raise InputError(f"{path}:{error.line}: {error}") from None
    if not isinstance(data, dict):
        line = line_of(tree, ()) if tree else 1
        found = "text" if isinstance(data, str) else shown(data)
        raise InputError(
            f'{path}:{line}: is {found}, but must be lines of "key: value". '
            "Check that this is the right file."
        )
    return Document(path, text, data, tree)


def _assigned(node: Any, key: Key, steps: tuple[str, ...], value: Any, written: list[Key]) -> Any:
    """Copy `node`, which is at `key`, with `value` at `steps`. Adds what is new to `written`."""
    if not steps or node is None:
        written.append(key)
        for step in reversed(steps):
            value = {step: value}
        return value
    step, rest = steps[0], steps[1:]
    if isinstance(node, dict):
        return {**node, step: _assigned(node.get(step), (*key, step), rest, value, written)}
    if isinstance(node, list) and step.isdecimal():
        index = int(step)
        if index >= len(node):
            raise ValueError(f"{dotted(key)} has {len(node)} items. Count them from 0.")
        changed = _assigned(node[index], (*key, index), rest, value, written)
        return [*node[:index], changed, *node[index + 1 :]]
    if isinstance(node, list) and node and all(isinstance(item, dict) for item in node):
        return [_assigned(item, (*key, i), steps, value, written) for i, item in enumerate(node)]
    raise ValueError(f"{dotted(key)} is {shown(node)}, which has no keys. Set it as a whole.")
