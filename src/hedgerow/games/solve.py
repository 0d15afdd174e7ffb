"""Solve a zero-sum matrix game, or judge given strategies."""

import math
from typing import Any

import numpy as np

from hedgerow.core.budget import Budget
from hedgerow.core.checkpoint import open_slot
from hedgerow.core.errors import InputError
from hedgerow.core.threads import thread_count
from hedgerow.core.types import Array
from hedgerow.games import schedule
from hedgerow.games.entropy import maximise_entropy
from hedgerow.games.inputs import as_game
from hedgerow.games.no_regret import by_hedge
from hedgerow.games.referee import Referee, judge
from hedgerow.games.solution import GameSolution
from hedgerow.games.tables import Table, as_distribution, check_choice, check_number, labelled

METHODS = ("auto", "simplex", "pdhg", "hedge")


def solve_game(
    payoff: Any,
    *,
    tol: float | None = None,
    method: str = "auto",
    max_entropy: bool = False,
    warm_start: Any = None,
    max_iter: int | None = None,
    max_time: float | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> GameSolution:
    """Find an equilibrium of the zero-sum game in which the row player wins `payoff[i, j]`.

    Parameters
    ----------
    payoff : array, frame, sparse matrix or operator of shape (rows, columns)
        Large arrays and memory maps are read in place, and CuPy or PyTorch arrays on their device. An
        operator has `shape`, `matvec` and `rmatvec`.
    tol : float, default 1e-6, or 1e-2 for `method="hedge"`
        The gap to reach, as a share of the range of the payoffs in play. 0 asks for rounding error.
    method : {"auto", "simplex", "pdhg", "hedge"}
        "auto" shares the work between the next two, and finishes to rounding error where that is cheap.
        "hedge" is the textbook no-regret player against a best response, and needs 1/tol² rounds.
    max_entropy : bool
        Of all equilibria, return the one that spreads its weight most evenly.
    warm_start : GameSolution, or a pair of strategies
        The answer to a similar game. Labelled strategies are matched by label.
    max_iter, max_time : int and float, optional
        A budget of iterations or seconds. If it runs out, the result has true bounds and a warning.
    n_jobs : int, optional
        Threads; by default the usable cores.
    verbose : bool
        Show progress on standard error.
    """
    check_choice("method", method, METHODS)
    tol = check_tol((1e-2 if method == "hedge" else 1e-6) if tol is None else tol)
    if method == "hedge" and (max_entropy or (tol == 0 and max_iter is None and max_time is None)):
        raise InputError('method="hedge" never reaches an exact equilibrium, as tol=0 and max_entropy need.')
    # A solver may overflow without harm, since the referee keeps only strategies that it has proved good.
    with Budget("Solving the game", max_time, verbose) as budget, np.errstate(all="ignore"):
        game = as_game(payoff, thread_count(n_jobs))
        start = _start(game, warm_start)
        referee = Referee(game.values, *start, 0 if max_entropy else tol, budget, check_max_iter(max_iter))
        resumed = _resume(referee, game)
        if method == "auto":
            schedule.by_both(referee, warm=resumed or warm_start is not None)
        else:
            {"simplex": schedule.by_simplex, "pdhg": schedule.by_pdhg, "hedge": by_hedge}[method](referee)
        certificate = maximise_entropy(referee, tol) if max_entropy else referee.certificate()
    certificate.warn_if_unconverged()
    return GameSolution(
        labelled(referee.row.strategy, game.rows),
        labelled(referee.column.strategy, game.columns),
        referee.value,
        certificate,
        game.rows,
        game.columns,
        np.array([*referee.history, (referee.iterations, referee.gap)]),
    )


def exploitability(
    payoff: Any, row_strategy: Any, column_strategy: Any, *, n_jobs: int | None = None
) -> float:
    """Return max(Mq) − min(pᵀM): what the two players together would gain by best responses.

    It is 0, up to rounding, only at an equilibrium, and is never understated. Strategies are arrays, or
    dicts or Series by label, and are scaled to sum to 1.
    """
    game = as_game(payoff, thread_count(n_jobs))
    row, column = judge(game.values, *_strategies(game, row_strategy, column_strategy))
    return row.concedes + column.concedes


def check_tol(tol: float) -> float:
    return check_number("tol", tol, 0, 1, "a number from 0 to 1")


def check_max_iter(max_iter: int | None) -> float:
    return math.inf if max_iter is None else check_number("max_iter", max_iter, 1, math.inf, "1 or more")


def _strategies(game: Table, p: Any, q: Any) -> tuple[Array, Array]:
    return as_distribution(p, game.rows, "row strategy"), as_distribution(q, game.columns, "column strategy")


def _start(game: Table, warm_start: Any) -> tuple[Array, Array]:
    if warm_start is None:
        return np.ones(len(game.rows)), np.ones(len(game.columns))
    if isinstance(warm_start, GameSolution):
        return _strategies(
            game,
            _carried_over(warm_start.row_strategy, warm_start.row_labels, game.rows),
            _carried_over(warm_start.column_strategy, warm_start.column_labels, game.columns),
        )
    if not isinstance(warm_start, tuple | list) or len(warm_start) != 2:
        raise InputError("warm_start must be a GameSolution, or a pair (row strategy, column strategy).")
    return _strategies(game, *warm_start)


def _resume(referee: Referee, game: Table) -> bool:
    """Take up the strategies of an earlier run, if a checkpoint has any. Returns whether it had."""
    referee.slot = open_slot(
        "game", lambda: (referee.row.replies, referee.column.replies, referee.row.offset)
    )
    if saved := referee.slot.saved:
        referee.offer(*_strategies(game, saved.get("row"), saved.get("column")))
    return bool(saved)


def _carried_over(strategy: Any, old: Any, new: Any) -> Array:
    """Move weights to a game that may have gained, lost or reordered strategies."""
    if len(old) == len(new) and (old is new or isinstance(old, range) or list(old) == list(new)):
        return np.asarray(strategy)
    known = dict(zip(old, strategy, strict=True))
    weights = np.array([known.get(label, 0.0) for label in new])
    return weights if weights.any() else np.ones(len(new))
