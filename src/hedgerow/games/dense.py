"""A dense payoff matrix, held as blocks of rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from hedgerow.core.blocks import Blocks, ThreadBlocks, row_spans
from hedgerow.core.types import Array
from hedgerow.games import dense_kernels as kernels
from hedgerow.games.payoff import LARGEST, Payoff, Product, Step

COPY_LIMIT = 1 << 26  # A matrix with more entries than this is read in place.
_BLOCK_ENTRIES = 1 << 20


@dataclass
class PayoffRows:
    """Rows `span` of the matrix. `fast` is the same, or a float32 copy of (matrix − offset)/`unit`."""

    span: slice
    matrix: Array
    fast: Array | None = None
    unit: float = 1.0


class DensePayoff(Payoff):
    """A matrix whose `PayoffRows` live in any `Blocks`."""

    def __init__(self, blocks: Blocks[PayoffRows], shape: tuple[int, int]) -> None:
        self.shape = shape
        self.cost = 0.12 * shape[0] * shape[1]
        self._blocks = blocks
        self._offset = 0.0
        self._may_copy = shape[0] * shape[1] <= COPY_LIMIT

    @classmethod
    def from_array(cls, matrix: Array, threads: int = 1) -> Self:
        """Cut a row-major array into blocks. The cuts ignore `threads`, so the answer does too."""
        matrix = matrix.view(np.ndarray)
        matrix.flags.writeable = False  # One type signature serves arrays and read-only memory maps.
        parts = 1 << max(0, int(matrix.size / _BLOCK_ENTRIES).bit_length() - 1)
        spans = row_spans(len(matrix), min(parts, 16), least=32, align=kernels.GROUP)
        blocks = ThreadBlocks([PayoffRows(span, matrix[span]) for span in spans], threads)
        return cls(blocks, (matrix.shape[0], matrix.shape[1]))

    def first_fault(self) -> tuple[int, int] | None:
        return next(filter(None, self._blocks.run(_first_fault)), None)

    def exact(self, p: Array, q: Array, offset: float) -> tuple[Product, Product]:
        self._offset = offset
        rows, columns = zip(*self._blocks.run(_exact, p, q, np.flatnonzero(q), offset), strict=True)
        row_sums, column_sums = np.concatenate(rows, axis=1), _total(columns)
        return Product.summed(row_sums[0], row_sums[1], q), Product.summed(column_sums[0], column_sums[1], p)

    def block(self, rows: Array, columns: Array) -> Array:
        out = np.empty((len(rows), len(columns)))
        for places, entries in self._blocks.run(_block, rows, columns):
            out[places] = entries
        return out

    def row_payoffs(self, change: Array) -> Array:
        return np.concatenate(self._blocks.run(_row_payoffs, self._narrowing(), change))

    def column_payoffs(self, change: Array) -> Array:
        return _total(self._blocks.run(_column_payoffs, self._narrowing(), change))

    def respond(self, change: Array, step: Step) -> tuple[Array, Array, Array]:
        """Do both products in one read of the matrix.

        The row player's strategy depends on all rows only through its threshold. So the sweep uses
        the last one, and also sums the rows in play, by which the result moves with the threshold.
        Only the few rows that lie between the two thresholds are read again.
        """
        guess = step.threshold
        lead = step.lead - guess
        parts = self._blocks.run(_sweep, self._narrowing(), change, lead, step.rates, step.anchor)
        payoffs = np.concatenate([part[0] for part in parts])
        sums = _total([part[1] for part in parts])
        strategy = step.take(payoffs)
        shift = guess - step.threshold
        column_payoffs = sums[0] + shift * sums[1]
        excess = lead + payoffs
        crossed = np.flatnonzero((excess > 0) != (strategy > 0))
        if len(crossed):
            missed = np.zeros(len(strategy))
            missed[crossed] = step.rates[crossed] * abs(excess[crossed] + shift)
            column_payoffs += self.column_payoffs(missed)
        return payoffs, strategy, column_payoffs

    def _narrowing(self) -> float | None:
        return self._offset if self._may_copy else None


def _total(parts: "tuple[Array, ...] | list[Array]") -> Array:
    return sum(parts[1:], parts[0])


def _fast(block: PayoffRows, offset: float | None) -> tuple[Array, type]:
    """Return the rows to iterate on, and the type to sum in. Given an offset, float64 rows are narrowed."""
    if block.fast is None:
        block.fast = block.matrix
        if offset is not None and block.matrix.dtype == np.float64:
            block.unit = float(abs(block.matrix[:1] - offset).max(initial=0)) or 1.0
            block.fast = np.empty(block.matrix.shape, np.float32)
            kernels.narrow(block.matrix, offset, 1 / block.unit, block.fast)
            block.fast.flags.writeable = False
    return block.fast, np.float32 if block.fast.dtype == np.float32 else np.float64


def _first_fault(block: PayoffRows) -> tuple[int, int] | None:
    row = kernels.first_faulty_row(block.matrix, LARGEST, False)
    if row < 0:
        return None
    return block.span.start + row, int(np.argmin(abs(block.matrix[row].astype(np.float64)) <= LARGEST))


def _exact(block: PayoffRows, p: Array, q: Array, support: Array, offset: float) -> tuple[Array, Array]:
    rows, columns = np.empty((2, len(block.matrix))), np.zeros((2, len(q)))
    kernels.exact_products(block.matrix, p[block.span], q, support, offset, rows, columns)
    return rows, columns


def _block(block: PayoffRows, rows: Array, columns: Array) -> tuple[Array, Array]:
    places = np.flatnonzero((rows >= block.span.start) & (rows < block.span.stop))
    entries = np.empty((len(places), len(columns)))
    kernels.gather(block.matrix, rows[places] - block.span.start, columns, entries)
    return places, entries


def _row_payoffs(block: PayoffRows, offset: float | None, change: Array) -> Array:
    matrix, dtype = _fast(block, offset)
    payoffs = np.empty(len(matrix))
    kernels.multiply(matrix, change.astype(dtype), payoffs)
    return payoffs * block.unit


def _column_payoffs(block: PayoffRows, offset: float | None, change: Array) -> Array:
    matrix, dtype = _fast(block, offset)
    sums: Array = np.zeros(matrix.shape[1], dtype)
    kernels.add_rows(matrix, change[block.span].astype(dtype), sums)
    return sums.astype(np.float64) * block.unit


def _sweep(
    block: PayoffRows, offset: float | None, change: Array, lead: Array, rates: Array, anchor: Array
) -> tuple[Array, Array]:
    matrix, dtype = _fast(block, offset)
    span, unit = block.span, block.unit
    payoffs = np.empty(len(matrix))
    sums: Array = np.zeros((2, matrix.shape[1]), dtype)
    scratch: tuple[Array, Array] = np.zeros(kernels.GROUP, np.intp), np.zeros((2, kernels.GROUP), dtype)
    step = lead[span] / unit, rates[span] * unit, anchor[span]
    if len(matrix):  # The kernel pads its last group with the first row.
        kernels.sweep(matrix, change.astype(dtype), *step, payoffs, sums, *scratch)
    return payoffs * unit, sums * np.array([[unit], [1.0]])
