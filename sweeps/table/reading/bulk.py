"""The cells of a large CSV file, gathered by blocks so that its text is never all in memory."""

from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from sweeps.table.reading.arrow import are_exact, floats_of, mask_of, text_of
from sweeps.table.reading.cells import Cells, Floats, Table, Text
from sweeps.table.reading.layout import Layout
from sweeps.table.reading.notation import Notation
from sweeps.table.reading.threads import streamed

# A block cuts some rows into columns of text. It may parse those at the positions it is given.
type Block = Callable[[Collection[int], Notation], list[pa.ChunkedArray]]
type Blocks = Callable[[], Iterator[Block]]  # reads the file from its start


def gathered_table(blocks: Blocks, layout: Layout) -> Table:
    """Columns of many distinct plain numbers keep only their values. Any other stays text."""
    block = next(blocks(), None)
    first = block((), layout.notation) if block else []
    varied = {position for position, texts in enumerate(first) if _is_varied(texts)}
    every = range(len(layout.names))
    cells = _gathered(blocks, every, varied, layout.notation)
    if odd := set(every) - cells.keys():
        cells |= _gathered(blocks, odd, (), layout.notation)

    @cache
    def written(name: str) -> Text:
        [text] = _gathered(blocks, [layout.names.index(name)], (), layout.notation).values()
        assert isinstance(text, Text)
        return text

    return replace(layout.table(cells[position] for position in every), written=written)


def _is_varied(texts: pa.ChunkedArray) -> bool:
    """Whether there are too many distinct texts to parse them one by one."""
    return len(texts[:5_000].unique()) > min(len(texts) // 2, 1_000)


def _gathered(
    blocks: Blocks, positions: Collection[int], numeric: Collection[int], notation: Notation
) -> dict[int, Cells]:
    """The cells at `positions`, less the `numeric` columns that hold something else too."""
    numbers = {position: bytearray() for position in numeric}  # which grows without a copy
    texts: dict[int, list[pa.Array]] = {n: [] for n in positions if n not in numeric}

    fractional: set[int] = set()  # no codes, so their text needs no look

    def convert(block: Block) -> tuple[dict[int, Any], dict[int, Any]]:
        try:
            columns = block(set(fractional), notation)
        except pa.ArrowInvalid:
            columns = block((), notation)
        values = {n: _plain_numbers(columns[n], notation) for n in list(numbers)}
        return values, {n: columns[n].chunks for n in texts}

    for values, chunks in streamed(convert, blocks()):
        for position in texts:
            texts[position] += chunks[position]
        for position in list(numbers):
            if values[position] is None:
                del numbers[position]
                fractional.discard(position)
            else:
                numbers[position] += values[position].data
                if position not in fractional and _has_fractions(values[position]):
                    fractional.add(position)
    return {n: np.frombuffer(content) for n, content in numbers.items()} | {
        n: text_of(pa.chunked_array(chunks, pa.string())) for n, chunks in texts.items()
    }


def _plain_numbers(texts: pa.ChunkedArray, notation: Notation) -> Floats | None:
    """What `notation` makes of each text, if all are missing or plain numbers, not codes."""
    if pa.types.is_floating(texts.type):
        values = floats_of(texts)
        return values if np.isfinite(values).sum() + texts.null_count == len(values) else None
    if notation.decimal == ",":
        texts = pc.replace_substring(pc.replace_substring(texts, ".", "x"), ",", ".")
    with suppress(pa.ArrowInvalid):
        try:
            values = floats_of(texts)
            gaps = np.zeros(len(texts), bool)
        except pa.ArrowInvalid:
            texts = pc.ascii_trim_whitespace(texts)
            missing = pc.is_in(texts, _strings(["", *notation.missing]))
            values = floats_of(pc.if_else(missing, pa.nulls(1, pa.string())[0], texts))
            gaps = np.isnan(values) & mask_of(missing)
        if not (np.isfinite(values) | gaps).all():
            return None
        if _has_fractions(values):
            return values
        if are_exact(values) and not pc.any(pc.match_substring_regex(texts, r"^0\d")).as_py():
            return values
    return None


def _has_fractions(values: Floats) -> bool:
    return bool((values[:1_000] % 1 > 0).any())


def _strings(texts: list[str]) -> pa.Array:
    ends = np.cumsum([0, *(len(text.encode()) for text in texts)], dtype=np.int32)
    buffers = [None, pa.py_buffer(ends), pa.py_buffer("".join(texts).encode())]
    return pa.Array.from_buffers(pa.string(), len(texts), buffers)
