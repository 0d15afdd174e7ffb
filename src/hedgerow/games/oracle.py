"""Games too large to write down, solved by the double oracle method (McMahan, Gordon and Blum, 2003).

Each round solves the game among the strategies found so far, and asks each player's oracle for a best
response. What those responses win bounds the value of the whole game.
"""

import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from hedgerow.core.budget import Budget
from hedgerow.core.certificate import Certificate
from hedgerow.core.errors import InputError
from hedgerow.core.types import Array
from hedgerow.games import schedule
from hedgerow.games.dense import DensePayoff
from hedgerow.games.payoff import LARGEST
from hedgerow.games.referee import Referee, judge
from hedgerow.games.solution import GameSolution
from hedgerow.games.solve import check_max_iter, check_tol

Oracle = Callable[[list[Any], Array], Any]

_INEXACT = 1e-9  # An oracle that misses a known reply by this share of the range is not exact.


class _Mix(NamedTuple):
    """Weights on a player's first strategies, and the most that any reply wins against them."""

    weights: Array
    concedes: float
    rounding: float


class _Found:
    """The pure strategies found so far, and the payoffs among them."""

    def __init__(self, payoff: Callable[[Any, Any], float]) -> None:
        self._payoff = payoff
        self.strategies: tuple[list[Any], list[Any]] = [], []
        self._places: tuple[dict[Hashable, int], dict[Hashable, int]] = {}, {}
        self.matrix = np.empty((0, 0))

    def add(self, side: int, strategy: Any) -> int:
        """Return the place of a strategy of the row player (side 0) or the column player."""
        own, other = self.strategies[side], self.strategies[1 - side]
        place = self._places[side].setdefault(_key(strategy), len(own))
        if place == len(own):
            # An oracle may write its next answer into the same array.
            own.append(strategy.copy() if isinstance(strategy, np.ndarray | list | set | dict) else strategy)
            line = [self._entry(*((own[-1], rival) if side == 0 else (rival, own[-1]))) for rival in other]
            self.matrix = np.concatenate([self.matrix, np.expand_dims(line, side)], axis=side)
        return place

    def _entry(self, row: Any, column: Any) -> float:
        entry = self._payoff(row, column)
        try:
            if abs(float(entry)) <= LARGEST:
                return float(entry)
        except (TypeError, ValueError):
            pass
        raise InputError(
            f"The payoff of {row!r} against {column!r} is {entry!r}; it must be a finite number."
        )

    def padded(self, side: int, weights: Array) -> Array:
        return np.concatenate([weights, np.zeros(len(self.strategies[side]) - len(weights))])


def _key(strategy: Any) -> Hashable:
    if isinstance(strategy, np.ndarray):
        strategy = strategy.tolist()
    if isinstance(strategy, list | tuple):
        return tuple(map(_key, strategy))
    if isinstance(strategy, dict):
        return frozenset((name, _key(part)) for name, part in strategy.items())
    if isinstance(strategy, set):
        return frozenset(strategy)
    if not isinstance(strategy, Hashable):
        raise InputError(f"A strategy must be hashable, or an array, list, set or dict; got {strategy!r}.")
    return strategy


class _Search:
    """Each player's best mix so far, as judged by the other's oracle."""

    def __init__(self, found: _Found, oracles: tuple[Oracle, Oracle]) -> None:
        self.found, self._oracles = found, oracles
        self.best = [_Mix(np.ones(1), math.inf, 0.0)] * 2
        self.inexact = False

    @property
    def gap(self) -> float:
        return self.best[0].concedes + self.best[1].concedes

    def challenge(self, mixes: Sequence[Array]) -> None:
        """Ask for a best response to each mix, and keep a mix that concedes less than any before."""
        found, replies = self.found, []
        for side, weights in enumerate(mixes):
            played = np.flatnonzero(weights)
            reply = self._oracles[1 - side]([found.strategies[side][i] for i in played], weights[played])
            replies.append(found.add(1 - side, reply))
        for side, guarantee in enumerate(self._judge(mixes)):
            shortfall = guarantee.replies.max() - guarantee.replies[replies[side]]
            self.inexact |= shortfall > _INEXACT * np.ptp(found.matrix) + 4 * guarantee.rounding
            if guarantee.concedes <= self.best[side].concedes:
                self.best[side] = _Mix(guarantee.strategy, guarantee.concedes, guarantee.rounding)

    def review(self) -> Referee:
        """Judge the best mixes against all that has been found since, which may expose an inexact oracle."""
        referee = Referee(*self._game([mix.weights for mix in self.best]), 0, Budget(""))
        for side, now in enumerate((referee.row, referee.column)):
            excess = now.concedes - self.best[side].concedes
            self.inexact |= bool(excess > _INEXACT * np.ptp(self.found.matrix) + 4 * now.rounding)
            self.best[side] = _Mix(now.strategy, now.concedes, now.rounding)
        return referee

    def equilibrium(self, start: Sequence[Array], budget: Budget) -> tuple[Array, Array]:
        """Solve the game among the strategies found."""
        referee = Referee(*self._game(start), 0, budget)
        schedule.by_both(referee, warm=True)
        return referee.row.strategy, referee.column.strategy

    def _game(self, mixes: Sequence[Array]) -> tuple[DensePayoff, Array, Array]:
        found = self.found
        return DensePayoff.from_array(found.matrix), found.padded(0, mixes[0]), found.padded(1, mixes[1])

    def _judge(self, mixes: Sequence[Array]) -> Any:
        return judge(*self._game(mixes))


def solve_oracle_game(
    payoff: Callable[[Any, Any], float],
    best_row: Oracle,
    best_column: Oracle,
    *,
    start: tuple[Any, Any] | GameSolution,
    tol: float = 1e-6,
    max_iter: int | None = None,
    max_time: float | None = None,
    verbose: bool = False,
) -> GameSolution:
    """Find an equilibrium of a zero-sum game from its payoff function and best responses.

    Parameters
    ----------
    payoff : callable
        `payoff(row, column)` is what the row player wins when two pure strategies meet. A strategy is
        anything hashable, or an array, list, set or dict.
    best_row, best_column : callable
        `best_row(columns, probabilities)` returns a row that wins most against that mix of columns, and
        `best_column(rows, probabilities)` a column that loses least.
    start : (row, column), or GameSolution
        Any pure strategy for each player, or an earlier result to go on from.
    tol, max_iter, max_time, verbose
        As for `solve_game`. An iteration calls each oracle up to twice.

    Returns
    -------
    GameSolution
        Its labels are the pure strategies that are played.
    """
    tol, most = check_tol(tol), check_max_iter(max_iter)
    found = _Found(payoff)
    mixes: Sequence[Array] = [_enter(found, side, start) for side in range(2)]
    search = _Search(found, (best_row, best_column))
    history: list[Any] = []
    with Budget("Solving the game", max_time, verbose) as budget:
        while True:
            known = found.matrix.shape
            search.challenge(mixes)
            referee = search.review()
            referee.tol, referee.budget, referee.max_iter = tol, budget, most
            referee.iterations = len(history) + 1
            history.append((referee.iterations, referee.gap))
            budget.report(referee.iterations, note=f"gap {referee.gap:.2e}")
            if referee.converged or referee.spent or (found.matrix.shape == known and len(history) > 1):
                break
            mixes = search.equilibrium(mixes, budget)
        certificate = referee.certificate()
    if search.inexact:
        scope = "the strategies found, since an oracle gave a reply that was not the best"
    else:
        scope = "all mixed strategies of the game, if the oracles give true best responses"
    certificate = Certificate(
        certificate.lower, certificate.upper, certificate.converged, certificate.reason, scope
    )
    certificate.warn_if_unconverged()
    p, q = referee.row.strategy, referee.column.strategy
    rows, columns = (
        [own[i] for i in np.flatnonzero(x)] for own, x in zip(found.strategies, (p, q), strict=True)
    )
    return GameSolution(p[p > 0], q[q > 0], referee.value, certificate, rows, columns, np.array(history))


def _enter(found: _Found, side: int, start: Any) -> Array:
    """Add a player's first strategies, and return their weights."""
    if isinstance(start, GameSolution):
        support = (start.row_support, start.column_support)[side]
    elif isinstance(start, tuple | list) and len(start) == 2:
        support = [(start[side], 1.0)]
    else:
        raise InputError("start must be a pair (a row strategy, a column strategy), or a GameSolution.")
    return np.bincount([found.add(side, pure) for pure, _ in support], [weight for _, weight in support])
