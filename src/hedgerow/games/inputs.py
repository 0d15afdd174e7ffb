"""Turn whatever holds a user's payoffs into a `Payoff`, with its labels."""

import sys
from typing import Any

import numpy as np

from hedgerow.core.device import Device, is_device_array
from hedgerow.core.errors import InputError
from hedgerow.core.types import Array
from hedgerow.games.dense import COPY_LIMIT, DensePayoff
from hedgerow.games.device import DevicePayoff
from hedgerow.games.payoff import LARGEST, OperatorPayoff, Payoff, TransposedPayoff
from hedgerow.games.tables import Table, as_table, unlabelled


def as_game(data: Any, threads: int) -> Table:
    """Return a table whose `values` are a `Payoff` of finite numbers."""
    table = data if isinstance(data, Table) else _as_any_table(data)
    if 0 in table.values.shape:
        height, width = table.values.shape
        raise InputError(f"The payoffs are empty: they have {height} rows and {width} columns.")
    payoff = _as_payoff(table.values, threads)
    if (fault := payoff.first_fault()) is not None:
        entry = payoff.block(np.array(fault[:1]), np.array(fault[1:]))[0, 0]
        need = f"at most {LARGEST:g} in size" if np.isfinite(entry) else "a finite number"
        raise InputError(f"The payoff in {table.cell(*fault)} is {entry}; it must be {need}.")
    return table._replace(values=payoff)


def _as_any_table(data: Any) -> Table:
    if not (isinstance(data, Payoff) or _is_sparse(data) or hasattr(data, "matvec") or is_device_array(data)):
        return as_table(data, "payoffs")
    if len(data.shape) != 2:
        raise InputError(f"The payoffs must be a table with rows and columns; got the shape {data.shape}.")
    if "complex" in str(getattr(data, "dtype", "")):
        raise InputError("The payoffs must be real numbers, not complex ones.")
    return unlabelled(data)


def _is_sparse(data: Any) -> bool:
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(data)


def _as_payoff(values: Any, threads: int) -> Payoff:
    if isinstance(values, Payoff):
        return values
    if isinstance(values, np.ndarray):
        return _dense(values, threads)
    if _is_sparse(values):
        from hedgerow.games.sparse import SparsePayoff

        height, width = values.shape
        if height * width <= max(1 << 16, min(4 * values.nnz, COPY_LIMIT)):
            return _dense(values.toarray(), threads)
        return SparsePayoff(values, threads)
    if (device := Device.of(values)) is not None:
        return DevicePayoff(values, device)
    return OperatorPayoff(values)


def _dense(matrix: Array, threads: int) -> Payoff:
    """Read a large matrix where it lies. Copy a small one to rows of floats, which need fewer kernels."""
    large = matrix.size > COPY_LIMIT
    dtype = matrix.dtype.newbyteorder("=")
    if dtype != np.float32 and not (large and dtype.kind in "iub"):
        dtype = np.dtype(np.float32 if large and dtype == np.float16 else np.float64)
    if large and matrix.flags.f_contiguous and not matrix.flags.c_contiguous:
        return TransposedPayoff(_dense(matrix.T, threads))
    with np.errstate(over="ignore"):
        return DensePayoff.from_array(np.require(matrix, dtype, ["C", "A"]), threads)
