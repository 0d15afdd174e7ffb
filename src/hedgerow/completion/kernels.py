"""The passes over observed cells.

Cells are grouped by row: row i has cells `starts[i]` to `stops[i]`, each with the index of its column in
`others` and its value in `values`. A pass by columns is the same kernel on the transposed grouping. Factor
tables are C-contiguous, with a width that is a multiple of `LANES`. A value enters as (value − mean)·gain.
"""

import numpy as np

from hedgerow.core.kernel import kernel, subkernel
from hedgerow.core.types import Array
from hedgerow.core.vectors import LANES, lane_sum, load, multiply, multiply_add, prefetch, splat, store, widen

_AHEAD = 12  # Cells between asking for a row of factors and using it.
_CACHED = 2**15  # Factors that stay in the processor's cache from one pass over a row to the next.


@subkernel(forceinline=True)
def _dot(a: Array, b: Array) -> float:
    total = splat(0.0, a)
    for c in range(0, a.size, LANES):
        total = multiply_add(load(a, c), load(b, c), total)
    return lane_sum(total)


@subkernel(forceinline=True)
def _add_multiple(out: Array, base: Array, factor: float, term: Array) -> None:
    for c in range(0, out.size, LANES):
        store(out, c, multiply_add(splat(factor, out), load(term, c), load(base, c)))


@subkernel(forceinline=True)
def _multiply(out: Array, a: Array, factor: float, b: Array) -> None:
    for c in range(0, out.size, LANES):
        store(out, c, multiply(multiply(load(a, c), splat(factor, out)), load(b, c)))


@subkernel(forceinline=True)
def _add_pull(
    total: Array, point: Array, table: Array, others: Array, values: Array, mean: float, gain: float
) -> float:
    """Add Σ r·v to `total`, over one row's cells, where r = value − point·v; return Σ r².

    With `gain` 0 the values drop out, and this multiplies `point` by minus the row's Hessian.
    Four cells share each load of `point` and `total`. Past the end, the last cell repeats with r = 0.
    """
    width, last, loss = point.size, others.size - 1, 0.0
    real = point.dtype.type
    cold = gain != 0 or others.size * width > _CACHED
    for quad in range((others.size + 3) >> 2):
        t0 = 4 * quad
        t1, t2, t3 = np.uint64(min(t0 + 1, last)), np.uint64(min(t0 + 2, last)), np.uint64(min(t0 + 3, last))
        v0, v1, v2, v3 = others[t0] * width, others[t1] * width, others[t2] * width, others[t3] * width
        dot0 = dot1 = dot2 = dot3 = splat(0.0, point)
        for c in range(0, width, LANES):
            p = load(point, c)
            dot0, dot1 = (
                multiply_add(load(table, v0 + c), p, dot0),
                multiply_add(load(table, v1 + c), p, dot1),
            )
            dot2, dot3 = (
                multiply_add(load(table, v2 + c), p, dot2),
                multiply_add(load(table, v3 + c), p, dot3),
            )
        r0, r1, r2, r3 = -lane_sum(dot0), -lane_sum(dot1), -lane_sum(dot2), -lane_sum(dot3)
        if gain:
            r0, r1 = r0 + real((values[t0] - mean) * gain), r1 + real((values[t1] - mean) * gain)
            r2, r3 = r2 + real((values[t2] - mean) * gain), r3 + real((values[t3] - mean) * gain)
        if t0 + 3 > last:
            r1, r2, r3 = r1 * real(t0 + 1 <= last), r2 * real(t0 + 2 <= last), real(0)
        if gain:
            loss += r0 * r0 + r1 * r1 + r2 * r2 + r3 * r3
        if cold and t0 + _AHEAD + 3 <= last:
            for c in range(0, width, 2 * LANES):
                for t in range(4):
                    prefetch(table, others[np.uint64(t0 + _AHEAD + t)] * width + c)
        for c in range(0, width, LANES):
            pull = multiply_add(splat(r0, point), load(table, v0 + c), load(total, c))
            pull = multiply_add(splat(r1, point), load(table, v1 + c), pull)
            pull = multiply_add(splat(r2, point), load(table, v2 + c), pull)
            store(total, c, multiply_add(splat(r3, point), load(table, v3 + c), pull))
    return loss


@kernel
def refit_rows(
    own: Array,
    table: Array,
    starts: Array,
    stops: Array,
    others: Array,
    values: Array,
    mean: float,
    gain: float,
    weights: Array,
    terms: Array,
    accuracy: float,
    relaxation: float,
    work: Array,
    slopes: Array,
) -> tuple[float, float]:
    """Move each row u of `own` towards the minimiser of ½Σ(value − u·v)² + ½Σ ridge·u², in place.

    It runs conjugate gradients, with a diagonal preconditioner, until the squared gradient has fallen to the
    share `accuracy`, and stretches the move by `relaxation` < 2. Each step costs cells·width.
    `terms` has four rows, with an entry per factor: the ridge per unit of the row's weight, the fixed ridge,
    the mean of v² over all cells, and 1 where the factor is free. `work` is six rows of zeros.

    Returns Σ residual² before the move and the fall in the objective. Adds each factor's Σ −u·gradient to
    `slopes`.
    """
    width, loss, fall = own.shape[1], 0.0, 0.0
    ridge, inverse, descent, scaled, direction, bend = work[0], work[1], work[2], work[3], work[4], work[5]
    for i in range(own.shape[0]):
        u, columns, targets = own[i], others[starts[i] : stops[i]], values[starts[i] : stops[i]]
        _add_multiple(ridge, terms[1], weights[i], terms[0])
        _add_multiple(inverse, ridge, columns.size, terms[2])
        _multiply(descent, ridge, -1.0, u)
        loss += _add_pull(descent, u, table, columns, targets, mean, gain)
        for c in range(width):
            inverse[c] = terms[3, c] / inverse[c]
            slopes[c] += descent[c] * u[c]
        previous, enough = np.inf, 1e-30
        for step in range(4 * width):
            _multiply(scaled, inverse, 1.0, descent)
            progress = _dot(scaled, descent)
            if not progress > enough:
                break
            if step == 0:
                enough = max(enough, accuracy * progress)
            _add_multiple(direction, scaled, progress / previous, direction)
            _multiply(bend, ridge, -1.0, direction)
            _add_pull(bend, direction, table, columns, targets, 0.0, 0.0)
            curvature = -_dot(bend, direction)
            if not curvature > 0:
                break
            length, previous = progress / curvature, progress
            _add_multiple(u, u, relaxation * length, direction)
            _add_multiple(descent, descent, length, bend)
            fall += length * progress
    return loss, 0.5 * relaxation * (2 - relaxation) * fall


@subkernel(forceinline=True)
def _exact_dot(a: Array, i: int, b: Array, j: int) -> float:
    """Return a[i]·b[j], summed in float64."""
    width = a.shape[1]
    total = widen(splat(0.0, a))
    for c in range(0, width, LANES):
        total = multiply_add(widen(load(a, i * width + c)), widen(load(b, j * width + c)), total)
    return lane_sum(total)


@kernel
def find_residuals(
    out: Array,
    own: Array,
    table: Array,
    starts: Array,
    stops: Array,
    others: Array,
    values: Array,
    mean: float,
    gain: float,
) -> float:
    """Write each cell's residual to `out`, in float64, and return the sum of their squares."""
    width, loss = own.shape[1], 0.0
    for i in range(own.shape[0]):
        row_loss = 0.0
        for t in range(np.uint64(starts[i]), np.uint64(stops[i])):
            for c in range(0, width, 2 * LANES):
                prefetch(table, others[np.uint64(min(t + _AHEAD, others.size - 1))] * width + c)
            out[t] = (values[t] - mean) * gain - _exact_dot(own, i, table, others[t])
            row_loss += out[t] ** 2
        loss += row_loss
    return loss


@kernel
def pair_products(out: Array, own: Array, table: Array, rows: Array, columns: Array) -> None:
    """Write own[rows[t]]·table[columns[t]] to `out[t]`. Index -1 is a row with no offset and no factors."""
    width = own.shape[1]
    for t in range(out.size):
        later = np.uint64(min(t + _AHEAD, out.size - 1))
        for c in range(0, width, 2 * LANES):
            prefetch(own, rows[later] * width + c)
            prefetch(table, columns[later] * width + c)
        i, j = rows[t], columns[t]
        if i >= 0 and j >= 0:
            out[t] = _exact_dot(own, i, table, j)
        else:
            out[t] = (own[i, 0] if i >= 0 else 0.0) + (table[j, 1] if j >= 0 else 0.0)


@kernel
def add_normal_product(
    out: Array,
    vectors: Array,
    starts: Array,
    stops: Array,
    others: Array,
    residuals: Array,
    shift: float,
    weights: Array,
) -> None:
    """Add Rᵀ·diag(1/weights)·R·vectors to `out`, for `LANES` vectors and R = residuals − shift."""
    for i in range(weights.size):
        image = splat(0.0, vectors)
        for t in range(np.uint64(starts[i]), np.uint64(stops[i])):
            image = multiply_add(splat(residuals[t] - shift, image), load(vectors, others[t] * LANES), image)
        image = multiply(image, splat(1 / weights[i], image))
        for t in range(np.uint64(starts[i]), np.uint64(stops[i])):
            at = others[t] * LANES
            store(out, at, multiply_add(splat(residuals[t] - shift, image), image, load(out, at)))


@kernel
def group_cells(
    bounds: Array, others: Array, grouped: Array, rows: Array, columns: Array, values: Array, held_out: Array
) -> None:
    """Sort cells by row, each row's held-out cells last, by counting.

    `bounds` comes as 2·rows + 2 zeros. Row i then runs from `bounds[2i]` to `bounds[2i + 2]`, and its
    held-out cells begin at `bounds[2i + 1]`.
    """
    for t in range(rows.size):
        group = np.uint64(2 * rows[t] + held_out[t] + 2)
        bounds[group] += 1
    for k in range(1, bounds.size):
        bounds[k] += bounds[k - 1]
    for t in range(rows.size):
        later = np.uint64(min(t + 2 * _AHEAD, rows.size - 1))
        at = np.uint64(bounds[np.uint64(2 * rows[later] + 1)])
        prefetch(others, at)
        prefetch(grouped, at)
        group = np.uint64(2 * rows[t] + held_out[t] + 1)
        at = np.uint64(bounds[group])
        others[at], grouped[at] = columns[t], values[t]
        bounds[group] += 1


@kernel
def draw_held_out(out: Array, rows: Array, columns: Array, seed: int, share: float) -> None:
    """Mark about `share` of the cells, by a hash of (seed, row, column), so that repeats stay together."""
    threshold = np.uint64(share * 2.0**53)
    for t in range(out.size):
        key = (np.uint64(rows[t]) << np.uint64(32)) + np.uint64(columns[t]) + np.uint64(seed)
        for _ in range(3):
            key = (key ^ (key >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15)
        out[t] = key >> np.uint64(11) < threshold
