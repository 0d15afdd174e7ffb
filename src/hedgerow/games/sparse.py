"""A sparse payoff matrix, whose absent entries are payoffs of 0."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from hedgerow.core.types import Array
from hedgerow.games.payoff import LARGEST, Payoff, Product


class SparsePayoff(Payoff):
    """A SciPy sparse matrix, held by rows and by columns."""

    def __init__(self, matrix: Any, threads: int) -> None:
        self.shape = matrix.shape
        self.cost = 2.0 * matrix.nnz + 10.0 * sum(self.shape)
        self._rows = rows = csr_array(matrix, dtype=np.float64)
        self._columns = rows.T
        self._sizes = csr_array((abs(rows.data), rows.indices, rows.indptr), self.shape)

    def first_fault(self) -> tuple[int, int] | None:
        for entry in np.flatnonzero(~(self._sizes.data <= LARGEST))[:1]:
            return int(np.searchsorted(self._rows.indptr, entry, "right")) - 1, int(self._rows.indices[entry])
        return None

    def exact(self, p: Array, q: Array, offset: float) -> tuple[Product, Product]:
        sizes = self._sizes
        return (
            Product.summed(self._rows @ q - offset, sizes @ q + abs(offset), q),
            Product.summed(self._columns @ p - offset, sizes.T @ p + abs(offset), p),
        )

    def block(self, rows: Array, columns: Array) -> Array:
        return self._rows[rows][:, columns].toarray()

    def row_payoffs(self, change: Array) -> Array:
        return self._rows @ change

    def column_payoffs(self, change: Array) -> Array:
        return self._columns @ change
