"""The observed cells, grouped once by row and once by column, and cut into blocks.

Each half of a sweep refits one side's factors from that side's blocks and the other side's factors, so only
factors and small sums ever leave a block. Side 0 is the rows and side 1 the columns.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, Protocol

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
    cache: dict[Any, Array] = field(default_factory=dict)  # Rebuilt from the factors whenever it is missing.

    def extents(self, part: str) -> tuple[Array, Array]:
        """Return where each row's cells start and stop, for `part` "all", "training" or "held out"."""
        first, last = {"all": (0, 2), "training": (0, 1), "held out": (1, 2)}[part]
        return self.bounds[first:-1:2].copy(), self.bounds[last::2].copy()

    def counts(self) -> Array:
        """Return each row's number of cells."""
        return np.diff(self.bounds[::2])

    def columns(self) -> Array:
        """Return the other side's index of each cell."""
        return self.others

    def split(self, threads: int) -> list["CellBlock"]:
        """Cut the block into views of about equal work. Up to 8 threads get the same ones."""
        work = self.bounds[::2] + _ROW_COST * np.arange(self.bounds.size // 2 + 1)
        parts = int(np.clip(self.others.size // _LEAST_BLOCK, 1, max(8, threads)))
        parts -= parts % 2 * (parts > 1)
        cuts = np.unique(np.searchsorted(work, np.arange(parts + 1) * work[-1] // parts)).tolist()
        blocks = []
        for start, stop in pairwise(cuts):
            bounds = self.bounds[2 * start : 2 * stop + 1]
            rows, cells = slice(self.span.start + start, self.span.start + stop), slice(bounds[0], bounds[-1])
            blocks.append(
                CellBlock(self.side, rows, bounds - bounds[0], self.others[cells], self.values[cells])
            )
        return blocks


class Source(Protocol):
    """Observed cells, wherever they live."""

    @property
    def count(self) -> int:
        """The number of cells."""

    def blocks(self, share: float, seed: int, threads: int) -> Sequence[Blocks[CellBlock]]:
        """Return the cells in blocks of rows and in blocks of columns, with about `share` held out."""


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
    """Triples of row index, column index (both int32) and value, in any order: a `Source` in memory."""

    rows: Array
    columns: Array
    values: Array
    shape: tuple[int, int]

    @classmethod
    def from_table(cls, table: Array) -> "Cells":
        """Return the cells of a dense table that are not NaN."""
        rows, columns = np.nonzero(~np.isnan(table))
        return cls(rows.astype(np.int32), columns.astype(np.int32), table[rows, columns], table.shape)

    @property
    def count(self) -> int:
        return self.values.size

    def hold_out(self, share: float, seed: int) -> Array:
        """Return a mask of about `share` of the cells, which depends only on each one's row and column."""
        mask = np.zeros(self.count, np.bool_)
        if share:
            draw_held_out(mask, self.rows, self.columns, seed, share)
        return mask

    def block(self, side: int, held_out: Array | None = None, span: slice | None = None) -> CellBlock:
        """Group the cells by the rows of `side`. With a `span`, they must all lie in it."""
        own, other = (self.rows, self.columns) if side == 0 else (self.columns, self.rows)
        span = span or slice(0, self.shape[side])
        held_out = self.hold_out(0, 0) if held_out is None else held_out
        bounds = np.zeros(2 * (span.stop - span.start) + 2, np.int64)
        others, values = np.empty_like(other), np.empty_like(self.values)
        group_cells(
            bounds, others, values, own - span.start if span.start else own, other, self.values, held_out
        )
        return CellBlock(side, span, bounds[:-1], others, values)

    def blocks(self, share: float, seed: int, threads: int) -> list[ThreadBlocks[CellBlock]]:
        held_out = self.hold_out(share, seed)
        sides = parallel_map(lambda side: self.block(side, held_out), (0, 1), threads)
        return [ThreadBlocks(side.split(threads), threads) for side in sides]


def count_weights(counts: Array, mean_count: float, weighting: float) -> Array:
    """Return (count / mean count)^weighting. A row with no cells, whose factors are zero, counts as one."""
    return (np.maximum(counts, 1) / mean_count) ** weighting


def _summary(block: CellBlock) -> tuple[float, float, float]:
    values = block.values
    return (
        float(values.sum(dtype=np.float64)),
        float(values.min(initial=np.inf)),
        float(values.max(initial=-np.inf)),
    )


def observe(
    blocks: Sequence[Blocks[CellBlock]],
    weighting: tuple[float, float],
    bias_ridge: float | None,
    threads: int,
) -> Observations:
    """Return the problem on the blocks of rows and of columns, with a `weighting` for each side."""

    def make_side(side: int) -> Side:
        counts = np.concatenate(blocks[side].run(CellBlock.counts))
        weights = count_weights(counts, counts.sum() / np.count_nonzero(counts), weighting[side])
        return Side(blocks[side], counts, weights)

    sides = make_side(0), make_side(1)
    count = int(sides[0].counts.sum())
    sums, lows, highs = zip(*blocks[0].run(_summary), strict=True)
    mean, low, high = 0.0 if bias_ridge is None else math.fsum(sums) / count, min(lows), max(highs)
    spread = max(high - mean, mean - low)
    scale = math.ldexp(0.5, math.frexp(spread)[1])  # A power of two, so that scaling rounds nothing.
    return Observations(sides, count, mean, scale, (low, high), bias_ridge, threads)
