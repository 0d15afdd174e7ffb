"""In how many ways a vote of learners can label a sample, and the bound on its error that follows."""

import math
from collections.abc import Callable
from numbers import Real

from hedgerow.core.errors import InputError
from hedgerow.theory.bounds import Bound
from hedgerow.theory.ranges import check_count, check_share

_LN2 = math.log(2)


def log_growth(samples: int, vc_dim: int, rounds: int = 1) -> float:
    """Return a bound on the logarithm of the count of ways in which votes label `samples` points.

    A vote has at most T = `rounds` learners, from a class of VC dimension d = `vc_dim`. By Sauer's lemma
    each learner labels m points in at most (em/d)^d ways. The vote is a halfspace over the T learners'
    outputs, of VC dimension T, which leaves at most (em/T)^T ways for each choice of them. With one round,
    the count is that of the class itself.
    """
    samples, rounds = check_count(samples, "samples"), check_count(rounds, "rounds")
    learners = rounds * _sauer(samples, check_count(vc_dim, "vc_dim"))
    return learners if rounds == 1 else min(samples * _LN2, learners + _sauer(samples, rounds))


def vote_vc_dim(vc_dim: int, rounds: int) -> int:
    """Return a bound on the VC dimension of votes of `rounds` learners, which grows as dT·log(dT)."""
    return least_count(lambda samples: log_growth(samples, vc_dim, rounds) < samples * _LN2) - 1


def vc_bound(training_error: float, samples: int, vc_dim: int, rounds: int = 1, delta: float = 0.05) -> Bound:
    """Bound the true error of any two-class vote by its error on the `samples` rows that it was fitted on.

    `rounds` must be a limit that was fixed before the rows were seen.
    """
    if not (isinstance(training_error, Real) and 0 <= training_error <= 1):
        raise InputError(f"training_error must be a share of the rows, from 0 to 1; got {training_error!r}.")
    delta, observed = check_share(delta, "delta"), float(training_error)
    value = observed + deviation(samples, vc_dim, rounds, delta)
    scope = (
        f"training error {observed:.3g} on {samples:,} independent rows, for a vote of at most {rounds:,} "
        f"learners from a class of VC dimension {vc_dim:,}"
    )
    return Bound(value, observed, delta, scope)


def deviation(samples: int, vc_dim: int, rounds: int, delta: float) -> float:
    """Return what no vote's true error exceeds its training error by, with probability 1 − `delta`."""
    return rademacher(log_growth(samples, vc_dim, rounds), samples) + hoeffding(samples, delta)


def rademacher(log_labellings: float, samples: int) -> float:
    """Massart's bound on the Rademacher complexity of so many vectors with entries in [−1, 1]."""
    return math.sqrt(2 * log_labellings / samples)


def hoeffding(samples: int, delta: float) -> float:
    """Return what a mean of losses in [0, 1] falls short of its expectation by, with probability `delta`."""
    return math.sqrt(-math.log(delta) / (2 * samples))


def least_count(enough: Callable[[int], bool]) -> int:
    """Return the least positive count that is `enough`. All larger ones must be too."""
    low, high = 0, 1
    while not enough(high):
        low, high = high, 2 * high
    while high - low > 1:  # `bisect` cannot index a range past 2⁶³.
        middle = (low + high) // 2
        low, high = (low, middle) if enough(middle) else (middle, high)
    return high


def _sauer(samples: int, vc_dim: int) -> float:
    every = samples * _LN2
    return every if samples <= vc_dim else min(every, vc_dim * (1 + math.log(samples / vc_dim)))
