"""Games and experts: who plays what, how the gap closed, and how weights moved."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from hedgerow.core.errors import InputError
from hedgerow.plots.canvas import as_percent, bars, largest, legend, open_axes, require, short

_MOST_STEPS = 1000  # More rounds than this are averaged in spans.


def strategies(solution: Any, *, top: int = 10, ax: Axes | None = None) -> Axes:
    """Draw the `top` likeliest moves of each player of a solved game, or the agents of a Nash average."""
    if hasattr(solution, "agents"):
        title, sides = "Equilibrium of agents", [(solution.agents, solution.weights)]
    else:
        require(solution, "row_strategy", "a solved game or a Nash average")
        title = f"Strategies, with value {float(solution.value_text):.6g}"
        sides = [
            (solution.row_labels, solution.row_strategy),
            (solution.column_labels, solution.column_strategy),
        ]
    names, values = [], []
    colours: list[str] = []
    for side, (labels, strategy) in enumerate(sides):
        weights = np.asarray(strategy)
        order = largest(weights, top)
        names += [short(labels[at]) for at in order]
        values += weights[order].tolist()
        if rest := np.count_nonzero(weights > 0) - len(order):
            names.append(f"{rest:,} more")
            values.append(1 - weights[order].sum())
        colours += [f"C{side}"] * (len(names) - len(colours))
    ax = open_axes(ax, title, "probability")
    bars(ax, names, values, color=colours)
    if len(sides) == 2:
        players = [Patch(color="C0"), Patch(color="C1")]
        legend(ax, players, ["row player", "column player"], loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def gap(solution: Any, *, ax: Axes | None = None) -> Axes:
    """Draw how the gap between the bounds on a game's value closed."""
    require(solution, "gap_history", "a solved game")
    history = solution.gap_history[np.isfinite(solution.gap_history[:, 1])]
    ax = open_axes(ax, "Gap between the bounds", "iteration", "gap")
    ax.step(*history.T, where="post", marker="." if len(history) < 50 else None)
    if history[:, 1].any():
        ax.set_yscale("log")
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    return ax


def expert_weights(result: Any, *, top: int = 8, ax: Axes | None = None) -> Axes:
    """Draw experts' weights: round by round from `combine_forecasts`, or a `Hedge`'s present ones."""
    if not hasattr(result, "experts"):
        raise InputError(f"This plot needs combined forecasts or a Hedge; got a {type(result).__name__}.")
    weights = np.asarray(result.weights)
    if weights.ndim == 1:
        order = largest(weights, top)
        ax = open_axes(ax, "Weights of experts", "weight")
        bars(ax, [short(result.experts[at]) for at in order], weights[order])
        return ax
    starts = np.unique(np.linspace(0, len(weights), _MOST_STEPS, endpoint=False).astype(int))
    edges = np.append(starts, len(weights))
    means = np.nan_to_num(np.add.reduceat(weights, starts) / np.diff(edges)[:, None])
    order = largest(means.sum(axis=0), top)
    layers, names = list(means[:, order].T), [short(result.experts[at]) for at in order]
    colours = [f"C{at}" for at in range(len(order))]
    if rest := means.shape[1] - len(order):
        layers.append(means.sum(axis=1) - means[:, order].sum(axis=1))
        names, colours = [*names, f"{rest:,} more"], [*colours, "0.85"]
    ax = open_axes(ax, "Weights of experts", "round", "weight")
    areas = ax.stackplot(edges, np.pad(layers, ((0, 0), (0, 1)), "edge"), colors=colours, step="post")
    ax.set(xlim=(0, len(weights)), ylim=(0, 1))
    as_percent(ax.yaxis)
    legend(ax, areas[::-1], names[::-1], loc="upper left", bbox_to_anchor=(1, 1))
    return ax
