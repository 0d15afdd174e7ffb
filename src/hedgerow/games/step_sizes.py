"""PDHG's first step sizes, from products of the matrix with random vectors.

Inside the simplices only the doubly centred matrix K acts, so constants added to rows or columns do
not shorten the steps. Where rows or columns of K differ much in size, each strategy gets its own step.
"""

import numpy as np

from hedgerow.core.types import Array
from hedgerow.games.payoff import Payoff
from hedgerow.games.referee import Referee

_EVEN_KURTOSIS = 4.5  # Products with rows of one size look normal, with kurtosis 3.
_PROBES, _ROUNDS = 12, 12
_SEED = 0x9E3779B97F4A7C15  # With a common seed, probes would repeat the draws that made a user's matrix.


def first_steps(referee: Referee) -> tuple[Array, Array]:
    """Return a step size for each row and each column, such that ‖τ^½ K σ^½‖ is about 1."""
    payoff, rng = referee.payoff, np.random.default_rng(_SEED)
    # Steps in units of 1/payoff keep the squares below from overflowing.
    rates = [np.full(count, 1 / referee.gap) for count in payoff.shape]
    loads = _probe(payoff, rates, rng)
    evened = False
    for _ in range(_ROUNDS):
        if all(np.mean(load**2) <= _EVEN_KURTOSIS * np.mean(load) ** 2 for load in loads):
            break
        probes = [_probe(payoff, rates, rng) for _ in range(_PROBES)]
        for side in range(2):
            load = np.mean([probe[side] for probe in probes], axis=0)
            if load.any():
                rates[side] /= np.sqrt(load / np.median(load[load > 0]) + 0.05)
        loads, evened = _probe(payoff, rates, rng), True
    if evened:  # A strategy with short steps would be slow to shed the weight of a uniform start.
        referee.offer(rates[0], rates[1])
    # For independent entries the norm is the typical row's plus the typical column's. A wrong guess is
    # corrected within a few iterations.
    size = 1.2 / (float(np.sqrt(loads[0].mean()) + np.sqrt(loads[1].mean())) or 1.0)
    tilt = np.sqrt(rates[1].sum() / rates[0].sum())
    return rates[0] * (size * tilt), rates[1] * (size / tilt)


def _probe(payoff: Payoff, rates: list[Array], rng: np.random.Generator) -> list[Array]:
    """Return unbiased estimates of the squared norms of the rows and columns of τ^½ K σ^½."""
    loads = []
    for product, own, other in zip(
        (payoff.row_payoffs, payoff.column_payoffs), rates, rates[::-1], strict=True
    ):
        shares = other / other.sum()
        change = rng.choice([-1.0, 1.0], len(other)) * np.sqrt(shares)
        payoffs = product(change - shares * change.sum())
        payoffs -= np.average(payoffs, weights=own)
        loads.append((payoffs * own) * (payoffs * other.sum()))
    return loads
