"""A dense payoff matrix that stays where CuPy, PyTorch or another array API library holds it.

Only vectors and small blocks travel between the device and NumPy.
"""

from typing import Any

import array_api_compat
import numpy as np

from hedgerow.core.errors import InputError
from hedgerow.core.types import Array
from hedgerow.games.payoff import LARGEST, Payoff, Product

_SLAB = 1 << 23  # Entries that are widened to float64 at a time.


class DevicePayoff(Payoff):
    """A matrix on any device that has float64. Iterations run in the matrix's own precision."""

    def __init__(self, matrix: Any) -> None:
        if array_api_compat.is_torch_array(matrix):
            matrix = matrix.detach()
        self._xp = xp = array_api_compat.array_namespace(matrix)
        self._device = array_api_compat.device(matrix)
        if "float64" not in xp.__array_namespace_info__().dtypes(device=self._device):
            raise InputError(f"The bounds need float64, which the device {self._device} does not offer.")
        if matrix.dtype not in (xp.float32, xp.float64):
            short = xp.isdtype(matrix.dtype, "real floating")
            matrix = xp.astype(matrix, xp.float32 if short else xp.float64)
        self._matrix = matrix
        self.shape = height, width = int(matrix.shape[0]), int(matrix.shape[1])
        # A GPU reads some twenty times faster than the host, which still does the pivoting.
        self.cost = 1e5 + (0.25 if "cpu" in str(self._device).lower() else 0.01) * height * width
        step = max(1, _SLAB // width)
        self._slabs = [slice(start, min(start + step, height)) for start in range(0, height, step)]

    def to_host(self, strategy: Any) -> Any:
        if not array_api_compat.is_array_api_obj(strategy) or isinstance(strategy, np.ndarray):
            return strategy
        if array_api_compat.is_torch_array(strategy) or array_api_compat.is_cupy_array(strategy):
            strategy = array_api_compat.to_device(strategy, "cpu")
        return np.array(np.from_dlpack(strategy), np.float64)

    def _send(self, vector: Array, dtype: Any) -> Any:
        return self._xp.asarray(np.ascontiguousarray(vector), dtype=dtype, device=self._device)

    def _wide(self, span: slice) -> Any:
        return self._xp.astype(self._matrix[span, :], self._xp.float64, copy=False)

    def first_fault(self) -> tuple[int, int] | None:
        for span in self._slabs:
            if not bool(self._xp.all(self._xp.abs(self._wide(span)) <= LARGEST)):
                row, column = np.argwhere(~(abs(self.to_host(self._wide(span))) <= LARGEST))[0]
                return span.start + int(row), int(column)
        return None

    def exact(self, p: Array, q: Array, offset: float) -> tuple[Product, Product]:
        xp = self._xp
        p_there, q_there = self._send(p, xp.float64), self._send(q, xp.float64)
        rows, columns = [], self._send(np.zeros((2, len(q))), xp.float64)
        for span in self._slabs:
            slab = self._wide(span) - offset
            sizes = xp.abs(slab)
            rows.append(xp.stack([slab @ q_there, sizes @ q_there]))
            columns += xp.stack([p_there[span] @ slab, p_there[span] @ sizes])
        by_row, by_column = self.to_host(xp.concat(rows, axis=1)), self.to_host(columns)
        return Product.summed(by_row[0], by_row[1], q), Product.summed(by_column[0], by_column[1], p)

    def block(self, rows: Array, columns: Array) -> Array:
        xp = self._xp
        return self.to_host(
            self._matrix[self._send(rows[:, None], xp.int64), self._send(columns[None], xp.int64)]
        )

    def row_payoffs(self, change: Array) -> Array:
        return self.to_host(self._matrix @ self._send(change, self._matrix.dtype))

    def column_payoffs(self, change: Array) -> Array:
        return self.to_host(self._send(change, self._matrix.dtype) @ self._matrix)
