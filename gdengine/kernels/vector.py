"""SIMD vectors for Python functions.

A routine runs once, when it is compiled, on values that record their arithmetic as LLVM
instructions, as the body of a Numba intrinsic does. Python's own loops and branches therefore
unroll and vanish, and those of `Code` remain. No fast-math flag is ever set: NaN survives to
signal divergence, and every lane rounds alike.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

from gdengine.kernels.target import Target

BYTE, INT32, INT64, DOUBLE = ir.IntType(8), ir.IntType(32), ir.IntType(64), ir.DoubleType()
POINTER = ir.PointerType()


class Format(NamedTuple):
    """What a vector is, to the routines compiled for it."""

    target: Target
    dtype: str
    registers_per_vector: int = 1
    runs_in_lanes: bool = False  # otherwise the lanes hold rows, or weights, of one run

    @property
    def itemsize(self) -> int:
        return np.dtype(self.dtype).itemsize

    @property
    def lanes(self) -> int:
        return self.registers_per_vector * self.target.vector_bytes // self.itemsize


def _arithmetic(on_integers: str, on_floats: str, reflected: bool = False) -> Callable[..., Value]:
    def operator(self: Value, other: Value | float) -> Value:
        operands = [self.raw, self.like(other).raw]
        emit = getattr(self.builder, on_integers if self.is_integer else on_floats)
        return Value(self.builder, emit(*(operands[::-1] if reflected else operands)))

    return operator


def _comparison(symbol: str) -> Callable[..., Value]:
    def operator(self: Value, other: Value | float) -> Value:
        emit = self.builder.icmp_signed if self.is_integer else self.builder.fcmp_ordered
        return Value(self.builder, emit(symbol, self.raw, self.like(other).raw))

    return operator


@dataclass(frozen=True, eq=False)
class Value:
    """An integer, a float or a vector of either. Comparisons with NaN are false."""

    builder: ir.IRBuilder
    raw: ir.Value

    __add__ = __radd__ = _arithmetic("add", "fadd")
    __sub__ = _arithmetic("sub", "fsub")
    __rsub__ = _arithmetic("sub", "fsub", reflected=True)
    __mul__ = __rmul__ = _arithmetic("mul", "fmul")
    __truediv__ = _arithmetic("sdiv", "fdiv")
    __rtruediv__ = _arithmetic("sdiv", "fdiv", reflected=True)
    __lshift__ = _arithmetic("shl", "")
    __rshift__ = _arithmetic("lshr", "")
    __and__ = _arithmetic("and_", "")
    __xor__ = _arithmetic("xor", "")
    __lt__ = _comparison("<")
    __le__ = _comparison("<=")
    __gt__ = _comparison(">")

    def __neg__(self) -> Value:
        return Value(self.builder, self.builder.fneg(self.raw))

    @property
    def element(self) -> ir.Type:
        return getattr(self.raw.type, "element", self.raw.type)

    @property
    def known(self) -> int | None:
        """The integer, if it is known while the routine is written."""
        return self.raw.constant if isinstance(self.raw, ir.Constant) else None

    @property
    def is_integer(self) -> bool:
        return isinstance(self.element, ir.IntType)

    @property
    def is_double(self) -> bool:
        return self.element == DOUBLE

    def like(self, other: Value | float) -> Value:
        """Return `other`, a Python number taking the type of this value."""
        if isinstance(other, Value):
            return other
        return Value(self.builder, ir.Constant(self.raw.type, other))

    def cast(self, instruction: str, element: ir.Type) -> Value:
        """Convert each lane to `element` with the named LLVM instruction."""
        is_vector = isinstance(self.raw.type, ir.VectorType)
        result = ir.VectorType(element, self.raw.type.count) if is_vector else element
        return Value(self.builder, getattr(self.builder, instruction)(self.raw, result))

    def shuffled(self, other: Value, picks: Sequence[int]) -> Value:
        """Pick lanes by number from this vector followed by `other`."""
        mask = ir.Constant(ir.VectorType(INT32, len(picks)), list(picks))
        return Value(self.builder, self.builder.shuffle_vector(self.raw, other.raw, mask))

    def spread(self, lanes: int) -> Value:
        """Return a vector with this scalar in every lane."""
        empty = ir.Constant(ir.VectorType(self.raw.type, 1), ir.Undefined)
        single = Value(self.builder, self.builder.insert_element(empty, self.raw, INT32(0)))
        return single.shuffled(single, [0] * lanes)

    def sum(self) -> Value:
        """Add up the lanes, pairwise."""
        total = self
        while half := total.raw.type.count // 2:
            low, high = range(half), range(half, 2 * half)
            total = total.shuffled(total, low) + total.shuffled(total, high)
        return total.first()

    def first(self) -> Value:
        """Return the scalar in the first lane."""
        return Value(self.builder, self.builder.extract_element(self.raw, INT32(0)))


def call(builder: ir.IRBuilder, name: str, result: ir.Type, *arguments: ir.Value) -> Value:
    """Call one of LLVM's intrinsics."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    function = builder.module.globals.get(name) or ir.Function(builder.module, signature, name)
    return Value(builder, builder.call(function, arguments))


def _lanewise(name: str, first: Value, *others: Value | float) -> Value:
    kind = first.raw.type
    operands = [first.raw, *(first.like(other).raw for other in others)]
    suffix = f"v{kind.count}{kind.element.intrinsic_name}"
    return call(first.builder, f"llvm.{name}.{suffix}", kind, *operands)


def fma(a: Value, b: Value | float, c: Value | float) -> Value:
    """Return a * b + c, rounded once where the processor can."""
    return _lanewise("fmuladd", a, b, c)


def sqrt(x: Value) -> Value:
    return _lanewise("sqrt", x)


def absolute(x: Value) -> Value:
    return _lanewise("fabs", x)


def where(condition: Value, chosen: Value | float, otherwise: Value) -> Value:
    builder = condition.builder
    return Value(builder, builder.select(condition.raw, otherwise.like(chosen).raw, otherwise.raw))


def at_least(x: Value, bound: Value | float) -> Value:
    """Return the greater of the two, or NaN if `x` is."""
    return where(x < bound, bound, x)


def at_most(x: Value, bound: Value | float) -> Value:
    """Return the lesser of the two, or NaN if `x` is."""
    return where(x > bound, bound, x)


class Variable:
    """A value that changes from one turn of a compiled loop to the next."""

    def __init__(self, initial: Value) -> None:
        self._builder = initial.builder
        with self._builder.goto_entry_block():
            self._slot = self._builder.alloca(initial.raw.type)
        self.value = initial

    @property
    def value(self) -> Value:
        return Value(self._builder, self._builder.load(self._slot))

    @value.setter
    def value(self, value: Value) -> None:
        self._builder.store(value.raw, self._slot)


class Code:
    """The routine being written: its format, loops and memory."""

    def __init__(self, builder: ir.IRBuilder, format: Format) -> None:
        self.builder = builder
        self.format = format
        self.lanes = format.lanes
        self.element = DOUBLE if format.dtype == "float64" else ir.FloatType()
        self.zero = Value(builder, ir.Constant(ir.VectorType(self.element, self.lanes), 0.0))

    def blocks(self, count: Value, sizes: Sequence[int]) -> Iterator[tuple[Value, int]]:
        """Loop over (start, size) of blocks that cover `count`, each size in turn while it fits."""
        start, left = Variable(count.like(0)), count.known
        for size in sizes:
            if left is not None:  # write no code for a size that can't occur
                if left < size:
                    continue
                left %= size
            test, body, after = (self.builder.append_basic_block() for _ in range(3))
            self.builder.branch(test)
            self.builder.position_at_end(test)
            self.builder.cbranch((start.value + size <= count).raw, body, after)
            self.builder.position_at_end(body)
            yield start.value, size
            start.value += size
            self.builder.branch(test)
            self.builder.position_at_end(after)

    def range(self, count: Value) -> Iterator[Value]:
        """Loop from 0 up to `count`."""
        for index, _ in self.blocks(count, [1]):
            yield index

    def assume(self, condition: Value) -> None:
        """Promise the compiler that a condition holds."""
        self.builder.assume(condition.raw)

    def offset(self, address: Value, distance: Value | int) -> Value:
        """Return the address `distance` bytes further on."""
        steps = distance.raw if isinstance(distance, Value) else INT64(distance)
        return Value(self.builder, self.builder.gep(address.raw, [steps], source_etype=BYTE))

    def pointer(self, address: Value) -> Value:
        """Return the address that an integer stands for."""
        return address.cast("inttoptr", POINTER)

    def load(self, address: Value, kind: ir.Type) -> Value:
        return Value(self.builder, self.builder.load(address.raw, align=1, typ=kind))

    def store(self, address: Value, value: Value) -> None:
        self.builder.store(value.raw, address.raw, align=1)

    def integers(self, address: Value, count: int) -> Value:
        """Load a vector of int64 from the address that an integer stands for."""
        return self.load(self.pointer(address), ir.VectorType(INT64, count))

    def lane_numbers(self, element: ir.Type, count: int | None = None) -> Value:
        """Return the vector 0, 1, 2..."""
        numbers = list(range(count or self.lanes))
        return Value(self.builder, ir.Constant(ir.VectorType(element, len(numbers)), numbers))

    def vector(self, number: Value) -> Value:
        """Return a float64 scalar as a vector of the routine's dtype."""
        return number.cast("fptrunc", self.element).spread(self.lanes)


@dataclass(frozen=True)
class View:
    """A matrix in memory, read and written a vector at a time."""

    code: Code
    start: Value
    down: Value  # bytes from row to row
    across: Value  # bytes from column to column
    scalar: bool  # its entries are single numbers, read into every lane

    def address(self, row: Value | int, column: Value | int) -> Value:
        return self.code.offset(self.start, self.down * row + self.across * column)

    def corner(self, row: Value | int, column: Value | int) -> View:
        """Return the part of the matrix that begins at an entry."""
        return replace(self, start=self.address(row, column))

    def __getitem__(self, index: tuple[Any, Any]) -> Value:
        code, lanes = self.code, self.code.lanes
        if self.scalar:
            return code.load(self.address(*index), code.element).spread(lanes)
        return code.load(self.address(*index), ir.VectorType(code.element, lanes))

    def __setitem__(self, index: tuple[Any, Any], value: Value) -> None:
        self.code.store(self.address(*index), value.first() if self.scalar else value)
