"""A table as a reader found it, before any column has been given a meaning."""

import difflib
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gdbase.errors import InputError
from gdbase.wording import shown
from sweeps.table.reading.notation import EXACT_BELOW, Notation, label_key, tidy

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]
PANDAS_INDEX = re.compile(r"__index_level_\d+__")


class Text(NamedTuple):
    """Row i holds `distinct[codes[i]]`, so that each distinct text is parsed only once."""

    codes: NDArray[np.int32]
    distinct: list[str]

    @classmethod
    def of(cls, cells: Collection[str]) -> Text:
        code_of: dict[str, int] = defaultdict(itertools.count().__next__)
        codes = np.fromiter(map(code_of.__getitem__, cells), np.int32, len(cells))
        return cls(codes, list(code_of))

    def counts(self) -> Indices:
        return np.bincount(self.codes, minlength=len(self.distinct))


Cells = Floats | Text  # among numbers, NaN is an empty cell


def cells_of(array: NDArray[Any]) -> Cells:
    """The cells of a one-dimensional array of any type. None, NaN and NaT are empty."""
    if array.dtype.kind == "f" or (array.dtype.kind in "iu" and (abs(array) < EXACT_BELOW).all()):
        return array.astype(np.float64)
    if array.dtype.kind == "M":
        return Text.of(np.where(np.isnat(array), "", np.datetime_as_string(array, "us")).tolist())
    cells = array.astype(str) if array.dtype.kind == "S" else array
    return Text.of(["" if cell is None or cell != cell else str(cell) for cell in cells.tolist()])


def position_name(position: int) -> str:
    """The name of a column that has none."""
    return f"column{position}"


def column_names(source: str, header: Iterable[str]) -> list[str]:
    """Tidy names for the cells of a header row."""
    names = [tidy(cell) or position_name(position) for position, cell in enumerate(header)]
    for name, count in Counter(names).items():
        if count > 1:
            raise InputError(
                f"{source} has {count} columns named {shown(name)}. Rename them, or if that row "
                "is not the header, set `header: false` or `skip_rows`."
            )
    return names


@dataclass(frozen=True)
class Table:
    source: str  # what messages call it
    columns: dict[str, Cells]  # at least one, all of one length
    notation: Notation
    header: bool = True  # False if the columns are named by position
    lines: Sequence[int] | None = None  # of each row in its file, where known
    notes: tuple[str, ...] = ()
    delimiter: str = ""
    written: Callable[[str], Text] | None = None  # reads a column of numbers again, as text

    def __len__(self) -> int:
        cells = next(iter(self.columns.values()))
        return len(cells.codes if isinstance(cells, Text) else cells)

    def place(self, name: str, row: int) -> str:
        """Where a cell is, for a message. Rows count from 1, below the header."""
        line = f" (line {self.lines[row]})" if self.lines else ""
        return f"{self.source}, row {row + 1}{line}, column {shown(name)}"

    def find(self, name: str) -> str | None:
        """The column called `name`, or the only one that differs from it in case or spaces."""
        if name in self.columns:
            return name
        matches = self._by_key.get(label_key(name), [])
        return matches[0] if len(matches) == 1 else None

    @cached_property
    def _by_key(self) -> dict[str, list[str]]:
        names: dict[str, list[str]] = {}
        for name in self.columns:
            names.setdefault(label_key(name), []).append(name)
        return names

    def lacks(self, name: str) -> str:
        """A message saying that there is no such column, and what there is instead."""
        message = f"{self.source} has no column {shown(name)}."
        names = list(self.columns)
        if not self.header:
            return (
                f"{message} It was read as having no header, so its columns are {names[0]} to "
                f"{names[-1]}. If that is wrong, set `header: true` or `skip_rows`."
            )
        if len(names) == 1:
            return f"{message} It was read as one column, {shown(names[0])}: set `delimiter`."
        if close := difflib.get_close_matches(name, names, n=1, cutoff=0.8):
            return f"{message} Did you mean {shown(close[0])}?"
        return (
            f"{message} It has {', '.join(map(shown, names[:12]))}{', ...' * (len(names) > 12)}. "
            "If those are not its column names, set `skip_rows` or `header`."
        )

    def is_missing(self, name: str, rows: Indices | slice = slice(None)) -> NDArray[np.bool_]:
        cells = self.columns[name]
        if isinstance(cells, Text):
            missing = np.array([self.notation.is_missing(text) for text in cells.distinct], bool)
            return missing[cells.codes[rows]]
        return np.isnan(cells[rows]) | np.isin(cells[rows], self.notation.missing_numbers)

    def names(self) -> list[str]:
        """The column names, less a saved index and what delimiters at line ends make."""
        names = [name for name in self.columns if not PANDAS_INDEX.fullmatch(name)]
        while names[1:] and names[-1] == position_name(len(names) - 1):
            if not self.is_missing(names[-1]).all():
                break
            names.pop()
        return names
