"""What a model makes of its columns: overall, column by column, and for one row."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from scipy import sparse

from hedgerow.core.errors import InputError
from hedgerow.core.schema import Column, Schema, encode_columns, listing
from hedgerow.core.types import Array
from hedgerow.plots.canvas import (
    GUIDE,
    as_percent,
    bars,
    dots,
    largest,
    legend,
    name_ticks,
    open_axes,
    require,
    short,
)
from hedgerow.trees.score_table import Steps

_MOST_LEVELS = 15


def importances(
    model: Any, X: Any = None, *, values: Array | None = None, top: int = 15, ax: Axes | None = None
) -> Axes:
    """Draw the columns that matter most: by mean |SHAP value| on `X`, or without it by the trees' gains.

    For SVDD it is the mean of `explain(X)`. `values` stands for `X` if those are already computed.
    """
    require(model, "schema_", "a boosted model or an SVDD")
    detector, by_gain = hasattr(model, "explain"), X is None and values is None
    if by_gain:
        require(model, "feature_importances_", "a boosted model, or else rows")
        sizes, unit = model.feature_importances_, "share of the gain"
    elif detector:
        sizes, unit = (model.explain(X) if values is None else values).mean(axis=0), "mean share of novelty"
    else:
        sizes, unit = np.abs(_shapley(model, X, values)).mean(axis=(0, 1))[:-1], "mean |contribution|"
    order = largest(sizes, top)
    ax = open_axes(ax, "Importances", unit)
    bars(ax, [short(model.schema_.name(at)) for at in order], sizes[order])
    if detector or by_gain:
        as_percent(ax.xaxis)
    return ax


def shape(
    model: Any,
    column: str | int,
    X: Any = None,
    *,
    values: Array | None = None,
    label: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw a column's contribution against its value: a dot for each row of `X`, or a stump model's steps.

    `values` is `model.contributions(X)`, if it is at hand. Past two classes, `label` picks the class;
    the default is the one that the column moves most.
    """
    require(model, "contributions", "a boosted tree model")
    at = position_of(model.schema_, column)
    described = model.schema_.special.get(at) or Column(model.schema_.name(at))
    if X is None:
        table = model.score_table()
        flat = np.zeros((max(len(described.levels), 1), len(table.base)))
        steps = table.steps.get(described.name) or Steps(described, np.zeros(0), flat, flat[0])
        points = steps.points
    else:
        cells, points = column_of(encode_columns(model, X), at), _shapley(model, X, values)[:, :, at]
    score, unit = _pick_score(model, label, np.abs(points).mean(axis=0))
    named = described.kind == "boolean" or bool(described.levels)
    ax = open_axes(ax, short(described.name), *((unit, "") if named else ("", unit)))
    if X is None:
        _draw_steps(ax, steps, score, named)
    elif named:
        _draw_levels(ax, described, cells, points[:, score])
    else:
        _draw_numbers(ax, cells, points[:, score])
    (ax.axvline if named else ax.axhline)(0, **GUIDE)
    if described.kind == "date":
        show_dates(ax.xaxis)
    legend(ax)
    return ax


def contributions(model: Any, row: Any, *, label: Any = None, top: int = 12, ax: Axes | None = None) -> Axes:
    """Draw how each column moves the score of a table of one row, from the base value to the result.

    Past two classes, `label` picks the class; the default is the predicted one.
    """
    require(model, "contributions", "a boosted tree model")
    cells = encode_columns(model, row)
    if cells.shape[0] != 1:
        raise InputError(f"Give a table of one row, such as X[:1]; got {cells.shape[0]:,} rows.")
    values = _shapley(model, row, None)[0]
    score, unit = _pick_score(model, label, values.sum(axis=1), "score")
    parts, base = values[score, :-1], values[score, -1]
    order = largest(np.abs(parts), top)
    names = [spell_cell(model.schema_, at, column_of(cells, at)[0]) for at in order.tolist()]
    moves = parts[order]
    if rest := np.count_nonzero(parts) - len(order):
        names, moves = [*names, f"{rest:,} more"], np.append(moves, parts.sum() - moves.sum())
    ax = open_axes(ax, f"From the base {base:.3g} to {base + parts.sum():.3g}", unit)
    ax.use_sticky_edges = False
    bars(
        ax, names, moves, left=base + moves.cumsum() - moves, color=["C0" if up else "C1" for up in moves > 0]
    )
    ax.axvline(base, **GUIDE)
    return ax


def position_of(schema: Schema, column: str | int) -> int:
    """Return the position of a fitted column that is given by name or by position."""
    if isinstance(column, int | np.integer) and 0 <= column < schema.width:
        return int(column)
    names = [schema.name(at) for at in range(schema.width)]
    if column not in names:
        raise InputError(f"The model has no column {column!r}. It has {listing(names)}.")
    return names.index(column)


def column_of(matrix: Any, at: int) -> Array:
    """Return one column of an encoded matrix."""
    return matrix[:, [at]].toarray()[:, 0] if sparse.issparse(matrix) else matrix[:, at]


def show_dates(axis: Any) -> None:
    """Label an axis of days since 1970, which is how Matplotlib counts too, with dates."""
    axis.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
    axis.set_major_formatter(ConciseDateFormatter(locator))


def _shapley(model: Any, X: Any, values: Array | None) -> Array:
    """Return contributions as (rows, scores, columns + 1)."""
    require(model, "contributions", "a boosted tree model")
    found = model.contributions(X) if values is None else np.asarray(values)
    return found[:, None] if found.ndim == 2 else found


def _pick_score(model: Any, label: Any, merits: Array, noun: str = "contribution") -> tuple[int, str]:
    """Return the column of scores to draw, and the words for its axis."""
    classes = model.classes_.tolist() if hasattr(model, "classes_") else []
    scored = classes[-len(merits) :]
    if label is not None and label not in scored:
        raise InputError(
            f"The model has no score for {label!r}. It has scores for {listing(scored) or 'no class'}."
        )
    score = int(merits.argmax()) if label is None else scored.index(label)
    return score, f"{noun} for {short(scored[score])}" if scored else noun


def _draw_steps(ax: Axes, steps: Steps, score: int, named: bool) -> None:
    points, edges, missing = steps.points[:, score], steps.edges, steps.missing[score]
    if named:
        order = np.argsort(-np.abs(points), kind="stable")[:_MOST_LEVELS]
        order, names = order[np.argsort(-points[order], kind="stable")], steps.conditions()
        bars(ax, [*(short(names[at]) for at in order), "(missing)"], [*points[order], missing])
        return
    low, high = (edges[0], edges[-1]) if len(edges) else (0.0, 0.0)
    room = (high - low) / 10 or abs(low) / 10 or 1.0
    ax.stairs(points, [low - room, *edges, high + room], baseline=None, linewidth=2)
    ax.axhline(missing, color="C1", linestyle=":", label="missing")


def _draw_numbers(ax: Axes, cells: Array, points: Array) -> None:
    gaps = np.isnan(cells)
    dots(ax, cells[~gaps], points[~gaps])
    if gaps.any():
        ax.axhline(points[gaps].mean(), color="C1", linestyle=":", label="mean where missing")
    if gaps.all():
        return
    low, middle, tail, high = np.quantile(cells[~gaps], [0, 0.5, 0.9, 1])
    if low >= 0 and middle < tail < high / 20:  # A long tail would squeeze most rows into the margin.
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(middle or tail)))
        ax.set_xlim(left=-ax.xaxis.get_transform().linthresh / 10)  # type: ignore[attr-defined]


def _draw_levels(ax: Axes, column: Column, cells: Array, points: Array) -> None:
    names = [*(column.levels or ("false", "true")), "(missing)", "(unseen)"]
    codes = np.where(np.isnan(cells), -2, cells).astype(int) % len(names)
    counts = np.bincount(codes)
    kept = largest(counts, _MOST_LEVELS)
    kept = kept[np.argsort(-np.bincount(codes, points)[kept] / counts[kept], kind="stable")]
    line = np.full(len(names), -1)
    line[kept] = range(len(kept))
    shown = line[codes] >= 0
    dots(ax, points[shown], line[codes[shown]] + np.random.default_rng(0).uniform(-0.3, 0.3, shown.sum()))
    name_ticks(ax.yaxis, [short(names[code]) for code in kept], fontsize="small")
    ax.set_ylim(len(kept) - 0.4, -0.6)


def spell_cell(schema: Schema, at: int, cell: float) -> str:
    """Return "name = value" for an encoded cell of a column."""
    column = schema.special.get(at) or Column(schema.name(at))
    if np.isnan(cell):
        text = "(missing)"
    elif column.levels:
        text = short(column.levels[int(cell)]) if cell >= 0 else "(unseen)"
    elif column.kind == "date":
        text = str(np.datetime_as_string(np.datetime64(round(float(cell) * 86_400), "s"), "auto"))
    else:
        text = str(bool(cell)).lower() if column.kind == "boolean" else f"{cell:.6g}"
    return f"{short(column.name)} = {text}"
