"""The rounds and rows with which boosting a weak learner reaches a given error."""

import math
from dataclasses import dataclass

from hedgerow.core.display import Listing, Printable
from hedgerow.core.errors import InputError
from hedgerow.theory.capacity import deviation, least_count, vote_vc_dim
from hedgerow.theory.ranges import check_count, check_share

_FINEST = 1e-12  # Within this and its inverse, no count overflows a float.


@dataclass(frozen=True, repr=False)
class Plan(Printable):
    """What AdaBoost needs for a true error of at most `epsilon`, with probability 1 − `delta`.

    Attributes
    ----------
    rounds : int
        Rounds with an edge of `gamma` that bring the training error to `epsilon`/2.
    samples : int
        Training rows on which no vote of that length hides more than `epsilon`/2 of its true error.
    weak_delta : float
        The probability with which the weak learner may miss its edge in each round.
    vote_vc_dim : int
        A bound on the VC dimension of those votes.
    test_samples : int
        Held-out rows that prove the same of any one model, if it errs on at most `epsilon`/2 of them.
    """

    epsilon: float
    delta: float
    gamma: float
    vc_dim: int
    rounds: int
    samples: int
    weak_delta: float
    vote_vc_dim: int
    test_samples: int

    def _summary(self, limit: int) -> tuple[list[str], list[Listing]]:
        return [
            f"For a true error of at most {self.epsilon:g}, with probability 1 - {self.delta:g}:",
            f"boost for {self.rounds:,} rounds on {self.samples:,} rows.",
            f"In each round the weighted error must be at most {0.5 - self.gamma:g}, "
            f"except with probability {self.weak_delta:.3g}.",
            f"Or fit on fewer rows, and err on at most {self.epsilon / 2:g} of "
            f"{self.test_samples:,} held-out ones.",
        ], []


def plan(epsilon: float, delta: float, gamma: float, vc_dim: int) -> Plan:
    """Return the rounds, rows and weak-learner confidence that make two-class AdaBoost a PAC learner.

    Half of `epsilon` goes to the training error and half to generalisation. Half of `delta` goes to the
    weak learner's failures and half to an unlucky sample.

    Parameters
    ----------
    epsilon : float
        The true error to reach.
    delta : float
        The probability of missing it.
    gamma : float
        The weak learner's edge: under any weights on the rows, its error is at most 1/2 − `gamma`.
    vc_dim : int
        The VC dimension of the class that the weak learner chooses from.
    """
    epsilon, delta = check_share(epsilon, "epsilon"), check_share(delta, "delta")
    gamma, vc_dim = check_share(gamma, "gamma"), check_count(vc_dim, "vc_dim")
    if gamma > 0.5:
        raise InputError(f"gamma is at most 0.5, since the weighted error is 1/2 - gamma; got {gamma!r}.")
    if min(epsilon, gamma, 1 / vc_dim) < _FINEST or delta < 1e-100:
        raise InputError(
            f"epsilon and gamma must be at least {_FINEST:g}, delta at least 1e-100, "
            f"and vc_dim at most {1 / _FINEST:g}."
        )
    rounds = math.ceil(math.log(2 / epsilon) / (2 * gamma**2))
    samples = least_count(lambda count: deviation(count, vc_dim, rounds, delta / 2) <= epsilon / 2)
    # Chernoff: n rows show half the true error with probability at most exp(−n·KL(ε/2 ‖ ε)).
    half = epsilon / 2
    divergence = (1 - half) * (math.log1p(-half) - math.log1p(-epsilon)) - half * math.log(2)
    return Plan(
        epsilon,
        delta,
        gamma,
        vc_dim,
        rounds=rounds,
        samples=samples,
        weak_delta=delta / (2 * rounds),
        vote_vc_dim=vote_vc_dim(vc_dim, rounds),
        test_samples=math.ceil(-math.log(delta) / divergence),
    )
