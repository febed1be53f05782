"""Reading large CSV files, and Parquet, with DuckDB."""

import glob
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import duckdb
import numpy as np

from gdbase.errors import InputError
from sweeps.table.reading.cells import Cells, Text
from sweeps.table.reading.layout import Layout
from sweeps.table.reading.limits import MAX_CATEGORIES, check_size
from sweeps.table.reading.notation import Notation

_BUFFER_BYTES = 4 << 20  # also the longest line; larger buffers cost memory and are no faster
_CODE = re.compile(r"\s*(0\d+|\d{16,})\s*")  # digits that a float would change
_NUMBER_TYPES = re.compile(r"U?(TINY|SMALL|BIG|HUGE)INT|U?INTEGER|FLOAT|DOUBLE|DECIMAL\(.*\)")
_SETTINGS: dict[str, str | bool | int | float | list[str]] = {
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "temp_directory": "",
}


class IrregularError(InputError):
    """DuckDB couldn't read the file as it stands."""


@contextmanager
def _connection(source: str) -> Iterator[duckdb.DuckDBPyConnection]:
    try:
        with duckdb.connect(config=_SETTINGS) as connection:
            connection.execute("SET enable_progress_bar = false")
            connection.execute("SET streaming_buffer_size = '32MB'")
            yield connection
    except duckdb.Error as error:
        cause = str(error).splitlines()[0]
        raise IrregularError(f"{source} can't be read: {cause}. Export it again.") from None


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _file(path: Path) -> str:
    """An absolute, escaped path, which DuckDB takes for neither a URL nor a pattern."""
    return _literal(glob.escape(str(path.absolute())))


def read_csv(
    path: Path, delimiter: str, skip: int, layout: Layout, sample: Sequence[Sequence[str]]
) -> list[Cells]:
    """Read the rows after `skip` lines. The `sample` of them suggests how to fetch each column."""
    notation = layout.notation
    names = [f"c{position}" for position in range(len(layout.names))]
    seen = {name: [row[position] for row in sample] for position, name in enumerate(names)}
    numeric = [n for n in names if all(_is_plain_number(text, notation) for text in seen[n][:200])]
    texts = {name: set(seen[name]) for name in seen.keys() - numeric}

    def scan(doubles: Sequence[str] = (), options: str = "") -> str:
        types = dict.fromkeys(names, "VARCHAR") | dict.fromkeys(doubles, "DOUBLE")
        return (
            f"read_csv({_file(path)}, auto_detect = false, hive_partitioning = false, "
            f"header = false, skip = {skip}, delim = {_literal(delimiter)}, quote = '\"', "
            f"escape = '\"', compression = '{'gzip' if path.suffix.lower() == '.gz' else 'none'}', "
            f"buffer_size = {_BUFFER_BYTES}, columns = {types}{options})"
        )

    with _connection(layout.source) as connection:
        try:
            options = (
                f", nullstr = [{_markers(notation)}], decimal_separator = '{notation.decimal}'"
            )
            numbers = {name: f"coalesce({name}, 'nan'::DOUBLE)" for name in numeric}
            columns = _fetch(connection, scan(numeric, options), numbers, texts)
        except duckdb.ConversionException, duckdb.BinderException:
            # Some cell is not a plain number. Find its column, to fetch that one as text.
            numbers = {name: _number_or_infinity(name, notation) for name in numeric}
            columns = _fetch(connection, scan(), numbers, texts)
        if odd := [name for name in numeric if np.isinf(np.asarray(columns[name])).any()]:
            columns |= _fetch(connection, scan(), {}, {name: set(seen[name]) for name in odd})
    return [columns[name] for name in names]


def _is_plain_number(text: str, notation: Notation) -> bool:
    if notation.number(text) is None:
        return notation.is_missing(text)
    return not _CODE.fullmatch(text)


def _markers(notation: Notation) -> str:
    return ", ".join(map(_literal, ("", *notation.missing)))


def _number_or_infinity(name: str, notation: Notation) -> str:
    """SQL for a cell's number: NaN if it is missing, and infinity if it needs a closer look."""
    text = name if notation.decimal == "." else f"replace(replace({name}, '.', 'x'), ',', '.')"
    return (
        f"coalesce(try_cast({text} AS DOUBLE), CASE WHEN {name} IS NULL OR trim({name}) "
        f"IN ({_markers(notation)}) THEN 'nan'::DOUBLE ELSE 'inf'::DOUBLE END)"
    )


def read_parquet(path: Path) -> tuple[list[str], list[Cells]]:
    """The names and cells of a Parquet file's columns."""
    scan = f"read_parquet({_file(path)}, hive_partitioning = false)"
    with _connection(path.name) as connection:
        schema = connection.execute(f"DESCRIBE FROM {scan}").fetchall()
        [(rows,)] = connection.execute(f"SELECT count(*) FROM {scan}").fetchall()
        check_size(path.name, rows, len(schema))
        types = {f"c{position}": column[1] for position, column in enumerate(schema)}
        cast = {
            name: f"{name}::VARCHAR" if kind == "FLOAT" else name  # 0.1 stays 0.1 when widened
            for name, kind in types.items()
            if _NUMBER_TYPES.fullmatch(kind)
        }
        numbers = {name: f"coalesce({cell}::DOUBLE, 'nan'::DOUBLE)" for name, cell in cast.items()}
        scan += f" AS parquet({', '.join(types)})"
        texts = {}
        for name in types.keys() - numbers.keys():
            head = connection.execute(f"SELECT {name}::VARCHAR FROM {scan} LIMIT 2000").fetchall()
            texts[name] = {text or "" for (text,) in head}
        columns = _fetch(connection, scan, numbers, texts)
    return [column[0] for column in schema], [columns[name] for name in types]


def _fetch(
    connection: duckdb.DuckDBPyConnection,
    scan: str,
    numbers: dict[str, str],
    texts: dict[str, set[str]],
) -> dict[str, Cells]:
    """Fetch `numbers` by their SQL, and `texts`, of which some values are known, in one pass.

    Known texts arrive as codes, because a Python string for each cell would take eight times
    the memory of a number.
    """
    selected = [f"{sql} AS {name}" for name, sql in numbers.items()]
    known: dict[str, list[str]] = {}
    for name, seen in texts.items():
        text, code, known[name] = f"coalesce({name}::VARCHAR, '')", "NULL", []
        if len(seen) <= MAX_CATEGORIES and "\0" not in "".join(seen):
            known[name] = sorted(seen | {""})
            code = f"enum_code(try_cast({text} AS ENUM({', '.join(map(_literal, known[name]))})))"
        selected.append(f"coalesce({code}::INTEGER, -1) AS {name}")
        selected.append(f"CASE WHEN {code} IS NULL THEN {text} END AS other_{name}")
    arrays = connection.execute(f"SELECT {', '.join(selected)} FROM {scan}").fetchnumpy()
    columns: dict[str, Cells] = {name: np.asarray(arrays[name]) for name in numbers}
    for name, distinct in known.items():
        codes = np.array(arrays.pop(name))
        unknown = codes < 0
        others = Text.of(np.asarray(arrays.pop(f"other_{name}"))[unknown].tolist())
        codes[unknown] = others.codes + len(distinct)
        columns[name] = Text(codes, distinct + others.distinct)
    return columns
