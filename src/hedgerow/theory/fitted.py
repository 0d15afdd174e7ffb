"""The edges of a fitted classifier, and bounds on its training error and its true error."""

import math
from typing import Any

import numpy as np
from scipy.special import logsumexp
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from hedgerow.boosting.voter import Voter
from hedgerow.boosting.votes import TreeVote
from hedgerow.core.errors import InputError
from hedgerow.core.targets import match_labels
from hedgerow.core.types import Array
from hedgerow.theory.bounds import Bound, binomial_bound
from hedgerow.theory.capacity import hoeffding, log_growth, rademacher
from hedgerow.theory.ranges import check_share

_THRESHOLDS = 2.0 ** (-np.arange(64) / 6)  # Fixed before any data is seen, so that the best may be taken.


def edges(model: Any) -> Array:
    """Return by how much each round's learner beat guessing: 1 − 1/K less its weighted error."""
    _require_rounds(model, "edges")
    return 1 - 1 / model.n_classes_ - model.estimator_errors_


def training_error_bounds(model: Any) -> Array:
    """Return a bound on the training error of an `AdaBoostClassifier` after each round.

    The error is weighted as in `fit`, and is that on the rows that were boosted. A bound of 1 is vacuous.
    Gentle AdaBoost with more than two classes has no other, since its loss can be small on a wrong row.
    """
    _require_rounds(model, "training_error_bounds")
    if model.algorithm_ == "gentle" and model.n_classes_ > 2:
        return np.ones(model.n_estimators_)
    with np.errstate(divide="ignore"):  # A learner without errors has a factor of 0.
        return np.exp(np.minimum(np.cumsum(np.log(model.loss_factors_)), 0))


def held_out_bound(model: Any, X: Any, y: Any, delta: float = 0.05) -> Bound:
    """Bound the true error of any fitted classifier by its errors on rows that it has not seen.

    This is the bound to quote: it is exact, and does not depend on how complex the model is.
    """
    if not (hasattr(model, "__sklearn_tags__") and is_classifier(model)):
        raise InputError(f"held_out_bound needs a classifier; got a {type(model).__name__}.")
    said = model.predict(X)
    classes, rows = np.asarray(model.classes_), len(said)
    errors = np.count_nonzero(match_labels(y, classes, rows) != match_labels(said, classes, rows))
    return binomial_bound(int(errors), rows, delta, classes=len(classes))


def margin_bound(model: Any, X: Any, y: Any, delta: float = 0.05, *, vc_dim: int | None = None) -> Bound:
    """Bound the true error of a vote by its margins on its own training rows, however many learners it has.

    For the best of 64 thresholds θ, the bound is the mean of clip(1 − margin/θ, 0, 1), plus 2(K − 1)/θ
    times the learners' Rademacher complexity on these rows, plus a term for the confidence. Built-in
    trees are counted. For other learners and two classes, pass the `vc_dim` of their class.
    """
    delta = check_share(delta, "delta")
    if not isinstance(model, Voter):
        raise InputError(f"margin_bound needs a boosted classifier; got a {type(model).__name__}.")
    margins = model.margins(X, y)
    rows, classes = len(margins), model.n_classes_
    log_labellings, choices = _count_learners(model, rows, vc_dim)
    losses = np.array([np.clip(1 - margins / threshold, 0, 1).mean() for threshold in _THRESHOLDS])
    values = losses + 2 * (classes - 1) / _THRESHOLDS * rademacher(log_labellings, rows)
    best = int(values.argmin())
    # The complexity is that on this sample, which costs a factor of 3 and half of delta.
    confidence = 3 * hoeffding(rows, delta / (2 * choices * len(_THRESHOLDS)))
    scope = (
        f"margin loss {losses[best]:.3g} at threshold {_THRESHOLDS[best]:.3g} on {rows:,} rows, "
        "which must be independent draws, and may be the training rows"
    )
    return Bound(float(values[best]) + confidence, float(losses[best]), delta, scope, classes)


def _count_learners(model: Voter, rows: int, vc_dim: int | None) -> tuple[float, int]:
    """Return the log of the ways in which the learners can label the rows, and what to divide delta by."""
    vote, classes = model.vote_, model.n_classes_
    if vc_dim is not None and classes == 2:
        return log_growth(rows, vc_dim), 1
    if vc_dim is not None or not isinstance(vote, TreeVote):
        raise InputError(
            "margin_bound needs the built-in trees, or else two classes and the learners' vc_dim. "
            "held_out_bound serves any classifier."
        )
    leaves = int(np.diff(vote.forest.starts).max(initial=1) + 1) // 2
    levels = model.schema_.level_counts
    # A cut lies in one of rows + 1 gaps and sends missing values either way. A category takes any subset.
    splits = logsumexp(np.where(levels > 0, (levels + 1) * math.log(2), math.log(2 * (rows + 1))))
    shapes = math.lgamma(2 * leaves - 1) - math.lgamma(leaves + 1) - math.lgamma(leaves)  # Catalan's number.
    # A leaf of real outputs is a mixture of leaves that each vote for a subset of the classes.
    labels = math.log(classes) if vote.discrete or classes == 2 else classes * math.log(2)
    # The data chose the size and the kind of the trees. The sum of 1/(L(L + 1)) over all sizes L is 1.
    return shapes + (leaves - 1) * float(splits) + leaves * labels, 2 * leaves * (leaves + 1)


def _require_rounds(model: Any, job: str) -> None:
    if isinstance(model, Voter):
        check_is_fitted(model)
    if not isinstance(model, Voter) or not hasattr(model, "loss_factors_"):
        raise InputError(
            f"{job} needs the rounds of an AdaBoostClassifier, and this {type(model).__name__} has none. "
            "See margin_bound and held_out_bound."
        )
