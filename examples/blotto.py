"""Colonel Blotto, solved without writing the game down.

Two colonels split their troops among some fields. The larger force wins a field's worth, and a tie wins
nothing. 30 troops can be split among 5 fields in 46,376 ways, so the matrix would have a billion cells.
A best response is a small knapsack problem, and the double oracle method needs nothing else.

    python examples/blotto.py [TROOPS RIVAL_TROOPS WORTH...]
"""

import sys
from collections.abc import Sequence
from functools import partial

import numpy as np

from hedgerow import GameSolution, solve_oracle_game

Plan = tuple[int, ...]  # The troops sent to each field.


def payoff(worths: Sequence[float], plan: Plan, rival: Plan) -> float:
    """Return the worth of the fields won, less that of the fields lost."""
    return sum(worth * ((a > b) - (a < b)) for worth, a, b in zip(worths, plan, rival, strict=True))


def best_plan(worths: Sequence[float], troops: int, rivals: list[Plan], weights: np.ndarray) -> Plan:
    """Return the split of `troops` that wins most against a mix of plans, by dynamic programming."""
    counts = np.arange(troops + 1)
    left = counts[:, None] - counts  # Of so many troops, after sending so many.
    best, choices = np.zeros(troops + 1), []  # What each count of troops can win on the fields so far.
    for worth, defenders in zip(worths, np.array(rivals).T, strict=True):
        gains = worth * np.sign(counts[:, None] - defenders) @ weights
        totals = np.where(left >= 0, best[left] + gains, -np.inf)
        best = totals.max(axis=1)
        choices.append(totals.argmax(axis=1))
    plan = []
    for choice in reversed(choices[1:]):
        plan.append(int(choice[troops]))
        troops -= plan[-1]
    return (troops, *reversed(plan))


def solve_blotto(troops: int, rival_troops: int, worths: Sequence[float]) -> GameSolution:
    """Return both colonels' best mixes of plans, and what the first one wins."""
    empty = (0,) * (len(worths) - 1)
    return solve_oracle_game(
        partial(payoff, worths),
        partial(best_plan, worths, troops),
        partial(best_plan, worths, rival_troops),
        start=((troops, *empty), (rival_troops, *empty)),
    )


if __name__ == "__main__":
    troops, rival_troops, *worths = sys.argv[1:] or [30, 25, 1, 2, 3, 4, 5]
    print(solve_blotto(int(troops), int(rival_troops), [float(worth) for worth in worths]))
