"""The model, as two tables whose rows' dot product is the fit, offsets included.

    row i:     [ a_i   1    u_i1 … u_ik   0 … 0 ]
    column j:  [  1   b_j   v_j1 … v_jk   0 … 0 ]       fit = mean + scale·(row i · column j)

Since ‖X‖* = min ½(‖U‖² + ‖V‖²) over X = UVᵀ, a ridge on the factors is the nuclear norm once they are
balanced. Zeros pad the width to whole vectors.
"""

import uuid
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from hedgerow.completion.observations import Observations
from hedgerow.core.blocks import row_spans
from hedgerow.core.threads import parallel_map
from hedgerow.core.types import Array
from hedgerow.core.vectors import LANES

OFFSETS = 2  # Leading entries of a row that are not factors. Side s keeps its own offset at index s.


def padded_width(rank: int) -> int:
    return -(-(rank + OFFSETS) // LANES) * LANES


def empty_table(rows: int, width: int, dtype: Any) -> Array:
    """Return an unfilled table that starts on a cache line, so that no vector straddles two."""
    size = np.dtype(dtype).itemsize
    memory = np.empty(rows * width + 64 // size, dtype)
    start = -memory.ctypes.data % 64 // size
    return memory[start : start + rows * width].reshape(rows, width)


def empty_like(table: Array) -> Array:
    return empty_table(len(table), table.shape[1], table.dtype)


def blank_table(side: int, rows: int, rank: int, dtype: Any) -> Array:
    """Return a table of rows about which nothing is known."""
    table = empty_table(rows, padded_width(rank), dtype)
    table[:] = 0
    table[:, 1 - side] = 1
    return table


def copy_table(table: Array, rank: int, dtype: Any) -> Array:
    """Return an aligned copy with room for `rank` factors."""
    copy, shared = empty_table(len(table), padded_width(rank), dtype), min(table.shape[1], padded_width(rank))
    copy[:, :shared], copy[:, shared:] = table[:, :shared], 0
    return copy


@dataclass(frozen=True)
class Factors:
    """The two tables, the mean in the user's units, and the singular values of the weighted, scaled fit."""

    tables: tuple[Array, Array]
    mean: float
    spectrum: Array
    key: uuid.UUID = field(default_factory=uuid.uuid4, init=False)  # Names what blocks derive from these.

    @classmethod
    def zero(cls, data: Observations) -> "Factors":
        rows, columns = (blank_table(side, data.sides[side].counts.size, 0, np.float32) for side in (0, 1))
        return cls((rows, columns), data.mean, np.zeros(0))

    @property
    def rank(self) -> int:
        return self.spectrum.size

    @property
    def active(self) -> slice:
        """Where the factors lie in a row."""
        return slice(OFFSETS, OFFSETS + self.rank)

    def resized(self, rank: int, dtype: Any = None) -> "Factors":
        """Return a copy with zero factors added up to `rank`, in another precision if asked."""
        rows, columns = (copy_table(table, rank, dtype or table.dtype) for table in self.tables)
        return Factors((rows, columns), self.mean, np.pad(self.spectrum, (0, rank - self.rank)))

    def shrunk(self, share: float) -> "Factors":
        """Return a copy whose low-rank part is multiplied by `share`."""
        copy = self.resized(self.rank)
        for table in copy.tables:
            table[:, self.active] *= np.sqrt(share)
        return Factors(copy.tables, self.mean, share * self.spectrum)


def _spans(table: Array) -> list[slice]:
    return row_spans(len(table), max(2, len(table) // 4096), least=1 + 2**20 // table.shape[1] ** 2)


def _gram(table: Array, weights: Array, threads: int) -> Array:
    def part(span: slice) -> Array:
        weighted = table[span] * np.sqrt(weights[span]).astype(table.dtype)[:, None]
        return (weighted.T @ weighted).astype(np.float64)

    return np.sum(parallel_map(part, _spans(table), threads), axis=0)


def _transform(table: Array, matrix: Array, threads: int) -> Array:
    result, matrix = empty_table(len(table), matrix.shape[1], table.dtype), matrix.astype(table.dtype)
    parallel_map(lambda span: np.matmul(table[span], matrix, out=result[span]), _spans(table), threads)
    return result


def _root(gram: Array) -> Array:
    """Return L with LLᵀ = gram. Scaling to a unit diagonal first keeps the digits of the weak factors."""
    lengths = np.sqrt(np.maximum(np.diag(gram), 1e-300))
    values, vectors = np.linalg.eigh(gram / lengths / lengths[:, None])
    return lengths[:, None] * vectors * np.sqrt(np.maximum(values, 0))


def balance(data: Observations, factors: Factors, keep: Array | None = None) -> Factors:
    """Rewrite the same fit at the least penalty, as its weighted SVD, with only the factors in mask `keep`.

    If UᵀDU = AAᵀ, VᵀDV = BBᵀ and AᵀB = E·diag(s)·Fᵀ, then U·BF/√s and V·AE/√s have the product UVᵀ, and
    both have the Gram matrix diag(s). The offsets' means move to the mean, where they cost nothing.
    """
    kept = OFFSETS + (np.arange(factors.rank) if keep is None else np.flatnonzero(keep))
    grams = [_gram(factors.tables[side], data.sides[side].weights, data.threads) for side in (0, 1)]
    first, second = (_root(gram[np.ix_(kept, kept)]) for gram in grams)
    left, spectrum, right = np.linalg.svd(first.T @ second)
    noise = 8 * np.finfo(factors.tables[0].dtype).eps * max(1.0, spectrum.max(initial=0))
    rank = int(np.count_nonzero(spectrum > noise))
    spectrum = spectrum[:rank]
    rotations = second @ right[:rank].T / np.sqrt(spectrum), first @ left[:, :rank] / np.sqrt(spectrum)

    mean, tables = factors.mean, []
    for side, table in enumerate(factors.tables):
        matrix = np.zeros((table.shape[1], padded_width(rank)))
        matrix[:OFFSETS, :OFFSETS] = np.eye(OFFSETS)
        matrix[kept, OFFSETS : OFFSETS + rank] = rotations[side]
        seen = data.sides[side].counts > 0
        level = float(table[:, side].mean(dtype=np.float64, where=seen))
        tables.append(_transform(table, matrix, data.threads))
        tables[side][:, side] -= level * seen
        mean += level * data.scale
    return Factors((tables[0], tables[1]), mean, spectrum)
