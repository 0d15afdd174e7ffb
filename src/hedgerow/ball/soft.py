"""The soft ball in a kernel's feature space, on blocks of rows.

With row masses m, scaled to add up to 1, it minimises R² + Σ m_i·max(0, ‖φ(x_i) − c‖² − R²)/ν,
which is the mean squared distance of the farthest share ν of the mass. The adversary's weights are capped
at m_i/ν.

The solver fits every 25th row, say, then every 5th, then all. Each ball ranks the rows of the next
stage, whose farthest form a working set that is solved in memory. A last scan of all rows either proves
the answer or finds rows to add.
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.ball.dual import make_feasible, solve_dual, tolerance
from hedgerow.ball.kernels import Kernel
from hedgerow.ball.points import rounding
from hedgerow.ball.rows import Matrix, Picked, RowBlock, absent, largest
from hedgerow.core.blocks import Blocks
from hedgerow.core.budget import Budget
from hedgerow.core.errors import InputError
from hedgerow.core.simplex import best_response
from hedgerow.core.types import Array

_GROWTH = 5  # Of the row count from stage to stage.
_FIRST_STAGE = 300  # The least number of rows in it.
_SPARE = 300  # Rows in the working set beyond a multiple of the expected support.
_PILOT_TOL = 1e-3
_UNCAPPED = 4.0  # Stands for any cap past 1, with room to be halved.


class SoftBall(NamedTuple):
    """The working set, whose `values` are the masses, with its solution. Squares are in feature space."""

    working: Picked
    caps: Array
    weights: Array
    sums: Array
    norm: float
    squared_radius: float
    lower: float
    upper: float
    converged: bool


def solve_soft_ball(
    blocks: Blocks[RowBlock], kernel: Kernel, nu: float, tol: float, budget: Budget, threads: int
) -> SoftBall:
    """Return the ball of the rows in `blocks`, with bounds on the root of its objective."""
    count = sum(blocks.run(_count))
    stages = int(math.log(max(count / _FIRST_STAGE, 1), _GROWTH))
    support = Picked.join(blocks.run(_every, -(-count // 32)))
    weights = support.values / support.values.sum()
    expected = nu * count / _GROWTH**stages
    for stage in range(stages, -1, -1):
        stride = _GROWTH**stage
        outside = nu * sum(blocks.run(_mass, stride))
        far, distance = _far_rows(blocks, kernel, support.rows, weights, stride, expected, outside)
        working, weights, distance = _carry_over(far, distance, support, weights * (stage < stages))
        caps = _caps(working.values, outside)
        weights = make_feasible(weights, caps, distance)
        loose = max(tol, _PILOT_TOL) if stage else tol
        weights, sums = solve_dual(kernel, working.rows, caps, weights, None, loose, budget, threads)
        budget.report(stages - stage + 1, stages + 2, f"{-(-count // stride):,} rows")
        if stage:
            kept = np.flatnonzero(weights)
            capped = np.count_nonzero(weights == caps)
            expected = _GROWTH * capped + 3 * (len(kept) - capped)
            support, weights = working.take(kept), weights[kept]

    while True:
        ball, missed = _verify(blocks, kernel, working, caps, weights, sums, outside, tol)
        if not len(missed.index) or budget.expired:
            return ball
        budget.report(stages + 1, stages + 2, f"objective in [{ball.lower:.7g}, {ball.upper:.7g}]")
        working = Picked.join([working, missed])
        caps, weights = _caps(working.values, outside), np.pad(weights, (0, len(missed.index)))
        weights, sums = solve_dual(kernel, working.rows, caps, weights, None, tol, budget, threads)


def boundary(distance: Array, weights: Array, caps: Array) -> float:
    """Return the distance beyond which every row is at its cap, and short of which none has weight."""
    return float(max(distance[weights > 0].min(), distance[weights < caps].max(initial=-np.inf)))


def _far_rows(
    blocks: Blocks[RowBlock],
    kernel: Kernel,
    support: Matrix,
    weights: Array,
    stride: int,
    expected: float,
    outside: float,
) -> tuple[Picked, Array]:
    """Return well over `expected` of a stage's farthest rows, with well over the mass that stays outside."""
    count = int(1.6 * expected) + _SPARE
    while True:
        # Rows are ranked first and fetched afterwards, so that only those which are wanted travel.
        ranked = blocks.run(_farthest, kernel, support, weights, stride, count)
        index, distance = map(np.concatenate, zip(*ranked, strict=True))
        top = largest(distance, count)
        far = Picked.join(blocks.run(_fetch, index[top]))
        if len(top) < count or far.values.sum() >= 1.3 * outside:
            return far, distance[top]
        count *= 2


def _carry_over(far: Picked, distance: Array, support: Picked, weights: Array) -> tuple[Picked, Array, Array]:
    """Return `far` and the last stage's weighted rows as one set, with their weights and distances."""
    earlier = support.take(np.flatnonzero(weights))
    working = Picked.join([far, earlier.without(far.index)])
    carried = np.zeros(len(working.index))
    _, here, there = np.intersect1d(working.index, support.index, assume_unique=True, return_indices=True)
    carried[here] = weights[there]
    return working, carried, np.pad(distance, (0, len(carried) - len(distance)), "minimum")


def _caps(mass: Array, outside: float) -> Array:
    return mass / np.maximum(outside, mass / _UNCAPPED)


def _verify(
    blocks: Blocks[RowBlock],
    kernel: Kernel,
    working: Picked,
    caps: Array,
    weights: Array,
    sums: Array,
    outside: float,
    tol: float,
) -> tuple[SoftBall, Picked]:
    """Bound the optimum afresh from `weights` and all rows, and return those that the working set lacks."""
    kept = np.flatnonzero(weights)
    support, share = working.take(kept), weights[kept] / weights.sum()
    diagonal = kernel.diagonal(working.rows)
    allowed = tolerance(kernel, weights, diagonal, sums, tol)
    unit = tolerance(kernel, weights, diagonal, sums, 1.0)
    edge = (diagonal - 2 * sums)[kept].min()

    # Every row at or past the floor is measured exactly. That takes in the support, and a margin
    # of rows that could cross the boundary once the missed ones are added.
    parts, exact = zip(*blocks.run(_scan, kernel, support.rows, share, edge - 3e-3 * unit, unit), strict=True)
    outer, outer_sums = Picked.join(parts), np.concatenate(exact)
    outer_diagonal = kernel.diagonal(outer.rows)
    distance, outer_caps = outer_diagonal - 2 * outer_sums, _caps(outer.values, outside)
    outer_weights = np.zeros(len(distance))
    outer_weights[outer.index.searchsorted(support.index)] = share

    norm = float(outer_weights @ outer_sums)
    dual = float(outer_weights @ distance) + norm
    response = best_response(distance, outer_caps)
    primal = float(response @ distance) + norm
    size = float((response + outer_weights) @ outer_diagonal)
    error = 2 * size * rounding(len(kept) + kernel.terms(support.rows))
    converged = primal - dual <= 2 * max(allowed, error)

    fresh = absent(outer.index, working.index)
    if converged or not (distance[fresh] > edge).any():
        fresh = fresh[:0]
    missed = outer.take(fresh[largest(distance[fresh], len(weights))])

    outer_caps[outer.index.searchsorted(support.index[weights[kept] == caps[kept]])] = 0.0
    squared_radius = max(boundary(distance, outer_weights, outer_caps) + norm, 0.0)
    lower, upper = math.sqrt(max(dual - error, 0.0)), math.sqrt(max(primal, dual, 0.0) + error)
    return SoftBall(working, caps, weights, sums, norm, squared_radius, lower, upper, converged), missed


def _count(block: RowBlock) -> int:
    return len(block.mass)


def _positions(block: RowBlock, stride: int) -> Array:
    return np.arange(0, len(block.mass), stride)


def _pick(block: RowBlock, positions: Array) -> Picked:
    return Picked(block.start + positions, block.rows[positions], block.mass[positions])


def _every(block: RowBlock, stride: int) -> Picked:
    return _pick(block, _positions(block, stride))


def _fetch(block: RowBlock, index: Array) -> Picked:
    return _pick(block, block.positions_of(index))


def _mass(block: RowBlock, stride: int) -> float:
    return float(block.mass[_positions(block, stride)].sum())


def _farthest(
    block: RowBlock, kernel: Kernel, support: Matrix, weights: Array, stride: int, count: int
) -> tuple[Array, Array]:
    """Return the global numbers of the `count` farthest rows of a stage, and their distances."""
    positions = _positions(block, stride)
    rows = block.rows if stride == 1 else block.rows[positions]
    with np.errstate(over="ignore"):
        diagonal = kernel.diagonal(rows)
    if diagonal.max(initial=0.0) > 1e300:  # No other value of the kernel is larger.
        raise InputError("The kernel overflows on these values. Use standardize=True, or a lower degree.")
    sums, error = kernel.rough_sums(rows, support, weights, block.threads)
    if len(sums) and 100 * np.median(error) > sums.std():  # Too rough to rank these rows.
        sums = kernel.sums(rows, support, weights, block.threads)
    distance = diagonal - 2 * sums
    top = largest(distance, count)
    return block.start + positions[top], distance[top]


def _scan(
    block: RowBlock, kernel: Kernel, support: Matrix, weights: Array, floor: float, unit: float
) -> tuple[Picked, Array]:
    """Return the rows whose distance, less the centre's norm, is `floor` or more, and their exact sums."""
    sums, error = kernel.rough_sums(block.rows, support, weights, block.threads)
    sums, diagonal = sums - error, kernel.diagonal(block.rows)
    if np.any(error):
        doubtful = np.flatnonzero(~((diagonal - 2 * sums < floor) & (error < 1e-3 * unit)))
        sums[doubtful] = kernel.sums(block.rows[doubtful], support, weights, block.threads)
    block.scan = weights, sums
    outer = np.flatnonzero(diagonal - 2 * sums >= floor)
    return _pick(block, outer), sums[outer]
