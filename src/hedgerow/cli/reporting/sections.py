"""What a report says of each kind of model."""

import warnings
from typing import Any

import numpy as np

from hedgerow import plots
from hedgerow.cli.reporting.evidence import Evidence, pick
from hedgerow.cli.reporting.page import Page
from hedgerow.core.display import Listing, listing
from hedgerow.core.schema import encode_columns, level_text
from hedgerow.core.types import Array
from hedgerow.plots.canvas import largest
from hedgerow.plots.features import column_of, spell_cell
from hedgerow.theory.bounds import binomial_bound
from hedgerow.trees.score_table import is_stumps

_SHAPES = 7
_EXPLAINED = 2000  # Rows, unless they would have more cells than the next line allows.
_EXPLAINED_CELLS = 20_000_000
_STAGED_CELLS = 100_000_000


def describe(page: Page, evidence: Evidence) -> None:
    """Fill the page."""
    model, sample = evidence.model, evidence.sample
    lead = type(model).__name__ + (f" of {evidence.target!r}" if evidence.target else "") + "."
    if len(sample.keys) < sample.offered:
        lead += f" Scores are over all rows, and pictures over a random {len(sample.keys):,} or fewer."
    page.text(lead)
    if evidence.scores:
        page.heading("On this file")
        page.figures(evidence.scores)
    if hasattr(model, "staged_predict"):
        _quality(page, evidence)
        _features(page, model, sample.rows)
    elif hasattr(model, "p_values"):
        _novelty(page, evidence)
    else:
        _completion(page, evidence)
    _model(page, model)


def _quality(page: Page, evidence: Evidence) -> None:
    model, X, truth = evidence.model, evidence.sample.rows, evidence.sample.truth
    curve = "The error after each round."
    if truth is None:
        if hasattr(model, "loss_factors_") or len(getattr(model, "held_out_curve_", ())):
            page.plot(curve, plots.learning_curve, model)
        return
    classes = len(getattr(model, "classes_", [None]))
    if classes == 1:
        y = truth.column(0).to_numpy()
        page.plot(
            "Where the model is unbiased, the mean follows the diagonal.", plots.predictions, model, X, y
        )
    else:
        bound = binomial_bound(evidence.scores["errors"], evidence.scores["rows"], classes=classes)
        page.text(
            f"If these rows were drawn at random and had no part in the fit, the true error rate is at most "
            f"{bound.text}, with 95% confidence."
        )
        X, y = _known_labels(model, X, truth.column(0).to_pylist())
        if not len(y):
            return
        page.plot("Each line is a true class. Shades are shares of that class.", plots.confusion, model, X, y)
        page.plot(
            "Probabilities are right where they meet the diagonal. Bars are 95% intervals.",
            plots.calibration,
            model,
            X,
            y,
        )
        page.plot(
            "A margin is the vote for the true class less the largest other vote.", plots.margins, model, X, y
        )
    few = np.arange(min(len(y), max(1000, _STAGED_CELLS // (classes * model.n_estimators_ + 1))))
    page.plot(f"{curve} “These rows” are {len(few):,}.", plots.learning_curve, model, pick(X, few), y[few])


def _known_labels(model: Any, X: Any, labels: list[Any]) -> tuple[Any, Array]:
    """Return the rows whose label is one of the classes, and those labels in the classes' own type."""
    index = {level_text(label): at for at, label in enumerate(model.classes_.tolist())}
    codes = np.array([index.get(level_text(label), -1) for label in labels])
    return pick(X, np.flatnonzero(codes >= 0)), model.classes_[codes[codes >= 0]]


def _features(page: Page, model: Any, X: Any) -> None:
    page.heading("What the model uses")
    stumps, values = is_stumps(model.vote_.forest), None
    if X is None:
        page.plot("How much each column's splits helped in training.", plots.importances, model)
        sizes = model.feature_importances_ if stumps else np.zeros(0)
    else:
        X = _first_rows(X, model.n_features_in_ * len(getattr(model, "classes_", [None])))
        values = model.contributions(X)
        page.text(
            "A contribution (SHAP value) is how far a column moves one row's score from the base value. "
            f"These are of {len(values):,} rows. They describe the model, and do not show cause."
        )
        page.plot("", plots.importances, model, values=values)
        sizes = np.abs(values[..., :-1]).reshape(-1, model.n_features_in_).mean(axis=0)
    for column in largest(sizes, _SHAPES).tolist():
        page.plot("", plots.shape, model, column, *(() if stumps else (X,)), values=values)
    if stumps:
        page.heading("Score table")
        page.summary(model.score_table())


def _first_rows(X: Any, cells_a_row: int) -> Any:
    return pick(X, np.arange(min(X.shape[0], _EXPLAINED, 1 + _EXPLAINED_CELLS // cells_a_row)))


def _novelty(page: Page, evidence: Evidence) -> None:
    model, X, unusual = evidence.model, evidence.sample.rows, evidence.unusual
    if X is None:
        return
    page.plot("Rows that score under the threshold are flagged.", plots.novelty_scores, model, X)
    if model.embedding_ is None:
        return
    flagged = np.flatnonzero(model.predict(X) < 0)
    schema = model.schema_
    if len(flagged):
        rows = _first_rows(pick(X, flagged), schema.width)
        page.plot("What sets the flagged rows apart.", plots.importances, model, rows)
    if schema.width == 2 and not schema.level_counts.any() and _has_values(model, X):
        page.plot("Rows outside the line are flagged.", plots.boundary, model, X)
    page.heading("The most unusual rows")
    page.text(
        "Rows count from 1, under the header. A p-value is the share of normal rows that are as unusual."
    )
    matrix, shares = encode_columns(model, unusual.rows), model.explain(unusual.rows)
    lines = []
    for row, p_value in enumerate(model.calibration_.p_values(unusual.keys)):
        causes = (
            f"{spell_cell(schema, at, column_of(matrix, at)[row])} ({shares[row, at]:.0%})"
            for at in largest(shares[row] * (shares[row] >= min(0.05, shares[row].max())), 3).tolist()
        )
        lines.append(
            [f"{unusual.numbers[row] + 1:,}", f"{unusual.keys[row]:.4g}", f"{p_value:.2g}", "; ".join(causes)]
        )
    page.table(Listing(["Row", "Score", "p-value", "Largest shares of its novelty"], lines))


def _has_values(model: Any, X: Any) -> bool:
    matrix = encode_columns(model, X)
    return not any(np.isnan(column_of(matrix, at)).all() for at in (0, 1))


def _completion(page: Page, evidence: Evidence) -> None:
    model, X, truth = evidence.model, evidence.sample.rows, evidence.sample.truth
    if truth is not None:
        # Unknown ids were reported when the file was scored.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            caption = "Where the model is unbiased, the mean follows the diagonal."
            page.plot(caption, plots.predictions, model, X, truth.column(0).to_numpy())
    elif X is not None:
        shares = np.isnan(encode_columns(model, X)).mean(axis=0)
        order = largest(shares, len(shares))
        names = [column.name for column in model.schema_.columns]
        page.text("The errors are on observed cells that were hidden, in standard deviations of each column.")
        if len(order):
            page.table(listing(["Column with gaps", "Missing, %"], names, order, 50, (100 * shares).round(1)))
    page.heading("The fit")
    if model.path_ is not None:
        page.plot("A smaller penalty allows more factors, until they fit noise.", plots.penalty_path, model)
    page.plot("The strength of each factor.", plots.spectrum, model)


def _model(page: Page, model: Any) -> None:
    page.heading("The model")
    sizes = {"classes": "classes_", "support_rows": "support_", "users": "row_ids_", "items": "column_ids_"}
    values = {
        "learners": "n_estimators_",
        "algorithm": "algorithm_",
        "rank": "rank_",
        "penalty": "penalty_",
        "radius": "radius_",
        "threshold": "offset_",
    }
    page.figures(
        {"columns": model.schema_.width if hasattr(model, "schema_") else None}
        | {title: len(getattr(model, name)) for title, name in sizes.items() if hasattr(model, name)}
        | {title: getattr(model, name, None) for title, name in values.items()}
    )
    if hasattr(model, "certificate_"):
        page.summary(model.certificate_)
    elif hasattr(model, "stop_reason_"):
        page.text(f"Why it stopped: {model.stop_reason_.rstrip('.')}.")
    defaults = type(model)().get_params(deep=False)
    chosen = [
        f"{name}={value!r}"
        for name, value in model.get_params(deep=False).items()
        if repr(value) != repr(defaults[name]) and name not in ("n_jobs", "verbose")
    ]
    page.text(f"Settings other than the defaults: {', '.join(chosen) or 'none'}.")
