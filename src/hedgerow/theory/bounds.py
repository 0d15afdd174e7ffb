"""A bound on a classifier's true error, and the exact one that held-out rows give."""

import decimal
from dataclasses import dataclass

from hedgerow.core.display import Listing, Printable
from hedgerow.core.errors import InputError
from hedgerow.theory.ranges import check_count, check_share


@dataclass(frozen=True, repr=False)
class Bound(Printable):
    """With probability at least 1 − `delta` over the rows drawn, the true error is at most `value`.

    Attributes
    ----------
    value : float
        Not clipped at 1, so that it shows how far a vacuous bound is from saying anything.
    observed : float
        The loss measured on the rows. The rest of `value` pays for chance and for the model's freedom.
    delta : float
    scope : str
        What was measured, and what must be true of the rows.
    classes : int
    """

    value: float
    observed: float
    delta: float
    scope: str
    classes: int = 2

    @property
    def vacuous(self) -> bool:
        """Whether guessing a class at random would meet the bound too."""
        return self.value >= 1 - 1 / self.classes

    @property
    def text(self) -> str:
        """The value in three digits, rounded up to stay true, and marked if it is vacuous."""
        digits = decimal.Context(3, decimal.ROUND_CEILING).create_decimal(repr(self.value))
        return f"{float(digits):g}" + (" (vacuous: no better than guessing)" if self.vacuous else "")

    def _summary(self, limit: int) -> tuple[list[str], list[Listing]]:
        claim = f"With probability 1 - {self.delta:g}, the true error is at most {self.text}."
        return [claim, f"Scope: {self.scope}."], []


def binomial_bound(errors: int, samples: int, delta: float = 0.05, *, classes: int = 2) -> Bound:
    """Bound the true error of a classifier that made `errors` on `samples` rows that it had not seen.

    The value is the error rate at which so few errors have probability `delta` (Clopper and Pearson,
    1934), so no smaller bound holds. `classes` only decides when the bound is called vacuous.
    """
    from scipy.special import betainccinv

    errors, samples = check_count(errors, "errors", 0), check_count(samples, "samples")
    delta, classes = check_share(delta, "delta"), check_count(classes, "classes", 2)
    if errors > samples:
        raise InputError(f"There cannot be {errors:,} errors in {samples:,} samples.")
    value = 1.0 if errors == samples else float(betainccinv(errors + 1.0, float(samples - errors), delta))
    scope = (
        f"{errors:,} errors in {samples:,} rows, which must be independent draws that had no part in "
        "fitting or choosing the model"
    )
    return Bound(value, errors / samples, delta, scope, classes)
