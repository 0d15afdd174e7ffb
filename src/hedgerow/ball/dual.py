"""SVDD's dual on rows held in memory: maximise Σα_i k(x_i, x_i) − ‖Σα_i φ(x_i)‖² over the capped simplex.

The slope along α_i is row i's squared distance from the centre, up to a constant. So the weights are
optimal when no row with room for more weight is farther out than a row that has some, and the largest such
excess, the violation, bounds the duality gap. Each round takes the band of rows around the boundary,
forms its kernel matrix, and moves weight between pairs of them (Fan, Chen and Lin's second-order SMO).
"""

from typing import Any

import numpy as np

from hedgerow.ball.kernels import Kernel
from hedgerow.ball.rows import Matrix, largest
from hedgerow.core.budget import Budget
from hedgerow.core.kernel import kernel, subkernel
from hedgerow.core.simplex import best_response
from hedgerow.core.types import Array

_LEAST_SIDE, _MOST_SIDE = 160, 1024  # Rows that the band takes from each side of the boundary.
_FORCING = 0.02  # A round cuts the band's violation to this share, as rows outside it will move too.
_STEPS = 20_000  # The most in a round, so that the clock and Ctrl-C are heeded.
_PATIENCE = 50  # Rounds in a row that may fail to set a new low for the violation or a high for the dual.
_PLACES = 0xFFFF  # The low bits of a key, which hold a row's place in the band.


def solve_dual(
    similarity: Kernel,
    rows: Matrix,
    caps: Array,
    weights: Array,
    sums: Array | None,
    tol: float,
    budget: Budget,
    threads: int,
) -> tuple[Array, Array]:
    """Return the optimal weights and each row's kernel sum, from feasible `weights` and, if known, theirs."""
    weights, diagonal = weights.copy(), similarity.diagonal(rows)
    if sums is None:
        support = np.flatnonzero(weights)
        sums = similarity.sums(rows, rows[support], weights[support], threads)
    least, most, stalls = np.inf, -np.inf, 0
    while stalls < _PATIENCE and not budget.expired:
        distance = diagonal - 2 * sums
        rising = np.where(weights < caps, distance, -np.inf)
        falling = np.where(weights > 0, -distance, -np.inf)
        violation = rising.max() + falling.max()
        allowed = tolerance(similarity, weights, diagonal, sums, tol)
        if violation <= allowed:
            break
        dual = weights @ (diagonal - sums)
        stalls = 0 if violation < least or dual > most else stalls + 1
        least, most = min(least, violation), max(most, dual)

        free = int(np.count_nonzero((weights > 0) & (weights < caps)))
        side = min(_LEAST_SIDE + free, _MOST_SIDE)
        outer, inner = largest(rising, side), largest(falling, side)
        band = np.union1d(outer[rising[outer] > -np.inf], inner[falling[inner] > -np.inf])
        if len(weights) <= 1.5 * len(band):
            band = np.arange(len(weights))
        goal = allowed / 2 if len(band) == len(weights) else max(allowed / 2, _FORCING * violation)

        gram, moved = similarity.matrix(rows[band], rows[band], threads), weights[band]
        _pairwise_steps(_contiguous(gram), diagonal[band], distance[band], moved, caps[band], goal)
        changed = moved != weights[band]
        if not changed.any():
            break
        change = (moved - weights[band])[changed]
        sums = sums + similarity.sums(rows, rows[band[changed]], change, threads)
        weights[band] = moved
    return weights, sums


def tolerance(similarity: Kernel, weights: Array, diagonal: Array, sums: Array, tol: float) -> float:
    """Return the violation that `tol` allows, which is never less than rounding can resolve."""
    norm, size = float(weights @ sums), float(weights @ diagonal)
    return max(tol * similarity.resolution(size - norm, norm), 1e-14 * size)


def make_feasible(weights: Array, caps: Array, distance: Array) -> Array:
    """Cap `weights`, then give what they lack to the farthest rows, or take their excess from the nearest."""
    weights = np.minimum(weights, caps)
    lack = 1.0 - weights.sum()
    if abs(lack) < 1e-13:
        return weights
    room = caps - weights if lack > 0 else weights
    shares = room / min(abs(lack), room.sum())
    taken = best_response(distance * np.sign(lack), shares)
    return np.where(taken == shares, caps if lack > 0 else 0.0, np.clip(weights + lack * taken, 0.0, caps))


def _contiguous(gram: Array) -> Array:
    """Return a square matrix in C order, or the wider one that it was cut from."""
    wider: Any = gram.base
    padded = isinstance(wider, np.ndarray) and wider.flags.c_contiguous and wider.strides == gram.strides
    return wider if padded else np.ascontiguousarray(gram)


@kernel(fastmath={"contract"})
def _pairwise_steps(
    gram: Array, diagonal: Array, distance: Array, weights: Array, caps: Array, goal: float
) -> None:
    """Move weight to the farthest row with room, from the row for which that gains most, until `goal`."""
    size = len(weights)
    for _ in range(_STEPS):
        nearest = np.inf
        for t in range(size):
            nearest = _lesser(nearest, distance[t] if weights[t] > 0 else np.inf)
        best = 0
        for t in range(size):
            best = max(best, _key(distance[t] - nearest if weights[t] < caps[t] else 0.0, t))
        up = best & _PLACES
        far, up_row, up_diagonal = distance[up], gram[up], diagonal[up]
        if far - nearest <= goal or weights[up] >= caps[up]:
            return

        flat, best = 1e-13 * (far - nearest), 0  # Keeps the gain finite for rows that coincide.
        for t in range(size):
            slope = far - distance[t] if (weights[t] > 0) & (far > distance[t]) else 0.0
            curvature = abs(up_diagonal + diagonal[t] - 2 * up_row[t]) + flat
            best = max(best, _key(slope / curvature * slope, t))
        down = best & _PLACES
        down_row = gram[down]

        room = caps[up] - weights[up]
        curvature = abs(up_diagonal + diagonal[down] - 2 * up_row[down]) + flat
        step = min(0.5 * (far - distance[down]) / curvature, room, weights[down])
        if not step > 0:
            return
        weights[up] = caps[up] if step == room else min(weights[up] + step, caps[up])
        weights[down] -= step
        for t in range(size):
            distance[t] -= 2 * step * (up_row[t] - down_row[t])


@subkernel(forceinline=True)
def _key(value: float, place: int) -> int:
    """Pack a value and its place into an integer that sorts as positive values do. Unlike a search
    for the place of a maximum, the maximum of such keys vectorises."""
    return (np.float64(value).view(np.int64) & ~_PLACES) | place  # type: ignore[return-value]


@subkernel(fastmath={"nnan", "nsz", "reassoc"}, forceinline=True)
def _lesser(a: float, b: float) -> float:
    return a if a < b else b
