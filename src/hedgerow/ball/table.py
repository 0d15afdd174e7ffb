"""The rows that SVDD is fitted on: a block of the user's table, sampled, and with its repeats merged.

A block works these rows out on first use and keeps them. They depend only on its data and on the `Recipe`,
which travels with every task, so a block that was lost or copied gives the same answers.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from hedgerow.ball.embedding import Embedding
from hedgerow.ball.rows import Matrix, RowBlock, dense
from hedgerow.core.blocks import Blocks
from hedgerow.core.draws import mix, uniform
from hedgerow.core.kernel import kernel, subkernel
from hedgerow.core.types import Array

Result = TypeVar("Result")

_NARROW = 256  # Sparse rows of up to this many columns are faster as dense ones.
_FILLED = 0.15  # So are those with this share of their cells stored.
_GOLDEN = 0.6180339887498949


@dataclass
class TableBlock:
    """Rows numbered from `start`, as a `Schema` encodes them, with their sample weights or None.

    A block may have no rows. It uses `threads` threads by itself, so one block is enough in one process.
    """

    matrix: Matrix
    weights: Array | None
    start: int
    threads: int = 1
    cache: RowBlock | None = None
    embedded: bool = False


class Census(NamedTuple):
    """What a block holds. Rows of weight 0 do not count."""

    rows: int
    weight: float
    whole: bool  # Whether every weight is a whole number, and so stands for repeats.
    stored: int  # Cells, or those that a sparse matrix stores.


class Recipe(NamedTuple):
    """How a block's rows are prepared. A row is drawn with probability min(1, `rate` × its weight)."""

    rate: float
    seed: int
    whole: bool
    stay_sparse: bool
    embedding: Embedding | None = None


@dataclass(frozen=True)
class Prepared:
    """The `Blocks` of prepared rows that `recipe` makes of a table."""

    table: Blocks[TableBlock]
    recipe: Recipe

    def run(self, function: Callable[..., Result], *arguments: Any) -> list[Result]:
        """Return `function(block, *arguments)` for each block, in row order."""
        return self.table.run(_on_prepared, self.recipe, function, *arguments)


def prepare(table: Blocks[TableBlock], width: int, most: float, seed: int) -> tuple[Prepared, int]:
    """Return the table's rows, or a sample if there are more than `most`, and how many the table has."""
    rows, weight, whole, stored = zip(*table.run(_census), strict=True)
    rate = most / sum(weight) if sum(rows) > most else np.inf
    stay_sparse = width > _NARROW and sum(stored) < _FILLED * sum(rows) * width
    return Prepared(table, Recipe(rate, seed, all(whole), stay_sparse)), sum(rows)


def row_hashes(rows: Matrix) -> Array:
    """Return 64 bits for each float64 row, which are the same whether it is dense or sparse."""
    out = np.zeros(rows.shape[0], np.int64)
    if sparse.issparse(rows):
        _hash_sparse(rows.data.copy(), rows.indices.astype(np.int64), rows.indptr.astype(np.int64), out)
    else:
        _hash_dense(np.require(rows, np.float64, ["C", "W"]), out)
    return out


def _census(block: TableBlock) -> Census:
    block.cache = None  # A new fit begins.
    (rows, *width), weights = block.matrix.shape, block.weights
    filled = block.matrix.nnz / max(rows, 1) if sparse.issparse(block.matrix) else np.prod(width)
    if weights is None:
        return Census(rows, float(rows), True, int(rows * filled))
    rows, whole = np.count_nonzero(weights), weights.max(initial=0) < 2**31 and not (weights % 1).any()
    return Census(int(rows), float(weights.sum()), bool(whole), int(rows * filled))


def _on_prepared(
    block: TableBlock, recipe: Recipe, function: Callable[..., Result], *arguments: Any
) -> Result:
    if block.cache is None:
        block.cache, block.embedded = _distinct_rows(block, recipe), False
    if recipe.embedding is not None and not block.embedded:
        block.cache = replace(block.cache, rows=recipe.embedding.apply(block.cache.rows, block.threads))
        block.embedded = True
    return function(block.cache, *arguments)


def _distinct_rows(block: TableBlock, recipe: Recipe) -> RowBlock:
    """Return the sample in order of hash, so that every k-th row is a fair draw even of a sorted file."""
    count = block.matrix.shape[0]
    weights = np.ones(count) if block.weights is None else block.weights.copy()
    if recipe.rate < np.inf:
        _draw(weights, recipe.rate, recipe.seed, block.start)
    chosen = np.flatnonzero(weights > 0)
    mass = weights[chosen]
    copies = mass.astype(np.int64) if recipe.whole and recipe.rate == np.inf else np.ones(len(mass), np.int64)
    rows = block.matrix if len(chosen) == count else block.matrix[chosen]
    if rows.ndim == 1:  # Numbers of rows in a kernel matrix.
        numbers = block.start + chosen
        return RowBlock(rows, mass, copies, numbers, numbers * _GOLDEN % 1, block.start, block.threads)

    rows = rows.astype(np.float64, copy=False)
    rows = sparse.csr_array(rows) if recipe.stay_sparse else np.ascontiguousarray(dense(rows))
    hashes = row_hashes(rows)
    order = hashes.argsort()
    tied = np.flatnonzero(hashes[order[1:]] == hashes[order[:-1]])
    new = np.ones(len(order), bool)
    new[tied + 1] = _differ(rows[order[tied]], rows[order[tied + 1]])
    starts = np.flatnonzero(new)
    if len(starts) == len(order):
        mass, copies, first = mass[order], copies[order], order
    else:
        mass, copies = np.add.reduceat(mass[order], starts), np.add.reduceat(copies[order], starts)
        first = np.minimum.reduceat(order, starts)
    rows = rows[first] if recipe.stay_sparse else rows.take(first, axis=0)
    draws = (hashes[first] & (1 << 53) - 1) * 2.0**-53
    return RowBlock(rows, mass, copies, block.start + chosen[first], draws, block.start, block.threads)


def _differ(rows: Matrix, others: Matrix) -> Array:
    if sparse.issparse(rows):
        return np.diff((rows != others).indptr) > 0
    return ((rows != others) & ~(np.isnan(rows) & np.isnan(others))).any(axis=1)


@kernel
def _draw(weights: Array, rate: float, seed: int, start: int) -> None:
    """Replace each weight by 0 if the row is not drawn, and else by the weight that it then stands for."""
    for i in range(len(weights)):
        chance = weights[i] * rate
        weights[i] = max(chance, 1.0) if uniform(seed, start + i) < chance else 0.0


@kernel
def _hash_dense(rows: Array, out: Array) -> None:
    for i in range(len(out)):
        for j in range(rows.shape[1]):
            out[i] += _hash_cell(rows[i, j], j)


@kernel
def _hash_sparse(data: Array, indices: Array, indptr: Array, out: Array) -> None:
    for i in range(len(out)):
        for k in range(indptr[i], indptr[i + 1]):
            out[i] += _hash_cell(data[k], indices[k])


@subkernel(forceinline=True)
def _hash_cell(value: float, column: int) -> int:
    return 0 if value == 0 else mix(np.float64(value).view(np.int64) if value == value else 1, column)
