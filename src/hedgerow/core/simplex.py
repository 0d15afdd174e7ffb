"""The capped simplex {w : 0 ≤ w ≤ caps, Σw = 1}: projection onto it, and the best response over it.

Both come down to one threshold, which is searched for in a few passes and without a sort. `caps` is
one number, a number per row, or None for the plain simplex. The caps must add up to 1 or more.
"""

import numpy as np

from hedgerow.core.errors import InputError
from hedgerow.core.kernel import kernel, subkernel
from hedgerow.core.types import Array

_ROUNDING = 1e-12  # Caps of 1/n can add up to slightly less than 1.


def project(values: Array, caps: Array | float | None = None) -> Array:
    """Return the point of the capped simplex nearest to `values`, which is clip(values − τ, 0, caps)."""
    values, caps = _as_vectors(values, caps)
    # τ is at most 1 below the best response's threshold. Measuring from there keeps every digit that matters.
    shifted = values - _top_threshold(values, caps)
    shifted -= projection_threshold(shifted, caps, None, -2.0, 0.0, 0.0)
    return np.clip(shifted, 0.0, caps, out=shifted)


def top_threshold(scores: Array, caps: Array | float | None = None) -> float:
    """Return the largest score t such that the rows that score t or more can hold all the weight."""
    return _top_threshold(*_as_vectors(scores, caps))


def best_response(scores: Array, caps: Array | float | None = None) -> Array:
    """Return the weights that maximise w·scores; negate the scores to minimise.

    Rows above `top_threshold` get their cap, and rows on it share the rest in proportion to theirs.
    With caps of 1/k, w·scores is the mean of the k largest scores.
    """
    scores, caps = _as_vectors(scores, caps)
    threshold = _top_threshold(scores, caps)
    tied = scores == threshold
    if caps is None:
        return tied / np.count_nonzero(tied)
    weights = caps * (scores > threshold)
    room = caps[tied]
    weights[tied] = room * np.clip((1.0 - weights.sum()) / room.sum(), 0.0, 1.0)
    return weights


def _as_vectors(values: Array, caps: Array | float | None) -> tuple[Array, Array | None]:
    values = np.require(values, np.float64, ["C", "W"])
    if values.ndim != 1 or values.size == 0 or not np.isfinite(values).all():
        raise InputError("The simplex needs a vector of one or more finite numbers.")
    if caps is None:
        return values, None
    per_row = np.minimum(np.broadcast_to(caps, values.shape), 1.0, dtype=np.float64)
    if not (per_row.min() >= 0 and per_row.sum() >= 1 - _ROUNDING):
        raise InputError("The caps on the weights must not be negative, and must add up to 1 or more.")
    return values, per_row


def _top_threshold(scores: Array, caps: Array | None) -> float:
    if caps is None:
        return float(scores.max())
    usable = caps > 0
    return float(_select(scores[usable], caps[usable]))


@kernel
def _select(scores: Array, caps: Array) -> float:
    """Weighted quickselect. Each round keeps one side of a pivot, and overwrites both arrays to do so."""
    count, wanted = len(scores), 1.0 - _ROUNDING
    state = np.uint64(1)
    while True:
        state = state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        pivot = scores[(state >> np.uint64(16)) % np.uint64(count)]
        above, level = _mass_around(scores[:count], caps[:count], pivot)
        side = 1.0
        if above < wanted:
            wanted -= above + level
            if wanted <= 0:
                return pivot
            side = -1.0
        kept = 0
        for i in range(count):
            score = scores[i]
            scores[kept], caps[kept] = score, caps[i]
            kept += side * score > side * pivot
        if kept == 0:
            return pivot
        count = kept


@subkernel(fastmath={"reassoc"})
def _mass_around(scores: Array, caps: Array, pivot: float) -> tuple[float, float]:
    above = level = 0.0
    for i in range(len(scores)):
        cap = caps[i]
        above += cap if scores[i] > pivot else 0.0
        level += cap if scores[i] == pivot else 0.0
    return above, level


@kernel(fastmath={"reassoc"})
def clipped_mass(
    values: Array, caps: Array | None, rates: Array | None, threshold: float
) -> tuple[float, float, int, int]:
    """Sum rates·clip(values − threshold, 0, caps), where no rates means 1.

    Returns the sum, how fast it falls as the threshold rises, the count of positive terms and the
    count at their cap. All four add up over blocks of rows.
    """
    mass, slope, positive, full = 0.0, 0.0, 0, 0
    for i in range(len(values)):
        rate, excess = 1.0, values[i] - threshold
        if rates is not None:
            rate = rates[i]
        free = excess > 0
        positive += free
        if caps is not None:
            capped = free & (excess >= caps[i])
            full += capped
            free ^= capped
            excess = min(excess, caps[i])
        mass += rate * (excess if excess > 0 else 0.0)
        slope += rate if free else 0.0
    return mass, slope, positive, full


@kernel
def projection_threshold(
    values: Array, caps: Array | None, rates: Array | None, low: float, high: float, guess: float
) -> float:
    """Return the τ in [low, high] at which `clipped_mass` is 1. Other kernels may call this.

    The mass is piecewise linear in τ, so Newton's step is exact once it stays on one piece: a good
    `guess` costs two passes. A step that leaves the bracket gives way to bisection. With `rates`,
    the projection is the one in the norm Σ w²/rates.
    """
    threshold = min(max(guess, low), high)
    last_positive = last_full = -1
    for _ in range(200):
        mass, slope, positive, full = clipped_mass(values, caps, rates, threshold)
        if mass == 1.0 or (positive == last_positive and full == last_full):
            break
        if mass > 1.0:
            low = threshold
        else:
            high = threshold
        step = threshold + (mass - 1.0) / slope
        if step == threshold:
            break
        if low < step < high:
            threshold, last_positive, last_full = step, positive, full
        else:
            threshold, last_positive, last_full = 0.5 * (low + high), -1, -1
            if not low < threshold < high:
                break
    return threshold
