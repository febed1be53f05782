"""Random bits as a pure function of a counter, for initial weights and row orders alike.

Nothing depends on a generator's state or on NumPy's version, and the same source serves whole
arrays in NumPy and vectors in a routine.
"""

from typing import Any


def scramble(counter: Any) -> Any:
    """Return output number `counter` (uint64, or an array of them) of SplitMix64."""
    return mix((counter + 1) * 0x9E3779B97F4A7C15)


def mix(bits: Any) -> Any:
    """Apply SplitMix64's finaliser, which is one-to-one. An array is changed in place."""
    bits ^= bits >> 30
    bits *= 0xBF58476D1CE4E5B9
    bits ^= bits >> 27
    bits *= 0x94D049BB133111EB
    bits ^= bits >> 31
    return bits
