"""Bounds on an optimum that a user can check."""

import decimal
import math
import warnings
from dataclasses import dataclass

from hedgerow.core.display import Listing, Printable


@dataclass(frozen=True, repr=False)
class Certificate(Printable):
    """Proof that an optimum lies in [`lower`, `upper`].

    Attributes
    ----------
    lower, upper : float
        Computed in float64 from the returned answer and the user's data, and widened for rounding.
    converged : bool
        Whether the solver met its stopping rule before its budget ran out.
    reason : str
        Why the solver stopped.
    scope : str
        What the optimum is taken over.
    """

    lower: float
    upper: float
    converged: bool
    reason: str
    scope: str

    @property
    def gap(self) -> float:
        """The most by which the answer can miss the optimum."""
        return self.upper - self.lower

    @property
    def interval(self) -> str:
        """The bounds as text, with the digits that tell them apart, and rounded outwards to stay true."""
        lower, upper = float(self.lower), float(self.upper)
        if not (math.isfinite(lower) and math.isfinite(upper) and 0 < upper - lower < math.inf):
            return f"[{lower!r}, {upper!r}]"
        digits = max(6, 2 + math.ceil(math.log10(max(abs(lower), abs(upper)) / (upper - lower))))
        low, high = (
            float(decimal.Context(digits, rounding).create_decimal(repr(bound)))
            for bound, rounding in ((lower, decimal.ROUND_FLOOR), (upper, decimal.ROUND_CEILING))
        )
        return f"[{low!r}, {high!r}]"

    def _summary(self, limit: int) -> tuple[list[str], list[Listing]]:
        return [
            f"The optimum lies in {self.interval}, a gap of {self.gap:.2g}.",
            f"{'Converged' if self.converged else 'Not converged'}: {self.reason.rstrip('.')}.",
            f"Scope: {self.scope.rstrip('.')}.",
        ], []

    def warn_if_unconverged(self, stacklevel: int = 3) -> None:
        """Raise a `ConvergenceWarning` that gives the reason and the bounds."""
        if not self.converged:
            from sklearn.exceptions import ConvergenceWarning  # Slow to import, and seldom needed.

            bounds = f"The optimum lies in {self.interval}."
            warnings.warn(f"{self.reason.rstrip('.')}. {bounds}", ConvergenceWarning, stacklevel=stacklevel)
