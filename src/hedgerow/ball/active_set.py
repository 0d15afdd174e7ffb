"""The exact smallest ball of a few points, from their Gram matrix G.

The dual maximises Σα_i·G_ii − αᵀGα over the simplex. This is an active-set method in the manner of Wolfe's
nearest point: admit the farthest point, move towards the weights that put the whole support at one
distance from the centre, and drop any point whose weight reaches 0 on the way.

It keeps the Cholesky factor of M = G + 11ᵀ + εI on the support. On the simplex 11ᵀ changes nothing, and it
makes M definite for affinely independent points. For a dependent point ε gives a huge step that leaves
the centre in place and is cut short by a drop, so degenerate input needs no case of its own.
"""

import math

import numpy as np

from hedgerow.core.kernel import kernel, subkernel
from hedgerow.core.types import Array

_RIDGE = 2e-14
_SLACK = 2e-13  # A point this little outside, in units of the largest G_ii, is not worth admitting.


def exact_weights(gram: Array, weights: Array) -> Array:
    """Return the optimal weights, starting from `weights`. A step costs O(points × support)."""
    size = len(gram)
    weights = weights.copy()
    scaled = gram / (gram.diagonal().max() or 1.0)
    _ascend(scaled, weights, np.empty(size, np.int64), np.empty((size, size)), np.empty((3, size)))
    return weights / weights.sum()


@kernel(fastmath={"reassoc", "contract"})
def _ascend(gram: Array, weights: Array, support: Array, factor: Array, scratch: Array) -> None:
    distance, step, ones = scratch[0], scratch[1], scratch[2]
    size = 0
    for point in range(len(gram)):
        if weights[point] > 0:
            _admit(gram, point, support, size, factor, step)
            size += 1
    _measure(gram, weights, support, size, distance)

    for _ in range(100 + 10 * len(gram)):
        # Newton's step on the face, M⁻¹(distance − λ)/2, with λ such that the weights still add up to 1.
        for i in range(size):
            step[i], ones[i] = 0.5 * (distance[support[i]] - distance[support[0]]), 1.0
        _forward(factor, size, step)
        _forward(factor, size, ones)
        level = _dot(step[:size], ones) / _dot(ones[:size], ones)
        _add_multiple(step[:size], -level, ones)
        for i in range(size - 1, -1, -1):
            step[i] = (step[i] - _dot(factor[i, i + 1 : size], step[i + 1 :])) / factor[i, i]

        length, blocking = 1.0, -1
        for i in range(size):
            if weights[support[i]] + length * step[i] < 0:
                length, blocking = -weights[support[i]] / step[i], i
        for i in range(size):
            weights[support[i]] = max(weights[support[i]] + length * step[i], 0.0)
        if blocking >= 0:
            weights[support[blocking]] = 0.0
            _drop(blocking, support, size, factor)
            size -= 1
        _measure(gram, weights, support, size, distance)
        if blocking >= 0:
            continue

        near, far = math.inf, -math.inf
        for i in range(size):
            near, far = min(near, distance[support[i]]), max(far, distance[support[i]])
        if far - near > _SLACK:  # Rounding spoilt the step. Another one refines it.
            continue
        farthest = 0
        for point in range(len(gram)):
            if distance[point] > distance[farthest]:
                farthest = point
        if distance[farthest] <= far + _SLACK:
            return
        _admit(gram, farthest, support, size, factor, step)
        size += 1


@subkernel
def _measure(gram: Array, weights: Array, support: Array, size: int, distance: Array) -> None:
    """Write each point's squared distance from the centre, less the centre's squared norm."""
    for point in range(len(gram)):
        distance[point] = gram[point, point]
    for i in range(size):
        _add_multiple(distance, -2.0 * weights[support[i]], gram[support[i]])


@subkernel
def _admit(gram: Array, point: int, support: Array, size: int, factor: Array, column: Array) -> None:
    """Add a last column to the upper triangular factor."""
    for i in range(size):
        column[i] = gram[point, support[i]] + 1.0
    _forward(factor, size, column)
    for i in range(size):
        factor[i, size] = column[i]
    factor[size, size] = math.sqrt(max(gram[point, point] + 1.0 - _dot(column[:size], column), 0.0) + _RIDGE)
    support[size] = point


@subkernel
def _drop(position: int, support: Array, size: int, factor: Array) -> None:
    """Delete a column of the factor, and make it triangular again with Givens rotations."""
    for i in range(size):
        for j in range(max(position, i - 1), size - 1):
            factor[i, j] = factor[i, j + 1]
    for i in range(position, size - 1):
        support[i] = support[i + 1]
        upper, lower = factor[i, i : size - 1], factor[i + 1, i : size - 1]
        length = math.sqrt(upper[0] * upper[0] + lower[0] * lower[0])
        cosine, sine = upper[0] / length, lower[0] / length
        for j in range(len(upper)):
            upper[j], lower[j] = cosine * upper[j] + sine * lower[j], cosine * lower[j] - sine * upper[j]


@subkernel
def _forward(factor: Array, size: int, vector: Array) -> None:
    """Overwrite `vector` with factor⁻ᵀ·vector."""
    for i in range(size):
        vector[i] /= factor[i, i]
        _add_multiple(vector[i + 1 : size], -vector[i], factor[i, i + 1 :])


@subkernel(fastmath={"reassoc", "contract"})
def _dot(a: Array, b: Array) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@subkernel(fastmath={"contract"})
def _add_multiple(target: Array, multiple: float, source: Array) -> None:
    for i in range(len(target)):
        target[i] += multiple * source[i]
