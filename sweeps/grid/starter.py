"""The commented grid file that `sweep init` writes for a table."""

import json
import os
import re
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError

from gdbase.errors import InputError
from gdbase.wording import printable
from sweeps.grid.recipe import Line, folds_for, grid_blocks
from sweeps.table.dataset import Dataset
from sweeps.table.reading.columns import as_numbers
from sweeps.table.roles import AmbiguousTaskError, free_text, resolve
from sweeps.table.sources import Source, open_source
from sweeps.table.spec import DataSpec


def starter_of(source: Source, data: Mapping[str, Any]) -> dict[str, Any]:
    """The starter for a table that is open, as plain values. `data` has the keys that are given."""
    entries, dataset = _data_section(source, {key: Line(key, value) for key, value in data.items()})
    blocks = grid_blocks(dataset)
    return {
        "data": {line.key: line.value for line in entries},
        "grid": [{line.key: line.value for line in blocks[0] + block} for block in blocks],
        "ensemble": dataset.has_validation,
    }


def write_starter(
    table: Path,
    targets: Sequence[str],
    output: Path | None,
    task: str | None,
    settings: Mapping[str, Any] | None = None,
) -> Path:
    """Write a grid file that runs as it is, and return its path. `settings` are `data` keys."""
    output = output or Path(Path(table.name.removesuffix(".gz")).stem + ".yaml")
    if output.exists():
        raise InputError(f"{output} exists already. Name another file with -o, or delete it.")
    given = {**(settings or {}), **({"task": task} if task else {})}
    try:
        entries, dataset = _data_section(*_opened(table, targets, given))
    except InputError as error:
        hint = " Pass such a key to `sweep init` as --set data.KEY=VALUE." * ("`" in str(error))
        raise InputError(f"{error}{hint}") from None
    path = Line("path", _path_from(output.parent, table), "a relative path starts at this file")
    blend = Line("ensemble", dataset.has_validation, "the model is a blend of the runs")
    lines = [
        "# `sweep plan` checks this file and shows how each column is read. `sweep run` trains it.",
        *(f"# {line}" for note in dataset.notes for line in textwrap.wrap(printable(note), 98)),
        "data:",
        *_lines([path, *(entry for entry in entries if entry.key != "path")]),
        "  # test: 0.2      sets rows aside to check the model, and to judge --register at once",
        "  # time: COLUMN   holds out the latest rows, for a model that will predict the future",
        "  # group: COLUMN  keeps the rows of one person or thing on one side of the split",
        "",
        *_lines([blend], ""),
        "",
        "# One value is fixed; a list or a range is an axis. Every combination is a run.",
        "grid:",
        *_grid_lines(grid_blocks(dataset)),
    ]
    try:
        _create(output, "\n".join(lines) + "\n")
    except OSError as error:
        raise InputError(f"{output} can't be written: {error.strerror}.") from None
    return output


def _create(path: Path, text: str) -> None:
    """Write a new file whole, or leave none: a partial one would block the next attempt."""
    path.touch(exist_ok=False)
    try:
        path.write_text(text, encoding="utf-8")
    except BaseException:
        path.unlink()
        raise


def _path_from(folder: Path, table: Path) -> str:
    relative = os.path.relpath(table.parent.resolve() / table.name, folder.resolve())
    if table.is_absolute() and relative.startswith(".."):
        return str(table)
    return re.sub("^~", "./~", relative)


def _spec(entries: Mapping[str, Line]) -> DataSpec:
    try:
        return DataSpec(**{key: line.value for key, line in entries.items()})
    except ValidationError as error:
        [first, *_] = error.errors()
        place = ".".join(map(str, ("data", *first["loc"])))
        raise InputError(f"{place}: {first['msg'].removeprefix('Value error, ')}") from None


def _opened(
    table: Path, targets: Sequence[str], given: Mapping[str, Any]
) -> tuple[Source, dict[str, Line]]:
    """The table, and the entries that the command's arguments amount to."""
    if misplaced := given.keys() & {"path", "target"}:
        raise InputError(f"data.{min(misplaced)} comes from the arguments. Leave out its --set.")
    positions = [int(text) if re.fullmatch(r"-?\d{1,9}", text) else text for text in targets]
    values = {"path": str(table.absolute()), "target": positions, **given}
    entries = {key: Line(key, value) for key, value in values.items()}
    source = open_source(_spec(entries), Path())
    # A name wins over a position, for a column such as 2024.
    wanted = [
        t if t in source.table.columns else p for t, p in zip(targets, positions, strict=True)
    ]
    names = resolve(source.table, "target", wanted)
    target = names if source.table.header else wanted
    entries["target"] = Line("target", target if target[1:] else target[0], "what to predict")
    return source, entries


def _data_section(source: Source, entries: dict[str, Line]) -> tuple[list[Line], Dataset]:
    """Add to the given entries those that make the table load, and a split."""
    spec = _spec(entries)
    names = resolve(source.table, "target", spec.target)
    if spec.features is None and (identifiers := _identifiers(source, spec, names)):
        comment = (
            "nearly every row has its own text here, as in an ID. List a quantity under `numeric`"
        )
        entries["drop"] = Line("drop", [*spec.drop, *identifiers], comment)
    if not entries.keys() & {"validation", "folds"}:
        rows = int((~source.table.is_missing(names[0])).sum() * (1 - spec.test))
        entries["folds"] = Line("folds", folds_for(rows), "settings are ranked by cross-validation")
    try:
        dataset = Dataset(source, _spec(entries))
    except AmbiguousTaskError:
        if not _are_class_codes(source, names):
            raise
        comment = "CHECK: these few whole numbers look like codes. If an amount, write regression"
        entries["task"] = Line("task", "classification", comment)
        dataset = Dataset(source, _spec(entries))
    return list(entries.values()), dataset


def _identifiers(source: Source, spec: DataSpec, targets: list[str]) -> list[str]:
    table = source.table
    settled = resolve(
        table,
        "drop",
        [*targets, *spec.drop, *spec.categorical, *spec.numeric, spec.group, spec.time],
    )
    return [name for name in table.names() if name not in settled and free_text(table, name)]


def _are_class_codes(source: Source, targets: list[str]) -> bool:
    """Whether a single target counts up from -1, 0 or 1, and each of its values recurs."""
    column = as_numbers(source.table, targets[0])
    values, counts = np.unique(column.values[~column.is_missing()], return_counts=True)
    consecutive = abs(values[0]) <= 1 and (np.diff(values) == 1).all()
    return len(targets) == 1 and bool(consecutive and counts.min() > 1)


def _grid_lines(blocks: list[list[Line]]) -> Iterator[str]:
    first, *others = blocks
    yield "  - &first"
    yield from _lines(first, "    ")
    for block in others:
        yield f"{'  - <<: *first':<40}  # as the first, but for:"
        yield from _lines(block, "    ")


def _lines(entries: Sequence[Line], indent: str = "  ") -> Iterator[str]:
    for key, value, comment in entries:
        line = f"{indent}{key}: {_yaml(value)}"
        yield f"{line:<40}  # {comment}" if comment else line


def _yaml(value: Any) -> str:
    """A value on one line, with text quoted wherever YAML could take it for something else."""
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key}: {_yaml(each)}" for key, each in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_yaml, value)) + "]"
    if not isinstance(value, str):
        return json.dumps(value)
    word = re.fullmatch(r"(\.\./)*[A-Za-z_/][\w./-]*", value, re.ASCII)
    if word and value.lower() not in ("true", "false", "null", "yes", "no", "on", "off"):
        return value
    quoted = json.dumps(value, ensure_ascii=False)
    return "".join(c if c.isprintable() else f"\\U{ord(c):08x}" for c in quoted)
