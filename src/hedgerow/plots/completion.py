"""Matrix completion: the search for the penalty, and the factors that it left."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogFormatter, MaxNLocator

from hedgerow.core.errors import InputError
from hedgerow.plots.canvas import GUIDE, legend, open_axes, require

_WANTED = "a MatrixCompleter or a LowRankImputer"


def penalty_path(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the held-out error at each penalty that the search tried, with the rank beside each point."""
    require(model, "path_", _WANTED)
    if model.path_ is None:
        raise InputError(
            'This model searched no penalties. Fit it with penalty="auto", on more than a few cells.'
        )
    path = model.path_
    ax = open_axes(ax, "Penalty path", "penalty (the figures are ranks)", "held-out RMSE")
    ax.plot(path.penalties, path.rmse, marker="o", markersize=4)
    for penalty, error, rank in zip(path.penalties, path.rmse, path.ranks, strict=True):
        ax.annotate(str(rank), (penalty, error), (3, 5), textcoords="offset points", fontsize="small")
    ax.axvline(model.penalty_, label="chosen", **GUIDE)
    if (path.penalties > 0).all():
        ax.set_xscale("log")
        ax.xaxis.set_major_formatter("{x:g}")
        ax.xaxis.set_minor_formatter(LogFormatter(minor_thresholds=(2, 0.5)))
    ax.margins(0.08)
    ax.invert_xaxis()
    legend(ax)
    return ax


def spectrum(model: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the singular values of the fitted matrix, largest first."""
    require(model, "singular_values_", _WANTED)
    values = np.sort(model.singular_values_)[::-1]
    ax = open_axes(ax, f"Spectrum, of rank {len(values):,}", "factor", "singular value")
    ax.stairs(values, np.arange(len(values) + 1) + 0.5, fill=True)
    ax.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    return ax
