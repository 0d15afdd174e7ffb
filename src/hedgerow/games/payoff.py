"""All that the solvers know of a payoff matrix M: its products with strategies, and small blocks of it.

Strategies and products are NumPy vectors, wherever the matrix lives. A new home for the matrix is a
subclass of `Payoff`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hedgerow.core.errors import InputError
from hedgerow.core.kernel import kernel
from hedgerow.core.simplex import projection_threshold
from hedgerow.core.types import Array

EPSILON = float(np.finfo(np.float64).eps)
LARGEST = 1e100  # Of a payoff or a loss, so that sums of squares stay finite.


class Product(NamedTuple):
    """The payoff of each pure strategy against a mixed one, less an offset, and its rounding error."""

    payoffs: Array
    error: Array

    @classmethod
    def summed(cls, payoffs: Array, magnitudes: Array, strategy: Array) -> "Product":
        """Bound the error of float64 sums over `strategy`, whose terms' sizes add up to `magnitudes`."""
        return cls(payoffs, magnitudes * ((np.count_nonzero(strategy) + 4) * EPSILON))


@dataclass
class Step:
    """A projected gradient step that waits only for payoffs g: x = rates·max(lead + g − threshold, 0).

    `threshold` makes x sum to 1. Until `take` has run, it is the last step's, which is a good guess.
    """

    lead: Array
    rates: Array
    anchor: Array
    threshold: float = 0.0

    def take(self, payoffs: Array) -> Array:
        """Return x."""
        strategy = self.lead + payoffs
        self.threshold = _project(strategy, self.rates, self.threshold)
        return strategy


@kernel
def _project(values: Array, rates: Array, guess: float) -> float:
    top = np.argmax(values)
    threshold = projection_threshold(values, None, rates, values[top] - 2 / rates[top], values[top], guess)
    for i in range(len(values)):
        values[i] = rates[i] * max(values[i] - threshold, 0.0)
    return threshold


class Payoff(ABC):
    """A payoff matrix. The row player maximises.

    Attributes
    ----------
    shape : (int, int)
    cost : float
        Rough nanoseconds for one product with each player. Solvers divide their effort by such
        estimates and never by the clock, so that two runs agree.
    row_cost : float
        What `block` costs for each row, beside the entries themselves.
    columns_respond : bool
        Whether `respond` is that of −Mᵀ, in which the players have changed places.
    """

    shape: tuple[int, int]
    cost: float
    row_cost = 0.0
    columns_respond = False
    scope = "all mixed strategies of the game"

    def first_fault(self) -> tuple[int, int] | None:
        """Return a cell that is NaN or larger in size than `LARGEST`, if one can be seen."""
        return None

    @abstractmethod
    def exact(self, p: Array, q: Array, offset: float) -> tuple[Product, Product]:
        """Return (M − offset)q and pᵀ(M − offset) in float64, from the user's own data."""

    @abstractmethod
    def block(self, rows: Array, columns: Array) -> Array:
        """Return the entries where these rows and columns cross, as a new float64 matrix."""

    @abstractmethod
    def row_payoffs(self, change: Array) -> Array:
        """Return M·change for a vector that sums to 0. Single precision is enough."""

    @abstractmethod
    def column_payoffs(self, change: Array) -> Array:
        """Return changeᵀ·M for a vector that sums to 0. Single precision is enough."""

    def respond(self, change: Array, step: Step) -> tuple[Array, Array, Array]:
        """Return g = M·change, p = step.take(g) and (p − step.anchor)ᵀM: all that an iteration needs."""
        payoffs = self.row_payoffs(change)
        strategy = step.take(payoffs)
        return payoffs, strategy, self.column_payoffs(strategy - step.anchor)


class OperatorPayoff(Payoff):
    """A SciPy `LinearOperator`. Its entries are never seen, so its rounding error is an estimate."""

    scope = f"{Payoff.scope}, if the operator's products are right to rounding error"

    def __init__(self, operator: Any) -> None:
        self.shape = operator.shape
        self.cost = 2e4 + 50.0 * sum(self.shape)
        self.row_cost = self.cost / 2
        self._operator = operator
        self._epsilon = EPSILON

    def exact(self, p: Array, q: Array, offset: float) -> tuple[Product, Product]:
        heaviest_row = self.column_payoffs(np.eye(1, len(p), int(p.argmax()))[0])
        size = abs(offset) + abs(heaviest_row) @ q
        rows, columns = (
            Product(
                payoffs - offset, (abs(payoffs) + size) * self._epsilon * (4 + np.count_nonzero(x) ** 0.5)
            )
            for payoffs, x in ((self.row_payoffs(q), q), (self.column_payoffs(p), p))
        )
        if abs(p @ rows.payoffs - columns.payoffs @ q) > 1e6 * (p @ rows.error + columns.error @ q):
            raise InputError("The operator's rmatvec is not the transpose of its matvec.")
        return rows, columns

    def block(self, rows: Array, columns: Array) -> Array:
        if len(columns) < len(rows):
            return np.array(
                [self.row_payoffs(np.eye(1, self.shape[1], j)[0])[rows] for j in columns]
            ).T.copy()
        return np.array([self.column_payoffs(np.eye(1, self.shape[0], row)[0])[columns] for row in rows])

    def row_payoffs(self, change: Array) -> Array:
        return self._checked(self._operator.matvec(change), "row")

    def column_payoffs(self, change: Array) -> Array:
        try:
            return self._checked(self._operator.rmatvec(change), "column")
        except NotImplementedError:
            raise InputError("A payoff operator needs rmatvec as well as matvec.") from None

    def _checked(self, product: Array, side: str) -> Array:
        if product.dtype == np.float32:
            self._epsilon = float(np.finfo(np.float32).eps)
        if not np.isfinite(product).all():
            place = np.flatnonzero(~np.isfinite(product))[0]
            raise InputError(f"The payoff operator gave {product[place]} for {side} {place}.")
        return np.array(product, np.float64)


class TransposedPayoff(Payoff):
    """The transpose of another matrix, which is how a large column-major array is read in place."""

    columns_respond = True

    def __init__(self, stored: Payoff) -> None:
        self.shape = stored.shape[::-1]
        self.cost = stored.cost
        self._stored = stored

    def first_fault(self) -> tuple[int, int] | None:
        fault = self._stored.first_fault()
        return fault and fault[::-1]

    def respond(self, change: Array, step: Step) -> tuple[Array, Array, Array]:
        gains, strategy, payoffs = self._stored.respond(-change, step)
        return gains, strategy, -payoffs

    def exact(self, p: Array, q: Array, offset: float) -> tuple[Product, Product]:
        return self._stored.exact(q, p, offset)[::-1]

    def block(self, rows: Array, columns: Array) -> Array:
        return np.ascontiguousarray(self._stored.block(columns, rows).T)

    def row_payoffs(self, change: Array) -> Array:
        return self._stored.column_payoffs(change)

    def column_payoffs(self, change: Array) -> Array:
        return self._stored.row_payoffs(change)
