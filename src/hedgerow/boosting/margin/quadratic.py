"""The direction of a Newton step: a convex quadratic over the simplex, by an active-set method.

The Cholesky factor U of the learners in play is updated as they enter and leave. Its last two columns hold
U⁻ᵀ applied to the linear term and to a vector of ones, so that a solve is one back-substitution.
"""

import math

import numpy as np
from numba import uint64
from scipy.linalg import lapack

from hedgerow.core.kernel import kernel, subkernel
from hedgerow.core.types import Array

_FAST = {"reassoc", "contract", "nsz"}


def minimise_on_simplex(curvature: Array, gradient: Array, start: Array, slack: float) -> Array:
    """Return the point x of the simplex that minimises ½dᵀ·curvature·d + gradient·d, with d = x − start.

    The positive entries of `start` must come first. An entry stays 0 unless its slope is under −`slack`.
    """
    size, count = len(start), int(np.count_nonzero(start))
    linear = curvature @ start - gradient
    lower, failed = lapack.dpotrf(curvature[:count, :count].T, lower=True, clean=False)
    if failed:
        raise np.linalg.LinAlgError("The curvature is not positive definite.")
    factor, sides = np.empty((size, size)), np.empty((2, size))
    factor[:count, :count] = lower.T
    sides[:, :count] = lapack.dtrtrs(lower, np.array([linear[:count], np.ones(count)]).T, lower=True)[0].T
    point = start.copy()
    _descend(curvature, linear, slack, factor, sides, np.arange(size), count, point, np.empty((2, size)))
    return point / point.sum()


@kernel(fastmath=_FAST)
def _descend(
    curvature: Array,
    linear: Array,
    slack: float,
    factor: Array,
    sides: Array,
    order: Array,
    count: int,
    point: Array,
    scratch: Array,
) -> None:
    """`order` lists the `count` entries in play, as in the factor, and then the others."""
    target, size = scratch[0], len(point)
    for _ in range(4 * size):
        level = _solve(factor, sides, count, target)
        length, blocking = 1.0, -1
        for at in range(count):
            now = point[order[at]]
            if target[at] < 0 and now < length * (now - target[at]):
                length, blocking = now / (now - target[at]), at
        for at in range(count):
            point[order[at]] = max(point[order[at]] + length * (target[at] - point[order[at]]), 0.0)
        if blocking >= 0:
            if length == 0 and blocking == count - 1:  # Rounding undid the last entry.
                return
            point[order[blocking]] = 0.0
            _leave(factor, sides, order, count, blocking)
            count -= 1
            continue
        steepest, entering = slack, -1
        for at in range(count, size):
            descent = linear[order[at]] - level - _dot(curvature[order[at]], point)
            if descent > steepest:
                steepest, entering = descent, at
        if entering < 0:
            return
        order[count], order[entering] = order[entering], order[count]
        if not _enter(curvature[order[count]], linear, factor, sides, order, count, scratch[1]):
            return
        count += 1


@subkernel(fastmath=_FAST, forceinline=True)
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for at in range(len(a)):
        total += a[at] * b[at]
    return total


@subkernel(fastmath=_FAST)
def _solve(factor: Array, sides: Array, count: int, target: Array) -> float:
    """Write the minimiser over the entries in play, and return the multiplier of their sum."""
    linear, ones = sides[0, :count], sides[1, :count]
    level = (_dot(ones, linear) - 1.0) / _dot(ones, ones)
    for at in range(count - 1, -1, -1):
        known = _dot(factor[at, at + 1 : count], target[at + 1 :])
        target[at] = (linear[at] - level * ones[at] - known) / factor[at, at]
    return level


@subkernel(fastmath=_FAST)
def _enter(
    row: Array, linear: Array, factor: Array, sides: Array, order: Array, count: int, column: Array
) -> bool:
    for at in range(count):
        column[at] = row[uint64(order[at])]
    for at in range(count):
        value = column[at] = factor[at, count] = column[at] / factor[at, at]
        rest, line = column[at + 1 : count], factor[at, at + 1 :]
        for other in range(len(rest)):
            rest[other] -= value * line[other]
    pivot = row[order[count]] - _dot(column[:count], column)
    if not pivot > 0:
        return False
    factor[count, count] = pivot = math.sqrt(pivot)
    sides[0, count] = (linear[order[count]] - _dot(column[:count], sides[0])) / pivot
    sides[1, count] = (1.0 - _dot(column[:count], sides[1])) / pivot
    return True


@subkernel(fastmath=_FAST)
def _leave(factor: Array, sides: Array, order: Array, count: int, gone: int) -> None:
    """Close the gap of a column, and restore the triangle by plane rotations."""
    for at in range(count):
        line = factor[at, max(gone, at - 1) : count]
        for other in range(len(line) - 1):
            line[other] = line[other + 1]
    for at in range(gone, count - 1):
        order[at], order[at + 1] = order[at + 1], order[at]
        upper, lower = factor[at, at : count - 1], factor[at + 1, at:]
        norm = math.sqrt(upper[0] ** 2 + lower[0] ** 2)
        cosine, sine = upper[0] / norm, lower[0] / norm
        for other in range(len(upper)):
            a, b = upper[other], lower[other]
            upper[other], lower[other] = cosine * a + sine * b, cosine * b - sine * a
        for side in range(2):
            a, b = sides[side, at], sides[side, at + 1]
            sides[side, at], sides[side, at + 1] = cosine * a + sine * b, cosine * b - sine * a
