"""Boosting on residuals, with the classifier's trees and its trials on held-out rows.

A row whose residual is r counts as the share ½ + r/(2·reach) of class 1 and the rest of class 0. The Gini
gain of a split is then its fall in squared error, so the tree engine needs no second criterion.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numba import uint64

from hedgerow.boosting.defaults import default_entries
from hedgerow.boosting.held_out import HeldRows, Verdict
from hedgerow.boosting.race import Entry
from hedgerow.boosting.recipes import Recipe
from hedgerow.boosting.rounds import Game, Round, WeakLearner
from hedgerow.boosting.training import BinnedSet, Labelled
from hedgerow.core.blocks import Blocks, ThreadBlocks
from hedgerow.core.kernel import kernel
from hedgerow.core.types import Array
from hedgerow.trees.rows import Keys, Rows

_REACH = 8.0  # In root mean squares. A larger residual shapes a tree only as much as one of this size.
_UNIT = 2.0**56
_EXACT = 1e-9  # Residuals this small, beside the targets' spread, are no error.
_MOST_ROUNDS = 240


class TargetRows(Rows):
    """Rows with a quantity each, which boosting turns into their residuals."""

    def __init__(self, rows: Rows, targets: Array) -> None:
        super().__init__(rows.data, rows.labels, rows.weights, rows.first)
        self.targets = targets.copy()
        self.shares = np.full(len(targets), 0.5)


class TargetSet(BinnedSet):
    """Binned rows whose `labels` are a quantity. Folds and ranks of levels go by its sign."""

    def __init__(self, rows: Labelled, *binning: Any, **options: Any) -> None:
        self.targets = rows.labels
        super().__init__(rows._replace(labels=(rows.labels > 0).astype(np.uint16)), *binning, **options)

    def outside(self, rows: Labelled) -> ThreadBlocks[HeldRows]:
        """Return the user's held-out rows."""
        count = len(rows.labels)
        keys = Keys.of(self.problem.bins, rows.data, slice(0, count))
        plain = Rows(
            keys, np.zeros(count, np.uint16), np.ones(count) if rows.weights is None else rows.weights
        )
        return ThreadBlocks([HeldRows.of(TargetRows(plain, rows.labels), 1)], 1)

    def _block(self, part: int, weights: Array) -> Rows:
        return TargetRows(super()._block(part, weights), self.targets[self.spans[part]])

    def _take(self, part: int, rows: Array, labels: Array, weights: Array) -> Rows:
        return TargetRows(super()._take(part, rows, labels, weights), self.targets[self.spans[part]][rows])


class LeastSquares:
    """Each leaf moves its rows a `rate` of the way to their mean. The residuals are kept at a size of 1."""

    classes = 1

    def __init__(self, blocks: Blocks[TargetRows], choose: WeakLearner, rate: float, ridge: float) -> None:
        self._blocks, self.choose, self._rate, self._ridge = blocks, choose, rate, ridge
        self._size = 1.0  # What the residuals have been divided by.
        blocks.run(_subtract, None, 1.0)

    def play(self, tree: Any) -> Round:
        """Play one round. Its error is the root mean square that is left, in the targets' spread."""
        weights, sums, squares = np.sum(self._blocks.run(_tally, tree), axis=0).T / _UNIT
        means = sums / (weights + (self._ridge or 1e-300))
        steps, before = self._rate * means, float(squares.sum())
        after = before - float(steps @ (2 * sums - steps * weights))
        if not after < before or self._size < _EXACT:
            return Round(tree, 0.0, self._size * math.sqrt(before), 1.0)
        shrunk, outputs = math.sqrt(max(after, 1e-6 * before)), means[:, None] * self._size
        self._blocks.run(_subtract, steps, 1 / shrunk)
        self._size *= shrunk
        return Round(
            tree._replace(majority=np.zeros_like(tree.majority)), self._rate, self._size, 1.0, outputs
        )


@dataclass(frozen=True)
class SquaresRecipe(Recipe):
    """A recipe whose rounds are `LeastSquares`."""

    def game(self, blocks: Any, learners: Sequence[WeakLearner], classes: int) -> Game:
        """Return the rules of a round."""
        return LeastSquares(blocks, learners[0], self.rate, self.smoothing)


def squares_entry(rows: int, width: int) -> Entry:
    """Return the default recipe: the classifier's shallow trees, in turn with larger ones for the detail."""
    deep, shallow = (entry.recipe for entry in default_entries(rows, width, 2, "gentle"))
    small = replace(shallow.trees[0], features=max(1, round(0.4 * width)), min_gain=1e-12)
    large = replace(
        deep.trees[0],
        features=max(1, round(width / 3)),
        max_leaves=8 * small.max_leaves,
        min_gain=1.5 / deep.trees[0].sample_rows / _REACH**2,
    )
    trees = small, small, large, large
    rate = 0.1 * max(rows / 50_000, 1.0) ** 0.2
    return Entry(
        SquaresRecipe("gentle", min(rate, 0.2), trees, shallow.smoothing, in_turn=True), _MOST_ROUNDS
    )


def judge_squares(folds: Sequence[Blocks[HeldRows]], rows: int, start: float | None) -> Verdict:
    """Return the mean squared error on held-out rows, and as the `error`, its root."""
    weight, squares = np.sum([part for fold in folds for part in fold.run(_held_squares)], axis=0).tolist()
    return Verdict(squares / weight, squares / weight, math.sqrt(squares / weight), 1.0)


def _held_squares(held: Any) -> tuple[float, float]:
    weights = held.rows.weights
    return weights.sum(), (weights * (held.scores[:, 0] - held.rows.targets) ** 2).sum()


def _tally(block: TargetRows, tree: Any) -> Array:
    sums = np.zeros((len(tree.majority), 3), np.int64)
    _sum_leaves(block.route(tree), block.weights, block.targets, sums)
    return sums


def _subtract(block: TargetRows, steps: Array | None, zoom: float) -> None:
    leaves = np.zeros_like(block.leaves) if steps is None else block.leaves
    _move(leaves, np.zeros(1) if steps is None else steps, zoom, block.targets, block.shares)


@kernel
def _sum_leaves(leaves: Array, weights: Array, residuals: Array, sums: Array) -> None:
    """Sum in integers, so that the result does not depend on how the rows are shared among blocks."""
    for row in range(len(leaves)):
        leaf, weight = uint64(leaves[row]), weights[row] * _UNIT
        if weight:
            sums[leaf, 0] += np.int64(weight)
            sums[leaf, 1] += np.int64(weight * residuals[row])
            sums[leaf, 2] += np.int64(weight * residuals[row] ** 2)


@kernel
def _move(leaves: Array, steps: Array, zoom: float, residuals: Array, shares: Array) -> None:
    for row in range(len(leaves)):
        residuals[row] = residual = (residuals[row] - steps[uint64(leaves[row])]) * zoom
        shares[row] = min(max(0.5 + residual * (0.5 / _REACH), 0.0), 1.0)
