"""A scrambled Sobol sequence.

Importing SciPy's would take longer than a small search does, and its points may change between
versions, which would stop a stored search from resuming.
"""

import random
from collections.abc import Iterator
from functools import reduce
from operator import xor

BITS = 30
# From the second dimension on: the primitive polynomial and first direction numbers of Joe and
# Kuo, "Constructing Sobol sequences with better two-dimensional projections" (2008).
POLYNOMIALS = [
    (3, [1]),
    (7, [1, 3]),
    (11, [1, 3, 1]),
    (13, [1, 1, 1]),
    (19, [1, 1, 3, 3]),
    (25, [1, 3, 5, 13]),
    (37, [1, 1, 5, 5, 17]),
    (41, [1, 1, 5, 5, 5]),
    (47, [1, 1, 7, 11, 19]),
    (55, [1, 1, 5, 1, 1]),
    (59, [1, 1, 1, 3, 11]),
    (61, [1, 3, 5, 5, 31]),
    (67, [1, 3, 3, 9, 7, 49]),
    (91, [1, 1, 1, 15, 21, 21]),
    (97, [1, 3, 1, 13, 27, 49]),
    (103, [1, 1, 1, 15, 7, 5]),
    (109, [1, 3, 1, 15, 13, 25]),
    (115, [1, 1, 5, 5, 19, 61]),
    (131, [1, 3, 7, 11, 23, 15, 103]),
    (137, [1, 3, 7, 13, 13, 15, 69]),
    (143, [1, 1, 3, 13, 7, 35, 63]),
    (145, [1, 3, 5, 9, 1, 25, 53]),
    (157, [1, 3, 1, 13, 9, 35, 107]),
]


def sobol(dimensions: int, seed: int) -> Iterator[list[float]]:
    """Yield points of the unit cube, under a random linear scramble and digital shift."""
    draw = random.Random(seed).random  # the one method whose stream Python promises to keep

    def bits(count: int) -> int:
        return int(draw() * 2**count)

    scrambled, point = [], []
    for dimension in range(dimensions):
        # Each bit may flip those below it, which keeps every stratum evenly filled.
        effects = [1 << bit | bits(bit) for bit in range(BITS)]
        scrambled.append(
            [
                reduce(xor, (effects[bit] for bit in range(BITS) if number >> bit & 1))
                for number in directions(dimension)
            ]
        )
        point.append(bits(BITS))
    for index in range(1, 2**BITS):
        yield [coordinate / 2**BITS for coordinate in point]
        changed = (index & -index).bit_length() - 1  # the bit in which the Gray code moves on
        point = [old ^ numbers[changed] for old, numbers in zip(point, scrambled, strict=True)]


def directions(dimension: int) -> list[int]:
    """A dimension's direction numbers, as binary fractions of BITS bits."""
    numbers = [1] * BITS
    if dimension:
        polynomial, first = POLYNOMIALS[dimension - 1]
        degree = len(first)
        numbers[:degree] = first
        for k in range(degree, BITS):
            lags = (lag for lag in range(1, degree + 1) if polynomial >> degree - lag & 1)
            numbers[k] = reduce(xor, (numbers[k - lag] << lag for lag in lags), numbers[k - degree])
    return [number << BITS - 1 - k for k, number in enumerate(numbers)]
