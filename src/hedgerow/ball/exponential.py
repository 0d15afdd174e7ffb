"""Machine code for k(x, s) = 2^−D(x, s) on dense rows, where D is the squared Euclidean or the L1 distance.

Distances come from differences, which lose no digits to cancellation. Each row is summed in one fixed
order, so its result does not depend on its batch or on the thread count. The other side is laid out
in panels of 32 rows, column by column, so that one coordinate of x meets four vectors at once:

    panels[p, j, t] = coordinate j of row 32·p + t
"""

import math
from typing import Any

import numpy as np

from hedgerow.core.kernel import kernel, subkernel
from hedgerow.core.types import Array
from hedgerow.core.vectors import LANES, add_magnitude, load, multiply_add, splat, store, subtract

PANEL = 4 * LANES
RUN = 8 * PANEL  # The most terms that are added up in the rows' own precision.
FLOOR = 900.0  # D is capped here, which keeps products with weights clear of subnormal numbers.
_FLOOR_32 = 80.0
_TILE = 128  # Rows that use a run of panels while it is in the cache.
_CACHE = 24_000  # Bytes of panels in a run.
_SERIES = tuple(math.log(2) ** power / math.factorial(power) for power in range(13))  # Of 2^f, |f| ≤ ½.


def pack(rows: Array) -> Array:
    """Return `rows` as panels. The last panel is filled up with zeros."""
    count, width = rows.shape
    padded = np.zeros((-(-count // PANEL) * PANEL, width), rows.dtype)
    padded[:count] = rows
    return np.ascontiguousarray(padded.reshape(-1, PANEL, width).transpose(0, 2, 1))


def rough_error(rows: Array, sums: Array) -> Array:
    """Bound the error of `sums` taken in float32, with weights that are positive and add up to 1.

    With u = 2⁻²⁴, rounding the coordinates and D moves a term by under u·(d + 2‖x‖₁), since 2^−D·√D
    and 2^−D·D are bounded. The series adds under 16u, and a run of additions u·RUN of the sum.
    """
    return 2.0**-24 * (rows.shape[1] + 16 + 2 * np.abs(rows) @ np.ones(rows.shape[1]) + RUN * sums)


@kernel(fastmath={"reassoc", "contract"})
def add_sums(rows: Array, panels: Array, weights: Array, manhattan: bool, scratch: Array, out: Array) -> None:
    """Add Σ_s weights[s]·k(x, s) to `out` for each row x. `scratch` holds RUN numbers."""
    run = min(max(_CACHE // (rows.shape[1] * PANEL * rows.itemsize), 1), RUN // PANEL)
    for top in range(0, len(rows), _TILE):
        for first in range(0, len(panels), run):
            some = panels[first : first + run]
            their_weights = weights[first * PANEL : (first + len(some)) * PANEL]
            for i in range(top, min(top + _TILE, len(rows))):
                _distances(rows[i], some, manhattan, scratch)
                total = rows.dtype.type(0)
                for t in range(len(their_weights)):
                    total += their_weights[t] * _half_to_the(scratch[t])
                out[i] += total


@kernel
def fill_matrix(rows: Array, panels: Array, manhattan: bool, out: Array) -> None:
    """Write k(x, s) to `out`, which has a column for each place in the panels."""
    run = max(_CACHE // (rows.shape[1] * PANEL * rows.itemsize), 1)
    for top in range(0, len(rows), _TILE):
        for first in range(0, len(panels), run):
            some = panels[first : first + run]
            for i in range(top, min(top + _TILE, len(rows))):
                cells = out[i, first * PANEL : (first + len(some)) * PANEL]
                _distances(rows[i], some, manhattan, cells)
                for t in range(len(cells)):
                    cells[t] = _half_to_the(cells[t])


@subkernel(fastmath=False, forceinline=True)
def _distances(row: Array, panels: Array, manhattan: bool, out: Array) -> None:
    for panel in range(len(panels)):
        a = b = c = d = splat(0.0, row)
        at = panel * len(row) * PANEL
        if manhattan:
            for j in range(len(row)):
                x = splat(row[j], row)
                a = add_magnitude(subtract(x, load(panels, at)), a)
                b = add_magnitude(subtract(x, load(panels, at + LANES)), b)
                c = add_magnitude(subtract(x, load(panels, at + 2 * LANES)), c)
                d = add_magnitude(subtract(x, load(panels, at + 3 * LANES)), d)
                at += PANEL
        else:
            for j in range(len(row)):
                x = splat(row[j], row)
                p, q = subtract(x, load(panels, at)), subtract(x, load(panels, at + LANES))
                a, b = multiply_add(p, p, a), multiply_add(q, q, b)
                p, q = subtract(x, load(panels, at + 2 * LANES)), subtract(x, load(panels, at + 3 * LANES))
                c, d = multiply_add(p, p, c), multiply_add(q, q, d)
                at += PANEL
        store(out, panel * PANEL, a)
        store(out, panel * PANEL + LANES, b)
        store(out, panel * PANEL + 2 * LANES, c)
        store(out, panel * PANEL + 3 * LANES, d)


@subkernel(fastmath=False, forceinline=True)
def _half_to_the(x: Any) -> Any:
    """Return 2^−x for x ≥ 0, in a form that vectorises: a series for the fraction, bits for the rest."""
    if isinstance(x, np.float32):
        return _single_power(x)
    return _double_power(x)


@subkernel(fastmath={"contract"}, forceinline=True)
def _single_power(x: Any) -> Any:
    floor, magic = np.float32(_FLOOR_32), np.float32(1.5 * 2**23 + 127)
    x = x if x < floor else floor
    rounded = np.float32(magic - x)  # Its last bits are the exponent field of 2^−round(x).
    fraction, series = (magic - rounded) - x, np.float32(_SERIES[6])
    for power in range(5, -1, -1):
        series = series * fraction + np.float32(_SERIES[power])
    return series * np.int32(rounded.view(np.int32) << 23).view(np.float32)


@subkernel(fastmath={"contract"}, forceinline=True)
def _double_power(x: float) -> Any:
    magic = 1.5 * 2**52 + 1023
    x = x if x < FLOOR else FLOOR
    rounded = np.float64(magic - x)
    fraction = (magic - rounded) - x
    square, even, odd = fraction * fraction, _SERIES[12], _SERIES[11]
    for power in range(10, 0, -2):
        even, odd = even * square + _SERIES[power], odd * square + _SERIES[power - 1]
    return (1.0 + fraction * (odd + fraction * even)) * np.int64(rounded.view(np.int64) << 52).view(
        np.float64
    )
