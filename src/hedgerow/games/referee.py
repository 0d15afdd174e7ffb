"""The judge of every solver: true bounds on the value, and the best strategies seen so far.

For any strategies p and q, min(pᵀM) ≤ value ≤ max(Mq).
"""

import math
from typing import NamedTuple

import numpy as np

from hedgerow.core.budget import Budget
from hedgerow.core.certificate import Certificate
from hedgerow.core.checkpoint import Slot
from hedgerow.core.types import Array
from hedgerow.games.payoff import Payoff, Product

_RANGE_ROWS = 32
_OUTLYING = 30  # The range counts for at most this many times the usual spread.


class Guarantee(NamedTuple):
    """What a strategy concedes at worst.

    `replies` is the gain of each reply to it, up to a constant. `concedes` is the true bound on the
    largest gain, of which `rounding` is the allowance. The row player gains M, and the other −M.
    """

    strategy: Array
    replies: Array
    offset: float
    concedes: float
    rounding: float


def _guarantee(strategy: Array, product: Product, offset: float, sign: float) -> Guarantee:
    replies = sign * product.payoffs
    widened = replies + product.error
    best = int(widened.argmax())
    concedes = float(widened[best]) + sign * offset
    if product.error[best] > 0:
        concedes = math.nextafter(concedes, math.inf)
    return Guarantee(
        strategy, replies, sign * offset, concedes, float(product.error[best]) + math.ulp(concedes)
    )


def judge(payoff: Payoff, p: Array, q: Array) -> tuple[Guarantee, Guarantee]:
    """Return the guarantees of the row player's and the column player's strategies."""
    p, q = p / p.sum(), q / q.sum()
    # Measuring from a payoff in play keeps the digits of a game to which a large constant was added.
    offset = float(payoff.block(p.argmax(keepdims=True), q.argmax(keepdims=True))[0, 0])
    rows, columns = payoff.exact(p, q, offset)
    return _guarantee(p, columns, offset, -1.0), _guarantee(q, rows, offset, 1.0)


class Referee:
    """Keeps each player's best strategy, and says when the gap between them is small enough."""

    def __init__(
        self, payoff: Payoff, p: Array, q: Array, tol: float, budget: Budget, max_iter: float = math.inf
    ) -> None:
        self.payoff, self.tol, self.budget, self.max_iter = payoff, tol, budget, max_iter
        self.row, self.column = judge(payoff, p, q)
        self.iterations = 0
        self.history = [(0, self.gap)]
        self.slot = Slot({}, None)  # Where progress is kept for a checkpoint.
        self._range = 0.0
        self._range_is_current = False

    def offer(self, p: Array, q: Array) -> tuple[Guarantee, Guarantee]:
        """Judge two strategies, and keep each unless it is worse than the best by more than rounding."""
        row, column = judge(self.payoff, p, q)
        if row.concedes - row.rounding <= self.row.concedes:
            self.row, self._range_is_current = row, False
        if column.concedes - column.rounding <= self.column.concedes:
            self.column, self._range_is_current = column, False
        self.record(self.row.strategy, self.column.strategy, self.gap)
        return row, column

    def adopt(self, row: Guarantee, column: Guarantee) -> None:
        """Keep these strategies, even if they are worse."""
        self.row, self.column, self._range_is_current = row, column, False

    def record(self, p: Array, q: Array, gap: float) -> None:
        """Note running strategies and their gap, for the checkpoint, the history and the progress bar."""
        self.slot.keep(lambda: {"row": p, "column": q})
        gap = min(max(gap, self.row.rounding + self.column.rounding), self.history[-1][1])
        self.history.append((self.iterations, gap))
        self.budget.report(self.iterations, note=f"gap {gap:.2e}")

    @property
    def gap(self) -> float:
        return self.row.concedes + self.column.concedes

    @property
    def value(self) -> float:
        """The expected payoff when the two best strategies meet."""
        value = self.column.offset + float(np.sum(self.row.strategy * self.column.replies))
        return min(max(value, -self.row.concedes), self.column.concedes) + 0.0

    @property
    def exact(self) -> bool:
        """Whether the gap is no more than rounding explains."""
        return bool(self.gap <= 4 * (self.row.rounding + self.column.rounding))

    @property
    def target(self) -> float:
        """The gap to reach, by the last measure of the range."""
        return max(self.tol * self._range, 4 * (self.row.rounding + self.column.rounding))

    @property
    def converged(self) -> bool:
        return self.exact or self.gap <= self.tol * self.range

    @property
    def spent(self) -> bool:
        """Whether the time or the iterations have run out."""
        return self.iterations >= self.max_iter or self.budget.expired

    @property
    def range(self) -> float:
        """A lower bound on the range of the payoffs among the supports and best responses.

        A strategy that does worse than its own player's guarantee is not in play, whatever weight
        it still has. So a dominated row of −1e9 cannot excuse a wide gap. Nor can a few
        such cells that are almost never played, since outliers are discounted.
        """
        if not self._range_is_current:
            rows, columns = _in_play(self.row, self.column), _in_play(self.column, self.row)
            rows = rows[:_RANGE_ROWS]
            block = self.payoff.block(rows, columns)
            self._range = float(np.ptp(block))
            if self.gap <= self.tol * self._range or self.exact:
                usual = _usual_spread(block, self.row.strategy[rows], self.column.strategy[columns])
                self._range = min(self._range, _OUTLYING * usual)
            self._range_is_current = True
        return self._range

    def certificate(self) -> Certificate:
        """Return the bounds, and why the solver stopped."""
        if self.exact:
            reason = "Solved to rounding error."
        elif self.converged:
            reason = f"The gap is within tol={self.tol:g} of the range of the payoffs in play."
        elif self.budget.expired:
            reason = "Ran out of time; raise max_time or tol, or pass this result as warm_start."
        elif self.spent:
            reason = "Ran out of iterations; raise max_iter or tol, or pass this result as warm_start."
        else:
            reason = "The gap stopped falling before it reached tol; raise tol, or try another method."
        lower, upper = 0.0 - self.row.concedes, self.column.concedes
        return Certificate(lower, upper, self.converged, reason, self.payoff.scope)


def _usual_spread(block: Array, p: Array, q: Array) -> float:
    """Return how far payoffs lie from their median: the median of those that differ, or the mean in play."""
    distances = abs(block - np.median(block))
    if not distances.any():
        return 0.0
    return max(
        float(np.median(distances[distances > 0])), float(p @ distances @ q) / (p.sum() * q.sum() or 1.0)
    )


def _in_play(own: Guarantee, other: Guarantee) -> Array:
    """Return a player's best response and then the strategies in play, heaviest first."""
    good = other.replies + other.offset + other.rounding >= -own.concedes
    used = np.flatnonzero(good & (own.strategy > 0))
    return np.append(other.replies.argmax(), used[np.argsort(-own.strategy[used], kind="stable")])
