"""The commented grid file that `sweep init` writes for a table."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import ValidationError

from gdbase.errors import InputError
from sweeps.table.dataset import Dataset
from sweeps.table.reading.columns import as_numbers
from sweeps.table.roles import AmbiguousTaskError, free_text, resolve
from sweeps.table.sources import Source, open_source
from sweeps.table.spec import DataSpec

_MIN_ROWS_FOR_TEST = 30
_MAX_ROWS_FOR_FOLDS = 5_000
_FOLDS = 5
_SMALL_WORK = 50_000  # training rows times inputs and outputs
_HUGE_WORK = 2_000_000


class Line(NamedTuple):
    key: str
    value: Any
    comment: str = ""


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
        entries, dataset = _data_section(table, targets, given)
    except InputError as error:
        hint = " Pass such a key to `sweep init` as --set data.KEY=VALUE." * ("`" in str(error))
        raise InputError(f"{error}{hint}") from None
    path = Line("path", _path_from(output.parent, table), "a relative path starts at this file")
    lines = [
        "# `sweep plan` checks this file and shows how each column is read. `sweep run` trains it.",
        "data:",
        *_lines([path, *entries]),
        "  # time: COLUMN   holds out the latest rows, for a model that will predict the future",
        "  # group: COLUMN  keeps the rows of one person or thing on one side of the split",
        "",
        "# One value is fixed; a list or a range is an axis. Every combination is a run.",
        "grid:",
        *_grid_lines(_grid_blocks(dataset)),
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


def _data_section(
    table: Path, targets: Sequence[str], given: Mapping[str, Any]
) -> tuple[list[Line], Dataset]:
    """The entries that make the table load, with what the user gave in place of our choices."""
    entries = {key: Line(key, value) for key, value in given.items()}

    def spec() -> DataSpec:
        try:
            return DataSpec(
                path=str(table.absolute()), **{e.key: e.value for e in entries.values()}
            )
        except ValidationError as error:
            [first, *_] = error.errors()
            place = ".".join(map(str, ("data", *first["loc"])))
            raise InputError(f"{place}: {first['msg'].removeprefix('Value error, ')}") from None

    if misplaced := given.keys() & {"path", "target"}:
        raise InputError(f"data.{min(misplaced)} comes from the arguments. Leave out its --set.")
    positions = [int(text) if re.fullmatch(r"-?\d{1,9}", text) else text for text in targets]
    entries = {"target": Line("target", positions), **entries}
    source = open_source(spec(), Path())
    # A name wins over a position, for a column such as 2024.
    wanted = [
        t if t in source.table.columns else p for t, p in zip(targets, positions, strict=True)
    ]
    names = resolve(source.table, "target", wanted)
    target = names if source.table.header else wanted
    entries["target"] = Line("target", target if target[1:] else target[0], "what to predict")

    if spec().features is None and (identifiers := _identifiers(source, spec(), names)):
        comment = "nearly every row has its own text here, as in an ID or free text"
        entries["drop"] = Line("drop", [*spec().drop, *identifiers], comment)
    if not given.keys() & {"validation", "folds", "test"}:
        labelled = int((~source.table.is_missing(names[0])).sum())
        entries |= {entry.key: entry for entry in _split(labelled)}
    try:
        dataset = Dataset(source, spec())
    except AmbiguousTaskError:
        if not _are_class_codes(source, names):
            raise
        comment = "CHECK: these few whole numbers look like codes. If an amount, write regression"
        entries["task"] = Line("task", "classification", comment)
        dataset = Dataset(source, spec())
    return list(entries.values()), dataset


def _identifiers(source: Source, spec: DataSpec, targets: list[str]) -> list[str]:
    table = source.table
    settled = resolve(
        table, "drop", [*targets, *spec.drop, *spec.categorical, spec.group, spec.time]
    )
    return [name for name in table.names() if name not in settled and free_text(table, name)]


def _are_class_codes(source: Source, targets: list[str]) -> bool:
    """Whether a single target counts up from -1, 0 or 1, and each of its values recurs."""
    column = as_numbers(source.table, targets[0])
    values, counts = np.unique(column.values[~column.is_missing()], return_counts=True)
    consecutive = abs(values[0]) <= 1 and (np.diff(values) == 1).all()
    return len(targets) == 1 and bool(consecutive and counts.min() > 1)


def _split(rows: int) -> list[Line]:
    test = Line("test", 0.2, "this share is scored once, for the winner only")
    folds = Line("folds", min(_FOLDS, max(rows, 2)), "settings are ranked by cross-validation")
    if rows < _MIN_ROWS_FOR_TEST:
        return [folds]
    if rows <= _MAX_ROWS_FOR_FOLDS:
        return [folds, test]
    return [Line("validation", 0.2, "this share of the rows ranks the settings"), test]


def _grid_blocks(dataset: Dataset) -> list[list[Line]]:
    """The mappings of the `grid` section, with fewer runs and epochs as the table grows.

    A setting whose loss jumps about wins on its luckiest epoch and then refits badly. So alpha
    decays, and Adam's stays small: only plain descent goes up to 1.
    """
    rows, _, inputs, outputs = dataset.shape(0, "linear")
    work = rows * (inputs + outputs)
    huge = work > _HUGE_WORK
    epochs = min(max(3_000_000 // rows, 10), 150)
    penalties = [0.001, 0.003, 0.01] if rows < 1_000 else 0.00001 if huge else [0.0001, 0.001]
    seeds = 2 if huge else 8 if work < _SMALL_WORK else 4
    common = [
        Line("weight_decay", penalties, "the L2 penalty"),
        Line("seed", {"from": 0, "to": seeds - 1}, "settings are ranked by their mean over seeds"),
        Line("epochs", epochs, "at most"),
        Line("patience", epochs // 3, "stop after this many epochs with no better val_loss"),
        Line("decay", round(0.1 ** (1 / epochs), 3), "alpha ends at a tenth of its start"),
        Line("batch_size", 32 if rows < 20_000 else 128),
    ]

    def block(optimizer: str, alphas: list[float], activation: str, hidden: Any) -> list[Line]:
        return [
            Line("optimizer", optimizer),
            Line("alpha", alphas, "the learning rate"),
            Line("hidden", hidden, "the widths of each network's hidden layers"),
            Line("activation", activation),
            *common,
        ]

    plain = [0.03, 0.1, 0.3, 1]
    if dataset.classes:
        return [block("sgd", plain, "relu", [[16], [64]] if huge else [[], [16], [64]])]
    if huge:
        return [block("adam", [0.0003, 0.001, 0.003, 0.01], "relu", [[16], [64]])]
    return [
        block("adam", [0.001, 0.003, 0.01, 0.03], "relu", [[], [16], [64], [32, 32]]),
        block("sgd", plain, "sigmoid", [[16]]),
    ]


def _grid_lines(blocks: list[list[Line]]) -> Iterator[str]:
    if len(blocks) == 1:
        yield from _lines(blocks[0])
        return
    for first, *rest in blocks:
        yield from _lines([first], "  - ")
        yield from _lines(rest, "    ")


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
