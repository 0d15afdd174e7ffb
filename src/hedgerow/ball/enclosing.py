"""The smallest ball that encloses a set of points.

One player picks a centre and the other a point, and the payoff is their squared distance. Any weights α on
the points give the lower bound Σα_i‖x_i − x̄‖², where x̄ is their weighted mean, and any centre gives the upper
bound of its farthest point. Few points carry weight at the optimum, so the solver finds the exact ball of
a small working set, and refills that set with the points farthest from the new centre.
"""

import math
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from hedgerow.ball.active_set import exact_weights
from hedgerow.ball.dual import solve_dual
from hedgerow.ball.kernels import Linear
from hedgerow.ball.points import PointBlock, bounding_box, farthest, rounding, sample
from hedgerow.ball.rows import Matrix, Picked, absent, dense, largest, squared_norms
from hedgerow.core.blas import serial_blas
from hedgerow.core.blocks import Blocks, ThreadBlocks, row_spans
from hedgerow.core.budget import Budget
from hedgerow.core.certificate import Certificate
from hedgerow.core.device import Device, is_device_array, to_host
from hedgerow.core.display import Listing, Printable, listing
from hedgerow.core.errors import InputError
from hedgerow.core.threads import thread_count
from hedgerow.core.types import Array

_SAMPLE = 256  # Points whose mean is the first centre.
_REFILL = 192  # The least number of far points that a round takes in.
_EXACT_SUPPORT = 400  # Past this, the active set's cubic cost loses to pairwise steps.
_PATIENCE = 20  # Rounds in a row that may improve neither bound.
_THREADED_CELLS = 200_000


@dataclass(frozen=True, eq=False, repr=False)
class Ball(Printable):
    """The result of `enclosing_ball`.

    Attributes
    ----------
    center : ndarray of shape (dimension,)
    radius : float
        No point is farther than this from `center`. It equals `certificate.upper`.
    support : ndarray of int
        The row numbers, in rising order, of the points that hold the ball in place.
    weights : ndarray
        Their weights, which are positive and add up to 1. `center` is `weights @ points[support]`.
    certificate : Certificate
        Bounds on the smallest possible radius.
    """

    center: Array
    radius: float
    support: Array
    weights: Array
    certificate: Certificate

    def _summary(self, limit: int) -> tuple[list[str], list[Listing]]:
        center, support, weights = map(to_host, (self.center, self.support, self.weights))
        facts = [
            f"A ball of radius {self.radius:.9g}, held in place by {len(support):,} of its points.",
            f"The smallest radius lies in {self.certificate.interval}. {self.certificate.reason}.",
        ]
        return facts, [
            listing(("coordinate", "center"), range(len(center)), np.arange(len(center)), limit, center),
            listing(("point", "weight"), support.tolist(), np.argsort(-weights), limit, weights),
        ]


def enclosing_ball(
    points: Any,
    *,
    tol: float = 1e-9,
    max_time: float | None = None,
    n_jobs: int | None = None,
    verbose: bool = False,
) -> Ball:
    """Return the smallest ball that holds every row of `points`.

    Parameters
    ----------
    points : array, memory map, frame or sparse matrix of shape (points, dimension)
        Arrays of any layout and number type, and CSR matrices, are read in place, and CuPy or
        PyTorch arrays on their device, where the result is put too. The solver keeps 8 bytes a point.
    tol : float
        Stop when the radius is proved to be within this share of the smallest.
    max_time : float, optional
        Seconds after which to return the ball so far, which still holds every point.
    n_jobs : int, optional
        Threads. The default is the usable cores.
    verbose : bool
        Show progress on standard error.
    """
    points = as_points(points)
    count, threads = points.shape[0], thread_count(n_jobs)
    device = Device.of(points)
    spans = row_spans(count, 1 if device else min(threads, points.size // _THREADED_CELLS))
    blocks = ThreadBlocks([PointBlock(points, span, span.start) for span in spans], threads)
    with Budget("Enclosing ball", max_time, verbose) as budget, serial_blas():
        ball = solve_ball(blocks, count, tol, budget, threads)
    ball.certificate.warn_if_unconverged()
    if device is None:
        return ball
    return replace(
        ball, **{name: device.send(getattr(ball, name)) for name in ("center", "support", "weights")}
    )


def solve_ball(blocks: Blocks[PointBlock], count: int, tol: float, budget: Budget, threads: int) -> Ball:
    """Return the smallest ball of the `count` points in `blocks`."""
    if not (isinstance(tol, Real) and 0 <= tol < math.inf):
        raise InputError(f"tol must be a number of 0 or more; got {tol!r}.")
    center, zoom, working = _first_pass(blocks, count)
    error = rounding(len(center))
    weights = np.zeros(len(working.index))
    weights[working.values.argmax()] = 1.0
    best_dual, best_upper, stalls = 0.0, math.inf, 0
    while True:
        offsets, origin = _recentre(working.rows, center, zoom)
        weights = _solve_working_set(offsets, weights, tol, budget, threads)
        shift, moment = weights @ offsets, weights @ squared_norms(offsets)
        center, support = origin + shift / zoom, np.flatnonzero(weights)
        working, weights = working.take(support), weights[support]
        dual = moment - shift @ shift
        lower = math.sqrt(max(dual - (error + rounding(len(weights))) * moment, 0.0))

        refill = max(_REFILL, len(weights))
        far = blocks.run(farthest, center, zoom, lower, refill)
        upper = math.sqrt(_top_value(far, dual)) * (1 + error)
        budget.report(0, note=f"radius in [{lower / zoom:.9g}, {upper / zoom:.9g}]")

        # Far from the origin, the nearest centre that float64 can hold is this much off.
        grain = float(np.linalg.norm(np.spacing(center) * zoom)) + (1e-12 + 8 * error) * upper
        if upper - lower <= tol * lower:
            converged, reason = True, "The gap is within tol"
        elif upper - lower <= tol * lower + grain:
            converged, reason = True, "The gap is as small as float64 allows for these coordinates"
        elif budget.expired:
            converged, reason = False, "max_time ran out; raise it for a smaller ball"
        elif stalls > _PATIENCE:
            converged, reason = False, "Rounding errors stopped the progress; raise tol"
        else:
            stalls = 0 if dual > best_dual or upper < best_upper else stalls + 1
            best_dual, best_upper = max(best_dual, dual), min(best_upper, upper)
            working = Picked.join([working, *_farthest_of(far, refill, working.index)])
            weights = np.pad(weights, (0, len(working.index) - len(weights)))
            continue
        order = working.index.argsort()
        scope = f"the radius of any ball that holds all {count:,} points"
        certificate = Certificate(lower / zoom, upper / zoom, converged, reason, scope)
        return Ball(center, upper / zoom, working.index[order], weights[order], certificate)


def _first_pass(blocks: Blocks[PointBlock], count: int) -> tuple[Array, float, Picked]:
    """Return a rough centre, a zoom that keeps squares within float64's range, and the far points."""
    rows = Picked.join(blocks.run(sample, -(-count // _SAMPLE))).rows
    with np.errstate(all="ignore"):
        center, zoom = rows.sum(axis=0) / rows.shape[0], 1.0
    far = blocks.run(farthest, center, zoom, 0.0, _REFILL)
    if not 1e-200 < _top_value(far, 0.0) < 1e200:
        lows, highs = zip(*blocks.run(bounding_box), strict=True)
        low, high = np.min(lows, axis=0), np.max(highs, axis=0)
        half = high / 2 - low / 2
        if half.max() > 1e300:
            raise InputError("The points lie too far apart for float64 to hold their distances.")
        center, zoom = low + half, 2.0 ** -max(math.frexp(half.max())[1], -1000)
        far = blocks.run(farthest, center, zoom, 0.0, _REFILL)
    return center, zoom, Picked.join(_farthest_of(far, _REFILL, np.empty(0, np.int64)))


def _top_value(parts: list[Picked], least: float) -> float:
    return float(np.max([part.values.max(initial=least) for part in parts]))


def _farthest_of(parts: list[Picked], count: int, known: Array) -> list[Picked]:
    """Keep the `count` farthest points that are not `known`. Wide rows are dear, so no others are copied."""
    new = absent(np.concatenate([part.index for part in parts]), known)
    chosen = new[largest(np.concatenate([part.values for part in parts])[new], count)]
    starts = np.cumsum([0, *(len(part.index) for part in parts[:-1])])
    shares = np.split(chosen, chosen.searchsorted(starts[1:]))
    return [part.take(share - start) for part, share, start in zip(parts, shares, starts, strict=True)]


def _recentre(rows: Matrix, center: Array, zoom: float) -> tuple[Matrix, Array]:
    """Return (rows − origin)·zoom and the origin, which is near `center` so that products lose no digits."""
    if not sparse.issparse(rows):
        return rows - center if zoom == 1.0 else (rows - center) * zoom, center
    # Only a column without zeros can be far from 0, and it can be shifted without filling in.
    origin = np.where(np.bincount(rows.indices, minlength=len(center)) == rows.shape[0], center, 0.0)
    offsets = rows.copy()
    offsets.data = (rows.data - origin[rows.indices]) * zoom
    return offsets, origin


def _solve_working_set(offsets: Matrix, weights: Array, tol: float, budget: Budget, threads: int) -> Array:
    if np.count_nonzero(weights) <= _EXACT_SUPPORT:
        return exact_weights(dense(offsets @ offsets.T), weights)
    caps = np.full(len(weights), np.inf)
    weights = solve_dual(Linear(), offsets, caps, weights, None, tol / 2, budget, threads)[0]
    return weights / weights.sum()


def as_points(points: Any) -> Matrix:
    """Check `points`, and return them as a `PointBlock` takes them."""
    if np.ma.is_masked(points):
        raise InputError("points has masked cells. A ball can only enclose finite points.")
    try:
        matrix = points if sparse.issparse(points) or is_device_array(points) else np.asarray(points)
        if isinstance(matrix, np.ndarray) and matrix.dtype == object:
            matrix = matrix.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"points must be a table of numbers with no cell missing: {error}.") from None
    dtype = to_host(matrix[(slice(0),) * matrix.ndim]).dtype if is_device_array(matrix) else matrix.dtype
    if dtype.kind not in "fiub":
        raise InputError(f"points must be real numbers; got {matrix.dtype}.")
    if matrix.shape[:1] == (0,):
        raise InputError("There are no points: points has no rows.")
    if matrix.ndim != 2 or matrix.shape[1] == 0:
        raise InputError(
            f"points needs a row for each point and one column or more; got shape {matrix.shape}. "
            "For points on a line, use points.reshape(-1, 1)."
        )
    if sparse.issparse(matrix):
        matrix = sparse.csr_array(matrix)
        if not matrix.has_canonical_format:
            matrix = matrix.copy()
            matrix.sum_duplicates()
    return matrix.detach() if hasattr(matrix, "detach") else matrix
