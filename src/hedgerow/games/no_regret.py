"""The textbook proof of the minimax theorem, as a solver: Hedge against a best response.

The row player runs Hedge, and the column player best-responds in each round. The gap between their
average strategies is at most Hedge's regret divided by the count of rounds.
"""

import numpy as np

from hedgerow.games.hedge import Hedge
from hedgerow.games.referee import Referee


def by_hedge(referee: Referee) -> None:
    """Play until the average strategies are within the tolerance."""
    payoff, opening = referee.payoff, referee.row
    height, width = payoff.shape
    hedge, rows = Hedge(height), np.arange(height)
    p_total, q_total = np.zeros(height), np.zeros(width)
    next_check = 1
    while not (referee.converged or referee.spent):
        while hedge.rounds < next_check and not referee.spent:
            p = hedge.weights
            best_response = (opening.replies - payoff.column_payoffs(p - opening.strategy)).argmax()
            hedge.update(-payoff.block(rows, np.array([best_response]))[:, 0])
            p_total += p
            q_total[best_response] += 1
            referee.iterations += 1
        if hedge.rounds:
            referee.offer(p_total, q_total)
        next_check += 4 + next_check // 16
