"""A dense payoff matrix that stays where CuPy, PyTorch or another array API library holds it.

Only vectors and small blocks travel between the device and NumPy.
"""

from typing import Any

import numpy as np

from hedgerow.core.cells import is_instance
from hedgerow.core.device import Device, to_host
from hedgerow.core.errors import InputError
from hedgerow.core.types import Array
from hedgerow.games.payoff import LARGEST, Payoff, Product

_SLAB = 1 << 23  # Entries that are widened to float64 at a time.


class DevicePayoff(Payoff):
    """A matrix on any device that has float64. Iterations run in float32 if that holds the entries."""

    def __init__(self, matrix: Any, device: Device) -> None:
        if is_instance(matrix, "torch", "Tensor"):
            if "sparse" in str(matrix.layout):
                raise InputError("Sparse payoffs must be a SciPy sparse matrix, not a sparse tensor.")
            matrix = matrix.detach()
        self._device, xp = device, device.xp
        if matrix.dtype not in (xp.float32, xp.float64):
            long = xp.isdtype(matrix.dtype, "integral") and xp.iinfo(matrix.dtype).bits > 16
            matrix = xp.astype(matrix, xp.float64 if long else xp.float32)
        self._matrix = matrix
        self.shape = height, width = int(matrix.shape[0]), int(matrix.shape[1])
        # A GPU reads some twenty times faster than the host, which still does the pivoting.
        self.cost = 1e5 + (0.25 if "cpu" in str(device.place).lower() else 0.01) * height * width
        step = max(1, _SLAB // width)
        self._slabs = [slice(start, min(start + step, height)) for start in range(0, height, step)]

    def _wide(self, span: slice) -> Any:
        xp = self._device.xp
        return xp.astype(self._matrix[span, :], xp.float64, copy=False)

    def first_fault(self) -> tuple[int, int] | None:
        xp = self._device.xp
        for span in self._slabs:
            sound = xp.abs(self._wide(span)) <= LARGEST
            if not bool(xp.all(sound)):
                row, column = np.argwhere(~to_host(sound))[0]
                return span.start + int(row), int(column)
        return None

    def exact(self, p: Array, q: Array, offset: float) -> tuple[Product, Product]:
        xp, send = self._device.xp, self._device.send
        p_there, q_there = send(p), send(q)
        rows, columns = [], send(np.zeros((2, len(q))))
        for span in self._slabs:
            slab = self._wide(span) - offset
            sizes = xp.abs(slab)
            rows.append(xp.stack([slab @ q_there, sizes @ q_there]))
            columns += xp.stack([p_there[span] @ slab, p_there[span] @ sizes])
        by_row, by_column = _fetch(xp.concat(rows, axis=1)), _fetch(columns)
        return Product.summed(by_row[0], by_row[1], q), Product.summed(by_column[0], by_column[1], p)

    def block(self, rows: Array, columns: Array) -> Array:
        xp, send = self._device.xp, self._device.send
        return _fetch(self._matrix[send(rows[:, None], xp.int64), send(columns[None], xp.int64)])

    def row_payoffs(self, change: Array) -> Array:
        return _fetch(self._matrix @ self._device.send(change, self._matrix.dtype))

    def column_payoffs(self, change: Array) -> Array:
        return _fetch(self._device.send(change, self._matrix.dtype) @ self._matrix)


def _fetch(array: Any) -> Array:
    return np.array(to_host(array), np.float64, order="C")
