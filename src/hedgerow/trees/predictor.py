"""Scoring new rows with a forest.

Only the columns that the trees read are binned, at exactly the thresholds that they use. A chunk of rows
then passes through every tree while its keys are in cache.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from hedgerow.core.kernel import kernel
from hedgerow.core.threads import parallel_map, thread_count
from hedgerow.core.types import Array
from hedgerow.trees.forest import Forest
from hedgerow.trees.keys import key_type, make_quantizer, write_keys
from hedgerow.trees.layout import NEVER, NODE, KeyTable
from hedgerow.trees.routing import TILE, add_votes, route

_CHUNK = 2 * TILE - 64  # Not a power of two, so that the columns of keys do not share cache sets.
_CHUNK_CELLS = 1 << 22
_THREADED_VISITS = 50_000  # Pairs of a row and a tree that make a second thread worth waking.


class Predictor:
    """A forest in the form that the routing kernels read. `nodes` lines up with the forest's arrays."""

    def __init__(self, forest: Forest) -> None:
        self.forest = forest
        splits = np.flatnonzero(~forest.is_leaf)
        columns, features = _ranks(forest.feature[splits], forest.width)
        if not len(columns):
            columns = np.zeros(1, np.int64)  # A walk reads one key even at a leaf.
        thresholds = forest.threshold[splits]
        numeric = np.diff(forest.level_starts)[columns][features] == 0
        ranked = numeric & (thresholds < np.inf)
        values = np.unique(thresholds[ranked])
        pairs = features[ranked] * len(values) + values.searchsorted(thresholds[ranked])
        pairs, positions = _ranks(pairs, len(columns) * len(values))
        owners, edges = np.divmod(pairs, max(len(values), 1))
        edge_counts = np.bincount(owners, minlength=len(columns))
        self.quantizer = make_quantizer(
            columns, values[edges], edge_counts, forest.level_starts, forest.level_keys
        )
        self.key_type = key_type(self.quantizer)

        last_left = np.where(numeric, edge_counts[features] + 1, np.clip(thresholds, 1, 255)).astype(np.int64)
        last_left[ranked] = positions - self.quantizer.features["edge"][features[ranked]] + 1
        subset = forest.subset[splits]
        shift = forest.missing_right[splits] & (subset == 0)
        self.nodes = nodes = np.zeros(len(forest.left), NODE)
        nodes["left"], nodes["subset"], nodes["limit"] = forest.left, forest.subset, NEVER
        nodes["feature"][splits], nodes["shift"][splits] = features, shift
        nodes["limit"][splits] = np.where(subset == 0, last_left - shift, NEVER)
        self._trees = (nodes, forest.starts, forest.subsets, forest.subset_starts)

    def keys(self, matrix: Any, rows: slice) -> KeyTable:
        """Return the keys of some rows, stored by column."""
        out = np.empty((len(self.quantizer.features), rows.stop - rows.start), self.key_type).T
        return write_keys(self.quantizer, matrix, rows, out)

    def each_chunk(self, matrix: Any, job: Callable[[slice, KeyTable], None], n_jobs: int | None) -> None:
        """Call `job(rows, keys)` for chunks that cover the matrix, on several threads if that pays."""
        count = matrix.shape[0]
        threads = thread_count(n_jobs) if count * len(self.forest) > _THREADED_VISITS else 1
        size = max(1, min(_CHUNK, _CHUNK_CELLS // len(self.quantizer.features), -(-count // threads)))
        chunks = [slice(start, min(start + size, count)) for start in range(0, count, size)]
        parallel_map(lambda rows: job(rows, self.keys(matrix, rows)), chunks, threads)

    def scores(self, matrix: Any, targets: Array, votes: Array, columns: int, n_jobs: int | None) -> Array:
        """Return, for each row, the sum over the trees of its leaf's `votes` (see `add_votes`)."""
        scores = np.zeros((matrix.shape[0], columns))

        def score(rows: slice, keys: KeyTable) -> None:
            scratch = np.empty(rows.stop - rows.start + TILE, np.uint32)
            _score(*self._trees, targets, votes, *keys, scores[rows], scratch)

        self.each_chunk(matrix, score, n_jobs)
        return scores

    def leaves(self, matrix: Any) -> Iterator[Array]:
        """Yield for each tree in turn the node, numbered within the forest, at which every row ends."""
        keys, scratch = self.keys(matrix, slice(0, matrix.shape[0])), np.empty(TILE, np.uint32)
        nodes, starts, subsets, subset_starts = self._trees
        for tree in range(len(self.forest)):
            own = subsets[subset_starts[tree] : subset_starts[tree + 1]]
            leaves = np.empty(matrix.shape[0], np.uint32)
            route(nodes[starts[tree] : starts[tree + 1]], own, keys, None, 0, leaves, scratch)
            leaves += np.uint32(starts[tree])
            yield leaves


def _ranks(numbers: Array, below: int) -> tuple[Array, Array]:
    """Return the distinct numbers and each number's rank among them, with no sort if they are dense."""
    if below > 8 * len(numbers):
        distinct, ranks = np.unique(numbers, return_inverse=True)
        return distinct.astype(np.int64), ranks
    present = np.zeros(below, bool)
    present[numbers] = True
    return np.flatnonzero(present), (np.cumsum(present) - 1)[numbers]


@kernel
def _score(
    nodes: Array,
    starts: Array,
    subsets: Array,
    subset_starts: Array,
    targets: Array,
    votes: Array,
    keys: Array,
    row_step: int,
    feature_step: int,
    scores: Array,
    scratch: Array,
) -> None:
    table, leaves = KeyTable(keys, row_step, feature_step), scratch[TILE:]
    for tree in range(len(starts) - 1):
        first, own = starts[tree], subsets[subset_starts[tree] : subset_starts[tree + 1]]
        route(nodes[first : starts[tree + 1]], own, table, None, np.int64(0), leaves, scratch)
        add_votes(leaves, targets[first:], votes[first:], scores)
