"""Exact solutions by the simplex method, on a working set of strategies that grows as needed.

Each round solves the game on the working set, starting from the last basis, and then adds the best
replies from the whole game. From a cold start this is strategy generation, which is quick wherever
supports are small. From nearly optimal strategies it is a crossover: those of much weight are pinned
into the basis, and only the doubtful few are pivoted on.
"""

import math
from dataclasses import dataclass

import numpy as np

from hedgerow.core.types import Array
from hedgerow.games import basis, tableau
from hedgerow.games.referee import Guarantee, Referee

_FIRST_REPLIES = 24
_MOST_SETBACKS = 6
_MOST_ENTRIES = 1 << 26  # Of a working set: half a gigabyte, of which a round holds a few copies.
_PIVOT_COST, _FLOP_COST, _ENTRY_COST, _ROUND_COST = 0.25, 0.025, 20.0, 4e5  # In `Payoff.cost`'s units.


@dataclass
class Side:
    """One player's working set: the strategies in the basis, pinned ones first, and the spare ones."""

    basic: Array
    spare: Array

    @property
    def members(self) -> Array:
        return np.concatenate([self.basic, self.spare])

    def exchange(self, leaving: Array, entering: Array) -> None:
        """Swap strategies in and out of the basis, by masks over the last basic ones and all spare ones."""
        leaving = np.concatenate([np.zeros(len(self.basic) - len(leaving), bool), leaving])
        self.basic, self.spare = (
            np.concatenate([self.basic[~leaving], self.spare[entering]]),
            np.concatenate([self.spare[~entering], self.basic[leaving]]),
        )

    def recruit(self, replies: Array, count: int, floor: float = -math.inf) -> int:
        """Add up to `count` of the best replies that gain more than `floor`. Returns how many."""
        wanted = replies > floor
        wanted[self.basic] = wanted[self.spare] = False
        new = _largest(replies, np.flatnonzero(wanted), count)
        self.spare = np.concatenate([self.spare, new])
        return len(new)


def _largest(scores: Array, among: Array, count: int) -> Array:
    if len(among) > count:
        among = among[np.argpartition(-scores[among], count)[:count]]
    return among[np.argsort(-scores[among], kind="stable")]


class WorkingSet:
    """The simplex method's state. It offers the referee every solution that it reaches."""

    def __init__(
        self, referee: Referee, rows: Side, columns: Side, guess: tuple[Array, Array] | None = None
    ) -> None:
        self.referee, self.rows, self.columns, self._guess = referee, rows, columns, guess
        self.pinned = 0 if guess is None else _sure(len(rows.basic))
        self.offset = referee.value
        self.finished = False  # Whether more rounds would be of no use.
        self._setbacks = 0

    @classmethod
    def cold(cls, referee: Referee) -> "WorkingSet":
        """Start from the best few replies to the referee's strategies."""
        sides = []
        for replies in referee.column.replies, referee.row.replies:
            best = _largest(replies, np.arange(len(replies)), _FIRST_REPLIES)
            sides.append(Side(best[:1], best[1:]))
        return cls(referee, sides[0], sides[1])

    @classmethod
    def near(cls, referee: Referee, row: Guarantee, column: Guarantee) -> "WorkingSet":
        """Start from the basis that nearly optimal strategies suggest."""
        size = min(int(np.count_nonzero(side.strategy)) for side in (row, column))
        sides = []
        for own, other in (row, column), (column, row):
            support = _largest(own.strategy, np.flatnonzero(own.strategy), len(own.strategy))
            sides.append(Side(support[:size], support[size:]))
            sides[-1].recruit(other.replies, _doubtful(size))
        return cls(referee, sides[0], sides[1], guess=(row.strategy, column.strategy))

    def run(self, allowance: float) -> None:
        """Go on until the game is solved, or about `allowance` nanoseconds' worth of work is done."""
        referee = self.referee
        while not (self.finished or referee.exact or referee.spent):
            size, height, width = len(self.rows.basic), len(self.rows.members), len(self.columns.members)
            allowance -= _round_cost(referee, size, height, width, self.pinned)
            if allowance < 0 or height * width > _MOST_ENTRIES:
                return
            entries = (height - self.pinned) * (width - self.pinned)
            enough = 100 + 20 * (min(height, width) - self.pinned)
            most = int(min(enough, 1 + allowance / (_PIVOT_COST * entries)))
            try:
                pivots = self._pivot(most)
                self._review(pivots, cut_short=pivots == most < enough)
                allowance -= _PIVOT_COST * entries * pivots
            except basis.SingularBasisError:
                self._mend_basis()
            referee.iterations += 1

    def _pivot(self, most: int) -> int:
        rows, columns, size = self.rows, self.columns, len(self.rows.basic)
        block = self.referee.payoff.block(rows.members, columns.members)
        start = basis.tableau_at(block, self.offset, size, self.pinned, guessed=self._guess is not None)
        self._guess = None
        moved, pivots = tableau.optimise(start, most, self.referee.budget)
        rows_in, columns_out, columns_in, rows_out = np.split(
            moved, np.cumsum([len(rows.spare), size - self.pinned, len(columns.spare)])
        )
        rows.exchange(rows_out, rows_in)
        columns.exchange(columns_out, columns_in)
        return pivots

    def _review(self, pivots: int, cut_short: bool) -> None:
        """Offer the basis's strategies, recruit replies that beat them, and unpin what was misjudged."""
        referee, sides = self.referee, (self.rows, self.columns)
        block = referee.payoff.block(self.rows.basic, self.columns.basic)
        weights = basis.equalise(block, self.offset)
        p, q = (np.zeros(count) for count in referee.payoff.shape)
        p[self.rows.basic], q[self.columns.basic] = np.maximum(weights[0], 0), np.maximum(weights[1], 0)
        row, column = referee.offer(p, q)
        if referee.exact or cut_short:
            return
        self.offset = column.offset + float(np.sum(row.strategy * column.replies))
        recruits = 0
        for side, against in zip(sides, (column, row), strict=True):
            count = max(_FIRST_REPLIES, (len(side.basic) - self.pinned) // 2)
            floor = against.replies[side.basic].min() + against.rounding
            recruits += side.recruit(against.replies, count, floor)
        if self.pinned:
            negative = max(int(np.count_nonzero(x[: self.pinned] < 0)) for x in weights)
            unpinned = max(2 * negative, _doubtful(len(block)) if negative or not recruits else 0)
            for side, x in zip(sides, weights, strict=True):
                side.basic[: self.pinned] = side.basic[np.argsort(-x[: self.pinned], kind="stable")]
            self.pinned = max(0, self.pinned - unpinned)
        elif not recruits:  # Rounding is in the way. A fresh tableau often clears it.
            self._setbacks += 1
            self.finished = pivots == 0 or self._setbacks > _MOST_SETBACKS

    def _mend_basis(self) -> None:
        """Offer the strategies of the basis, recruit better replies, and unpin what was misjudged."""
        places = np.zeros(1, np.intp), np.zeros(1, np.intp)
        if self._guess is not None:
            p, q = self._guess
            rows, columns = (
                side.members[: np.count_nonzero(x)] for side, x in ((self.rows, p), (self.columns, q))
            )
            places = basis.independent(
                self.referee.payoff.block(rows, columns), self.offset, p[rows], q[columns]
            )
        else:
            self._setbacks += 2
            self.finished = self._setbacks > _MOST_SETBACKS
        for side, chosen in zip((self.rows, self.columns), places, strict=True):
            side.basic, side.spare = side.members[np.sort(chosen)], np.delete(side.members, chosen)
        self.pinned, self._guess = _sure(len(self.rows.basic)), None


def _doubtful(size: int) -> int:
    return 40 + size // 12


def _sure(size: int) -> int:
    return max(0, size - _doubtful(size))


def _round_cost(referee: Referee, size: int, height: int, width: int, pinned: int) -> float:
    flops = 2 * size * (size * size + 2 * height * (width - pinned))
    reading = 3 * referee.payoff.cost + referee.payoff.row_cost * (height + size)
    return _ROUND_COST + reading + _ENTRY_COST * height * width + _FLOP_COST * flops


def crossover_cost(referee: Referee, p: Array, q: Array) -> float:
    """Estimate the work of a crossover from p and q that goes well."""
    supports = int(np.count_nonzero(p)), int(np.count_nonzero(q))
    size = min(supports)
    height, width = (count + _doubtful(size) for count in supports)
    if height * width > _MOST_ENTRIES:
        return math.inf
    return _round_cost(referee, size, height, width, _sure(size))
