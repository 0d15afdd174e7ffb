"""The answer to a game."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hedgerow.core.certificate import Certificate
from hedgerow.core.display import Listing, Printable, listing
from hedgerow.core.types import Array
from hedgerow.games.payoff import Payoff
from hedgerow.games.tables import plain


@dataclass(frozen=True, repr=False, eq=False)
class GameSolution(Printable):
    """Both players' strategies, the value, and bounds that prove how good they are.

    Attributes
    ----------
    row_strategy, column_strategy : array
        The probability of each row and column: a Series if the payoffs were a pandas frame.
    value : float
        The expected payoff to the row player when the two strategies meet.
    certificate : Certificate
        `row_strategy` wins at least `lower` against anything; `column_strategy` loses at most `upper`.
    row_labels, column_labels : sequence
        What the probabilities refer to: labels, positions, or the pure strategies that oracles found.
    gap_history : array of shape (checks, 2)
        Iterations done, and the least gap seen by then.
    """

    row_strategy: Any
    column_strategy: Any
    value: float
    certificate: Certificate
    row_labels: Sequence[Any]
    column_labels: Sequence[Any]
    gap_history: Array

    @property
    def value_text(self) -> str:
        """The value for people: 0 where a solved game's bounds include 0."""
        bounds = self.certificate
        noise = bounds.lower <= 0 <= bounds.upper and bounds.converged
        return "0" if noise else f"{self.value:.12g}"

    @property
    def iterations(self) -> int:
        """The count of gradient steps, rounds of pivoting and rounds of Hedge or of the oracles."""
        return int(self.gap_history[-1, 0])

    @property
    def row_support(self) -> list[tuple[Any, float]]:
        """The rows that are played, with their probabilities, heaviest first."""
        return _support(self.row_labels, self.row_strategy)

    @property
    def column_support(self) -> list[tuple[Any, float]]:
        """The columns that are played, with their probabilities, heaviest first."""
        return _support(self.column_labels, self.column_strategy)

    def _summary(self, limit: int) -> tuple[list[str], list[Listing]]:
        bounds = self.certificate
        facts = [
            f"Value to the row player: {self.value_text}",
            f"Proved to lie in {bounds.interval}, a gap of {bounds.gap:.2g}.",
            bounds.reason,
        ]
        if bounds.scope != Payoff.scope:
            facts.append(f"The bounds cover {bounds.scope}.")
        return facts, [
            _played("row", self.row_labels, self.row_strategy, limit),
            _played("column", self.column_labels, self.column_strategy, limit),
        ]


def _heaviest_first(strategy: Array) -> Array:
    played = np.flatnonzero(strategy)
    return played[np.argsort(-strategy[played].round(12), kind="stable")]


def _support(labels: Sequence[Any], strategy: Any) -> list[tuple[Any, float]]:
    strategy = np.asarray(strategy)
    return [(plain(labels[i]), float(strategy[i])) for i in _heaviest_first(strategy)]


def _played(player: str, labels: Sequence[Any], strategy: Any, limit: int) -> Listing:
    strategy = np.asarray(strategy)
    return listing([player, "probability"], labels, _heaviest_first(strategy), limit, strategy)
