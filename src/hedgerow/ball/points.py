"""A block of points that finds its farthest from a centre, mostly without reading them again.

A full pass records each point's distance from that centre, the anchor. For a later centre c,
‖x − c‖ ≤ ‖x − anchor‖ + ‖anchor − c‖ clears all but a few points, and only those are measured.
The record is a cache: a block without it gives the same answers.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from hedgerow.ball.rows import Matrix, Picked, chunks, dense, largest
from hedgerow.core.device import Device, to_host
from hedgerow.core.errors import InputError
from hedgerow.core.kernel import kernel
from hedgerow.core.types import Array

_CHUNK = 1 << 18  # Cells converted at a time.
_DEVICE_CHUNK = 1 << 24
_NO_ROWS = np.empty(0, np.int64)


@dataclass
class PointBlock:
    """The rows `span` of `points`, numbered from `start`. Lengths are scaled by `zoom`, a power of 2."""

    points: Matrix
    span: slice
    start: int
    anchor: Array | None = None
    zoom: float = 1.0
    reach: Array | None = None  # Squared distances from the anchor.


def rounding(width: int) -> float:
    """Bound the relative error of a squared distance between points of `width` coordinates."""
    return (width + 16) * float(np.finfo(np.float64).eps)


def sample(block: PointBlock, stride: int) -> Picked:
    """Return the points whose global number is a multiple of `stride`."""
    chosen = np.arange(-block.start % stride, block.span.stop - block.span.start, stride)
    return _pick(block, chosen, np.zeros(len(chosen)))


def farthest(block: PointBlock, center: Array, zoom: float, radius: float, count: int) -> Picked:
    """Return up to `count` far points with their squared distances. No point left out is farther than
    both these and `radius`. If any distance is not finite, one such point is returned."""
    if block.reach is not None and block.zoom == zoom:
        error = rounding(len(center))
        clear = radius * (1 - error) - float(np.linalg.norm((center - block.anchor) * zoom)) * (1 + error)
        doubtful = block.reach >= max(clear, 0.0) ** 2
        if 2 * np.count_nonzero(doubtful) < len(doubtful):
            suspects = np.flatnonzero(doubtful)
            distances = _squared_distances(block, center, zoom, suspects)
            top = largest(distances, count)
            return _pick(block, suspects[top], distances[top])
    reach = _squared_distances(block, center, zoom, None)
    block.anchor, block.zoom, block.reach = center, zoom, reach
    top = (
        largest(reach, count)
        if np.isfinite(reach.max(initial=0.0))
        else np.flatnonzero(~np.isfinite(reach))[:1]
    )
    return _pick(block, top, reach[top])


def bounding_box(block: PointBlock) -> tuple[Array, Array]:
    """Return the least and the greatest value of each coordinate, and refuse values that are not finite."""
    points = to_host(block.points[block.span, :])
    if not points.shape[0]:
        return np.full(points.shape[1], np.inf), np.full(points.shape[1], -np.inf)
    low, high = (
        dense(bound).ravel().astype(np.float64) for bound in (points.min(axis=0), points.max(axis=0))
    )
    faulty = np.flatnonzero(~(np.isfinite(low) & np.isfinite(high)))
    if len(faulty):
        column = dense(points[:, faulty[:1]]).ravel()
        row = int(np.isfinite(column).argmin())
        raise InputError(
            f"Point {block.start + row} holds {'NaN' if np.isnan(column[row]) else 'infinity'} in coordinate "
            f"{faulty[0]}, counting from 0. A ball can only enclose finite points."
        )
    return low, high


def _pick(block: PointBlock, positions: Array, values: Array) -> Picked:
    rows = to_host(_take(block.points, block.span.start + positions))
    return Picked(block.start + positions, rows.astype(np.float64, copy=False), values)


def _take(points: Matrix, rows: Array) -> Matrix:
    device = Device.of(points)
    return points[rows] if device is None else device.xp.take(points, device.send(rows), axis=0)


def _squared_distances(block: PointBlock, center: Array, zoom: float, chosen: Array | None) -> Array:
    """Measure the rows at the positions `chosen`, or all of them."""
    points, first = block.points, block.span.start
    out = np.empty(block.span.stop - first if chosen is None else len(chosen))
    chosen = _NO_ROWS if chosen is None else chosen
    if sparse.issparse(points):
        _sparse_distances(points.data, points.indices, points.indptr[first:], chosen, center, zoom, out)
    elif device := Device.of(points):
        xp, there = device.xp, device.send(center)
        for part in chunks(len(out), _DEVICE_CHUNK // len(center)):
            rows = (
                _take(points, first + chosen[part])
                if len(chosen)
                else points[first + part.start : first + part.stop, :]
            )
            gaps = (xp.astype(rows, xp.float64, copy=False) - there) * zoom
            out[part] = to_host(xp.sum(gaps * gaps, axis=1))
    elif points.dtype in (np.float64, np.float32):
        view = points[block.span]
        view.flags.writeable = False  # One signature then serves memory maps too.
        _dense_distances(view, chosen, center, zoom, out)
    else:
        for part in chunks(len(out), _CHUNK // len(center)):
            rows = points[block.span][chosen[part] if len(chosen) else part].astype(np.float64, order="C")
            rows.flags.writeable = False
            _dense_distances(rows, _NO_ROWS, center, zoom, out[part])
    return out


@kernel(fastmath={"reassoc", "contract"})
def _dense_distances(points: Array, chosen: Array, center: Array, zoom: float, out: Array) -> None:
    for i in range(len(out)):
        point = points[chosen[i] if len(chosen) else i]
        total = 0.0
        if zoom == 1.0:
            for j in range(len(center)):
                total += (point[j] - center[j]) ** 2
        else:
            for j in range(len(center)):
                total += _zoomed_square(point[j], center[j], zoom)
        out[i] = total


@kernel(fastmath=False)
def _zoomed_square(a: float, b: float, zoom: float) -> float:
    """Kept from reassociation, which could square the difference first and overflow."""
    return ((a - b) * zoom) ** 2


@kernel(fastmath=False)
def _two_sum(high: float, low: float, term: float) -> tuple[float, float]:
    """Add `term` to the unevaluated sum high + low, keeping the rounding error in `low` (Knuth)."""
    total = high + term
    part = total - high
    return total, low + ((high - (total - part)) + (term - part))


@kernel
def _sparse_distances(
    data: Array, indices: Array, indptr: Array, chosen: Array, center: Array, zoom: float, out: Array
) -> None:
    """The zeros of a row add ‖c‖² less the stored coordinates' share, which needs double length."""
    norm_high = norm_low = 0.0
    for j in range(len(center)):
        norm_high, norm_low = _two_sum(norm_high, norm_low, _zoomed_square(center[j], 0.0, zoom))
    for i in range(len(out)):
        row = chosen[i] if len(chosen) else i
        stored, high, low = 0.0, norm_high, norm_low
        for k in range(indptr[row], indptr[row + 1]):
            coordinate = center[indices[k]]
            stored += _zoomed_square(np.float64(data[k]), coordinate, zoom)
            high, low = _two_sum(high, low, -_zoomed_square(coordinate, 0.0, zoom))
        out[i] = stored + math.fabs(high + low)
