"""What fresh inliers score, so that a threshold can promise a false-alarm rate.

Training rows score better than fresh ones, because each support row pulls the centre towards itself. So
every row is scored as if it had been left out. A row without weight would not change the ball, and keeps its
score. The others are dealt into folds, and scored by the ball refitted without their fold: a cheap job,
since it starts from the solution and stays within the working set.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from hedgerow.ball.dual import make_feasible, solve_dual
from hedgerow.ball.kernels import Kernel
from hedgerow.ball.rows import Picked, RowBlock
from hedgerow.ball.soft import SoftBall, boundary
from hedgerow.core.blocks import Blocks
from hedgerow.core.budget import Budget
from hedgerow.core.state import require, require_array
from hedgerow.core.threads import parallel_map
from hedgerow.core.types import Array

_FOLDS = 10
_FOLD_TOL = 1e-4
_KNOT_RATIO = 1.001  # Of successive p-values that are kept.


class HeldOut(NamedTuple):
    """Scores that rows got while left out. A repeated row can appear once for each fold."""

    index: Array  # type: ignore[assignment]
    scores: Array
    copies: Array


@dataclass(frozen=True, eq=False)
class Calibration:
    """A score under `scores[0]` has the p-value `p[0]`, and one from `scores[i]` up has `p[i + 1]`."""

    scores: Array
    p: Array

    @classmethod
    def from_scores(cls, scores: Array, mass: Array, unit: float, rounding: float) -> Self:
        """Make conformal p-values, where a fresh row counts as a mass of `unit`."""
        scores, mass = _thin(scores, mass)
        below = unit + np.concatenate([[0.0], mass.cumsum()])
        return cls(_just_under(scores, rounding), below / below[-1])

    def p_values(self, scores: Array) -> Array:
        """Return the share of fresh inliers that score no higher."""
        return self.p[self.scores.searchsorted(scores, "right")]

    def threshold(self, rate: float) -> float:
        """Return the score under which the p-value is at most `rate`, or the lowest score if none is."""
        return float(self.scores[max(int(self.p[:-1].searchsorted(rate * (1 + 1e-12), "right")) - 1, 0)])

    def resolves(self, rate: float) -> bool:
        """Whether there were enough rows for any p-value to be as low as `rate`."""
        return bool(self.p[0] <= rate * (1 + 1e-12))

    def check_state(self) -> None:
        require_array(self.scores, "scores", np.float64, (None,), finite=True)
        require_array(self.p, "p", np.float64, (len(self.scores) + 1,), low=0, below=1 + 1e-9, finite=True)
        rising = (np.diff(self.scores) >= 0).all() and (np.diff(self.p) >= 0).all()
        require(len(self.scores) and rising, "the calibration is out of order")


def calibrate(
    blocks: Blocks[RowBlock], kernel: Kernel, ball: SoftBall, copies: Array, budget: Budget, threads: int
) -> tuple[Calibration, Array, float, int]:
    """Calibrate `ball`, given how many `copies` there are of each row in its working set.

    Also returns the working set's held-out scores, a score that no training row is under, and the row count.
    """
    kept = np.flatnonzero(ball.weights)
    support, share = ball.working.take(kept), ball.weights[kept] / ball.weights.sum()
    idle_scores, idle_mass = zip(*blocks.run(_idle, kernel, support, share, ball.norm), strict=True)
    _, counts, divisors = zip(*blocks.run(RowBlock.totals), strict=True)
    # A table that is written out twice holds no more evidence than one copy of it.
    divisor, count = math.gcd(*divisors), sum(counts)
    copies = copies // divisor

    scores = kernel.score(ball.sums, kernel.diagonal(ball.working.rows), ball.norm)
    held = _cross_fit(kernel, ball, copies, scores, budget, threads)
    mass = np.concatenate([ball.working.values[held.index] * held.copies / copies[held.index], *idle_mass])
    pooled = np.concatenate([held.scores, *idle_scores])
    rounding = kernel.score_unit(ball.norm) * (1 + 1e-4 * kernel.terms(support.rows))
    calibration = Calibration.from_scores(pooled, mass, mass.sum() * divisor / count, rounding)

    lowest = min(scores[kept].min(), np.concatenate(idle_scores).min(initial=np.inf))
    np.minimum.at(scores, held.index, held.scores)
    return calibration, scores, float(_just_under(lowest, rounding)), count


def _idle(
    block: RowBlock, kernel: Kernel, support: Picked, weights: Array, norm: float
) -> tuple[Array, Array]:
    """Return the scores and masses, thinned, of the rows that have no weight."""
    if block.scan is not None and np.array_equal(block.scan[0], weights):
        sums = block.scan[1]
    else:
        sums = kernel.sums(block.rows, support.rows, weights, block.threads)
    idle = np.ones(len(sums), bool)
    idle[block.positions_of(support.index)] = False
    return _thin(kernel.score(sums, kernel.diagonal(block.rows), norm)[idle], block.mass[idle])


def _thin(scores: Array, mass: Array) -> tuple[Array, Array]:
    """Sort, and give each run of nearly equal ranks its lowest score, which errs towards inliers."""
    if not len(scores):
        return scores, mass
    order = scores.argsort()
    mass = mass[order]
    before = mass.cumsum() - mass
    steps = np.floor(np.log(np.maximum(before, 1e-300)) / math.log(_KNOT_RATIO))
    first = np.flatnonzero(np.diff(steps, prepend=-np.inf))
    return scores[order[first]], np.add.reduceat(mass, first)


def _just_under(scores: Any, rounding: float) -> Array:
    """Lower scores by a margin for `rounding`, so that a row which ties with one counts as no worse."""
    scores = np.maximum(scores, -1e300)
    return scores - 1e-11 * (np.abs(scores) + rounding) - 1e-300


def _cross_fit(
    kernel: Kernel, ball: SoftBall, copies: Array, scores: Array, budget: Budget, threads: int
) -> HeldOut:
    """Score the working set's weighted rows as if left out, given their `copies` and training `scores`."""
    rows = ball.working.rows
    diagonal = kernel.diagonal(rows)
    distance = diagonal - 2 * ball.sums
    edge = _edge_score(kernel, ball.weights, ball.caps, diagonal, ball.sums)

    # Copies are dealt out from the farthest row in, so that each fold takes its share at every depth.
    order = np.argsort(-distance, kind="stable")
    stop = np.empty(len(order))
    stop[order] = copies[order].cumsum()
    start = stop - copies

    def leave_out(fold: int) -> HeldOut:
        dealt = np.ceil((stop - fold) / _FOLDS) - np.ceil((start - fold) / _FOLDS)
        out = np.flatnonzero((dealt > 0) & (ball.weights > 0))
        caps = ball.caps * (1 - dealt / copies)
        if not len(out) or not caps.any():
            return HeldOut(out, scores[out], dealt[out])
        growth = ball.caps.sum() / caps.sum()
        caps, grown = caps * growth, ball.weights * growth
        weights = make_feasible(grown, caps, distance)
        changed = np.flatnonzero(weights != grown)
        sums = ball.sums * growth
        if len(changed):
            sums += kernel.sums(rows, rows[changed], (weights - grown)[changed])
        weights, sums = solve_dual(kernel, rows, caps, weights, sums, _FOLD_TOL, budget, 1)

        # Balls differ in size, so a score carries over as its distance from the boundary's.
        kept = np.flatnonzero(weights)
        fresh = kernel.scores(rows[out], rows[kept], weights[kept], float(weights @ sums))
        fresh += edge - _edge_score(kernel, weights, caps, diagonal, sums)
        return HeldOut(out, np.minimum(fresh, scores[out]), dealt[out])

    parts = parallel_map(leave_out, range(_FOLDS), threads if len(copies) > 500 else 1)
    return HeldOut(*map(np.concatenate, zip(*parts, strict=True)))


def _edge_score(kernel: Kernel, weights: Array, caps: Array, diagonal: Array, sums: Array) -> float:
    distance = diagonal - 2 * sums
    row = np.abs(distance - boundary(distance, weights, caps)).argmin()
    return float(kernel.score(sums[row], diagonal[row], float(weights @ sums)))
