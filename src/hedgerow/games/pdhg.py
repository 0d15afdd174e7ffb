"""The first-order method for large games: restarted, reflected Halpern PDHG.

One step T of the primal-dual hybrid gradient method takes z = (p, q) to

    q⁺ = project(q − σ·Mᵀp),    p⁺ = project(p + τ·M(2q⁺ − q)).

An epoch starts at an anchor z₀ and iterates z ← w·(2Tz − z) + (1 − w)·z₀ with w = (k + 1)/(k + 2).
Products are taken with the change since the anchor, so their single-precision error shrinks as the
iterates settle. Step sizes follow the part of the matrix that is in play: they grow at each restart,
and are cut as soon as a step proves them unstable.
"""

import math
from collections.abc import Iterator

import numpy as np

from hedgerow.core.kernel import kernel
from hedgerow.core.types import Array
from hedgerow.games.payoff import Step
from hedgerow.games.referee import Referee
from hedgerow.games.step_sizes import first_steps

_SUFFICIENT, _NECESSARY, _LONGEST = 0.2, 0.8, 0.36  # The restart rules.
_REFRESH = 1e-3  # The fall in the gap after which single-precision sums are replaced by exact ones.
_GROW, _CUT = 1.1, 0.9  # The step size after a stable epoch, and as a share of an unstable one's limit.
_REBALANCE = 0.3  # How far the ratio of the players' steps moves towards that of their progress.


class _Player:
    """One player in one epoch. `gains` are the payoffs of its own strategies, signed to be maximised."""

    def __init__(self, anchor: Array, gains: Array, rates: Array) -> None:
        self.anchor, self.anchor_gains = anchor, gains
        self.strategy, self.gains = anchor, gains
        self.reflected, self.reflected_gains = anchor.copy(), gains.copy()
        self.inverse_rates = 1 / rates
        self.step = Step(anchor, rates, anchor, threshold=float(np.sum(anchor * gains)))

    def advance(self, strategy: Array, gains: Array, weight: float) -> tuple[float, float, float]:
        self.strategy, self.gains = strategy, gains
        state = self.reflected, self.reflected_gains, self.anchor, self.anchor_gains
        return _halpern(strategy, gains, *state, self.inverse_rates, weight)

    def distance_moved(self) -> float:
        return math.sqrt(np.sum((self.strategy - self.anchor) ** 2 * self.inverse_rates))


@kernel(fastmath=True)
def _halpern(
    strategy: Array,
    gains: Array,
    reflected: Array,
    reflected_gains: Array,
    anchor: Array,
    anchor_gains: Array,
    inverse_rates: Array,
    weight: float,
) -> tuple[float, float, float]:
    """Move z towards its reflection. Returns the step's squared length, Δx·Δgains and the best gain."""
    length, coupling, best = 0.0, 0.0, gains[0]
    for i in range(len(strategy)):
        move, gain_move = strategy[i] - reflected[i], gains[i] - reflected_gains[i]
        length += move * move * inverse_rates[i]
        coupling += move * gain_move
        reflected[i] = anchor[i] + weight * (strategy[i] + move - anchor[i])
        reflected_gains[i] = anchor_gains[i] + weight * (gains[i] + gain_move - anchor_gains[i])
        best = gains[i] if gains[i] > best else best
    return length, coupling, best


def _epoch(
    referee: Referee, row: _Player, column: _Player, offset: float, longest: float
) -> tuple[float, float]:
    """Iterate until a restart is due. Returns the gap, and a strain that passes 1 if steps are too long."""
    first = last = math.inf
    k = 0
    while True:
        column.step.lead = column.reflected * column.inverse_rates
        q = column.step.take(column.reflected_gains)
        row.step.lead = row.reflected * row.inverse_rates + (2 * row.anchor_gains - row.reflected_gains)
        twice_row_change, p, column_change = referee.payoff.respond(2 * (q - column.anchor), row.step)

        weight = (k + 1) / (k + 2)
        row_length, coupling, row_best = row.advance(p, row.anchor_gains + twice_row_change / 2, weight)
        column_length, _, column_best = column.advance(q, column.anchor_gains - column_change, weight)
        gap = row_best + column_best + offset
        residual = math.sqrt(max(row_length + column_length - 2 * coupling, 0.0))
        strain = abs(coupling) / (math.sqrt(row_length) * math.sqrt(column_length) or math.inf)
        first = first if k else residual
        k += 1
        referee.iterations += 1
        if (
            strain > 1
            or gap <= referee.target
            or residual <= _SUFFICIENT * first
            or last < residual <= _NECESSARY * first
            or k >= longest
            or referee.spent
        ):
            return gap, strain
        last = residual


def restarts(referee: Referee) -> Iterator[tuple[Array, Array, float]]:
    """Improve on the referee's strategies for ever, yielding p, q and their running gap after each epoch.

    The referee is offered the strategies whenever they seem to meet its target.
    """
    row_rates, column_rates = first_steps(referee)
    by_row, by_column = referee.row, referee.column
    start = referee.iterations
    while True:
        p, row_gains = by_row.strategy, by_column.replies
        q, column_gains = by_column.strategy, by_row.replies
        offset = by_row.offset + by_column.offset
        judged_gap = by_row.concedes + by_column.concedes
        while True:
            row, column = _Player(p, row_gains, row_rates), _Player(q, column_gains, column_rates)
            longest = max(5, (referee.iterations - start) * _LONGEST / (1 - _LONGEST))
            players = (column, row) if referee.payoff.columns_respond else (row, column)
            gap, strain = _epoch(referee, *players, offset, longest)
            p, row_gains, q, column_gains = row.strategy, row.gains, column.strategy, column.gains

            size, tilt = _CUT / max(strain, 1), 1.0
            if strain <= 1:
                size, moved = _GROW, (row.distance_moved(), column.distance_moved())
                if min(moved) > 0:
                    tilt = min(max(moved[0] / moved[1], 0.01), 100) ** _REBALANCE
            row_rates, column_rates = row_rates * (size * tilt), column_rates * (size / tilt)
            if gap <= max(referee.target, _REFRESH * judged_gap) or referee.spent:
                break
            yield p, q, gap
        by_row, by_column = referee.offer(p, q)
        yield p, q, gap
