"""Fit a model for the command line, and measure it on rows that it has not seen."""

import time
from collections.abc import Iterable
from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier

from hedgerow.cli import classifiers, regressors
from hedgerow.cli.display import Result, Shown, tell
from hedgerow.cli.kinds import take_rows
from hedgerow.core.targets import encode_labels
from hedgerow.core.types import Array

_USUAL_SHARE = 0.2
_MOST_HELD = 10_000  # These measure an accuracy to within half a point.
LEAST_HELD = 5
_NEGLIGIBLE_SHARE = 0.05  # Fewer held-out rows than this are not worth a second fit.
_TOP_FEATURES = 10


def train(
    model: Any, features: Any, target: Any, name: str | None, share: float | None = None, seed: int = 0
) -> Result:
    """Fit `model` and describe it. It is measured first, as a twin that is fitted without some rows."""
    rows, classifying = len(target), is_classifier(model)
    groups = (
        encode_labels(target, rows, f"The target {name!r}")[1] if classifying else np.zeros(rows, np.int32)
    )
    wanted = held_share(rows, share)
    held = _hold_out(groups, wanted, seed)
    measured = held.sum() >= LEAST_HELD
    refit = not measured or wanted > _NEGLIGIBLE_SHARE
    if measured and refit and model.max_time is not None and model.max_time > 0:
        model.set_params(max_time=model.max_time / 2)
    start, quality = time.perf_counter(), None
    if measured:
        twin = clone(model) if refit else model
        twin.fit(take_rows(features, ~held), take_rows(target, ~held))
        quality = measure(twin, [(take_rows(features, held), take_rows(target, held))])
    elif wanted:
        tell("There are too few rows to hold any out, so the model is not measured.")
    if refit:
        model.fit(features, target)
    tell(f"Trained in {time.perf_counter() - start:.2f} s.")
    return describe(model, name, rows, rows if refit else rows - int(held.sum()), quality)


def held_share(rows: int, share: float | None) -> float:
    """Return the share of the rows to measure on, if the user has not set it."""
    return min(_USUAL_SHARE, _MOST_HELD / rows) if share is None else share


def measure(model: Any, batches: Iterable[tuple[Any, Any]]) -> Result:
    """Return a model's scores on batches of features and targets."""
    return (classifiers.score if is_classifier(model) else regressors.score)(model, batches)


def describe(model: Any, name: str | None, rows: int, fitted: int, quality: Result | None) -> Result:
    """Return what `fit` reports."""
    return {
        "model": type(model).__name__,
        "target": name,
        "rows": rows,
        "rows_fitted": Shown(rows) if fitted == rows else fitted,
        "features": model.n_features_in_,
        "classes": Shown(model.classes_, len(model.classes_)) if is_classifier(model) else None,
        "learners": len(model.estimator_weights_),
        "stop_reason": getattr(model, "stop_reason_", None),
        "certificate": getattr(model, "certificate_", None),
        "held_out": quality,
        "top_features": _top_features(model),
    }


def _hold_out(groups: Array, share: float, seed: int) -> Array:
    """Mark about `share` of each group at random, but never the whole of one."""
    rng = np.random.default_rng(seed)
    held = np.zeros(len(groups), bool)
    order = np.argsort(groups.astype(np.int16), kind="stable")
    for members in np.split(order, np.cumsum(np.bincount(groups))[:-1]):
        count = min(len(members) - 1, int(share * len(members) + 0.5))
        held[rng.choice(members, count, replace=False)] = True
    return held


def _top_features(model: Any) -> list[Result]:
    importances = model.feature_importances_
    return [
        {"feature": model.schema_.name(at), "importance": classifiers.share(importances[at])}
        for at in np.argsort(-importances, kind="stable")[:_TOP_FEATURES].tolist()
        if importances[at] > 0
    ]
