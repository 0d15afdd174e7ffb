"""The equilibrium of maximum entropy.

A player's optimal strategies are those p with pᵀA ≥ 0, where A is the payoffs less the value. The one
of most entropy is p ∝ exp(Aλ) for the λ ≥ 0 that minimises Σ exp(Aλ), and Newton's step for that sum
is a weighted least-squares problem with non-negative unknowns.
"""

from dataclasses import replace

import numpy as np

from hedgerow.core.certificate import Certificate
from hedgerow.core.errors import InputError
from hedgerow.core.types import Array
from hedgerow.games import basis
from hedgerow.games.referee import Guarantee, Referee, judge

_TIE = 1e-9  # Payoffs this close, as a share of the range in play, may be equal.
_SLACK = 2e-14  # The value is lowered by this share, so that rounding cannot leave no optimal strategy.
_UNUSED = 1e-10  # A weight that only the slack explains.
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
    margins = margins / abs(margins).max(axis=0) + _SLACK
    weights, settled = _newton(margins, referee)
    used = (weights > _UNUSED) | (optimal > 0)
    if not used.all():
        weights[~used] = 0
        weights[used], settled = _newton(margins[used], referee)
    return weights, settled


def _newton(margins: Array, referee: Referee) -> tuple[Array, bool]:
    """Minimise Σ exp(margins·λ) over λ ≥ 0. Returns the terms scaled to sum to 1, and whether it settled."""
    from scipy.optimize import nnls
    from scipy.special import logsumexp, softmax

    exponents = np.zeros(len(margins))
    for _ in range(_MOST_STEPS):
        weights = softmax(exponents)
        if referee.budget.expired:
            return weights, False
        root = np.sqrt(weights)
        multipliers = nnls(margins * root[:, None], root * (exponents - 1), maxiter=50 * sum(margins.shape))[
            0
        ]
        step = margins @ multipliers - exponents
        decrement = weights @ step**2
        length, level = 1.0, logsumexp(exponents)
        while logsumexp(exponents + length * step) > level - 0.1 * length * decrement + 1e-13:
            length /= 2
        exponents = exponents + length * step
        if length * decrement < 1e-17:
            return softmax(exponents), True
    return softmax(exponents), False
