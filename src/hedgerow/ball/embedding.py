"""From a table's columns to the coordinates that a kernel sees.

    | numbers, centred and scaled | 1 where a number is missing | one-hot categories |

Two standardised values differ by 2 in mean square, and so do two levels of a category.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from hedgerow.ball.rows import Matrix, RowBlock, chunks, dense
from hedgerow.core.blocks import Blocks
from hedgerow.core.schema import Schema
from hedgerow.core.state import require, require_array
from hedgerow.core.threads import parallel_map
from hedgerow.core.types import Array

MOST_LEVELS = 64  # Of a category, that get a coordinate each. Rarer ones share one.
FAR = 1e150  # Coordinates are clipped here, so that their squares are finite.
_CELLS = 1 << 16  # Handled at a time, to stay in the cache.


@dataclass(frozen=True, eq=False)
class Embedding:
    """The fitted map from a `Schema`'s matrix to coordinates.

    Attributes
    ----------
    numbers : ndarray of int
        The columns that are not categories. Coordinate i is (column `numbers[i]` − `center[i]`) / `scale[i]`,
        with `fill[i]` in place of a missing cell, clipped to ±`FAR`.
    center, scale, fill : ndarray
    gaps : ndarray of int
        The columns of numbers that had gaps in the fit. Each adds a coordinate: 1 if missing, else 0.
    slots : dict
        For each category column, the coordinate that is set to 1 by each level, then by a missing cell,
        then by an unseen level.
    sources : ndarray of int
        The column that each coordinate comes from.
    is_sparse : bool
        Whether coordinates are held as CSR.
    """

    numbers: Array
    center: Array
    scale: Array
    fill: Array
    gaps: Array
    slots: dict[int, Array]
    sources: Array
    is_sparse: bool

    @classmethod
    def learn(
        cls, blocks: Blocks[RowBlock], schema: Schema, standardize: bool, centred: bool, is_sparse: bool
    ) -> Self:
        """Learn from the rows in `blocks`. `centred` allows a shift even without `standardize`."""
        numbers = np.flatnonzero(schema.level_counts == 0)
        mean, deviation, gap, missing, filled = (part[numbers] for part in column_statistics(blocks))
        # For normal data this is the standard deviation. A long tail raises it less, and so hides less.
        deviation = np.maximum(math.sqrt(math.pi / 2) * np.minimum(gap, deviation), deviation / 2)
        # A constant column has no spread to go by.
        scale = np.where(deviation > 0, deviation, np.where(mean != 0, np.minimum(np.abs(mean), 1.0), 1.0))
        # Only a column with few zeros can be far from 0, and shifting it adds little to a sparse matrix.
        shifted = (standardize or centred) & ((filled > 0.5) | (not is_sparse))
        gaps = numbers[missing]

        sources, slots = [*numbers.tolist(), *gaps.tolist()], {}
        for column in np.flatnonzero(schema.level_counts).tolist():
            own = _level_slots(np.sum(blocks.run(_level_copies, column, schema.level_counts[column]), axis=0))
            slots[column] = len(sources) + own
            sources += [column] * (own.max() + 1)
        scale = scale if standardize else np.ones(len(numbers))
        center = np.where(shifted, mean, 0.0)
        return cls(numbers, center, scale, mean, gaps, slots, np.array(sources, np.int64), is_sparse)

    def apply(self, matrix: Matrix, threads: int = 1) -> Matrix:
        """Return the coordinates of each row, in float64."""
        if self.is_sparse:
            return self._apply_sparse(sparse.csr_array(matrix))
        out = np.zeros((matrix.shape[0], len(self.sources)))
        parts = chunks(len(out), _CELLS // out.shape[1])
        parallel_map(lambda part: self._apply_dense(dense(matrix[part]), out[part]), parts, threads)
        return out

    def by_column(self, amounts: Array) -> Array:
        """Add up a value for each row and coordinate into one for each row and column."""
        return amounts @ self._membership

    def check_state(self) -> None:
        """Refuse an embedding from a damaged model file."""
        width, count = len(self.numbers) + len(self.slots), len(self.sources)
        for name in ("numbers", "gaps", "sources"):
            require_array(getattr(self, name), name, np.int64, (None,), low=0, below=width)
        for name in ("center", "scale", "fill"):
            require_array(getattr(self, name), name, np.float64, self.numbers.shape, finite=True)
        first = len(self.numbers) + len(self.gaps)
        for slots in self.slots.values():
            require_array(slots, "slots", np.int64, (None,), low=first, below=count)
        require((self.scale > 0).all() and 0 < count >= first, "the scaling is unsound")
        require(not (self.is_sparse and self.slots), "sparse rows have categories")

    def fits(self, schema: Schema) -> bool:
        """Whether this was learnt for such columns."""
        counts = schema.level_counts
        expected = {column: counts[column] + 2 for column in np.flatnonzero(counts).tolist()}
        same = np.array_equal(self.numbers, np.flatnonzero(counts == 0))
        return same and expected == {column: len(slots) for column, slots in self.slots.items()}

    @cached_property
    def _membership(self) -> Any:
        count = len(self.sources)
        shape = (count, len(self.numbers) + len(self.slots))
        return sparse.csr_array((np.ones(count), self.sources, np.arange(count + 1)), shape)

    def _apply_dense(self, rows: Array, out: Array) -> None:
        count = len(self.numbers)
        self._standardize(rows[:, self.numbers] if self.slots else rows, slice(None), out[:, :count])
        if len(self.gaps):
            out[:, count : count + len(self.gaps)] = np.isnan(rows[:, self.gaps])
        for column, slots in self.slots.items():
            levels = rows[:, column]
            out[np.arange(len(rows)), slots[np.where(np.isnan(levels), -2, levels).astype(np.intp)]] = 1.0

    def _standardize(self, values: Array, columns: Any, out: Array) -> None:
        missing = np.isnan(values)
        if missing.any():
            values = np.where(missing, self.fill[columns], values)
        with np.errstate(over="ignore"):
            np.subtract(values, self.center[columns], out=out)
            out /= self.scale[columns]
        out.clip(-FAR, FAR, out=out)

    def _apply_sparse(self, matrix: Any) -> Any:
        count, shifted = matrix.shape[0], np.flatnonzero(self.center)
        rows = matrix.astype(np.float64)
        if len(shifted):  # Store the zeros of shifted columns too. Unlike a sum, COO's conversion keeps them.
            cells = rows.tocoo()
            row, column = np.repeat(np.arange(count), len(shifted)), np.tile(shifted, count)
            places = (np.append(cells.row, row), np.append(cells.col, column))
            rows = sparse.csr_array((np.pad(cells.data, (0, len(row))), places), rows.shape)
        self._standardize(rows.data, rows.indices, rows.data)
        if len(self.gaps):
            flags = matrix[:, self.gaps].astype(np.float64)
            flags.data = np.isnan(flags.data).astype(np.float64)
            rows = sparse.hstack([rows, flags], "csr")
        rows.eliminate_zeros()
        rows.sort_indices()
        return rows


class Statistics(NamedTuple):
    """Of each column, by mass, with missing cells left out."""

    mean: Array
    deviation: Array  # Standard.
    gap: Array  # The mean absolute deviation.
    missing: Array  # Whether any cell is.
    filled: Array  # The share that is not 0.


def column_statistics(blocks: Blocks[RowBlock]) -> Statistics:
    """Describe the columns of `blocks`, in two passes."""
    total = sum(totals[0] for totals in blocks.run(RowBlock.totals))
    absent, filled, mean, size = np.sum(blocks.run(_sums, total, None, None), axis=0)
    present = np.where(absent < 1 - 1e-12, 1 - absent, np.inf)
    mean, size = mean / present, np.where(size > 0, size, 1.0)
    # The second pass is in units of the column's size, so that squares neither overflow nor vanish.
    drift, square, gap = np.sum(blocks.run(_sums, total, mean, size), axis=0) / present
    deviation = np.sqrt(np.maximum(square - drift**2, 0.0))
    deviation[deviation < 1e-15] = 0.0
    return Statistics(mean + drift * size, deviation * size, gap * size, absent > 0, filled)


def _sums(block: RowBlock, total: float, mean: Array | None, size: Array | None) -> Array:
    """Without a `mean`, sum the missing cells, stored cells, values and magnitudes of each column.
    With one, sum the deviations from it, in units of `size`, their squares and their magnitudes."""
    rows, shares = block.rows, block.mass / total
    width = rows.shape[1]

    def terms(values: Array, columns: Any) -> list[Array]:
        missing = np.isnan(values)
        if mean is None or size is None:
            values = np.where(missing, 0.0, values)
            return [missing, values != 0, values, np.abs(values)]
        deviation = np.where(missing, 0.0, (values / 2 - mean[columns] / 2) / size[columns] * 2)
        return [deviation, deviation * deviation, np.abs(deviation)]

    if sparse.issparse(rows):
        cell_shares = np.repeat(shares, np.diff(rows.indptr))
        zeros = np.maximum(shares.sum() - np.bincount(rows.indices, cell_shares, width), 0.0)
        zeros[np.bincount(rows.indices, minlength=width) == len(shares)] = 0.0
        stored = [np.bincount(rows.indices, cell_shares * t, width) for t in terms(rows.data, rows.indices)]
        return np.array(stored) + zeros * np.array(terms(np.zeros(width), slice(None)))

    def add(part: slice) -> Array:
        return np.array([shares[part] @ term for term in terms(rows[part], slice(None))])

    parts = chunks(len(shares), _CELLS // 4 // width) or [slice(0)]
    return np.sum(parallel_map(add, parts, block.threads), axis=0)


def _level_copies(block: RowBlock, column: int, levels: int) -> Array:
    """Count the rows at each level. A missing cell is one more level."""
    codes = block.rows[:, column]
    return np.bincount(np.where(codes >= 0, codes, levels).astype(np.intp), block.copies, levels + 1)


def _level_slots(copies: Array) -> Array:
    """Give the commonest levels a slot each, the rarer ones one more, and unseen ones the last.

    A level seen once counts as unseen, as it would be had its row been left out. So a column of names,
    in which every fresh row is new, raises no false alarms.
    """
    common = np.argsort(-copies, kind="stable")[: np.count_nonzero(copies > 1)]
    slots = np.full(len(copies) + 1, min(len(common), MOST_LEVELS + 1), np.int64)
    slots[common] = np.minimum(np.arange(len(common)), MOST_LEVELS)
    return slots
