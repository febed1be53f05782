"""Some rows of a table, unprocessed, on which any model of the same targets can be scored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sweeps.table.encoding import needed
from sweeps.table.hashing import Hashes, mix, row_hashes
from sweeps.table.reading.cells import Indices, Table
from sweeps.table.reading.columns import kind_of, parse
from sweeps.table.roles import Roles


@dataclass(frozen=True)
class Rows:
    table: Table
    indices: Indices
    roles: Roles

    def __len__(self) -> int:
        return len(self.indices)

    @property
    def columns(self) -> tuple[str, ...]:
        """The names of the features and targets."""
        return tuple(column.name for column in [*self.roles.features, *self.roles.targets])

    def hashes(self, columns: Sequence[str]) -> Hashes:
        """Identify each row by its values in `columns`, wherever the row and the columns stand.

        They may be columns that this grid doesn't use. Raises InputError if one is absent.
        """
        parsed = {column.name: column for column in [*self.roles.features, *self.roles.targets]}
        names = [needed(self.table, name) for name in columns]
        for name in set(names) - parsed.keys():
            parsed[name] = parse(self.table, name, kind_of(self.table, name), match_case=False)
        return row_hashes([parsed[name] for name in names])[self.indices]

    def take(self, mask: NDArray[Any]) -> Rows:
        return replace(self, indices=self.indices[mask])

    def sample(self, most: int) -> Rows:
        """Up to `most` of the rows, in an order that is random, and the same each time."""
        return self.take(mix(np.arange(1, len(self) + 1, dtype=np.uint64)).argsort()[:most])

    def truth(self) -> NDArray[Any]:
        """(rows, targets) in their own units, or (rows,) of class indices."""
        columns = [column.values[self.indices] for column in self.roles.targets]
        return np.column_stack(columns) if self.roles.task == "regression" else columns[0]
