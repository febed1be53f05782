"""What `sweep plan` and `sweep run` say about how a table was read."""

from collections.abc import Iterator

import numpy as np

from gdbase.wording import counted, shown
from sweeps.table.features import has_hours
from sweeps.table.hashing import Hashes
from sweeps.table.reading.cells import Floats, Indices, Table, Text
from sweeps.table.reading.columns import Column
from sweeps.table.reading.notation import ERRORS
from sweeps.table.roles import Roles
from sweeps.table.splitting import Partition

_ORDERS = {"dmy": ", day first", "mdy": ", month first", "ymd": ", year first"}
_LEAK_ROWS = range(20, 5_000)  # too few agree by chance, and more prove no more


def describe_columns(table: Table, roles: Roles, rows: Indices) -> list[tuple[str, str]]:
    """The name of each column of the table, and how it was read."""
    described = dict.fromkeys(table.names(), "not in `features`") | roles.unused
    if roles.group is not None:
        described[roles.group.name] = f"keeps {counted(len(roles.group.labels), 'group')} together"
    for column in roles.features:
        missing = column.is_missing()
        count = int(missing[rows].sum()) if missing.any() else 0
        described[column.name] = _feature(column, rows) + f"; {count:,} missing" * bool(count)
    for column in roles.targets:
        kind = f"{len(column.labels)} classes ({_some(column)})" if column.labels else "number"
        described[column.name] = f"target: {kind}"
    if roles.time is not None:
        described[roles.time.name] += "; orders the rows"
    return list(described.items())


def _feature(column: Column, rows: Indices) -> str:
    if column.kind == "category":
        return f"one-hot: {counted(len(column.labels), 'label')} ({_some(column)})"
    if column.kind == "date":
        order = _ORDERS.get(column.date_order or "", "")
        first, last = (
            np.datetime64(int(end(column.values)), "s").astype("datetime64[D]")
            for end in (np.nanmin, np.nanmax)
        )
        parts = ", month and hour" if has_hours(column, rows) else " and month"
        return f"date{order}, {first} to {last}: trend, weekday{parts}"
    return "number"


def _some(column: Column) -> str:
    labels = [shown(label)[1:-1] for label in column.labels[:4]]
    return ", ".join(labels) + ", ..." * (len(column.labels) > len(labels))


def column_notes(table: Table, roles: Roles) -> Iterator[str]:
    for name, reason in roles.unused.items():
        if reason != "dropped":
            yield f"Column {shown(name)} is {reason}."
    for column in [*roles.targets, *roles.features]:
        cells = table.columns[column.name]
        if isinstance(cells, Text) and (errors := set(ERRORS).intersection(cells.distinct)):
            yield f"Column {shown(column.name)}: read the error {min(errors)} as missing."
        if "NA" in column.labels and table.notation.is_missing("NA"):
            yield (
                f"Column {shown(column.name)}: read NA as a code like the others. If it means no "
                "value, list it under `missing`."
            )
        if column.merged:
            pairs = ", ".join(
                f"{shown(rare)} as {shown(usual)}" for rare, usual in column.merged[:3]
            )
            more = f" and {len(column.merged) - 3:,} more" * (len(column.merged) > 3)
            yield (
                f"Column {shown(column.name)}: read {pairs}{more}. "
                "`match_case: true` keeps apart labels that differ in case."
            )


def leak_notes(roles: Roles, rows: Indices) -> Iterator[str]:
    rows = rows[:: len(rows) // _LEAK_ROWS.stop + 1]
    for target in roles.targets:
        for column in roles.features:
            values = column.values[rows]
            known = values >= 0 if column.labels else ~np.isnan(values)
            if known.sum() >= max(_LEAK_ROWS.start, len(rows) / 2) and _restates(
                values[known], target.values[rows][known], bool(column.labels or target.labels)
            ):
                yield (
                    f"Column {shown(column.name)} restates the target {shown(target.name)}, so the "
                    "scores say nothing about new rows. `drop` it, unless it is known in advance."
                )


def _restates(values: Floats, truth: Floats, labels: bool) -> bool:
    """Whether `values` are the truth under other names, in other units or on another scale."""
    ours, theirs = (np.unique(each, return_inverse=True)[1] for each in (values, truth))
    if not ours.any() or not theirs.any():
        return False
    if labels:
        pairs = len(np.unique(ours * len(truth) + theirs))
        return bool(pairs == ours.max() + 1 == theirs.max() + 1 and 2 * pairs <= len(truth))
    same_order = (ours == theirs).all() or (ours == theirs.max() - theirs).all()
    return bool(same_order or abs(np.corrcoef(values, truth)[0, 1]) > 0.99999)


def split_notes(roles: Roles, partition: Partition, hashes: Hashes, folds: int) -> Iterator[str]:
    if count := _straddling(hashes[partition.rows], partition.parts):
        yield (
            f"Found {counted(count, 'held-out row')} with a duplicate across the split, which "
            "can flatter the scores. Remove the copies, or keep them together with `group`."
        )
    if roles.task == "classification":
        target = roles.targets[0]
        trained = np.ones(len(target.labels), bool)
        for fold in range(folds):
            codes = target.values[partition.training(fold)]
            trained &= np.bincount(codes, minlength=len(trained)) > 0
        if absent := [shown(target.labels[code]) for code in np.flatnonzero(~trained)]:
            yield (
                f"Some runs have no training row of class {', '.join(absent[:5])}, so they can't "
                "learn it. Add rows, or merge rare classes."
            )


def _straddling(hashes: Hashes, parts: Indices) -> int:
    """How many held-out rows have a copy in another part."""
    if np.diff(np.sort(hashes)).all():
        return 0
    _, first, copy_of = np.unique(hashes, return_index=True, return_inverse=True)
    divided = np.bincount(copy_of, parts != parts[first][copy_of]) > 0
    return int((divided[copy_of] & (parts != Partition.TRAINING)).sum())
