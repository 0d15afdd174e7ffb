"""The margin game, solved by an augmented Lagrangian method with Newton steps and column generation.

The gap between the bounds is the sum of the two players' regrets:

    best edge − soft margin = (best edge − the vote's edge) + (the vote's edge − soft margin).

The rows do not play their best response, which jumps, but one that is damped towards an *anchor*. That makes
the learners' problem piecewise quadratic, and Newton steps cut their regret. Whenever the rows' regret is the
larger, the anchor moves to the present weights and the damping eases.
"""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from hedgerow.boosting.margin.ballots import NO_BALLOTS, Ballots, fold
from hedgerow.boosting.margin.block import MarginRows
from hedgerow.boosting.margin.quadratic import minimise_on_simplex
from hedgerow.boosting.margin.response import GRID, UNIT, Stance
from hedgerow.boosting.margin.search import find_peak, find_root
from hedgerow.core.blocks import Blocks
from hedgerow.core.budget import Budget
from hedgerow.core.certificate import Certificate
from hedgerow.core.types import Array

_NO_CAP = 1e200
_FIRST_STIFFNESS = 4.0
_FIRST_DAMPING, _LEAST_DAMPING = 1e-2, 1e-9  # Of a Newton step, as shares of the mean curvature.
_FRESH = 32  # A step takes in this many learners, and half as many as it has.
_CURVED_ROWS = 20_000  # A sample of this many free rows shows the curvature well enough.
_SIGN_SHARE = 0.2  # However small a margin is, the gap is cut to this share of it,
NIL = 1e-6  # unless it is under this, and so counts as none.
_PATIENCE = 60  # Steps in which the gap must fall by a hundredth.


class Offer(NamedTuple):
    """The edges of the learners in play, the best edge of any, and some that are better than the vote."""

    edges: Array
    best: float
    fresh: Ballots
    fresh_edges: Array


class Pool(Protocol):
    """The learners that the vote may use. If it `has_constants`, a tie gives every row a margin of 0."""

    outputs: Array
    has_constants: bool

    @property
    def scope(self) -> str:
        """What the certificate covers."""

    def offer(self, stance: Stance, ballots: Ballots, votes: Array, most: int) -> Offer:
        """Let the rows respond, and offer at most `most` fresh learners, the best first."""

    def learners(self, ballots: Ballots) -> list[Any]:
        """Return the fitted learners that cast these ballots."""


class Game:
    """A vote and row weights on their way to equilibrium. They carry over from one `solve` to the next."""

    def __init__(self, blocks: Blocks[MarginRows], pool: Pool, classes: int) -> None:
        self.blocks, self.pool, self.classes = blocks, pool, classes
        counts, heaviest = zip(*blocks.run(MarginRows.census), strict=True)
        self.rows, self._heaviest = sum(counts), max(heaviest)
        self._rounding = 4 * self.rows * classes / UNIT + 1e-13
        self.restart()

    def restart(self) -> None:
        """Forget the vote."""
        self.stance, self._damping, self.steps = Stance(0.0, _FIRST_STIFFNESS, 1.0), _FIRST_DAMPING, 0
        self.ballots, self.votes = NO_BALLOTS, np.zeros(0)
        self._least = self._free = self._excess = 0.0

    def solve(self, nu: float, tol: float, budget: Budget, share: float = _SIGN_SHARE) -> Certificate:
        """Play until the gap is within `tol`, and within a `share` of the margin."""
        self.stance = self.stance._replace(limit=1 / nu if nu * _NO_CAP > 1 else _NO_CAP)
        if not len(self.votes):
            self._adopt(self._respond().fresh.take(np.arange(1)), np.ones(1))
        best = -math.inf, self.ballots, self.votes
        mark, marked = math.inf, self.steps
        while True:
            offer = self._respond()
            edge, upper = float(offer.edges @ self.votes), offer.best + 2 * (self._rounding + self._excess)
            wanted = min(tol, max(share * abs(upper), NIL))
            lower = self._soft_margin(0.05 * max(wanted, upper - edge))
            if lower > best[0]:
                best = lower, self.ballots, self.votes
            gap = upper - (max(best[0], 0.0) if self.pool.has_constants and upper <= NIL else best[0])
            if gap < 0.99 * mark:
                mark, marked = gap, self.steps
            budget.report(self.steps, note=f"nu {nu:.3g}, {len(self.votes)} learners, gap {gap:.1e}")
            if gap <= wanted or budget.expired or self.steps > marked + _PATIENCE + len(self.votes):
                break
            self.steps += 1
            if upper - edge < edge - lower:
                self.blocks.run(MarginRows.drop_anchor)
                self.stance = self.stance._replace(stiffness=self.stance.stiffness * 2)
                offer = self._respond()
            self._step(offer)
        self._adopt(*best[1:])  # The margins are worked out afresh from the vote that is returned.
        lower = max(self._soft_margin(0.01 * wanted), best[0]) - 1e-12
        reason = f"the gap is within {wanted:.2g}"
        converged = gap <= wanted or (gap <= tol and lower > 0)
        if gap > wanted:
            reason = "max_time ran out" if budget.expired else "the gap stopped falling"
        return Certificate(lower, upper, converged, reason, self.pool.scope)

    def _adopt(self, ballots: Ballots, votes: Array) -> None:
        self.ballots, self.votes = ballots, votes / votes.sum()
        self._aim(ballots, self.votes)
        self._least = min(self.blocks.run(MarginRows.advance, 1.0))

    def _respond(self) -> Offer:
        """Set the bar so that the weights sum to 1, and price the learners."""

        def excess(bar: float) -> tuple[float, float]:
            total, slope, self._free = self._probe(bar, 0.0, 0.0, 1.0)
            self.stance, self._excess = self.stance._replace(bar=bar), abs(total - 1)
            return total - 1, slope

        find_root(excess, self.stance.bar, self._rounding / 4, reach=1 / self.stance.stiffness)
        return self.pool.offer(self.stance, self.ballots, self.votes, _FRESH + len(self.votes) // 2)

    def _step(self, offer: Offer) -> None:
        """Take one damped Newton step for the learners."""
        ballots, edges = self.ballots.join(offer.fresh), np.append(offer.edges, offer.fresh_edges)
        start = np.append(self.votes, np.zeros(len(offer.fresh_edges)))
        edges -= edges @ start
        stiffness, share = self.stance.stiffness, min(1.0, _CURVED_ROWS / max(self._free, 1.0))
        gram = sum(self.blocks.run(MarginRows.curvature, ballots, self.stance, self._heaviest, share))
        gram *= stiffness * self._heaviest / share / GRID**2
        follows = gram[-1, :-1] / (gram[-1, -1] or 1.0)  # How the bar follows the vote.
        curvature = gram[:-1, :-1] - np.outer(follows, gram[-1, :-1])
        scale = max(curvature.diagonal().mean(), stiffness / self.rows)
        curvature += scale
        curvature.ravel()[:: len(start) + 1] += self._damping * scale
        target = minimise_on_simplex(curvature, -edges, start, 0.05 * edges.max())
        self._aim(ballots, target)

        size = float(np.abs(target - start).sum()) or 1.0
        rise, descent = float(follows @ (target - start)), float(edges @ (target - start)) / size

        def slope(length: float) -> tuple[float, float]:
            value, rate, _ = self._probe(self.stance.bar + length * rise, length, 1 / size, rise / size)
            value -= rise / size
            return (0.0 if length == 1 and value < descent / 2 else value), rate * size

        length = find_root(slope, 1.0, 0.1 * descent, 0.0, 1.0)
        self._damping *= 0.25 if length == 1 else 4.0 if length < 0.5 else 1.0
        self._damping = min(max(self._damping, _LEAST_DAMPING), 1 / _LEAST_DAMPING)
        self._least = min(self.blocks.run(MarginRows.advance, length))
        self.stance = self.stance._replace(bar=self.stance.bar + length * rise)
        votes = target if length == 1 else start + length * (target - start)
        self.ballots, self.votes = ballots.take(votes > 0), votes[votes > 0]

    def _aim(self, ballots: Ballots, votes: Array) -> None:
        used = votes > 0
        self.blocks.run(
            MarginRows.aim, fold(ballots.take(used), votes[used], self.pool.outputs, self.classes)
        )

    def _probe(self, bar: float, length: float, along: float, up: float) -> tuple[float, float, float]:
        stance = self.stance._replace(bar=bar)
        value, rate, free = np.sum(self.blocks.run(MarginRows.probe, stance, length, along, up), 0).tolist()
        return value / UNIT, rate * stance.stiffness / UNIT, free

    def _soft_margin(self, precision: float) -> float:
        """Return the vote's soft margin from below: the most, over bars, of the bar less the shortfall."""

        def look(bar: float) -> tuple[float, float]:
            short, held = np.sum(self.blocks.run(MarginRows.shortfall, self.stance.limit, bar), 0).tolist()
            return bar - short / UNIT, 1 - held / UNIT

        return find_peak(look, self._least, self.stance.bar, precision)
