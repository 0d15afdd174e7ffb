"""The equilibrium of maximum entropy.

A player's optimal strategies are those p with pᵀA ≥ 0, where A is the payoffs less the value. The one
of most entropy is p ∝ exp(Aλ) for the λ ≥ 0 that minimises Σ exp(Aλ), and Newton's step for that sum
is a weighted least-squares problem with non-negative unknowns.
"""

from dataclasses import replace

import numpy as np

from hedgerow.core.budget import Budget
from hedgerow.core.certificate import Certificate
from hedgerow.core.errors import InputError
from hedgerow.core.types import Array
from hedgerow.games import basis
from hedgerow.games.referee import Guarantee, Referee, judge

_TIE = 1e-9  # Payoffs this close, as a share of the range in play, may be equal.
_RIDGE = (
    1e-15  # Keeps λ finite. A constraint is then missed by ridge·λ, which is under 1e-7 even at near ties.
)
_UNUSED = 1e-10  # A weight that only the ridge explains.
_MOST_ENTRIES = 1 << 27
_MOST_STEPS = 200


def maximise_entropy(referee: Referee, tol: float) -> Certificate:
    """Replace the referee's exact equilibrium by the one of most entropy, and return its certificate."""
    payoff, scale = referee.payoff, referee.range
    if not referee.gap <= max(_TIE * scale, referee.target):
        return referee.certificate()
    rows, columns = _best_replies(referee, referee.column), _best_replies(referee, referee.row)
    settled = True
    if not _unique(referee, rows, columns):
        height, width = payoff.shape
        if max(len(rows) * width, len(columns) * height) > _MOST_ENTRIES:
            raise InputError(
                f"{len(rows):,} rows and {len(columns):,} columns tie for best in this {height:,} x "
                f"{width:,} game, which is too many for max_entropy."
            )
        p, q = np.zeros(height), np.zeros(width)
        row_margins = payoff.block(rows, np.arange(width))
        p[rows], row_settled = _spread(row_margins, referee.row.strategy[rows], referee)
        column_margins = -payoff.block(np.arange(height), columns).T
        q[columns], column_settled = _spread(column_margins, referee.column.strategy[columns], referee)
        settled = row_settled and column_settled
        referee.adopt(*judge(payoff, p, q))
    referee.tol = max(tol, _TIE)
    certificate = referee.certificate()
    if settled:
        return certificate
    return replace(certificate, converged=False, reason="Stopped before the entropy reached its maximum.")


def _best_replies(referee: Referee, to: Guarantee) -> Array:
    """Return the strategies that any equilibrium can use: the best replies to one optimal strategy."""
    return np.flatnonzero(to.replies >= to.replies.max() - _TIE * referee.range - 1e3 * referee.gap)


def _unique(referee: Referee, rows: Array, columns: Array) -> bool:
    """Whether both players use all their best replies, and only one pair of strategies equalises those."""
    p, q = referee.row.strategy[rows], referee.column.strategy[columns]
    if len(rows) != len(columns) or min(p.min(), q.min()) <= _UNUSED:
        return False
    return basis.is_regular(referee.payoff.block(rows, columns), referee.value)


def _spread(payoffs: Array, optimal: Array, referee: Referee) -> tuple[Array, bool]:
    """Return the mix of rows of most entropy that guarantees what `optimal` does, and whether it settled."""
    optimal = optimal / optimal.sum()
    margins = payoffs - payoffs[optimal.argmax(), (optimal @ payoffs).argmin()]
    margins -= (optimal @ margins).min()
    margins = margins[:, margins.min(axis=0) < 0]  # The other columns can never bind.
    if margins.size == 0:
        return np.full(len(optimal), 1 / len(optimal)), True
    margins = margins / np.minimum(abs(margins).max(axis=0), referee.range or np.inf)
    weights, settled = _newton(margins, referee.budget)
    used = (weights > _UNUSED) | (optimal > 0)
    if not used.all():
        weights[~used] = 0
        weights[used], settled = _newton(margins[used], referee.budget)
    return weights, settled


def _newton(margins: Array, budget: Budget) -> tuple[Array, bool]:
    """Minimise Σ exp(Aλ) + ridge·‖λ‖²/2 over λ ≥ 0. Returns the scaled terms, and whether it settled."""
    multipliers, exponents = np.zeros(margins.shape[1]), np.zeros(len(margins))
    terms = np.exp(exponents)
    for _ in range(_MOST_STEPS):
        if budget.expired:
            break
        violations = np.where(multipliers > 0, np.inf, -(terms @ margins))
        count = min(np.count_nonzero(violations > 0), np.count_nonzero(multipliers) + len(margins))
        active = np.argsort(-violations, kind="stable")[:count]
        columns, old, root = margins[:, active], multipliers[active], np.sqrt(terms)
        step = _least_squares(columns * root[:, None], root * (exponents - 1)) - old
        change = columns @ step
        decrement = terms @ change**2 + _RIDGE * step @ step
        length = 1.0
        while length > 1e-30:
            rise = terms @ np.expm1(np.minimum(length * change, 600))
            rise += _RIDGE * length * (old + length * step / 2) @ step
            if (
                rise <= 1e-14 * terms.sum() - 0.1 * length * decrement
                and (exponents + length * change).max() < 50
            ):
                break
            length /= 2
        multipliers[active] = old + length * step
        exponents = exponents + length * change
        terms = np.exp(exponents)
        if decrement < 1e-15 * terms.sum():
            return terms / terms.sum(), True
    return terms / terms.sum(), False


def _least_squares(matrix: Array, target: Array) -> Array:
    """Return the x ≥ 0 that minimises ‖matrix·x − target‖² + ridge·‖x‖²."""
    from scipy.optimize import nnls

    width = matrix.shape[1]
    if not width:
        return np.zeros(0)
    system = np.vstack([matrix, np.sqrt(_RIDGE) * np.eye(width)])
    return nnls(system, np.append(target, np.zeros(width)), maxiter=100 * len(system))[0]
