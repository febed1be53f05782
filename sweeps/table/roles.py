"""What each column of a table is for: target, input, group, time or nothing."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gdbase.errors import InputError
from gdbase.wording import shown
from sweeps.table.reading.cells import Table, Text, position_name
from sweeps.table.reading.columns import (
    Column,
    Kind,
    as_dates,
    as_labels,
    as_numbers,
    holds_codes,
    kind_of,
    parse,
)
from sweeps.table.reading.limits import MAX_CATEGORIES, MAX_CLASSES
from sweeps.table.reading.notation import TRUTHS, label_key, number_label, resembles_number
from sweeps.table.sources import Source
from sweeps.table.spec import DataSpec, Task

_AMBIGUOUS_VALUES = 20  # up to this many whole numbers may be codes for classes
_MIN_IDENTIFIERS = 10  # fewer distinct values are never taken for identifiers
_MIN_SUMMED = 10  # a last value may equal the sum of fewer by chance
_IDENTIFIER = re.compile(r"(?i:(.*[\W_])?id|id[\W_].*|index|row_?(num\w*)?|unnamed.*)|.*[a-z]I[dD]")
_CODE = re.compile(r"[A-Z]{2,5}")
_TOTALS = {"total", "totals", "total:", "grand total", "subtotal", "sum"}
_MEANS = {"average", "mean"}  # which are also labels, as of a rating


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
    table, exported = source.table, not (spec.dataset or spec.inputs)
    if not len(table):
        raise InputError(f"{table.source} has column names but no rows. Check the export.")
    target_names = resolve(table, "target", spec.target or source.targets)
    categorical = resolve(table, "categorical", spec.categorical)
    numeric = resolve(table, "numeric", spec.numeric)
    dropped = resolve(table, "drop", spec.drop)
    _refuse_totals(table, categorical)
    groups, times = resolve(table, "group", [spec.group]), resolve(table, "time", [spec.time])
    listed = None if spec.features is None else resolve(table, "features", spec.features)
    for key, names in [("features", listed or []), ("drop", dropped)]:
        if both := set(names) & set(target_names):
            raise InputError(
                f"{shown(min(both))} is the target. Take it out of `{key}`.", key=("data", key)
            )

    task = spec.task or (source.task if tuple(target_names) == source.targets else None)
    codes = (name not in numeric and holds_codes(table, name) for name in target_names)
    if task is None and (set(target_names) & set(categorical) or any(codes)):
        task = "classification"
    with about("target"):
        task, targets = _targets(table, target_names, task, spec)
    if task == "regression" and exported:
        _refuse_bare_sum(table, targets[0])

    unused = dict.fromkeys(dropped, "dropped")
    taken = {*target_names, *dropped, *(groups if listed is None else [])}
    candidates = [
        name for name in (table.names() if listed is None else listed) if name not in taken
    ]
    features = []
    for name in candidates:
        chosen = listed is not None or len(candidates) == 1 or name in times or not exported
        kind: Kind | None = "category" if name in categorical else None
        if not kind and (name in numeric or (name in times and holds_codes(table, name))):
            kind = "number"
        if not chosen and not kind and is_row_number(table, name):
            unused[name] = "left out: it numbers the rows (list it under `features` to use it)"
            continue
        column = _feature(table, name, kind, spec.match_case)
        if column.is_missing().all():
            unused[name] = "left out: it has no values"
        elif not chosen and _is_constant(column.values):
            unused[name] = "left out: it never varies (list it under `features` to use it)"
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
        time = _time(table, times[0], features).in_utc() if times else None
    return Roles(task, targets, features, group, time, unused)


def _refuse_totals(table: Table, categorical: list[str]) -> None:
    for name, cells in table.columns.items():
        if isinstance(cells, Text) and name not in categorical:
            last = cells.distinct[cells.codes[-1]]
            key = label_key(last)
            if (key in _TOTALS or key in _MEANS) and cells.counts()[cells.codes[-1]] == 1:
                if key in _MEANS and not _ends_in_means(table):
                    continue
                raise InputError(
                    f"{table.place(name, len(table) - 1)}: {shown(last)} marks a row of totals, "
                    "which is not an observation. Delete that row, or if it is one, list the "
                    "column under `categorical`."
                )


def _ends_in_means(table: Table) -> bool:
    """Whether most numbers of the last row are near the mean of those above them."""
    near = []
    for name in table.columns:
        with suppress(InputError):
            values = as_numbers(table, name).values
            above = values[:-1][~np.isnan(values[:-1])]
            if len(above) and not np.isnan(values[-1]) and above.std():
                near.append(abs(values[-1] - above.mean()) < 0.05 * above.std())
    return 2 * sum(near) > len(near)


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
    table: Table, names: list[str], task: Task | None, spec: DataSpec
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
    column = _classes(table, names[0], spec)
    count = len(column.labels)
    if count < 2 or count > MAX_CLASSES or _nearly_unique(count, int((~column.is_missing()).sum())):
        raise InputError(
            f"{table.source}: the target {shown(column.name)} has {count:,} distinct values, such "
            f"as {shown(column.labels[0])}. Classes need from 2 to {MAX_CLASSES:,}, which recur. "
            "Choose another `target`, or for a quantity set `task: regression`."
        )
    return "classification", [column]


def _classes(table: Table, name: str, spec: DataSpec) -> Column:
    """Among codes such as EU and AS, NA is one more, unless `missing` was given."""
    if "missing" not in spec.model_fields_set:
        column = as_labels(table, name, spec.match_case, known=["NA"])
        if "NA" not in column.labels:
            return column
        if len(column.labels) > 1 and all(
            _CODE.fullmatch(label) and label.lower() not in TRUTHS for label in column.labels
        ):
            if sum(len(label) == 2 for label in column.labels) > 1:
                return column
            raise InputError(
                f"{table.source}: in the target {shown(name)}, NA could be a class like the other "
                "codes, or no value. Set `missing: []` for a class, or else `missing: [NA]`."
            )
    return as_labels(table, name, spec.match_case)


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
    if kind == "number" and not holds_codes(
        table, name
    ):  # such as ticket numbers, of which some have letters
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


def is_row_number(table: Table, name: str) -> bool:
    """Whether a column is whole numbers that are a saved index, or distinct and named as an ID."""
    unnamed = name in (position_name(0), "Unnamed: 0")
    if not (unnamed or _IDENTIFIER.fullmatch(name)) or kind_of(table, name) != "number":
        return False
    try:
        column = as_numbers(table, name)
    except InputError:
        return False
    values = column.values[~column.is_missing()]
    if len(values) < _MIN_IDENTIFIERS or (values % 1).any():
        return False
    if unnamed:  # the index of joined frames repeats
        return table.header or bool((np.diff(values) == 1).all())
    cells = table.columns[name]  # long IDs are distinct as text, if not as floats
    ids = cells.codes[~column.is_missing()] if isinstance(cells, Text) else values
    return len(np.unique(ids)) == len(values)


def _is_constant(values: NDArray[Any]) -> bool:
    """A column of one value and gaps is not: its gaps may tell something."""
    return bool((values[:100] == values[0]).all() and (values == values[0]).all())


def _feature(table: Table, name: str, kind: Kind | None, match_case: bool | None) -> Column:
    """`kind` is what the user stated."""
    if kind is None:
        codes = holds_codes(table, name)
        if reason := free_text(table, name):
            raise InputError(
                f"{table.source}: column {shown(name)} has {reason}. Add it to `drop`, or to "
                "`categorical` to give each text an input of its own"
                + (", or to `numeric` if it is a quantity." if codes else ".")
            )
        kind = "category" if codes else kind_of(table, name)
    return parse(table, name, kind, match_case)


def _time(table: Table, name: str, features: list[Column]) -> Column:
    for column in features:
        if column.name == name and column.kind != "category":
            return column
    return as_numbers(table, name) if kind_of(table, name) == "number" else as_dates(table, name)
