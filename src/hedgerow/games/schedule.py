"""How the simplex method and PDHG share the work of solving a game."""

import math

from hedgerow.games import pdhg
from hedgerow.games.pivoting import WorkingSet, crossover_cost
from hedgerow.games.referee import Referee

# Amounts of work, in the nanoseconds of `Payoff.cost`.
_FREE = 5e6  # Too little to notice.
_LONGEST_OPENING, _THIN_OPENING = 2e8, 1e9
_THIN = 200  # With no more strategies than this on one side, supports are small.
_SETTLING = 80  # Iterations before which supports say little.
_PATIENCE = 20_000  # The least count of iterations without progress after which PDHG gives up.


def by_simplex(referee: Referee) -> None:
    """Pivot until the game is solved."""
    WorkingSet.cold(referee).run(math.inf)


def by_pdhg(referee: Referee, *, cross_over: bool = False) -> None:
    """Iterate until the gap is within the tolerance, or has stopped falling.

    With `cross_over`, the simplex method tries to finish each time that PDHG's work has grown by a
    factor, and gets work in proportion. So neither can waste much more than the other needed.
    """
    if referee.converged or referee.spent:
        return
    payoff = referee.payoff
    iteration_cost = 6e4 + payoff.cost + 10 * sum(payoff.shape)
    start, tried_at = referee.iterations, 0.0
    best_gap, progress_at = math.inf, 0
    for p, q, gap in pdhg.restarts(referee):
        iterations = referee.iterations - start
        work = iterations * iteration_cost
        if not math.isfinite(gap):  # Payoffs that span hundreds of orders of magnitude overflow the steps.
            return
        referee.record(p, q, gap)
        if cross_over and not (referee.exact or referee.spent):
            cost = crossover_cost(referee, p, q)
            if referee.converged:  # Rounding error is worth a short wait.
                allowance, due = 2 * work + 10 * _FREE, cost <= work + 5 * _FREE
            else:
                allowance, due = 3 * work, iterations >= _SETTLING and work >= max(cost, 2.5 * tried_at)
            if due and cost <= 1e9 * referee.budget.remaining:  # A factorisation cannot be cut short.
                WorkingSet.near(referee, *referee.offer(p, q)).run(allowance)
                tried_at = work
        if referee.converged or referee.spent:
            return
        if 0 < gap < best_gap / 2:
            best_gap, progress_at = gap, iterations
        if iterations > max(_PATIENCE, 8 * progress_at):
            referee.offer(p, q)
            return


def by_both(referee: Referee, warm: bool) -> None:
    """Open with the simplex method, which ends games of small support at once, and go on with PDHG."""
    if referee.exact:
        return
    payoff, p, q = referee.payoff, referee.row.strategy, referee.column.strategy
    allowance = _FREE + min(40 * payoff.cost, _LONGEST_OPENING)
    if min(payoff.shape) <= _THIN:
        allowance = _THIN_OPENING + 500 * payoff.cost
    if not warm:
        opening = WorkingSet.cold(referee)
    elif (cost := crossover_cost(referee, p, q)) <= 10 * _FREE + 200 * payoff.cost:
        opening, allowance = WorkingSet.near(referee, referee.row, referee.column), allowance + 2 * cost
    else:
        by_pdhg(referee, cross_over=True)
        return
    gap = math.inf
    while referee.gap < 0.8 * gap:  # The opening goes on for as long as it pays.
        gap = referee.gap
        opening.run(allowance)
        allowance *= 2
    by_pdhg(referee, cross_over=True)
