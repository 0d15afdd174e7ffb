"""The observed cells, grouped once by row and once by column, and cut into blocks.

Each half of a sweep refits one side's factors from that side's blocks and the other side's factors, so only
factors and small sums ever leave a block. Side 0 is the rows and side 1 the columns.
"""

import math
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np

from hedgerow.completion.kernels import draw_held_out, group_cells
from hedgerow.core.blocks import Blocks, ThreadBlocks
from hedgerow.core.threads import parallel_map
from hedgerow.core.types import Array

_LEAST_BLOCK = 20_000  # Cells; a smaller block is not worth a hand-off to a thread.
_ROW_COST = 12  # A row's fixed work, in cells.


@dataclass
class CellBlock:
    """The cells of rows `span` of one side, laid out as `group_cells` leaves them."""

    side: int
    span: slice
    bounds: Array
    others: Array
    values: Array
    weights: Array
    cache: dict[Any, Array] = field(default_factory=dict)  # Rebuilt from the factors whenever it is missing.

    def extents(self, part: str) -> tuple[Array, Array]:
        """Return where each row's cells start and stop, for `part` "all", "training" or "held out"."""
        first, last = {"all": (0, 2), "training": (0, 1), "held out": (1, 2)}[part]
        return self.bounds[first:-1:2].copy(), self.bounds[last::2].copy()


@dataclass(frozen=True)
class Side:
    """The blocks of one side, and for each of its rows the count of cells and the weight in the norm."""

    blocks: Blocks[CellBlock]
    counts: Array
    weights: Array


@dataclass(frozen=True)
class Observations:
    """A completion problem, all but its penalty. The solver works on (value − mean)/`scale`.

    `bias_ridge` is None where the model has no mean and offsets. `part` names the cells that are fitted.
    """

    sides: tuple[Side, Side]
    count: int
    mean: float
    scale: float
    value_range: tuple[float, float]
    bias_ridge: float | None
    threads: int
    part: str = "all"

    @property
    def short(self) -> int:
        """The side with fewer rows."""
        return int(self.sides[1].counts.size <= self.sides[0].counts.size)

    @property
    def long(self) -> int:
        return 1 - self.short

    def training(self) -> "Observations":
        """Return the same problem without its held-out cells."""
        return replace(self, part="training", count=sum(self.sides[0].blocks.run(_training_count)))


def _training_count(block: CellBlock) -> int:
    starts, stops = block.extents("training")
    return int((stops - starts).sum())


@dataclass(frozen=True)
class Cells:
    """Triples of row index, column index (both int32) and value, in any order."""

    rows: Array
    columns: Array
    values: Array
    shape: tuple[int, int]

    @classmethod
    def from_table(cls, table: Array) -> "Cells":
        """Return the cells of a dense table that are not NaN."""
        rows, columns = np.nonzero(~np.isnan(table))
        return cls(rows.astype(np.int32), columns.astype(np.int32), table[rows, columns], table.shape)

    def hold_out(self, share: float, seed: int) -> Array:
        """Return a mask of about `share` of the cells."""
        mask = np.zeros(self.values.size, np.bool_)
        if share:
            draw_held_out(mask, self.rows, self.columns, seed, share)
        return mask

    def group(self, side: int, held_out: Array) -> tuple[Array, Array, Array]:
        """Return the bounds, the other side's indices and the values, grouped by the rows of `side`."""
        own, other = (self.rows, self.columns) if side == 0 else (self.columns, self.rows)
        bounds = np.zeros(2 * self.shape[side] + 2, np.int64)
        others, values = np.empty_like(other), np.empty_like(self.values)
        group_cells(bounds, others, values, own, other, self.values, held_out)
        return bounds[:-1], others, values


def cut_blocks(
    side: int, grouped: tuple[Array, Array, Array], weights: Array, threads: int
) -> Blocks[CellBlock]:
    """Cut one side's grouped cells into blocks of about equal work. Up to 8 threads get the same blocks."""
    bounds, others, values = grouped
    work = bounds[::2] + _ROW_COST * np.arange(weights.size + 1)
    parts = int(np.clip(others.size // _LEAST_BLOCK, 1, max(8, threads)))
    parts -= parts % 2 * (parts > 1)
    blocks = []
    for start, stop in pairwise(np.unique(np.searchsorted(work, np.arange(parts + 1) * work[-1] // parts))):
        rows, cells = slice(start, stop), slice(bounds[2 * start], bounds[2 * stop])
        own_bounds = bounds[2 * start : 2 * stop + 1] - cells.start
        blocks.append(CellBlock(side, rows, own_bounds, others[cells], values[cells], weights[rows]))
    return ThreadBlocks(blocks, threads)


def count_weights(counts: Array, mean_count: float, weighting: float) -> Array:
    """Return (count / mean count)^weighting. A row with no cells, whose factors are zero, counts as one."""
    return (np.maximum(counts, 1) / mean_count) ** weighting


def observe(
    cells: Cells, held_out: Array, weighting: tuple[float, float], bias_ridge: float | None, threads: int
) -> tuple[Observations, tuple[Array, Array]]:
    """Return the problem, with a `weighting` for each side, and each row's columns in CSR form."""
    count = cells.values.size
    grouped = parallel_map(lambda side: cells.group(side, held_out), (0, 1), threads)

    def make_side(side: int) -> Side:
        counts = np.diff(grouped[side][0][::2])
        weights = count_weights(counts, count / np.count_nonzero(counts), weighting[side])
        return Side(cut_blocks(side, grouped[side], weights, threads), counts, weights)

    mean = 0.0 if bias_ridge is None else float(cells.values.mean(dtype=np.float64))
    low, high = float(cells.values.min()), float(cells.values.max())
    spread = max(high - mean, mean - low)
    scale = math.ldexp(0.5, math.frexp(spread)[1])  # A power of two, so that scaling rounds nothing.
    problem = Observations((make_side(0), make_side(1)), count, mean, scale, (low, high), bias_ridge, threads)
    return problem, (grouped[0][0][::2].copy(), grouped[0][1])
