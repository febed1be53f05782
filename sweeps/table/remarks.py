"""What `sweep plan` and `sweep run` say about how a table was read."""

from collections.abc import Iterator

import numpy as np

from gdbase.wording import counted, shown
from sweeps.table.hashing import Hashes
from sweeps.table.reading.cells import Indices, Table
from sweeps.table.reading.columns import Column
from sweeps.table.roles import Roles
from sweeps.table.splitting import Partition


def describe_columns(table: Table, roles: Roles, rows: Indices) -> list[tuple[str, str]]:
    """The name of each column of the table, and how it was read."""
    described = dict.fromkeys(table.names(), "not in `features`") | roles.unused
    if roles.group is not None:
        described[roles.group.name] = f"keeps {counted(len(roles.group.labels), 'group')} together"
    for column in roles.features:
        missing = column.is_missing()
        count = int(missing[rows].sum()) if missing.any() else 0
        described[column.name] = _feature(column) + f"; {count:,} missing" * bool(count)
    for column in roles.targets:
        kind = f"{len(column.labels)} classes ({_some(column)})" if column.labels else "number"
        described[column.name] = f"target: {kind}"
    if roles.time is not None:
        described[roles.time.name] += "; orders the rows"
    return list(described.items())


def _feature(column: Column) -> str:
    if column.kind == "category":
        return f"one-hot: {counted(len(column.labels), 'label')} ({_some(column)})"
    if column.kind == "date":
        order = {"dmy": ", day first", "mdy": ", month first"}.get(column.date_order or "", "")
        return f"date{order}: trend, weekday and month"
    return "number"


def _some(column: Column) -> str:
    labels = [shown(label)[1:-1] for label in column.labels[:4]]
    return ", ".join(labels) + ", ..." * (len(column.labels) > len(labels))


def column_notes(roles: Roles) -> Iterator[str]:
    for name, reason in roles.unused.items():
        if reason != "dropped":
            yield f"Column {shown(name)} is {reason}."
    for column in [*roles.targets, *roles.features]:
        if column.merged:
            pairs = ", ".join(
                f"{shown(rare)} as {shown(usual)}" for rare, usual in column.merged[:3]
            )
            more = f" and {len(column.merged) - 3:,} more" * (len(column.merged) > 3)
            yield (
                f"Column {shown(column.name)}: read {pairs}{more}. "
                "`match_case: true` keeps apart labels that differ in case."
            )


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
