"""Scores and explanations of a table's rows, a bounded number at a time."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hedgerow.ball.device import OnDevice
from hedgerow.ball.embedding import Embedding
from hedgerow.ball.kernels import Exponential, Kernel, Summer
from hedgerow.ball.rows import Matrix, chunks, dense, largest
from hedgerow.ball.table import row_hashes
from hedgerow.core.blas import serial_blas
from hedgerow.core.device import Device
from hedgerow.core.threads import parallel_map
from hedgerow.core.types import Array

_CELLS = 1 << 18  # Of coordinates, or of an explanation's kernel matrix, that are held at a time.
_FEW = 128  # Rows that are not shared among threads.


@dataclass(frozen=True, eq=False)
class Scorer:
    """A fitted ball, with its support laid out once for all later calls."""

    embedding: Embedding
    kernel: Kernel
    support: Matrix
    weights: Array
    norm: float

    def scores(
        self, matrix: Matrix, threads: int, device: Device | None, support_scores: Array | None = None
    ) -> Array:
        """Score each row. Given `support_scores`, a row that equals a support row gets its score there."""
        summer = (
            self._summer
            if device is None
            else OnDevice(self.kernel, device).summer(self.support, self.weights)
        )

        def score(rows: Matrix, threads: int) -> Array:
            scores = self.kernel.scores(rows, self.support, self.weights, self.norm, summer, threads)
            if support_scores is not None:
                hashes, (known, order) = row_hashes(rows), self._hashes
                at = known.searchsorted(hashes).clip(max=len(known) - 1)
                scores = np.where(known[at] == hashes, support_scores[order[at]], scores)
            return scores

        width = matrix.size // matrix.shape[0] + 1 if self.embedding.is_sparse else self.support.shape[1]
        return self._by_parts(score, matrix, _CELLS // width, 1 if device else threads)

    def shares(self, matrix: Matrix, threads: int, support_scores: Array) -> Array:
        """Return each column's share of each row's distance from the centre."""
        support, weights = self.support, self.weights
        if isinstance(self.kernel, Exponential):
            # Outliers are in the support too, and must not be explained by their likeness to each other.
            normal = largest(support_scores, (len(weights) + 1) // 2)
            support, weights = support[normal], weights[normal]

        def share(rows: Matrix, _: int) -> Array:
            with np.errstate(over="ignore", invalid="ignore"):
                blame = self.kernel.blame(dense(rows), support, weights)
                overflowed = ~np.isfinite(blame.sum(axis=1))
            blame[overflowed] = dense(rows)[overflowed] ** 2
            blame = self.embedding.by_column(blame)
            blame[~blame.any(axis=1)] = 1.0
            return blame / blame.sum(axis=1, keepdims=True)

        return self._by_parts(share, matrix, max(_CELLS // max(self.support.shape), 16), threads)

    def __reduce__(self) -> tuple[type, tuple[object, ...]]:
        return Scorer, (self.embedding, self.kernel, self.support, self.weights, self.norm)

    @cached_property
    def _summer(self) -> Summer:
        return self.kernel.summer(self.support, self.weights)

    @cached_property
    def _hashes(self) -> tuple[Array, Array]:
        hashes = row_hashes(self.support)
        return np.sort(hashes), hashes.argsort()

    def _by_parts(
        self, job: Callable[[Matrix, int], Array], matrix: Matrix, size: int, threads: int
    ) -> Array:
        parts = chunks(matrix.shape[0], size)
        with serial_blas() if matrix.shape[0] > _FEW and threads > 1 else nullcontext():
            if len(parts) == 1:
                return job(self.embedding.apply(matrix), threads)
            results = parallel_map(
                lambda part: job(self.embedding.apply(matrix[part]), threads), parts, threads
            )
        return np.concatenate(results)
