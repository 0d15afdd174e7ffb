"""How well a model predicts: by round, by margin, by probability and by class."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from hedgerow.core.errors import InputError
from hedgerow.core.targets import check_numbers, match_labels
from hedgerow.plots.canvas import (
    GUIDE,
    as_percent,
    dots,
    largest,
    legend,
    name_ticks,
    open_axes,
    require,
    short,
)
from hedgerow.theory.fitted import training_error_bounds


def learning_curve(model: Any, X: Any = None, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw the error after each round on the fit's held-out rows and on `X`, and the training error's bound.

    A regressor's error is the root mean square, and it has no bound.
    """
    require(model, "staged_predict", "a boosted model")
    if (X is None) != (y is None):
        raise InputError("X and y must be given together.")
    classifying, rounds = hasattr(model, "classes_"), np.arange(1, model.n_estimators_ + 1)
    errors = None if X is None else _staged_errors(model, X, y)
    ax = open_axes(ax, "Learning curve", "round", "error" if classifying else "root mean squared error")
    marker = "o" if len(rounds) < 10 else None
    if errors is not None:
        ax.plot(rounds, errors, color="C0", marker=marker, label="these rows")
    if len(curve := getattr(model, "held_out_curve_", np.zeros((0, 3)))):
        ax.plot(curve[:, 0], curve[:, -1], color="C1", marker=".", label="held out in the fit")
    if hasattr(model, "loss_factors_") and ((bounds := training_error_bounds(model)) < 1).any():
        ax.plot(rounds, bounds, marker=marker, label="bound on the training error", **GUIDE)
    ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    ax.set_ylim(bottom=0)
    if classifying:
        as_percent(ax.yaxis)
    legend(ax)
    return ax


def margins(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the share of rows at or under each margin. Those under 0 are the errors."""
    require(model, "margins", "a boosted classifier")
    values = np.sort(model.margins(X, y))
    at = np.unique(np.linspace(0, len(values) - 1, 1000).astype(int))
    ax = open_axes(ax, "Margins", "margin", "rows at or under it")
    ax.step([values[0], *values[at]], [0, *(at + 1) / len(values)], where="post")
    ax.axvline(0, label=f"{np.mean(values < 0):.1%} of rows are under 0", **GUIDE)
    if hasattr(model, "certificate_"):
        ax.axvline(model.certificate_.lower, color="C1", linewidth=1, label="soft margin of the fit")
    as_percent(ax.yaxis)
    legend(ax)
    return ax


def calibration(model: Any, X: Any, y: Any, *, bins: int = 10, ax: Axes | None = None) -> Axes:
    """Draw how often predictions come true against their probability, with 95% intervals.

    With two classes it is the probability of the second, and with more, that of the predicted class.
    """
    from scipy.special import betaincinv

    require(model, "predict_proba", "a classifier")
    shares = model.predict_proba(X)
    truth = match_labels(y, model.classes_, len(shares))
    if shares.shape[1] == 2:
        said, happened, event = shares[:, 1], truth == 1, f"class {short(model.classes_[1])}"
    else:
        said, happened, event = shares.max(axis=1), truth == shares.argmax(axis=1), "the predicted class"
    # Bins of equal width would hide a rare class, all of whose probabilities are small.
    group = (
        np.minimum((said / said.max() * bins).astype(int), bins - 1) if said.any() else np.zeros_like(truth)
    )
    rows, hits, total = (np.bincount(group, weights) for weights in (None, happened, said))
    hits, total, rows = hits[rows > 0], total[rows > 0], rows[rows > 0]
    low = np.where(hits > 0, betaincinv(np.maximum(hits, 1), rows - hits + 1, 0.025), 0)
    high = np.where(hits < rows, betaincinv(hits + 1, np.maximum(rows - hits, 1), 0.975), 1)
    ax = open_axes(ax, "Calibration", f"probability of {event}", "share that came true")
    ax.axline((0, 0), slope=1, **GUIDE)
    ax.vlines(total / rows, low, high, color="C0", alpha=0.4)
    ax.plot(total / rows, hits / rows, color="C0", marker="o", markersize=4)
    return ax


def confusion(model: Any, X: Any, y: Any, *, top: int = 26, ax: Axes | None = None) -> Axes:
    """Draw what each true class is predicted as. Past `top` classes, those in most errors are kept."""
    require(model, "classes_", "a classifier")
    said, count = model.predict(X), len(model.classes_)
    truth, said = (match_labels(labels, model.classes_, len(said)) for labels in (y, said))
    wrong = truth != said
    kept = np.sort(largest(1 + np.bincount(np.append(truth[wrong], said[wrong]), minlength=count), top))
    cells = np.array([np.bincount(said[truth == label], minlength=count)[kept] for label in kept])
    shares = cells / np.maximum(np.bincount(truth, minlength=count)[kept, None], 1)
    title = "Confusion" if len(kept) == count else f"Confusion in {len(kept)} of {count:,} classes"
    ax = open_axes(ax, title, "predicted", "true")
    ax.pcolormesh(*[np.arange(len(kept))] * 2, np.sqrt(shares), cmap="Blues", vmin=0, vmax=1)
    names, size = [short(label) for label in model.classes_[kept]], "small" if len(kept) <= 14 else "xx-small"
    name_ticks(ax.xaxis, names, fontsize=size, rotation=90 * (sum(map(len, names)) > 45))
    name_ticks(ax.yaxis, names, fontsize=size)
    ax.set_ylim(len(kept) - 0.5, -0.5)
    for row, column in np.argwhere(cells) if len(kept) <= 10 else ():
        ink = "white" if shares[row, column] > 0.4 else "black"
        ax.text(column, row, f"{cells[row, column]:,}", color=ink, ha="center", va="center", fontsize=size)
    return ax


def predictions(model: Any, X: Any, y: Any, *, ax: Axes | None = None) -> Axes:
    """Draw a regressor's or a `MatrixCompleter`'s true values against its predictions, and their mean."""
    require(model, "predict", "a model that predicts a quantity")
    if hasattr(model, "classes_"):
        raise InputError(
            "This plot needs a model that predicts a quantity. For a classifier, see `confusion`."
        )
    said = model.predict(X)
    truth = check_numbers(y, len(said))
    groups = np.array_split(np.argsort(said), np.clip(len(said) // 30, 1, 20))
    ax = open_axes(ax, "Predictions", "predicted", "true")
    dots(ax, said, truth)
    means = ([values[group].mean() for group in groups] for values in (said, truth))
    ax.plot(*means, color="C1", marker=".", label="mean true value")
    ax.axline((said.mean(), said.mean()), slope=1, **GUIDE)
    legend(ax)
    return ax


def _staged_errors(model: Any, X: Any, y: Any) -> list[float]:
    rows = len(model.predict(X))
    if not hasattr(model, "classes_"):
        truth = check_numbers(y, rows)
        return [np.sqrt(np.mean((said - truth) ** 2)) for said in model.staged_predict(X)]
    truth = match_labels(y, model.classes_, rows)
    return [
        np.count_nonzero((scores > 0 if scores.ndim == 1 else scores.argmax(axis=1)) != truth) / rows
        for scores in model.staged_decision_function(X)
    ]
