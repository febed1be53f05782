"""Spreading NumPy's work on a large table over the cores."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

_MIN_ROWS = 100_000  # on shorter arrays, threads only fight over the interpreter
_MAX_THREADS = 4  # memory is the limit beyond that


def each[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], rows: int
) -> list[Result]:
    """Call `function` on every item, on threads if the table has that many `rows`."""
    if rows < _MIN_ROWS:
        return list(map(function, items))
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _MAX_THREADS)) as pool:
        return list(pool.map(function, items))
