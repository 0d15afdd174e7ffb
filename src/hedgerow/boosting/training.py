"""The rows of one fit, held in this process: binned once, then lent to each run with fresh weights."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from hedgerow.boosting.held_out import HeldRows
from hedgerow.boosting.weights import normalised
from hedgerow.core.blocks import ThreadBlocks, row_spans
from hedgerow.core.draws import mix
from hedgerow.core.kernel import kernel
from hedgerow.core.threads import parallel_map
from hedgerow.core.types import Array
from hedgerow.trees.binning import MOST_BINS, learn_bins
from hedgerow.trees.growing import Problem
from hedgerow.trees.levels import cross_fitted_keys
from hedgerow.trees.rows import Keys, Rows

BLOCK_CELLS = 1 << 20  # A smaller block does not repay the hand-offs to its thread.
SECOND_COPY_CELLS = 1 << 27  # Up to here the keys are kept by column as well as by row.
_AHEAD_ROWS = 2_000_000
_NEVER_HELD = 255


class Fold(NamedTuple):
    """One of several `parts` of the rows, each with the same mix of classes."""

    number: int
    parts: int


class Labelled(NamedTuple):
    """Rows with class numbers and, unless they are all alike, weights."""

    data: Any
    labels: Array
    weights: Array | None


class TrainingSet:
    """Rows for any weak learner. Subclasses say what a block's `data` is."""

    def __init__(self, rows: Labelled, classes: int, threads: int, seed: int) -> None:
        self.labels, self.weights, self.classes, self.threads = rows.labels, rows.weights, classes, threads
        self.rows = len(self.labels) if self.weights is None else int(np.count_nonzero(self.weights))
        self.spans = [slice(0, len(self.labels))]
        self._seed = seed
        self._before = np.zeros(classes, np.int64)  # By class, the live rows of a larger table above these.
        self._folds: dict[int, Array] = {}

    def class_weights(self) -> Array:
        """Return each class's share of the weight."""
        totals = np.zeros(self.classes)
        _sum_classes(
            self.labels, np.zeros(0) if self.weights is None else normalised(self.weights, 0), totals
        )
        return totals / totals.sum()

    def blocks(self, without: Fold | None = None, log_factors: Array | None = None) -> ThreadBlocks[Rows]:
        """Return blocks for a new run. The initial weights are multiplied by exp(`log_factors`)."""
        weights = self.weights_without(without)
        if log_factors is not None:
            live = np.ones(len(log_factors), bool) if weights is None else weights > 0
            factors = np.exp(np.clip(log_factors - log_factors[live].max(), -600, 0))
            weights = factors if weights is None else factors * normalised(weights, 0)
        weights = normalised(weights, len(self.labels))
        return ThreadBlocks([self._block(part, weights) for part in range(len(self.spans))], self.threads)

    def weights_without(self, fold: Fold | None) -> Array | None:
        """Return the user's weights, with 0 for the rows of a fold."""
        if fold is None:
            return self.weights
        kept = ~self.members(fold)
        return kept if self.weights is None else self.weights * kept

    def held_out(self, fold: Fold) -> ThreadBlocks[HeldRows]:
        """Return the rows of a fold, with no votes yet."""
        members, held = self.members(fold), []
        for part, span in enumerate(self.spans):
            rows = np.flatnonzero(members[span])
            weights = np.ones(len(rows)) if self.weights is None else self.weights[span][rows]
            held.append(HeldRows.of(self._take(part, rows, self.labels[span][rows], weights), self.classes))
        return ThreadBlocks(held, 1)

    def members(self, fold: Fold) -> Array:
        """Return whether each row is in a fold. A class's first row is in none, so every run sees it."""
        if fold.parts not in self._folds:
            folds = np.empty(len(self.labels), np.uint8)
            live = np.zeros(0, bool) if self.weights is None else self.weights > 0
            _deal(self.labels, live, fold.parts, self._seed, self._before.copy(), folds)
            self._folds[fold.parts] = folds
        return self._folds[fold.parts] == fold.number

    def outside(self, rows: Labelled) -> ThreadBlocks[HeldRows]:
        """Return rows that are not of this set, such as a validation set, with no votes yet."""
        weights = np.ones(len(rows.labels)) if rows.weights is None else rows.weights.copy()
        return ThreadBlocks([HeldRows.of(self._wrap(rows.data, rows.labels, weights), self.classes)], 1)

    def _block(self, part: int, weights: Array) -> Rows:
        raise NotImplementedError

    def _take(self, part: int, rows: Array, labels: Array, weights: Array) -> Rows:
        raise NotImplementedError

    def _wrap(self, data: Any, labels: Array, weights: Array) -> Rows:
        raise NotImplementedError


class BinnedSet(TrainingSet):
    """Rows for the built-in trees. `level_keys` keeps the keys of an earlier fit's categories.

    A `textbook` set has a bin for every value wherever that fits, and depends on no random draw.
    Trees that are grown `ahead` keep a few threads busier than blocks do, so there are fewer blocks.
    """

    def __init__(
        self,
        rows: Labelled,
        level_counts: Array,
        classes: int,
        threads: int,
        seed: int,
        textbook: bool = False,
        level_keys: Array | None = None,
        ahead: bool = False,
    ) -> None:
        super().__init__(rows, classes, threads, seed)
        matrix, labels, weights = rows
        bins = learn_bins(matrix, level_counts, labels, weights, threads, thorough=textbook)
        bins = bins if level_keys is None else replace(bins, level_keys=level_keys)
        cells = matrix.nnz * 4 if sparse.issparse(matrix) else matrix.size
        shared = not ahead or len(labels) * max(threads // 4, 1) ** 2 > _AHEAD_ROWS
        self.spans = row_spans(len(labels), min(threads, cells // BLOCK_CELLS) if shared else 1, least=20_000)
        both_orders = matrix.shape[0] * matrix.shape[1] <= SECOND_COPY_CELLS
        each = threads // len(self.spans)
        self.keys = parallel_map(
            lambda span: Keys.of(bins, matrix, span, both_orders, each), self.spans, threads
        )
        for column in [] if textbook else np.flatnonzero(level_counts > MOST_BINS).tolist():
            honest = cross_fitted_keys(matrix[:, column], level_counts[column], labels, weights, seed)
            for keys, span in zip(self.keys, self.spans, strict=True):
                keys.set_column(column, honest[span])
        features = np.flatnonzero(np.any([keys.useful() for keys in self.keys], axis=0))
        self.problem = Problem(bins, features if len(features) else np.zeros(1, np.int64), self.rows, classes)

    def _block(self, part: int, weights: Array) -> Rows:
        span = self.spans[part]
        return Rows(self.keys[part], self.labels[span], weights[span], span.start)

    def _take(self, part: int, rows: Array, labels: Array, weights: Array) -> Rows:
        return Rows(self.keys[part].take(rows), labels, weights)

    def _wrap(self, data: Any, labels: Array, weights: Array) -> Rows:
        return Rows(Keys.of(self.problem.bins, data, slice(0, len(labels))), labels, weights)


@kernel
def _sum_classes(labels: Array, weights: Array, totals: Array) -> None:
    for row in range(len(labels)):
        totals[labels[row]] += weights[row] if len(weights) else 1.0


@kernel
def _deal(labels: Array, live: Array, count: int, seed: int, seen: Array, folds: Array) -> None:
    """Deal each class's rows round the folds like cards, starting every pass at a random fold."""
    for row in range(len(labels)):
        label, folds[row] = labels[row], _NEVER_HELD
        if len(live) == 0 or live[row]:
            if seen[label]:
                passes, place = divmod(seen[label] - 1, count)
                folds[row] = (place + mix(seed, passes * len(seen) + label) % count) % count
            seen[label] += 1
