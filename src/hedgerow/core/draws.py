"""Random numbers that depend only on what they are drawn for.

A draw is a hash of a seed and a counter, such as a row's global number. It is therefore the same for any
number of threads or workers, and when a lost task runs again.
"""

from typing import Any

import numpy as np
from numba import uint64
from sklearn.utils import check_random_state

from hedgerow.core.kernel import subkernel


def root_seed(random_state: Any) -> int:
    """Turn a scikit-learn `random_state` into one integer."""
    if isinstance(random_state, int | np.integer):
        return int(random_state)
    return int(check_random_state(random_state).randint(1 << 31))


@subkernel(forceinline=True)
def mix(seed: int, counter: int) -> int:
    """Return 63 random bits, by SplitMix64's finaliser. The result can seed further draws."""
    bits = uint64(seed) + (uint64(counter) + uint64(1)) * uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> uint64(30))) * uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> uint64(27))) * uint64(0x94D049BB133111EB)
    return np.int64((bits ^ (bits >> uint64(31))) >> uint64(1))  # type: ignore[return-value]


@subkernel(forceinline=True)
def uniform(seed: int, counter: int) -> float:
    """Return a draw from [0, 1)."""
    return (mix(seed, counter) >> 10) * 2.0**-53
