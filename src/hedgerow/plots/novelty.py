"""Novelty detection: how rows score, and where the boundary runs."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Circle
from scipy import sparse

from hedgerow.core.errors import InputError
from hedgerow.core.schema import encode_columns
from hedgerow.core.threads import thread_count
from hedgerow.core.types import Array
from hedgerow.plots.canvas import GUIDE, dots, legend, open_axes, require, short
from hedgerow.plots.features import column_of, position_of, show_dates

_GRID = 120


def novelty_scores(model: Any, X: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a histogram of a detector's scores on `X`. Rows far under the threshold share the first bar."""
    require(model, "offset_", "an SVDD")
    scores = model.score_samples(X)
    flagged = scores < model.offset_
    high = max(scores.max(), model.offset_)
    spread = high - model.offset_ or abs(model.offset_) or 1.0
    low = np.clip(scores.min(), model.offset_ - 3 * spread, model.offset_)
    step = (high - low) / 50 or spread / 50
    edges = model.offset_ + step * np.arange(
        np.floor((low - model.offset_) / step), (high - model.offset_) / step + 1.5
    )
    unit = "score" if scores.min() >= edges[0] else "score (the first bar holds all lower ones)"
    ax = open_axes(ax, "Novelty scores", unit, "rows")
    for rows, colour, name in ((~flagged, "C0", "inliers"), (flagged, "C1", "flagged")):
        counts = np.histogram(np.maximum(scores[rows], edges[0]), edges)[0]
        ax.stairs(counts, edges, fill=True, color=colour, label=f"{name}: {rows.sum():,} ({rows.mean():.1%})")
    ax.axvline(model.offset_, label="threshold", **GUIDE)
    legend(ax)
    return ax


def boundary(model: Any, X: Any, columns: Sequence[str | int] = (0, 1), *, ax: Axes | None = None) -> Axes:
    """Draw the rows in two columns of numbers, and the boundary of an SVDD or of an enclosing ball.

    With more columns, SVDD's boundary is a slice through the row of `X` that scores highest, and the
    ball's is its shadow. Dots are coloured by their own verdict in all columns.
    """
    if len(columns) != 2:
        raise InputError(f"A boundary is drawn in two columns; got {len(columns)}.")
    if hasattr(model, "radius"):
        return _ball(model, X, columns, ax)
    require(model, "embedding_", "an SVDD or an enclosing ball")
    schema, matrix = model.schema_, encode_columns(model, X)
    positions = [position_of(schema, column) for column in columns]
    if model.embedding_ is None or schema.level_counts[positions].any() or positions[0] == positions[1]:
        raise InputError(
            "A boundary needs two different columns of numbers, and a kernel that is not precomputed."
        )
    scores, cells = model.score_samples(X), [column_of(matrix, at) for at in positions]
    across, up = np.meshgrid(*map(_span, cells))
    heights = _slice_scores(model, matrix[[scores.argmax()]], positions, across, up) - model.offset_
    title = "Boundary" if schema.width == 2 else "Boundary, in a slice through the most usual row"
    ax = open_axes(ax, title, *(short(schema.name(at)) for at in positions))
    if heights.min() < 0 < heights.max():
        ax.contourf(across, up, heights, [0, heights.max()], colors="C0", alpha=0.12)
        ax.contour(across, up, heights, [0], colors="C0", linewidths=1.2)
    flagged = scores < model.offset_
    for rows, colour, name in ((~flagged, "C0", "inliers"), (flagged, "C1", "flagged")):
        dots(ax, cells[0][rows], cells[1][rows], color=colour, label=name)
    for axis, at in zip((ax.xaxis, ax.yaxis), positions, strict=True):
        if at in schema.special and schema.special[at].kind == "date":
            show_dates(axis)
    legend(ax)
    return ax


def _span(cells: Array) -> Array:
    known = cells[~np.isnan(cells)].astype(float)
    if not len(known):
        raise InputError("A boundary needs columns that are not all missing.")
    room = np.ptp(known) / 7 or 1.0
    return np.linspace(known.min() - room, known.max() + room, _GRID)


def _slice_scores(model: Any, row: Any, positions: list[int], across: Array, up: Array) -> Array:
    """Score an encoded row with two of its cells set to each point of a grid, a line at a time."""
    line = np.repeat(row.toarray() if sparse.issparse(row) else row, _GRID, axis=0).astype(float)
    scores = np.empty(across.shape)
    for at in range(len(scores)):
        line[:, positions[0]], line[:, positions[1]] = across[at], up[at]
        scores[at] = model._scorer.scores(line, thread_count(model.n_jobs), None)
    return scores


def _ball(ball: Any, points: Any, columns: Sequence[Any], ax: Axes | None) -> Axes:
    from hedgerow.core.schema import Schema

    schema, matrix = Schema.learn_and_encode(points)
    if schema.width != len(ball.center):
        raise InputError(
            f"The ball has {len(ball.center):,} dimensions, and the points have {schema.width:,}."
        )
    positions = [position_of(schema, column) for column in columns]
    ax = open_axes(ax, f"Ball of radius {ball.radius:.6g}", *(short(schema.name(at)) for at in positions))
    dots(ax, *(column_of(matrix, at) for at in positions))
    ax.add_patch(Circle(tuple(ball.center[positions]), ball.radius, fill=False, color="C0"))
    ax.plot(*ball.center[positions], "+", color="C1")
    ax.set_aspect("equal", "datalim")
    return ax
