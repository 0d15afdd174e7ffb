"""The records that the tree kernels share.

Every cell is reduced to a key: 0 if it is missing, else the number of its bin from 1 to 255.
"""

from typing import NamedTuple

import numpy as np

from hedgerow.core.kernel import subkernel
from hedgerow.core.types import Array

KEYS = 256
NEVER = 0xFFFF  # A `limit` that no key passes.
WEIGHT_BITS = 60  # Weights that sum to 1 become integers that sum to 2⁶⁰, and so add up exactly in any order.

# A row goes to node `left + 1` if `key - shift > limit` in unsigned arithmetic, or if its key is in row
# `subset` of the tree's subsets; else to node `left`. With shift 1 the missing key wraps round and goes
# right. Subset 0 is empty. A leaf is its own `left` and sends nothing right, so a walk needs no branch.
# Children come after their parent.
NODE = np.dtype(
    [
        ("feature", np.uint32),
        ("left", np.uint32),
        ("subset", np.uint32),
        ("limit", np.uint16),
        ("shift", np.uint16),
        ("weight", np.float32),  # The node's share of the round's weight.
        ("gain", np.float32),  # The fall in Gini impurity.
        ("threshold", np.float64),  # For a number, `limit` in the column's own units: larger goes right.
    ],
    align=True,
)


class Tree(NamedTuple):
    """The shape of a tree. `subsets` holds 256 bits a row, and `majority` each leaf's heaviest class."""

    nodes: Array
    subsets: Array
    majority: Array


class SparseKeys(NamedTuple):
    """Keys in compressed rows. A cell that is not stored has its column's `zero_key`."""

    starts: Array
    features: Array
    keys: Array
    zero_key: Array


class KeyTable(NamedTuple):
    """Dense keys in either order: a row's key is at `row * row_step + feature * feature_step`."""

    keys: Array
    row_step: int
    feature_step: int


@subkernel(forceinline=True)
def key_at(table: KeyTable, sparse: SparseKeys | None, row: int, feature: int) -> int:
    """Return one key. Numba compiles only the branch that the type of `sparse` calls for."""
    if sparse is None:
        return table.keys[np.uint64(row * table.row_step + feature * table.feature_step)]
    low, end = sparse.starts[row], sparse.starts[row + 1]
    high = end
    while low < high:
        middle = (low + high) >> 1
        if sparse.features[middle] < feature:
            low = middle + 1
        else:
            high = middle
    return sparse.keys[low] if low < end and sparse.features[low] == feature else sparse.zero_key[feature]


@subkernel(forceinline=True)
def passes_limit(node: np.record, key: int) -> np.uint64:
    """Return 1 if `key` goes right by the node's limit, else 0."""
    return np.uint64(np.uint64(key) - np.uint64(node.shift) > np.uint64(node.limit))


@subkernel(forceinline=True)
def in_subset(node: np.record, subsets: Array, key: int) -> np.uint64:
    """Return 1 if `key` goes right by the node's subset, else 0."""
    return (subsets[node.subset, np.uint64((key >> 6) & 3)] >> np.uint64(key & 63)) & np.uint64(1)
