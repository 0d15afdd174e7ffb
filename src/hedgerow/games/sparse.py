"""A sparse payoff matrix, whose absent entries are payoffs of 0.

It is held by rows and by columns, so that a product reads only the strategies that have weight.
"""

from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from hedgerow.core.errors import InputError
from hedgerow.core.kernel import kernel
from hedgerow.core.threads import parallel_map
from hedgerow.core.types import Array
from hedgerow.games.payoff import LARGEST, Payoff, Product

_PART_ENTRIES = 1 << 18


class SparsePayoff(Payoff):
    """A SciPy sparse matrix."""

    def __init__(self, matrix: Any, threads: int) -> None:
        self.shape = matrix.shape
        self.cost = 1.0 * matrix.nnz + 10.0 * sum(self.shape)
        rows = csr_array(matrix, dtype=np.float64)
        try:
            rows.check_format()  # The kernels trust the indices.
        except ValueError as fault:
            raise InputError(f"The sparse payoffs are damaged: {fault}.") from None
        self._rows, self._columns = _Lines(rows, threads), _Lines(csr_array(rows.T), threads)

    def first_fault(self) -> tuple[int, int] | None:
        rows = self._rows.matrix
        for entry in np.flatnonzero(~(abs(rows.data) <= LARGEST))[:1]:
            return int(np.searchsorted(rows.indptr, entry, "right")) - 1, int(rows.indices[entry])
        return None

    def exact(self, p: Array, q: Array, offset: float) -> tuple[Product, Product]:
        matrix = self._rows.matrix
        sizes = csr_array((abs(matrix.data), matrix.indices, matrix.indptr), self.shape)
        return (
            Product.summed(matrix @ q - offset, sizes @ q + abs(offset), q),
            Product.summed(matrix.T @ p - offset, sizes.T @ p + abs(offset), p),
        )

    def block(self, rows: Array, columns: Array) -> Array:
        if len(columns) < len(rows):
            return self._columns.matrix[columns][:, rows].T.toarray(order="C")
        return self._rows.matrix[rows][:, columns].toarray()

    def row_payoffs(self, change: Array) -> Array:
        return self._columns.mix(change)

    def column_payoffs(self, change: Array) -> Array:
        return self._rows.mix(change)


class _Lines:
    """A CSR matrix, and a compact copy of its rows in parts, which do not depend on `threads`."""

    def __init__(self, matrix: Any, threads: int) -> None:
        self.matrix, self._threads = matrix, threads
        self._starts = matrix.indptr.astype(np.uint64)
        self._places = matrix.indices.astype(np.uint16 if matrix.shape[1] <= 1 << 16 else np.uint32)
        self._unit = float(abs(matrix.data).max(initial=0)) or 1.0
        with np.errstate(invalid="ignore"):  # `first_fault` names an infinite entry.
            self._entries = (matrix.data / self._unit).astype(np.float32)
        # Each part has its own vector of sums, which must be short beside the part.
        parts = min(max(matrix.nnz // max(_PART_ENTRIES, 8 * matrix.shape[1]), 1), 8)
        shares = np.linspace(0, matrix.nnz, 1 << (parts.bit_length() - 1), endpoint=False)
        self._spans = list(pairwise([*np.searchsorted(matrix.indptr, shares), matrix.shape[0]]))

    def mix(self, weights: Array) -> Array:
        """Return the weighted sum of the rows, in single precision."""

        def part(span: tuple[int, int]) -> Array:
            sums = np.zeros(self.matrix.shape[1])
            starts = self._starts[span[0] :]
            _add_rows(starts, self._places, self._entries, weights[slice(*span)], sums)
            return sums

        first, *rest = parallel_map(part, self._spans, self._threads)
        return sum(rest, first) * self._unit


@kernel(fastmath={"contract"})
def _add_rows(starts: Array, places: Array, entries: Array, weights: Array, sums: Array) -> None:
    for i in range(len(weights)):
        weight = weights[i]
        if weight != 0:
            for at in range(starts[i], starts[i + 1]):
                sums[places[at]] += weight * entries[at]
