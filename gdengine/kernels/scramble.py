"""Random bits as a pure function of a counter, for initial weights and row orders alike.

Nothing depends on a generator's state or on NumPy's version, and the same source serves whole
arrays in NumPy and single numbers in Numba.
"""

from typing import Any

import numpy as np


def scramble(counter: Any) -> Any:
    """Return output number `counter` (uint64, or an array of them) of SplitMix64."""
    return mix((counter + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15))


def mix(bits: Any) -> Any:
    """Apply SplitMix64's finaliser, which is one-to-one. An array is changed in place."""
    bits ^= bits >> np.uint64(30)
    bits *= np.uint64(0xBF58476D1CE4E5B9)
    bits ^= bits >> np.uint64(27)
    bits *= np.uint64(0x94D049BB133111EB)
    bits ^= bits >> np.uint64(31)
    return bits
