"""Passes over a block of rows of a dense matrix. Each reads the block from memory once."""

import numpy as np

from hedgerow.core.kernel import kernel, subkernel
from hedgerow.core.types import Array

_REORDER = {"reassoc", "contract"}
GROUP = 4  # Rows handled together, which share their loads of the vectors.


@kernel
def first_faulty_row(matrix: Array, largest: float, nan_passes: bool) -> int:
    """Return the first row that has an entry larger in size than `largest`, or a NaN; else −1."""
    for i in range(len(matrix)):
        row, sound = matrix[i], True
        for j in range(len(row)):
            sound &= (abs(np.float64(row[j])) <= largest) | (nan_passes & (row[j] != row[j]))
        if not sound:
            return i
    return -1


@kernel(fastmath=_REORDER)
def exact_products(
    matrix: Array, p: Array, q: Array, support: Array, offset: float, rows: Array, columns: Array
) -> None:
    """Write (M − offset)q and |M − offset|q to `rows`, and add the same for p to `columns`, in float64.

    Where q has few non-zero entries, which `support` lists, only they are read.
    """
    few = 16 * len(support) < len(q)
    totals, sizes = columns[0], columns[1]
    for i in range(len(matrix)):
        row, weight = matrix[i], p[i]
        total = size = 0.0
        if few:
            for j in support:
                term = _less(row[j], offset) * q[j]
                total += term
                size += abs(term)
        else:
            for j in range(len(q)):
                term = _less(row[j], offset) * q[j]
                total += term
                size += abs(term)
        rows[0, i], rows[1, i] = total, size
        if weight != 0:
            for j in range(len(q)):
                term = _less(row[j], offset) * weight
                totals[j] += term
                sizes[j] += abs(term)


@subkernel(fastmath=False)
def _less(entry: float, offset: float) -> float:
    """Subtract, out of reach of the caller's licence to reorder."""
    return np.float64(entry) - offset


@kernel
def gather(matrix: Array, rows: Array, columns: Array, out: Array) -> None:
    """Copy the entries where `rows` and `columns` cross."""
    for i in range(len(rows)):
        row = matrix[rows[i]]
        for j in range(len(columns)):
            out[i, j] = row[np.uintp(columns[j])]


@kernel
def narrow(matrix: Array, offset: float, scale: float, out: Array) -> None:
    """Write (M − offset)·scale to the float32 matrix `out`, short of overflow."""
    for i in range(len(matrix)):
        for j in range(matrix.shape[1]):
            out[i, j] = min(max((matrix[i, j] - offset) * scale, -1e30), 1e30)


@subkernel(fastmath=_REORDER)
def _dot_group(matrix: Array, first: int, vector: Array, out: Array) -> None:
    last = len(matrix) - 1
    a, b, c, d = first, min(first + 1, last), min(first + 2, last), min(first + 3, last)
    row_a, row_b, row_c, row_d = matrix[a], matrix[b], matrix[c], matrix[d]
    sum_a = sum_b = sum_c = sum_d = vector.dtype.type(0)
    for j in range(len(vector)):
        sum_a += row_a[j] * vector[j]
        sum_b += row_b[j] * vector[j]
        sum_c += row_c[j] * vector[j]
        sum_d += row_d[j] * vector[j]
    out[a], out[b], out[c], out[d] = sum_a, sum_b, sum_c, sum_d


@subkernel(fastmath=_REORDER)
def _add_group(matrix: Array, queue: Array, weights: Array, sums: Array) -> None:
    """Add two weighted sums of the queued rows to the two rows of `sums`, and clear the weights."""
    a, b, c, d = matrix[queue[0]], matrix[queue[1]], matrix[queue[2]], matrix[queue[3]]
    u0, u1, u2, u3 = weights[0, 0], weights[0, 1], weights[0, 2], weights[0, 3]
    v0, v1, v2, v3 = weights[1, 0], weights[1, 1], weights[1, 2], weights[1, 3]
    first, second = sums[0], sums[1]
    for j in range(len(first)):
        w, x, y, z = a[j], b[j], c[j], d[j]
        first[j] += u0 * w + u1 * x + u2 * y + u3 * z
        second[j] += v0 * w + v1 * x + v2 * y + v3 * z
    for k in range(GROUP):
        weights[0, k] = weights[1, k] = 0


@kernel
def multiply(matrix: Array, vector: Array, out: Array) -> None:
    """Write M·vector to `out`."""
    for first in range(0, len(matrix), GROUP):
        _dot_group(matrix, first, vector, out)


@kernel(fastmath=_REORDER)
def add_rows(matrix: Array, weights: Array, out: Array) -> None:
    """Add weightsᵀ·M to `out`, without reading the rows of weight 0."""
    for i in range(len(matrix)):
        weight, row = weights[i], matrix[i]
        if weight != 0:
            for j in range(len(out)):
                out[j] += weight * row[j]


@kernel
def sweep(
    matrix: Array,
    change: Array,
    lead: Array,
    rates: Array,
    anchor: Array,
    payoffs: Array,
    sums: Array,
    queue: Array,
    weights: Array,
) -> None:
    """Compute g = M·change, and use each row again while it is in the cache.

    With x = rates·max(lead + g, 0), `sums` gains (x − anchor)ᵀM, and the rate at which that grows
    with `lead`. `queue` and `weights` are zeroed scratch for a group of rows.
    """
    queued = 0
    for first in range(0, len(matrix), GROUP):
        _dot_group(matrix, first, change, payoffs)
        for i in range(first, min(first + GROUP, len(matrix))):
            excess = lead[i] + payoffs[i]
            rate = rates[i] if excess > 0 else 0.0
            queue[queued], weights[0, queued], weights[1, queued] = i, rate * excess - anchor[i], rate
            queued += (excess > 0) | (anchor[i] != 0)
            if queued == GROUP:
                _add_group(matrix, queue, weights, sums)
                queued = 0
    _add_group(matrix, queue, weights, sums)
