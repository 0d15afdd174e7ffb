"""From the parameters of a boosted model to the recipes that they allow."""

import math
from collections.abc import Callable
from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import get_tags

from hedgerow.boosting.defaults import MOST_ROUNDS, default_entries
from hedgerow.boosting.learners import feature_count, is_plain_tree, row_count, translate, weight_keyword
from hedgerow.boosting.race import Entry
from hedgerow.boosting.recipes import GivenRecipe, Recipe
from hedgerow.core.errors import InputError

TEXTBOOK_ROUNDS = 50
_TREE_PARAMETERS = ("max_depth", "max_leaf_nodes", "min_samples_leaf", "max_features")


def is_auto(value: Any) -> bool:
    """Whether a parameter is left to be chosen."""
    return isinstance(value, str) and value == "auto"


def _whole(value: Any, least: int) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least


def _share(value: Any) -> bool:
    return isinstance(value, Real) and 0 < float(value) <= 1


def _flag(value: Any) -> bool:
    return isinstance(value, bool | np.bool_)


_ALLOWED: dict[str, tuple[Callable[[Any], bool], str]] = {
    "n_estimators": (lambda value: _whole(value, 1), "a whole number from 1"),
    "learning_rate": (
        lambda value: isinstance(value, Real) and 0 < float(value) < math.inf,
        "a positive number",
    ),
    "algorithm": (lambda value: str(value).lower() in ("samme", "gentle"), '"samme", "gentle"'),
    "max_depth": (lambda value: value is None or _whole(value, 1), "a whole number from 1, None"),
    "max_leaf_nodes": (lambda value: value is None or _whole(value, 2), "a whole number from 2, None"),
    "min_samples_leaf": (lambda value: _whole(value, 1) or _share(value), "a count of rows, a share of them"),
    "max_features": (
        lambda value: _whole(value, 1) or _share(value) or value is None or str(value) in ("sqrt", "log2"),
        'a count of columns, a share of them, "sqrt", "log2", None',
    ),
    "subsample": (_share, "a number above 0 and at most 1"),
    "loss": (
        lambda value: str(value) in ("linear", "square", "exponential"),
        '"linear", "square", "exponential"',
    ),
    "nu": (lambda value: isinstance(value, Real) and 0 <= float(value) <= 1, "a number from 0 to 1"),
    "early_stopping": (_flag, "True, False"),
    "resample": (_flag, "True, False"),
}


def check_ranges(model: Any) -> None:
    """Refuse those of a model's parameters, among the ones that may be "auto", that are out of range."""
    for name, (allows, wanted) in _ALLOWED.items():
        value = getattr(model, name, "auto")
        if not is_auto(value) and not allows(value):
            raise InputError(f'{name} must be {wanted} or "auto"; got {value!r}.')


def check_estimator(model: Any) -> None:
    """Refuse an `estimator` that does not do the model's own job, or cannot take the weights asked for."""
    estimators, job = listed(model.estimator), get_tags(model).estimator_type
    if not estimators or not all(
        hasattr(each, "__sklearn_tags__") and get_tags(each).estimator_type == job for each in estimators
    ):
        raise InputError(
            f"estimator must be a scikit-learn {job} or a list of them; got {model.estimator!r}."
        )
    for each in estimators if not is_auto(model.resample) and not model.resample else ():
        if weight_keyword(each) is None:
            raise InputError(f"{type(each).__name__} takes no sample_weight, so resample cannot be False.")


def check_parameters(model: Any) -> None:
    """Refuse parameters of AdaBoost that are out of range or contradict each other."""
    check_ranges(model)
    if model.estimator is None:
        return
    check_estimator(model)
    for name in _TREE_PARAMETERS:
        if not is_auto(getattr(model, name)):
            raise InputError(f"{name} is for the default trees. With an estimator, set it on the estimator.")
    built_in = uses_built_in_trees(model)
    gentle = getattr(model, "algorithm", "").lower() == "gentle"
    if gentle and not (built_in and len(listed(model.estimator)) == 1):
        raise InputError('algorithm="gentle" needs the default trees or one plain DecisionTreeClassifier.')
    if not built_in and not is_auto(model.subsample):
        raise InputError("subsample is for trees. For other learners, see resample.")


def listed(estimator: Any) -> list[Any]:
    """Return the one or more learners of an `estimator` parameter."""
    return list(estimator) if isinstance(estimator, list | tuple) else [estimator]


def uses_built_in_trees(model: Any) -> bool:
    """Whether the fit runs on the tree engine."""
    return model.estimator is None or (
        not resamples(model) and all(map(is_plain_tree, listed(model.estimator)))
    )


def resamples(model: Any) -> bool:
    """Whether the user has asked for rows drawn by weight, in place of weights."""
    return not is_auto(model.resample) and bool(model.resample)


def allowed_entries(model: Any, training: Any) -> list[Entry]:
    """Return the recipes to choose from: the textbook one if there is an estimator, or else the defaults."""
    algorithm, rows, width = model.algorithm.lower(), training.rows, model.n_features_in_
    rounds = TEXTBOOK_ROUNDS if is_auto(model.n_estimators) else int(model.n_estimators)
    if not uses_built_in_trees(model):
        rate = 1.0 if is_auto(model.learning_rate) else float(model.learning_rate)
        return [Entry(GivenRecipe(rate, listed(model.estimator), resamples(model)), rounds)]
    if model.estimator is not None:
        trees = tuple(translate(tree, rows, width) for tree in listed(model.estimator))
        entries = [Entry(Recipe("samme" if algorithm == "auto" else algorithm, 1.0, trees), rounds)]
    else:
        algorithm = "gentle" if algorithm == "auto" else algorithm
        entries = default_entries(rows, len(training.problem.features), training.classes, algorithm)
    return [overridden_entry(entry, model, rows, width) for entry in entries]


def overridden_entry(entry: Entry, model: Any, rows: int, width: int) -> Entry:
    """Return an entry with the parameters that the user has set."""
    rounds = entry.rounds if is_auto(model.n_estimators) else int(model.n_estimators)
    # A pilot is no guide to other trees or rates than its own.
    own = all(is_auto(getattr(model, name)) for name in ("max_depth", "max_leaf_nodes", "learning_rate"))
    if entry.pilot and not own and is_auto(model.n_estimators):
        rounds = MOST_ROUNDS
    return Entry(_overridden(entry.recipe, model, rows, width), rounds, entry.pilot if own else None)


def resumed_recipe(model: Any, training: Any) -> Any:
    """Return the recipe of the last fit, with any parameters that have been set since."""
    if model.estimator is None:
        recipe = _overridden(model.recipe_, model, training.rows, model.n_features_in_)
    else:
        recipe = allowed_entries(model, training)[0].recipe
    if {recipe.algorithm, model.algorithm.lower()} - {"auto"} != {model.recipe_.algorithm}:
        raise InputError(f"warm_start cannot change the algorithm, which is {model.recipe_.algorithm!r}.")
    return recipe


def _overridden(recipe: Recipe, model: Any, rows: int, width: int) -> Recipe:
    changes: dict[str, Any] = {}
    if not is_auto(model.max_depth):  # A depth alone replaces the default limit on leaves.
        changes.update(max_depth=model.max_depth, max_leaves=None)
    if not is_auto(model.max_leaf_nodes):
        changes["max_leaves"] = model.max_leaf_nodes
    if not is_auto(model.min_samples_leaf):
        changes["min_rows_leaf"] = row_count(model.min_samples_leaf, rows)
    if not is_auto(model.max_features):
        changes.update(features=feature_count(model.max_features, width), cuts=0)
    if not is_auto(model.subsample):
        changes["sample_rows"] = None if model.subsample == 1 else float(model.subsample * rows)
    trees = tuple(replace(tree, **changes) for tree in recipe.trees)
    rate = recipe.rate if is_auto(model.learning_rate) else float(model.learning_rate)
    # Only a learner that varies by chance has anything to add after a round without errors, or twice
    # on the same weights.
    if any(tree.is_random(width) for tree in trees):
        return replace(recipe, rate=rate, trees=trees)
    smoothing = 0.0 if recipe.algorithm == "samme" else recipe.smoothing
    return replace(recipe, rate=rate, trees=trees[:1] if recipe.in_turn else trees, smoothing=smoothing)
