"""Holding, picking and joining rows, which may be dense or CSR."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from scipy import sparse

from hedgerow.core.types import Array

Matrix: TypeAlias = Any  # A NumPy array or a `csr_array`.

_STRIDE = 61  # A prime, so that it does not fall in step with patterns in the rows.


@dataclass
class RowBlock:
    """Distinct rows, each with its mass, its count of copies and its first number in the user's table.

    The solver knows a row by `start` plus its position here.
    """

    rows: Matrix
    mass: Array
    copies: Array
    numbers: Array
    draws: Array  # In [0, 1), by a hash of the row, and so the same in whichever block it lies.
    start: int
    threads: int
    scan: tuple[Array, Array] | None = None  # A cache: the last scan's weights, and the rows' kernel sums.

    def totals(self) -> tuple[float, int, int]:
        """Return the sum of the masses, and the sum and the greatest common divisor of the copies."""
        return float(self.mass.sum()), int(self.copies.sum()), int(np.gcd.reduce(self.copies))

    def positions_of(self, index: Array) -> Array:
        """Return, in rising order, the positions of those rows in `index` that are here."""
        positions = index - self.start
        return np.sort(positions[(positions >= 0) & (positions < len(self.mass))])


class Picked(NamedTuple):
    """A few rows that a block hands to the solver, with their global numbers and a value for each."""

    index: Array  # type: ignore[assignment]
    rows: Matrix
    values: Array

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Put `parts` end to end."""
        index, rows, values = zip(*parts, strict=True)
        stacked = sparse.vstack(rows, "csr") if sparse.issparse(rows[0]) else np.concatenate(rows)
        return cls(np.concatenate(index), stacked, np.concatenate(values))

    def take(self, positions: Array) -> Self:
        """Keep the rows at `positions`."""
        return type(self)(self.index[positions], self.rows[positions], self.values[positions])

    def without(self, index: Array) -> Self:
        """Drop the rows whose global numbers are in `index`."""
        return self.take(absent(self.index, index))


def absent(index: Array, known: Array) -> Array:
    """Return the positions in `index` of the row numbers that are not `known`. Neither has repeats."""
    return np.flatnonzero(~np.isin(index, known, assume_unique=True, kind="sort"))


def largest(values: Array, count: int) -> Array:
    """Return the positions of the `count` largest values, in order of position. Earlier ones win ties."""
    if len(values) <= count:
        return np.arange(len(values))
    if len(values) > 64 * max(count, _STRIDE):
        # A cut taken from a sample leaves few values to partition.
        sample = values[::_STRIDE]
        above = np.flatnonzero(values > sample[largest(sample, 2 * count // _STRIDE + 8)].min())
        if len(above) >= count:
            return above[largest(values[above], count)]
    cut = np.partition(values, -count)[-count]
    chosen = values > cut
    chosen[np.flatnonzero(values == cut)[: count - np.count_nonzero(chosen)]] = True
    return np.flatnonzero(chosen)


def dense(matrix: Matrix) -> Array:
    """Return `matrix` as a NumPy array."""
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def squared_norms(rows: Matrix) -> Array:
    """Return ‖x‖² for each row."""
    return rows.multiply(rows).sum(axis=1) if sparse.issparse(rows) else np.einsum("ij,ij->i", rows, rows)


def chunks(rows: int, size: int) -> list[slice]:
    """Cut `rows` into spans of `size`, or of one row if `size` is 0."""
    size = max(size, 1)
    return [slice(start, min(start + size, rows)) for start in range(0, rows, size)]
