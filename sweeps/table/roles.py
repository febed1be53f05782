"""What each column of a table is for: target, input, group, time or nothing."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from gdbase.errors import InputError
from gdbase.wording import shown
from sweeps.table.reading.cells import Table, Text, position_name
from sweeps.table.reading.columns import Column, as_dates, as_labels, as_numbers, kind_of, parse
from sweeps.table.reading.limits import MAX_CATEGORIES, MAX_CLASSES
from sweeps.table.reading.notation import label_key, number_label, resembles_number
from sweeps.table.sources import Source
from sweeps.table.spec import DataSpec, Task

_AMBIGUOUS_VALUES = 20  # up to this many whole numbers may be codes for classes
_MIN_IDENTIFIERS = 10  # fewer distinct values are never taken for identifiers
_MIN_SUMMED = 10  # a last value may equal the sum of fewer by chance
_IDENTIFIER = re.compile(r"(?i:(.*[\W_])?id|id[\W_].*|index|row_?(num\w*)?|unnamed.*)|.*[a-z]I[dD]")
_TOTALS = {"total", "totals", "total:", "grand total", "subtotal", "sum", "average", "mean"}


class AmbiguousTaskError(InputError):
    """The target is a few whole numbers, which may be classes or a quantity."""


@dataclass(frozen=True)
class Roles:
    task: Task
    targets: list[Column]
    features: list[Column]
    group: Column | None
    time: Column | None
    unused: dict[str, str]  # why, by column name


@contextmanager
def about(key: str) -> Iterator[None]:
    """Attribute errors that name no key of the grid file to `data.<key>`."""
    try:
        yield
    except InputError as error:
        error.key = error.key or ("data", key)
        raise


def resolve(table: Table, key: str, references: Sequence[str | int | None]) -> list[str]:
    """The names of the columns that `data.<key>` gives by name or position."""
    names = table.names()
    found = []
    for reference in references:
        if isinstance(reference, int) and -len(names) <= reference < len(names):
            found.append(names[reference])
        elif reference is not None:
            name = table.find(str(reference))
            if name is None:
                message = table.lacks(str(reference))
                if isinstance(reference, int):
                    message += f" Positions go from 0 to {len(names) - 1}."
                raise InputError(message, key=("data", key))
            found.append(name)
    return list(dict.fromkeys(found))


def assign_roles(source: Source, spec: DataSpec) -> Roles:
    table = source.table
    if not len(table):
        raise InputError(f"{table.source} has column names but no rows. Check the export.")
    _refuse_totals(table)
    target_names = resolve(table, "target", spec.target or source.targets)
    categorical = resolve(table, "categorical", spec.categorical)
    dropped = resolve(table, "drop", spec.drop)
    groups, times = resolve(table, "group", [spec.group]), resolve(table, "time", [spec.time])
    listed = None if spec.features is None else resolve(table, "features", spec.features)
    for key, names in [("features", listed or []), ("drop", dropped)]:
        if both := set(names) & set(target_names):
            raise InputError(
                f"{shown(min(both))} is the target. Take it out of `{key}`.", key=("data", key)
            )

    task = spec.task or (source.task if tuple(target_names) == source.targets else None)
    if task is None and set(target_names) & set(categorical):
        task = "classification"
    with about("target"):
        task, targets = _targets(table, target_names, task, spec.match_case)
    if task == "regression" and spec.path:
        _refuse_bare_sum(table, targets[0])

    unused = dict.fromkeys(dropped, "dropped")
    taken = {*target_names, *dropped, *(groups if listed is None else [])}
    candidates = [
        name for name in (table.names() if listed is None else listed) if name not in taken
    ]
    features = []
    for name in candidates:
        column = _feature(table, name, name in categorical, spec.match_case)
        chosen = listed is not None or len(candidates) == 1 or name in times
        if column.is_missing().all():
            unused[name] = "left out: it has no values"
        elif not chosen and spec.path and is_row_number(table, column):
            unused[name] = "left out: it numbers the rows (list it under `features` to use it)"
        else:
            features.append(column)
    if not features:
        raise InputError(
            f"{table.source} has no column left to predict from. Check `features` and `drop`, "
            "or `delimiter` if it was read as one column."
        )
    with about("group"):
        group = as_labels(table, groups[0], bool(spec.match_case)) if groups else None
    with about("time"):
        time = _time(table, times[0], features) if times else None
    return Roles(task, targets, features, group, time, unused)


def _refuse_totals(table: Table) -> None:
    for name, cells in table.columns.items():
        if isinstance(cells, Text):
            last = cells.distinct[cells.codes[-1]]
            if label_key(last) in _TOTALS and cells.counts()[cells.codes[-1]] == 1:
                raise InputError(
                    f"{table.place(name, len(table) - 1)}: {shown(last)} marks a row of totals, "
                    "which is not an observation. Delete that row."
                )


def _refuse_bare_sum(table: Table, target: Column) -> None:
    above, last = target.values[:-1], target.values[-1]
    if (
        np.count_nonzero(above > 0) >= _MIN_SUMMED
        and last > 0
        and np.isclose(np.nansum(above), last, 1e-6, 0)
    ):
        raise InputError(
            f"{table.place(target.name, len(above))}: is the sum of the cells above, so this is a "
            "row of totals and not an observation. Delete that row."
        )


def _targets(
    table: Table, names: list[str], task: Task | None, match_case: bool | None
) -> tuple[Task, list[Column]]:
    for name in names:
        if table.is_missing(name).all():
            raise InputError(f"{table.source}: the target {shown(name)} has no values.")
    if task == "regression":
        return task, [as_numbers(table, name) for name in names]
    if task is None and all(kind_of(table, name) != "category" for name in names):
        columns = [as_numbers(table, name) for name in names]
        if not any(_holds_two_values(table, column) for column in columns):
            return "regression", columns
    if len(names) > 1:
        raise InputError(
            "Classes need a single target. Run one sweep for each of "
            f"{', '.join(map(shown, names))}, or if all are numbers, set `task: regression`."
        )
    column = as_labels(table, names[0], match_case)
    count = len(column.labels)
    if count < 2 or count > MAX_CLASSES or _nearly_unique(count, int((~column.is_missing()).sum())):
        raise InputError(
            f"{table.source}: the target {shown(column.name)} has {count:,} distinct values, such "
            f"as {shown(column.labels[0])}. Classes need from 2 to {MAX_CLASSES:,}, which recur. "
            "Choose another `target`, or for a quantity set `task: regression`."
        )
    return "classification", [column]


def _holds_two_values(table: Table, target: Column) -> bool:
    """Whether a numeric target is two classes (or one). Asks if it could be a few more."""
    if len(np.unique(target.values[:1000])) > _AMBIGUOUS_VALUES + 1:
        return False
    values = np.unique(target.values[~target.is_missing()])
    if 2 < len(values) <= _AMBIGUOUS_VALUES and (values % 1 == 0).all():
        raise AmbiguousTaskError(
            f"{table.source}: the target {shown(target.name)} holds {len(values)} whole numbers, "
            f"from {number_label(values[0])} to {number_label(values[-1])}, which could be classes "
            "or a quantity. Set `task: classification` or `task: regression`."
        )
    return len(values) <= 2


def _nearly_unique(distinct: int, rows: int) -> bool:
    return distinct >= _MIN_IDENTIFIERS and 2 * distinct > rows


def free_text(table: Table, name: str) -> str | None:
    """Why a column of text has too many values to one-hot encode, if it has."""
    cells = table.columns[name]
    if not isinstance(cells, Text) or (kind := kind_of(table, name)) == "date":
        return None
    if kind == "number":  # such as ticket numbers, of which some have letters
        sample = cells.distinct[:1000]
        wordy = sum(not resembles_number(text, units=True) for text in sample)
        if wordy < max(_MIN_IDENTIFIERS, len(sample) / 10):
            return None
    distinct = int(np.count_nonzero(cells.counts()))
    if distinct <= 10 * MAX_CATEGORIES:  # beyond that, merging spellings is slow and won't help
        column = as_labels(table, name, match_case=False)
        distinct, rows = len(column.labels), int((~column.is_missing()).sum())
        if distinct <= MAX_CATEGORIES and not _nearly_unique(distinct, rows):
            return None
    return f"{distinct:,} different texts in {len(table):,} rows, like an ID or free text"


def is_row_number(table: Table, column: Column) -> bool:
    """Whether a column is distinct whole numbers that are named as an ID, or count up."""
    if column.kind != "number":
        return False
    unnamed = column.name == position_name(0)
    if not unnamed and not _IDENTIFIER.fullmatch(column.name):
        return False
    values = column.values[~column.is_missing()]
    if len(values) < _MIN_IDENTIFIERS or (values % 1).any():
        return False
    if unnamed and not table.header:
        return bool((np.diff(values) == 1).all())
    return len(np.unique(values)) == len(values)


def _feature(table: Table, name: str, categorical: bool, match_case: bool | None) -> Column:
    kind = "category" if categorical else kind_of(table, name)
    if not categorical and (reason := free_text(table, name)):
        raise InputError(
            f"{table.source}: column {shown(name)} has {reason}. Add it to `drop`, or to "
            "`categorical` to give each text an input of its own."
        )
    return parse(table, name, kind, match_case)


def _time(table: Table, name: str, features: list[Column]) -> Column:
    for column in features:
        if column.name == name and column.kind != "category":
            return column
    return as_numbers(table, name) if kind_of(table, name) == "number" else as_dates(table, name)
