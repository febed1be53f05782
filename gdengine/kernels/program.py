"""Programs: lists of calls to vector routines, which the Numba kernels run for each chunk of rows.

A routine's positional arguments are known when it runs, so it is compiled once for all shapes.
Its keyword arguments, and the kinds of the positional ones, are fixed when it is compiled.
"""

import functools
from collections.abc import Callable, Hashable, Iterator
from itertools import count
from random import Random
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numpy.typing import NDArray

from gdengine.kernels import machine_code
from gdengine.kernels.records import CALL_WORDS, JOB
from gdengine.kernels.vector import INT64, POINTER, Code, Format, Value, View

UNKNOWN = -1
_random = Random()


class Field(NamedTuple):
    """An argument that is read from the job's record at each call, or that field's address."""

    name: str
    by_address: bool = False


class Fixed(int):
    """A stride that doesn't depend on the network's shape, and so is compiled in."""


class Matrix(NamedTuple):
    """An argument that is a matrix in the workspace. Distances count numbers, not bytes."""

    start: int
    down: int
    across: int
    scalar: bool = False  # its entries are single numbers, not vectors

    @property
    def transposed(self) -> Matrix:
        return Matrix(self.start, self.across, self.down, self.scalar)

    def corner(self, row: int, column: int = 0) -> Matrix:
        """Return the part of the matrix that begins at an entry."""
        return self._replace(start=self.start + row * self.down + column * self.across)

    def of_scalars(self) -> Matrix:
        """Return the same rows, taken a number at a time."""
        return Matrix(self.start, self.down, Fixed(1), scalar=True)

    def of_vectors(self, lanes: int) -> Matrix:
        """Return the same rows, taken a vector at a time."""
        return Matrix(self.start, self.down, Fixed(lanes))


Argument = int | Field | Matrix
Routine = Callable[..., None]


class Call(NamedTuple):
    routine: Routine
    arguments: tuple[Argument, ...]
    options: tuple[tuple[str, Hashable], ...]


def call(routine: Routine, *arguments: Argument, **options: Hashable) -> Call:
    return Call(routine, arguments, tuple(options.items()))


def assemble(calls: list[Call], format: Format) -> NDArray[np.int64]:
    """Compile what the calls need, and return them in the form that the kernels run."""
    program = np.zeros((len(calls) + 1, CALL_WORDS), np.int64)
    itemsize = format.itemsize
    # In a random order, so that processes that start together compile different routines.
    for row, each in _random.sample(list(zip(program, calls, strict=False)), len(calls)):
        words = [_address((each._replace(arguments=tuple(map(_kind, each.arguments))),), format)]
        for argument in each.arguments:
            if isinstance(argument, Matrix):
                words += [distance * itemsize for distance in argument[:3]]
            elif not isinstance(argument, Field):
                words.append(argument)
        row[: len(words)] = words
    return program


def specialise(calls: list[Call], format: Format) -> NDArray[np.int64]:
    """Return a program of one routine that does all the calls, with every size compiled in."""
    program = np.zeros((2, CALL_WORDS), np.int64)
    program[0, 0] = _address(tuple(calls), format) if calls else 0
    return program


def _kind(argument: Argument) -> Argument:
    """Blank the parts of an argument that the routine reads when it runs."""
    if isinstance(argument, Matrix):
        down, across = (each if isinstance(each, Fixed) else UNKNOWN for each in argument[1:3])
        return Matrix(UNKNOWN, down, across, argument.scalar)
    return argument if isinstance(argument, Field) else UNKNOWN


@functools.cache
def _address(calls: tuple[Call, ...], format: Format) -> int:
    name = calls[0].routine.__name__
    kinds = [(each.routine.__module__, each.routine.__name__, *each[1:]) for each in calls]
    variant = repr((kinds, format))
    return machine_code.load(name, variant, format.target, lambda: source(name, calls, format))


def source(name: str, calls: tuple[Call, ...], format: Format) -> str:
    """Return the LLVM source of `void name(call, job)`, which reads what is UNKNOWN from `call`."""
    module = ir.Module()
    signature = ir.FunctionType(ir.VoidType(), [POINTER, POINTER])
    function = ir.Function(module, signature, name)
    function.attributes.add("nounwind")
    entry, body = function.append_basic_block(), function.append_basic_block()
    ir.IRBuilder(entry).branch(body)
    code = Code(ir.IRBuilder(body), format)
    row, job = (Value(code.builder, argument) for argument in function.args)
    words = (code.load(code.offset(row, 8 * index), INT64) for index in count(1))
    workspace = code.pointer(_read(code, Field("workspace"), words, job, job))
    for routine, arguments, options in calls:
        routine(
            code, *(_read(code, each, words, job, workspace) for each in arguments), **dict(options)
        )
    code.builder.ret_void()
    return str(module)


def _read(code: Code, kind: Argument, words: Iterator[Value], job: Value, workspace: Value) -> Any:
    if isinstance(kind, Field):
        address = code.offset(job, JOB.fields[kind.name][1])  # type: ignore[index]
        if kind.by_address:
            return address
        return code.load(address, INT64)
    if isinstance(kind, Matrix):
        start, down, across = (
            word if known == UNKNOWN else word.like(known * code.format.itemsize)
            for known, word in zip(kind[:3], words, strict=False)
        )
        return View(code, code.offset(workspace, start), down, across, kind.scalar)
    word = next(words)
    return word if kind == UNKNOWN else word.like(kind)
