"""Bounds on an optimum that a user can check."""

import warnings
from dataclasses import dataclass


@dataclass(frozen=True)
class Certificate:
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

    def warn_if_unconverged(self, stacklevel: int = 3) -> None:
        """Raise a `ConvergenceWarning` that gives the reason and the bounds."""
        if not self.converged:
            from sklearn.exceptions import ConvergenceWarning  # Slow to import, and seldom needed.

            bounds = f"The optimum lies in [{self.lower:.9g}, {self.upper:.9g}]."
            warnings.warn(f"{self.reason.rstrip('.')}. {bounds}", ConvergenceWarning, stacklevel=stacklevel)
