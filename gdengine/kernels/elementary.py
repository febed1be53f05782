"""Exponentials and logarithms of vectors, accurate to a few units in the last place."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from gdengine.kernels.vector import INT32, INT64, Value, at_least, at_most, fma

# (f^2 + a f + b) / (f^2 - a f + b) with the least greatest error from 2^f, for |f| <= 1/2.
QUICK_FIT = 8.67783888859387, 25.03910682679316


class Exponential(NamedTuple):
    """e^x as power * (even + fraction * odd) / (even - fraction * odd).

    The quotient is left open, so that sigmoid and tanh need one division in all.
    """

    power: Value
    fraction: Value
    even: Value
    odd: Value

    @property
    def numerator(self) -> Value:
        return fma(self.fraction, self.odd, self.even)

    @property
    def denominator(self) -> Value:
        return fma(-self.fraction, self.odd, self.even)

    @property
    def excess(self) -> Value:
        """Return (e^x - 1) * denominator, without cancellation near x = 0."""
        return fma(self.power - 1, self.even, (self.power + 1) * (self.fraction * self.odd))


def exponential(x: Value, scale: float = 1, *, quick: bool = False) -> Exponential:
    """Split e^(scale * x) into a power of two and the Padé approximant of what is left.

    The exponent saturates a little before the dtype would overflow. NaN stays NaN. In float32,
    `quick` is a shorter formula with a relative error of 4.4e-7, which `excess` can't bear.
    """
    order, limit, mantissa_bits, exponent_bias = (
        (6, 680, 52, 1023) if x.is_double else (3, 80, 23, 127)
    )
    x = at_most(at_least(x, -limit / abs(scale)), limit / abs(scale))
    to_base_two = scale / math.log(2)
    # Adding this rounds to a whole number, and leaves it in the low bits as a biased exponent.
    rounder = 1.5 * 2**mantissa_bits + exponent_bias
    rounded = fma(x, to_base_two, rounder)
    fraction = fma(x, to_base_two, rounder - rounded)
    bits = rounded.cast("bitcast", INT64 if x.is_double else INT32)
    power = (bits << mantissa_bits).cast("bitcast", x.element)

    if quick and not x.is_double:
        a, b = QUICK_FIT
        return Exponential(power, fraction, fma(fraction, fraction, b), x.like(a))
    terms = [
        math.comb(order, k) / math.perm(2 * order, k) * math.log(2) ** k for k in range(order + 1)
    ]
    terms = [term / terms[-1] for term in terms]  # a leading 1 saves a multiplication
    square = fraction * fraction
    even, odd = _polynomial(square, terms[::2]), _polynomial(square, terms[1::2])
    return Exponential(power, fraction, even, odd)


def exp(x: Value) -> Value:
    parts = exponential(x)
    return parts.power * parts.numerator / parts.denominator


def expm1(x: Value) -> Value:
    parts = exponential(x)
    return parts.excess / parts.denominator


def log(x: Value) -> Value:
    """Return the logarithm of a finite number that is at least 1."""
    terms, mantissa_bits, integer = (11, 52, INT64) if x.is_double else (5, 23, INT32)
    bits = x.cast("bitcast", integer)
    exponent = (bits - x.like(math.sqrt(0.5)).cast("bitcast", integer)) >> mantissa_bits
    mantissa = (bits - (exponent << mantissa_bits)).cast("bitcast", x.element)
    ratio = (mantissa - 1) / (mantissa + 1)  # log(mantissa) is 2 atanh(ratio)
    series = _polynomial(ratio * ratio, [2 / (2 * k + 1) for k in range(terms)])
    return fma(exponent.cast("trunc", INT32).cast("sitofp", x.element), math.log(2), ratio * series)


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = fma(total, x, coefficient)
    return total
