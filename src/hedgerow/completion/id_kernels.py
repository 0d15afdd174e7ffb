"""Passes over whole-number ids, which index a table directly and so need no hashing."""

import numpy as np

from hedgerow.core.kernel import kernel
from hedgerow.core.types import Array


@kernel
def find_span(ids: Array) -> tuple[int, int]:
    """Return the least and the greatest id."""
    low = high = ids[0]
    for t in range(ids.size):
        low, high = min(low, ids[t]), max(high, ids[t])
    return low, high


@kernel
def mark_ids(table: Array, ids: Array, low: int) -> None:
    """Set `table[id − low]` to 1 for each id."""
    for t in range(ids.size):
        table[np.uint64(ids[t] - low)] = 1


@kernel
def translate_ids(out: Array, table: Array, ids: Array, low: int) -> None:
    """Write `table[id − low]` for each id, or -1 where that lies outside the table."""
    for t in range(ids.size):
        at = np.uint64(ids[t]) - np.uint64(low)
        out[t] = table[at] if at < np.uint64(table.size) else -1
