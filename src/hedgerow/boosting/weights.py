"""What a round of boosting does on a block of rows: sum the weights by outcome, then scale them.

Each row falls in a *cell* of outcomes, which a tally leaves in `block.leaves` for `reweigh`. Sums are
integers, so they do not depend on how the rows are shared among blocks.
"""

from typing import Any

import numpy as np
from numba import uint64

from hedgerow.core.kernel import kernel
from hedgerow.core.types import Array
from hedgerow.trees.layout import WEIGHT_BITS
from hedgerow.trees.rows import Rows

FLOOR = float(np.finfo(np.float64).eps)  # A weight that is not 0 never falls below this, so it can return.
UNIT = 2.0**WEIGHT_BITS


def tally_errors(block: Rows, learner: Any) -> Array:
    """Return the weight of the rows that `learner` gets right (cell 0) and wrong (cell 1)."""
    sums = np.empty(2, np.int64)
    _tally_errors(block.route(learner), learner.majority, block.labels, block.weights, sums)
    return sums


def tally_classes(block: Rows, tree: Any, classes: int) -> Array:
    """Return the weight of each class in each node that is a leaf."""
    sums = np.zeros((len(tree.majority), classes), np.int64)
    _tally_classes(block.route(tree), classes, block.labels, block.weights, sums.ravel())
    return sums


def tally_leaves(block: Rows, tree: Any) -> Array:
    """Return the weight of the rows that are of its class (column 0), and of the others, in each leaf."""
    sums = np.zeros((len(tree.majority), 2), np.int64)
    _tally_leaves(block.route(tree), tree.majority, block.labels, block.weights, sums.ravel())
    return sums


def reweigh(block: Rows, factors: Array) -> None:
    """Multiply each row's weight by the factor of its cell in the last tally."""
    _reweigh(block.leaves, factors.ravel(), block.weights)


def normalised(weights: Array | None, rows: int) -> Array:
    """Return new weights that sum to 1, with the floor applied."""
    if weights is None:
        return np.full(rows, 1 / rows)
    return rescaled(weights, weights.max(), exact_total(weights, weights.max()))


def exact_total(weights: Array, top: float) -> int:
    """Return the sum of `weights / top` in units of 2⁻⁶², so that the sums of blocks add up exactly."""
    high, low = _sum_halves(weights / top)
    return (high << 31) + low


def rescaled(weights: Array, top: float, total: int) -> Array:
    """Return a block's part of `normalised`, given the largest weight and the `exact_total` of all rows."""
    scaled = weights / top
    scaled /= total / (1 << 62)
    return np.maximum(scaled, FLOOR, out=scaled, where=weights > 0)


@kernel
def _sum_halves(shares: Array) -> tuple[int, int]:
    high, low = 0, 0
    for row in range(len(shares)):
        units = int(shares[row] * 2.0**62)
        high += units >> 31
        low += units & ((1 << 31) - 1)
    return high, low


@kernel
def _tally_errors(cells: Array, majority: Array, labels: Array, weights: Array, sums: Array) -> None:
    for row in range(len(cells)):
        cells[row] = majority[cells[row]] != labels[row]
    total, wrong = np.int64(0), np.int64(0)
    for row in range(len(cells)):
        amount = np.int64(weights[row] * UNIT)
        total += amount
        wrong += amount if cells[row] else 0
    sums[0], sums[1] = total - wrong, wrong


@kernel
def _tally_classes(cells: Array, classes: int, labels: Array, weights: Array, sums: Array) -> None:
    for row in range(len(cells)):
        cell = uint64(cells[row]) * uint64(classes) + uint64(labels[row])
        cells[row] = cell
        sums[cell] += np.int64(weights[row] * UNIT)


@kernel
def _tally_leaves(cells: Array, majority: Array, labels: Array, weights: Array, sums: Array) -> None:
    for row in range(len(cells)):
        cell = uint64(cells[row]) * uint64(2) + uint64(majority[cells[row]] != labels[row])
        cells[row] = cell
        sums[cell] += np.int64(weights[row] * UNIT)


@kernel
def _reweigh(cells: Array, factors: Array, weights: Array) -> None:
    if len(factors) == 2:  # Without a look-up, the loop is vectorised.
        right, wrong = factors[0], factors[1]
        for row in range(len(cells)):
            weight = weights[row]
            weights[row] = max(weight * (wrong if cells[row] else right), FLOOR) if weight else 0.0
    else:
        for row in range(len(cells)):
            weight = weights[row]
            weights[row] = max(weight * factors[cells[row]], min(weight, FLOOR))
