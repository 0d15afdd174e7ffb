"""`hedgerow plan`: the rounds and rows with which boosting is sure to reach an error."""

from typing import Annotated

from typer import Option

from hedgerow.cli.display import Result, Shown


def plan(
    epsilon: Annotated[float, Option(metavar="ERROR", help="The true error to reach.")],
    gamma: Annotated[
        float, Option(metavar="EDGE", help="The weak learner's weighted error is at most 1/2 - EDGE.")
    ],
    vc_dim: Annotated[int, Option(metavar="N", help="The VC dimension of the weak learner's class.")],
    delta: Annotated[float, Option(metavar="RISK", help="The probability of missing the error.")] = 0.05,
) -> Result:
    """Work out the rounds and rows that guarantee an error.

    The guarantee is for two-class AdaBoost, and for any distribution on which the weak learner has its edge.
    """
    from hedgerow import theory

    found = theory.plan(epsilon, delta, gamma, vc_dim)
    meanings = {
        "rounds": f"bring the training error to {epsilon / 2:g}",
        "samples": f"training rows keep the true error within {epsilon / 2:g} of that",
        "weak_delta": "is the chance that a round may miss its edge",
        "vote_vc_dim": "or less, for a vote of that length",
        "test_samples": f"held-out rows prove as much of any one model that errs on {epsilon / 2:g} of them",
    }
    result: Result = {key: Shown(value) for key, value in vars(found).items()}
    for key, meaning in meanings.items():
        value = getattr(found, key)
        result[key] = Shown(value, f"{value:{',' if isinstance(value, int) else '.3g'}} {meaning}")
    return result
