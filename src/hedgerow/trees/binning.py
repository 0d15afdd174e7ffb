"""Choosing each column's bins."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from hedgerow.core.blocks import row_spans
from hedgerow.core.kernel import kernel
from hedgerow.core.threads import parallel_map
from hedgerow.core.types import Array
from hedgerow.trees.keys import Quantizer, make_quantizer
from hedgerow.trees.layout import KEYS
from hedgerow.trees.levels import ranked_keys

MOST_BINS = KEYS - 1
_SAMPLE_ROWS = 100_000  # Quantiles of larger tables come from this many rows.
_CELLS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Bins:
    """How each column maps to keys. Column c owns entries `starts[c]` up to `starts[c + 1]` of an array.

    A column of numbers has `values`, one a bin. If it is `exact` they are its distinct values, and the
    edges lie midway between them; otherwise all but the last are the edges. A category has `level_keys`.
    """

    values: Array
    value_starts: Array
    exact: Array
    level_keys: Array
    level_starts: Array

    @cached_property
    def level_counts(self) -> Array:
        """The number of levels of each column, 0 for numbers."""
        return np.diff(self.level_starts)

    @cached_property
    def nominal(self) -> Array:
        """Whether each column's keys have no order, so that a split may send any subset right."""
        return (self.level_counts > 0) & (self.level_counts <= MOST_BINS)

    @cached_property
    def key_counts(self) -> Array:
        """The number of keys of each column, the missing key among them."""
        return 1 + np.maximum(np.diff(self.value_starts), np.minimum(self.level_counts, MOST_BINS))

    @cached_property
    def upper_edges(self) -> Array:
        """The edge above each bin, laid out as `values`. Above a column's last bin it is infinity."""
        counts = np.diff(self.value_starts)
        midpoints = _midway(self.values, np.roll(self.values, -1))
        edges = np.where(np.repeat(self.exact, counts), midpoints, self.values)
        edges[self.value_starts[1:][counts > 0] - 1] = np.inf
        return edges

    @cached_property
    def quantizer(self) -> Quantizer:
        """The map from every column to its keys."""
        counts = np.maximum(np.diff(self.value_starts) - 1, 0)
        edges = self.upper_edges[self.upper_edges < np.inf]
        return make_quantizer(np.arange(len(counts)), edges, counts, self.level_starts, self.level_keys)


def learn_bins(
    matrix: Any,
    level_counts: Array,
    labels: Array,
    weights: Array | None,
    threads: int,
    thorough: bool = False,
) -> Bins:
    """Choose bins of about equal weight. Rows of weight 0 have no say.

    With `thorough`, a column with at most 255 values gets a bin for each, even one too rare to be sampled.
    """
    active = None if weights is None or weights.all() else np.flatnonzero(weights)
    count = matrix.shape[0] if active is None else len(active)
    sample = active
    drawn = None if sparse.issparse(matrix) else sampled_rows(count)  # It would miss sparse columns whole.
    if drawn is not None:
        sample = drawn if active is None else active[drawn]

    numbers = np.flatnonzero(level_counts == 0)
    values, counts, exact = _bin_numbers(matrix, numbers, sample, weights, threads)
    if thorough and sample is not active and exact.any():
        pieces = np.split(values, np.cumsum(counts)[:-1])
        again = np.flatnonzero(exact)
        values, counts[again], exact[again] = _bin_numbers(matrix, numbers[again], active, weights, threads)
        for index, piece in zip(again, np.split(values, np.cumsum(counts[again])[:-1]), strict=True):
            pieces[index] = piece
        values = np.concatenate(pieces)

    value_counts, all_exact = np.zeros_like(level_counts), np.zeros(len(level_counts), bool)
    value_counts[numbers], all_exact[numbers] = counts, exact
    level_keys = [
        keys_of_levels(matrix[:, c], level_counts[c], labels, weights) for c in level_counts.nonzero()[0]
    ]
    all_keys = np.concatenate([np.zeros(0, np.uint8), *level_keys])
    return Bins(values, _starts(value_counts), all_exact, all_keys, _starts(level_counts))


def sampled_rows(count: int) -> Array | None:
    """Return, in rising order, which of `count` rows the quantiles come from. None is all of them."""
    if count <= _SAMPLE_ROWS:
        return None
    return np.sort(np.random.default_rng(0).choice(count, _SAMPLE_ROWS, replace=False, shuffle=False))


def _starts(counts: Array) -> Array:
    return np.append(0, np.cumsum(counts))


def _midway(low: Array, high: Array) -> Array:
    middle = low / 2 + high / 2
    return np.where((low <= middle) & (middle < high), middle, low)


def keys_of_levels(codes: Array, levels: int, labels: Array, weights: Array | None) -> Array:
    """Return the key of each level of one category."""
    if levels > MOST_BINS:
        return ranked_keys(codes, levels, labels, weights)
    keys = np.arange(1, levels + 1).astype(np.uint8)
    if weights is not None:  # A level found only in rows of weight 0 is unseen.
        keys *= np.bincount(codes[(codes >= 0) & (weights > 0)].astype(np.intp), minlength=levels) > 0
    return keys


def _bin_numbers(
    matrix: Any, columns: Array, rows: Array | None, weights: Array | None, threads: int
) -> tuple[Array, Array, Array]:
    """Return the values of the columns' bins in turn, the count for each column, and which are exact."""
    if weights is not None and rows is not None:
        weights = weights[rows]
    if sparse.issparse(matrix):
        return _bin_sorted(*_sorted_sparse((matrix if rows is None else matrix[rows])[:, columns], weights))
    height = len(matrix) if rows is None else len(rows)

    def bin_some(span: slice) -> tuple[Array, Array, Array]:
        chosen = columns[span]
        cells = np.empty((len(chosen), height), matrix.dtype)
        for index, column in enumerate(chosen.tolist()):
            cells[index] = matrix[:, column] if rows is None else matrix[:, column][rows]
        masses = np.zeros(0) if weights is None else weights[cells.argsort(axis=1)].ravel()
        cells.sort(axis=1)
        return _bin_sorted(cells.ravel(), masses, np.arange(len(chosen) + 1) * height)

    parts = max(threads, len(columns) * height // _CELLS_AT_ONCE)
    found = parallel_map(bin_some, row_spans(len(columns), parts, least=1 + 20_000 // height), threads)
    values, counts, exact = map(np.concatenate, zip(*found, strict=True))
    return values, counts, exact


def _sorted_sparse(matrix: Any, weights: Array | None) -> tuple[Array, Array, Array]:
    """Sort each column's entries, with one more entry that stands for all its zeros."""
    height, width = matrix.shape
    weights = np.ones(height) if weights is None else weights
    masses = np.repeat(weights, np.diff(matrix.indptr))
    gaps = np.flatnonzero(np.bincount(matrix.indices, minlength=width) < height)
    zeros = np.maximum(weights.sum() - np.bincount(matrix.indices, masses, width)[gaps], weights.min())
    owners = np.append(matrix.indices, gaps)
    cells = np.append(matrix.data, np.zeros(len(gaps), matrix.dtype))
    order = np.lexsort((cells, owners))
    return cells[order], np.append(masses, zeros)[order], _starts(np.bincount(owners, minlength=width))


def _bin_sorted(cells: Array, masses: Array, starts: Array) -> tuple[Array, Array, Array]:
    heights = np.diff(starts)
    values = np.empty(np.clip(heights, 1, MOST_BINS).sum())
    counts, exact = np.empty(len(heights), np.int64), np.empty(len(heights), bool)
    scratch = np.empty((2, heights.max(initial=0) + 1))
    _choose_values(cells.astype(np.float64, copy=False), masses, starts, *scratch, values, counts, exact)
    return values[: counts.sum()], counts, exact


@kernel
def _choose_values(
    cells: Array,
    masses: Array,
    starts: Array,
    distinct: Array,
    mass: Array,
    values: Array,
    counts: Array,
    exact: Array,
) -> None:
    """Bin columns whose cells are sorted, NaN last. Empty `masses` weigh every cell as 1."""
    written = 0
    for column in range(len(counts)):
        found, total, distinct[0] = 0, 0.0, 0.0
        for cell in range(starts[column], starts[column + 1]):
            value = cells[cell]
            if value != value:
                break
            if found == 0 or value != distinct[found - 1]:
                distinct[found], mass[found] = value, 0.0
                found += 1
            weight = masses[cell] if len(masses) else 1.0
            mass[found - 1] += weight
            total += weight
        exact[column] = found <= MOST_BINS
        # A common value fills one bin, however heavy it is. Capping the masses frees the rest for others.
        share = total / MOST_BINS
        for _ in range(0 if exact[column] else 20):
            capped = 0.0
            for index in range(found):
                capped += min(mass[index], share)
            settled = capped / MOST_BINS > 0.99 * share
            if settled:
                break
            share = capped / MOST_BINS
        first, filled = written, 0.0
        for index in range(found - 1):
            filled += min(mass[index], share)
            if exact[column]:
                values[written] = distinct[index]
                written += 1
            elif filled >= share * (written - first + 1 - 1e-9) and written - first < MOST_BINS - 1:
                middle = distinct[index] / 2 + distinct[index + 1] / 2
                values[written] = middle if middle < distinct[index + 1] else distinct[index]
                written += 1
        values[written] = distinct[max(found - 1, 0)]
        written += 1
        counts[column] = written - first
