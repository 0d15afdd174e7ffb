"""What all plots share: axes, bars and dots, and labels in which users' text stays text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from hedgerow.core.display import printable
from hedgerow.core.errors import InputError
from hedgerow.core.types import Array

GUIDE: dict[str, Any] = {"color": "0.45", "linestyle": "--", "linewidth": 1}
_LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}  # Else $…$ or a backslash is a formula.
_LONGEST = 32  # Letters of a label.
_MOST_DOTS = 5000


def open_axes(ax: Axes | None, title: str, x: str = "", y: str = "") -> Axes:
    """Return `ax`, or the axes of a new figure, with a title and labels."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(layout="constrained")[1]
    ax.set_title(title, loc="left", **_LITERAL)
    ax.set_xlabel(x, **_LITERAL)
    ax.set_ylabel(y, **_LITERAL)
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def short(label: Any) -> str:
    """Spell a user's label on one line. A long one loses its middle, since both ends often matter."""
    text = printable(label)
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST - 11]}…{text[-10:]}"


def name_ticks(axis: Any, labels: Sequence[str], **style: Any) -> None:
    """Put `labels` at 0, 1, 2 and so on."""
    axis.set_ticks(range(len(labels)), labels, **_LITERAL, **style)


def as_percent(axis: Any) -> None:
    """Show shares on an axis as percentages."""
    axis.set_major_formatter(PercentFormatter(1))


def legend(ax: Axes, handles: Sequence[Any] = (), labels: Sequence[str] = (), **style: Any) -> None:
    """Add a legend of these handles and users' labels, or else of the artists' own labels."""
    if not handles:
        handles, labels = ax.get_legend_handles_labels()
    if handles:
        # Matplotlib drops a label that starts with an underscore, unless it is set afterwards.
        texts = ax.legend(handles, ["-"] * len(handles), frameon=False, fontsize="small", **style).get_texts()
        for text, label in zip(texts, labels, strict=True):
            text.set(text=label, **_LITERAL)


def bars(ax: Axes, labels: Sequence[str], values: Any, **style: Any) -> None:
    """Draw a bar for each label, from the top down."""
    ax.barh(range(len(labels)), values, **style)
    name_ticks(ax.yaxis, labels)
    ax.tick_params("y", length=0)
    ax.set_ylim(max(len(labels), 4) - 0.4, -0.6)


def dots(ax: Axes, x: Array, y: Array, **style: Any) -> None:
    """Scatter the points, or as many of them as can be told apart."""
    kept = slice(None) if len(x) <= _MOST_DOTS else np.random.default_rng(0).choice(len(x), _MOST_DOTS, False)
    look: dict[str, Any] = {"s": 9, "linewidths": 0, "alpha": float(np.clip(300 / max(len(x), 1), 0.25, 0.8))}
    ax.scatter(x[kept], y[kept], rasterized=len(x) > 300, **(look | style))


def largest(values: Array, top: int) -> Array:
    """Return the positions of the `top` largest values that are over 0, the largest first."""
    if not isinstance(top, int | np.integer) or top < 1:
        raise InputError(f"top must be a whole number of 1 or more; got {top!r}.")
    positive = np.flatnonzero(values > 0)
    return positive[np.argsort(-values[positive], kind="stable")[:top]]


def require(subject: Any, attribute: str, wanted: str) -> None:
    """Refuse a model that is not fitted, or anything without `attribute`. `wanted` says what has it."""
    if hasattr(subject, "fit"):
        from sklearn.utils.validation import check_is_fitted

        check_is_fitted(subject)
    if not hasattr(subject, attribute):
        raise InputError(f"This plot needs {wanted}; got a {type(subject).__name__}.")
