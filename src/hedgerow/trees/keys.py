"""From cells to keys, for training and for prediction alike."""

from typing import Any, NamedTuple

import numpy as np

from hedgerow.core.kernel import kernel, subkernel
from hedgerow.core.types import Array
from hedgerow.core.vectors import run_below
from hedgerow.trees.layout import KeyTable, SparseKeys

_RUN = 16  # Edges compared at once.
_TILE = 256  # Rows that stay in cache while each of their columns is read.

_FEATURE = np.dtype(
    [(name, np.int64) for name in ("column", "edge", "edges", "post", "level", "levels")], align=True
)


class Quantizer(NamedTuple):
    """The key of a number is 1 plus the count of its feature's edges below it; a level's is looked up.

    Every 16th edge is repeated in `posts`, so that two vector comparisons place a value among 255 edges.
    """

    features: Array
    edges: Array
    posts: Array
    level_keys: Array


def make_quantizer(
    columns: Array, edges: Array, edge_counts: Array, level_starts: Array, level_keys: Array
) -> Quantizer:
    """Make a feature of each of `columns`. `edges` holds their edges in turn; `level_starts` is by column."""
    features = np.empty(len(columns), _FEATURE)
    features["column"] = columns
    features["edges"] = edge_counts
    features["edge"] = np.cumsum(edge_counts) - edge_counts
    features["post"] = np.cumsum(edge_counts // _RUN) - edge_counts // _RUN
    features["level"] = level_starts[columns]
    features["levels"] = level_starts[columns + 1] - level_starts[columns]
    rank = np.arange(len(edges)) - np.repeat(features["edge"], edge_counts)
    padding = np.full(_RUN, np.inf)
    posts = edges[rank % _RUN == _RUN - 1]
    return Quantizer(features, np.append(edges, padding), np.append(posts, padding), level_keys)


def write_keys(quantizer: Quantizer, matrix: Any, rows: slice, out: Array) -> KeyTable:
    """Fill `out`, rows by features and contiguous in either order, with the keys of `matrix[rows]`."""
    steps = (out.shape[1], 1) if out.flags.c_contiguous else (1, len(out))
    table = KeyTable(out.ravel("K"), *steps)
    if type(matrix) is np.ndarray:
        _dense_keys(*quantizer, read_only(matrix), rows.start, rows.stop, *table)
    else:
        sparse = sparse_keys(quantizer, matrix[rows][:, quantizer.features["column"]])
        out[:] = sparse.zero_key
        out[np.repeat(np.arange(len(out)), np.diff(sparse.starts)), sparse.features] = sparse.keys
    return table


def sparse_keys(quantizer: Quantizer, matrix: Any) -> SparseKeys:
    """Return the keys of a CSR matrix that has one column for each feature."""
    width = len(quantizer.features)
    features = np.require(matrix.indices, np.int32, "W")
    keys, zero_key = (np.empty(size, key_type(quantizer)) for size in (matrix.nnz, width))
    _entry_keys(*quantizer, features, read_only(matrix.data), keys)
    _entry_keys(
        *quantizer, np.arange(width, dtype=np.int32), read_only(np.zeros(width, matrix.dtype)), zero_key
    )
    return SparseKeys(matrix.indptr.astype(np.int64), features, keys, zero_key)


def key_type(quantizer: Quantizer) -> type:
    """Return the narrowest type that holds every key."""
    return np.uint8 if quantizer.features["edges"].max(initial=0) < 255 else np.uint16


def read_only(array: Array) -> Array:
    """Return a read-only view, so that Numba compiles a kernel once for writable and read-only input."""
    view = array.view()
    view.setflags(write=False)
    return view


@subkernel(forceinline=True)
def _key(feature: np.record, edges: Array, posts: Array, level_keys: Array, value: float) -> int:
    if feature.levels:
        return level_keys[feature.level + int(value)] if 0 <= value < feature.levels else 0
    runs, whole = 0, feature.edges // _RUN
    while runs < whole:
        passed = run_below(posts, feature.post + runs, value)
        runs += passed
        if passed < _RUN:
            break
    below = min(runs, whole) * _RUN
    below = min(below + run_below(edges, feature.edge + below, value), feature.edges)
    return below + 1 if value == value else 0


@kernel
def _dense_keys(
    features: Array,
    edges: Array,
    posts: Array,
    level_keys: Array,
    matrix: Array,
    start: int,
    stop: int,
    out: Array,
    row_step: int,
    feature_step: int,
) -> None:
    for first in range(start, stop, _TILE):
        for index in range(len(features)):
            feature = features[index]
            column = np.uint64(feature.column)
            for row in range(first, min(first + _TILE, stop)):
                key = _key(feature, edges, posts, level_keys, np.float64(matrix[np.uint64(row), column]))
                out[np.uint64((row - start) * row_step + index * feature_step)] = key


@kernel
def _entry_keys(
    features: Array, edges: Array, posts: Array, level_keys: Array, owners: Array, values: Array, out: Array
) -> None:
    for entry in range(len(out)):
        out[entry] = _key(features[owners[entry]], edges, posts, level_keys, np.float64(values[entry]))
