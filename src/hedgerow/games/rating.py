"""Rate agents by Nash averaging (Balduzzi, Tuyls, Perolat and Graepel, 2018).

An agent's rating is its expected score against the maximum-entropy equilibrium of the game in which
each player picks an agent. Unlike a mean score or Elo, adding copies of an agent cannot lift those
that beat it above the rest.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hedgerow.core.certificate import Certificate
from hedgerow.core.display import Listing, Printable, listing
from hedgerow.core.errors import InputError
from hedgerow.core.types import Array
from hedgerow.games.matches import head_to_head
from hedgerow.games.solve import solve_game
from hedgerow.games.tables import Table, check_choice, labelled, plain

SCALES = ("linear", "log_odds")


@dataclass(frozen=True, repr=False, eq=False)
class NashAverage(Printable):
    """Ratings of agents. Arrays are in the order of `agents`, and are Series if the results were pandas.

    Attributes
    ----------
    agents : sequence
    ratings : array
        The expected advantage over the equilibrium: 0 for the best agents, and negative for the others.
    weights : array
        The maximum-entropy equilibrium.
    mean_advantages : array
        The plain mean advantage over all agents, for comparison.
    certificate : Certificate
        Bounds on the value of the game, which is 0.
    """

    agents: Sequence[Any]
    ratings: Any
    weights: Any
    mean_advantages: Any
    certificate: Certificate

    @property
    def ranking(self) -> list[Any]:
        """The agents from best to worst: by rating, then by weight, then by mean advantage."""
        return [plain(self.agents[i]) for i in self._order()]

    @property
    def standings(self) -> list[tuple[Any, float, float, float]]:
        """(agent, rating, weight, mean advantage) for each agent, in the order of `ranking`."""
        ratings, weights, means = (column.tolist() for column in self._columns())
        return [(plain(self.agents[i]), ratings[i], weights[i], means[i]) for i in self._order()]

    def _columns(self) -> list[Array]:
        return [np.asarray(column) for column in (self.ratings, self.weights, self.mean_advantages)]

    def _order(self) -> Array:
        ratings, weights, means = self._columns()
        return np.lexsort((-means, -weights.round(9), -ratings))

    def _summary(self, limit: int) -> tuple[list[str], list[Listing]]:
        facts = [f"Nash averages of {len(self.agents):,} agents; the best have a rating of 0."]
        header = ["agent", "rating", "weight", "mean advantage"]
        return facts, [listing(header, self.agents, self._order(), limit, *self._columns())]


def nash_average(
    results: Any,
    *,
    scale: str = "linear",
    max_time: float | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> NashAverage:
    """Rate agents from their results against each other. Every pair must have met.

    Parameters
    ----------
    results : square table, or a list of matches
        In a table, `results[i, j]` is agent i's win rate or mean score against agent j. A list of matches,
        as a frame or as tuples, names agents by text: (winner, loser); or (agent, opponent, result)
        with 1 for a win, 0.5 for a draw and 0 for a loss; or (agent, opponent, score, opponent's score).
    scale : {"linear", "log_odds"}
        The advantage of i over j is half of results[i, j] − results[j, i], or else the logarithm of
        their ratio, on which scale Elo ratings add up.
    max_time, n_jobs, verbose
        As for `solve_game`.
    """
    check_choice("scale", scale, SCALES)
    table = head_to_head(results)
    scores = table.values
    if scale == "log_odds":
        for row, column in np.argwhere(scores <= 0)[:1]:
            raise InputError(
                f"The result in {table.cell(row, column)} is {scores[row, column]}, which has no log odds. "
                'Use scale="linear".'
            )
        scores = 2 * np.log(scores)
    advantages = (scores - scores.T) / 2
    game = Table(advantages, table.rows, table.rows)
    solution = solve_game(game, max_entropy=True, max_time=max_time, n_jobs=n_jobs, verbose=verbose)
    weights = np.asarray(solution.column_strategy)
    ratings = advantages @ weights
    if solution.certificate.converged:  # The best agents tie, whatever rounding says.
        ratings[abs(ratings) <= 1e-9 * (abs(advantages) @ weights) + solution.certificate.gap] = 0
    return NashAverage(
        agents=table.rows,
        ratings=labelled(ratings, table.rows),
        weights=labelled(weights, table.rows),
        mean_advantages=labelled(advantages.mean(axis=1), table.rows),
        certificate=solution.certificate,
    )
