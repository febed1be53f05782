"""Spreading NumPy's work on a large table over the cores."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

_MIN_ROWS = 100_000  # on shorter arrays, threads only fight over the interpreter
_MAX_THREADS = 4  # memory is the limit beyond that


def each[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item], rows: int
) -> list[Result]:
    """Call `function` on every item, on threads if the table has that many `rows`."""
    return list(map(function, items) if rows < _MIN_ROWS else streamed(function, items))


def streamed[Item, Result](
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Iterator[Result]:
    """Like `map`, on threads that keep only a little ahead."""
    threads = min(os.process_cpu_count() or 1, _MAX_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        yield from pool.map(function, items, buffersize=2 * threads)
