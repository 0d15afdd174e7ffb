"""Kernel sums on a GPU, or any other device of an array API library.

The sums cost rows × support, and moving the rows costs only rows, so they are sent for each sum and the
solver's own state stays on the host.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from hedgerow.ball.kernels import Kernel, Summer
from hedgerow.ball.rows import Matrix, chunks
from hedgerow.core.device import Device, to_host
from hedgerow.core.types import Array

_CELLS = 1 << 24  # Of a kernel matrix on the device: 128 MB.


@dataclass(frozen=True, eq=False)
class OnDevice(Kernel):
    """`kernel`, with its sums taken on `device` in float64."""

    kernel: Kernel
    device: Device

    def summer(self, support: Matrix, weights: Array) -> Summer:
        if sparse.issparse(support):
            return self.kernel.summer(support, weights)
        send = self.device.send
        formula, shares = self.kernel.formula(support, self.device), send(weights)

        def sums(rows: Matrix, _: int) -> Array:
            parts = [formula(send(rows[part])) @ shares for part in chunks(len(rows), _CELLS // len(weights))]
            return np.array(to_host(self.device.xp.concat(parts))) if parts else np.empty(0)

        return sums

    def matrix(self, rows: Matrix, others: Matrix, threads: int = 1) -> Array:
        return self.kernel.matrix(rows, others, threads)

    def diagonal(self, rows: Matrix) -> Array:
        return self.kernel.diagonal(rows)

    def terms(self, support: Matrix) -> int:
        return self.kernel.terms(support)

    def resolution(self, spread: float, norm: float) -> float:
        return self.kernel.resolution(spread, norm)

    def score(self, sums: Any, diagonal: Any, norm: float) -> Array:
        return self.kernel.score(sums, diagonal, norm)

    def scores(
        self,
        rows: Matrix,
        support: Matrix,
        weights: Array,
        norm: float,
        summer: Summer | None = None,
        threads: int = 1,
    ) -> Array:
        return self.kernel.scores(
            rows, support, weights, norm, summer or self.summer(support, weights), threads
        )

    def score_unit(self, norm: float) -> float:
        return self.kernel.score_unit(norm)


def placed(kernel: Kernel, device: Device | None) -> Kernel:
    """Return `kernel`, on `device` if there is one."""
    return kernel if device is None else OnDevice(kernel, device)
