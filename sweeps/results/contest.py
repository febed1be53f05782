"""Compare two models on rows that trained and chose neither."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np

from gdbase.errors import InputError
from sweeps.model.model import Model
from sweeps.table.dataset import Dataset
from sweeps.table.hashing import Hashes
from sweeps.table.rows import Rows
from sweeps.table.scores import SCORES


class UsedRows(NamedTuple):
    """Rows, known by their values in some columns, so that a later table can tell them."""

    columns: Sequence[str]
    hashes: Hashes

    @classmethod
    def of(cls, rows: Rows) -> Self:
        return cls(rows.columns, np.unique(rows.hashes(rows.columns)))


def contest(
    ours: Model, theirs: Model, rival: str, used: Sequence[UsedRows], dataset: Dataset, metric: str
) -> tuple[bool | None, str]:
    """Whether ours is strictly better on the rows that aren't `used`; None if there are none."""
    test, others = dataset.rows_of("test", None), dataset.rows_of("train", None)
    rows = replace(test, indices=np.union1d(test.indices, others.indices))
    try:
        for place, record in enumerate(used):
            rows = rows.take(~np.isin(rows.hashes(record.columns), record.hashes))
            if not len(rows):
                if place or dataset.test_rows:
                    return None, f"no held-out row is new to both it and {rival}"
                return None, (
                    "no rows were held out from training and choosing it, so it waits for the "
                    "table's next rows; `test: 0.2` under data would judge it now"
                )
        new, old = ours.evaluate(rows), theirs.evaluate(rows)
    except InputError as error:
        return False, f"{rival} can't be scored on this table: {error}"
    name = metric.partition("_")[2] or ("log_loss" if dataset.classes else "rmse")
    if new.targets != old.targets or name not in new.scores.keys() & old.scores.keys():
        return False, f"it and {rival} have no {name} on the same target to compare"
    a, b = new.scores[name], old.scores[name]
    reason = f"{name} {a:.5g} against {b:.5g} for {rival}, on {len(rows):,} rows new to both"
    return bool(a > b if SCORES[name].higher_is_better else a < b), reason
