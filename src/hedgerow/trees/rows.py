"""A block of training rows: their keys, their weights, and which of them a tree gets to see."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numba import uint64
from scipy import sparse

from hedgerow.core.blocks import row_spans
from hedgerow.core.draws import mix
from hedgerow.core.kernel import kernel
from hedgerow.core.threads import parallel_map
from hedgerow.core.types import Array
from hedgerow.trees import histograms, routing
from hedgerow.trees.binning import Bins
from hedgerow.trees.histograms import Batch, Sample, Scale, fill_batch
from hedgerow.trees.keys import sparse_keys, write_keys
from hedgerow.trees.layout import KeyTable, SparseKeys, Tree

_SPARSE_COST = 8  # A stored cell takes about as much time and space as this many dense ones.
_THREADED_CELLS = 1 << 16
_NONE = np.zeros(0, np.uint8)


@dataclass(frozen=True)
class Keys:
    """The keys of some rows. Histograms read them by row, and splits by column if there is such a copy."""

    rows: int
    counts: Array
    by_row: Array
    by_column: KeyTable
    sparse: SparseKeys | None

    @classmethod
    def of(cls, bins: Bins, matrix: Any, span: slice, both_orders: bool = True, threads: int = 1) -> Self:
        """Bin `matrix[span]`."""
        rows, width = span.stop - span.start, matrix.shape[1]
        if sparse.issparse(matrix) and matrix.nnz * _SPARSE_COST < matrix.shape[0] * width:
            stored = sparse_keys(bins.quantizer, matrix[span])
            return cls(rows, bins.key_counts, _NONE, KeyTable(_NONE, 0, 0), stored)
        keys = np.empty((rows, width), np.uint8)

        def write(part: slice) -> None:
            write_keys(
                bins.quantizer, matrix, slice(span.start + part.start, span.start + part.stop), keys[part]
            )

        parallel_map(write, row_spans(rows, threads, least=_THREADED_CELLS // width), threads)
        return cls.dense(keys, bins.key_counts, both_orders)

    @classmethod
    def dense(cls, keys: Array, counts: Array, both_orders: bool = True) -> Self:
        """Wrap a C-ordered array of keys."""
        rows, width = keys.shape
        by_column = KeyTable(keys.ravel(), width, 1)
        if both_orders:
            by_column = KeyTable(np.empty(keys.size, np.uint8), 1, rows)
            _transpose(keys, by_column.keys)
        return cls(rows, counts, keys.ravel(), by_column, None)

    def take(self, rows: Array) -> "Keys":
        """Return a copy of some rows."""
        if self.sparse is None:
            return Keys.dense(self.by_row.reshape(self.rows, -1)[rows], self.counts)
        starts, features, keys, zero_key = self.sparse
        part = sparse.csr_array((keys, features, starts), (self.rows, len(zero_key)))[rows]
        stored = SparseKeys(part.indptr.astype(np.int64), part.indices.astype(np.int32), part.data, zero_key)
        return Keys(len(rows), self.counts, _NONE, self.by_column, stored)

    def set_column(self, feature: int, keys: Array) -> None:
        """Replace the keys of one dense column."""
        self.by_row[feature :: len(self.counts)] = keys
        _, row_step, feature_step = self.by_column
        self.by_column.keys[feature * feature_step :: row_step][: self.rows] = keys

    def useful(self) -> Array:
        """Return whether each column may differ between rows, if only in being missing."""
        useful = self.counts > 2
        if self.sparse is not None:
            useful[self.sparse.features[self.sparse.keys == 0]] = True
        elif self.rows:
            useful[~useful] = self.by_row.reshape(self.rows, -1)[:, ~useful].min(axis=0) == 0
        return useful


class Room(NamedTuple):
    """The scratch that a grower needs in each block."""

    nodes: int
    kept: int  # Histograms kept for subtraction.
    entries: int  # In each of them.


class Rows:
    """Rows with their classes and weights. `first` is the number of the first among all rows.

    `weights` is the booster's to change. A row of weight 0 is routed, but has no say in a tree. With
    `shares`, that share of each row's weight counts as class 1 and the rest as class 0, so that the Gini
    criterion is the squared error of a regression on them.
    """

    def __init__(self, data: Any, labels: Array, weights: Array, first: int = 0) -> None:
        self.data = data  # `Keys` for the built-in trees; for other learners, whatever they take.
        self.labels = labels
        self.weights = weights
        self.shares = np.zeros(0)
        self.first = first
        self.leaves = np.empty(len(labels), np.uint32)  # From `route` until the next tree starts to grow.
        self.routed: dict[int, Array] = {}  # By the `id` of a tree, the leaves that a twin has found.
        self._scratch = np.empty(routing.TILE, np.uint32)
        self._samples: dict[Room, Sample] = {}
        self._out = np.zeros(0, np.int64)

    def twin(self) -> "Rows":
        """Return the same rows and weights with scratch of their own, for another thread to grow on."""
        twin = Rows(self.data, self.labels, self.weights, self.first)
        twin.shares = self.shares
        return twin

    def route(self, tree: Tree) -> Array:
        """Set and return `leaves`."""
        keys = self.data
        if id(tree) in self.routed:
            self.leaves[:] = self.routed.pop(id(tree))
        else:
            routing.route(
                tree.nodes, tree.subsets, keys.by_column, keys.sparse, 0, self.leaves, self._scratch
            )
        return self.leaves

    def sample(self, room: Room) -> Sample:
        """Return the rows as the tree kernels see them."""
        sample = self._samples.get(room)
        if sample is None or sample.weights is not self.weights or sample.shares is not self.shares:
            keys = self.data
            sample = self._samples[room] = Sample(
                by_row=keys.by_row,
                by_column=keys.by_column,
                key_counts=keys.counts,
                labels=self.labels,
                weights=self.weights,
                shares=self.shares,
                order=np.empty(keys.rows, np.uint32),
                spare=self.leaves,
                spans=np.empty((room.nodes, 2), np.int64),
                tile=np.empty((3, histograms.TILE), np.int64),
                places=np.full(len(keys.counts), -1),
                store=np.empty((room.kept, room.entries), np.int64),
                slots=np.empty(room.nodes + 1, np.int64),
            )
        return sample

    def draw(self, room: Room, seed: int, least: float) -> None:
        """Start a tree on a sample, which holds each row with probability min(1, weight / least)."""
        sample = self.sample(room)
        _draw(self.weights, least, seed, self.first, sample.order, sample.spans, sample.slots)

    def answer(self, room: Room, scale: Scale, batch: Batch, pairs: int, entries: int) -> tuple[Array, Array]:
        """Return this block's share of a batch's histograms, and of the row count of each probe."""
        if len(self._out) < entries:
            self._out = np.empty(entries, np.int64)
        out, sizes = self._out[:entries], np.empty(2 * pairs, np.int64)
        fill_batch(self.sample(room), self.data.sparse, scale, batch, pairs, out, sizes)
        return out, sizes


@kernel
def _draw(
    weights: Array, least: float, seed: int, first: int, order: Array, spans: Array, slots: Array
) -> None:
    # Row i draws (a·i + b) mod 2⁶⁴ for random a and b: pairwise independent, at one add a row.
    step = uint64(mix(seed, 0)) * uint64(2) + uint64(1)
    state = uint64(mix(seed, 1)) * uint64(2) + step * uint64(first)
    count, unit = uint64(0), least * 2.0**-53
    for row in range(len(weights)):
        order[count] = row
        count += uint64(weights[row] > np.int64(state >> uint64(11)) * unit)
        state += step
    spans[0, 0], spans[0, 1], slots[-1] = 0, count, 0


@kernel
def _transpose(keys: Array, out: Array) -> None:
    rows, width = keys.shape
    for first in range(0, rows, 256):
        tile = keys[first : first + 256]
        for feature in range(width):
            column = out[feature * rows + first :]
            for row in range(len(tile)):
                column[row] = tile[row, feature]
