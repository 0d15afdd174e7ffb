"""Finding the leaf of every row, in one of two ways that have no unpredictable branch.

A *walk* moves each row down a step at a time, and suits any tree. A *sweep* visits each node once and moves
all its rows on with byte-wide vector operations. It needs keys stored by column, and is several times
faster for small trees.
"""

import numpy as np
from numba import uint64

from hedgerow.core.kernel import kernel, subkernel
from hedgerow.core.types import Array
from hedgerow.core.vectors import BYTES, move_bytes, trailing_zeros
from hedgerow.trees.layout import KeyTable, SparseKeys, in_subset, key_at, passes_limit

TILE = 2048  # Rows routed at a time. `scratch` must hold this many uint32.
_MOST_PASSES = 600  # A sweep with more passes than this loses to a walk.


@kernel
def route(
    nodes: Array,
    subsets: Array,
    table: KeyTable,
    sparse: SparseKeys | None,
    first: int,
    leaves: Array,
    scratch: Array,
) -> None:
    """Write the leaves of the rows from `first` on into `leaves`."""
    sweeps = sparse is None and table.row_step == 1 and table.keys.itemsize == 1 and len(nodes) < 256
    sweeps = sweeps and len(leaves) >= BYTES and _passes(nodes, subsets) <= _MOST_PASSES
    for start in range(0, len(leaves), TILE):
        tile = leaves[start : start + TILE]
        if sweeps and len(tile) >= BYTES:
            places = scratch.view(np.uint8)[: len(tile)]
            _sweep(nodes, subsets, table.keys[first + start :], table.feature_step, places)
            for row in range(len(tile)):
                tile[row] = places[row]
        else:
            _walk(nodes, subsets, table, sparse, first + start, tile, scratch)


@subkernel(forceinline=True)
def _step(nodes: Array, subsets: Array, table: KeyTable, sparse: SparseKeys | None, row: int, at: int) -> int:
    node = nodes[at]
    key = key_at(table, sparse, row, node.feature)
    right = passes_limit(node, key)
    if len(subsets) > 1:
        right |= in_subset(node, subsets, key)
    return uint64(node.left) + right


@subkernel(forceinline=True)
def _walk(
    nodes: Array,
    subsets: Array,
    table: KeyTable,
    sparse: SparseKeys | None,
    first: int,
    leaves: Array,
    moving: Array,
) -> None:
    # Rows are independent, so the processor overlaps their loads. Those that arrive drop off the list.
    count = len(leaves)
    for row in range(count):
        leaves[row], moving[row] = 0, row
    while count:
        kept = uint64(0)
        for index in range(count):
            row = moving[index]
            at = _step(nodes, subsets, table, sparse, first + row, uint64(leaves[row]))
            at = _step(nodes, subsets, table, sparse, first + row, at)
            leaves[row], moving[kept] = at, row
            kept += uint64(nodes[at].left != at)
        count = np.int64(kept)  # type: ignore[assignment]


@subkernel(forceinline=True)
def _passes(nodes: Array, subsets: Array) -> int:
    """Count a sweep's passes: one for each split, and one more for each run of keys in a subset."""
    count = len(nodes) // 2
    for subset in range(1, len(subsets)):
        for word in range(4):
            starts = subsets[subset, word] & ~(subsets[subset, word] << uint64(1))
            while starts:
                starts &= starts - uint64(1)
                count += 1
    return count


@subkernel(forceinline=True)
def _sweep(nodes: Array, subsets: Array, keys: Array, feature_step: int, places: Array) -> None:
    for row in range(len(places)):
        places[row] = 0
    for index in range(len(nodes)):
        node = nodes[index]
        if node.left == index:
            continue
        column, left = keys[node.feature * feature_step :], np.int64(node.left)
        _move(places, column, index, np.int64(node.shift), min(np.int64(node.limit), 255), left, left + 1)
        for word in range(4 if node.subset else 0):
            bits = subsets[node.subset, word]
            while bits:
                low = trailing_zeros(bits)
                span = trailing_zeros(~(bits >> uint64(low))) - 1
                _move(places, column, left, 64 * word + low, span, left + 1, left)
                bits &= bits + (uint64(1) << uint64(low))  # The carry clears the lowest run.


@subkernel
def _move(places: Array, column: Array, source: int, low: int, span: int, inside: int, outside: int) -> None:
    """Move the rows at node `source`: those with a key from `low` to `low + span` go to `inside`."""
    last = len(places) - BYTES  # The last vector overlaps the one before; a second move changes nothing.
    for start in range(0, last, BYTES):
        move_bytes(places, start, column, source, low, span, inside, outside)
    move_bytes(places, last, column, source, low, span, inside, outside)


@kernel
def add_votes(leaves: Array, targets: Array, votes: Array, scores: Array) -> None:
    """Add each row's leaf's `votes` to its `scores`, from the leaf's column in `targets` on."""
    if scores.shape[1] == 1:
        for row in range(len(leaves)):
            scores[row, 0] += votes[leaves[row], 0]
    elif votes.shape[1] == 1:
        for row in range(len(leaves)):
            scores[row, targets[leaves[row]]] += votes[leaves[row], 0]
    else:
        for row in range(len(leaves)):
            for column in range(votes.shape[1]):
                scores[row, column] += votes[leaves[row], column]
