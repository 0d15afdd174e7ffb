"""scikit-learn estimators as weak learners. Plain decision trees are translated to the built-in ones."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, NamedTuple, Self

import narwhals.stable.v2 as nw
import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import has_fit_parameter

from hedgerow.boosting.training import Labelled, TrainingSet
from hedgerow.boosting.votes import leaf_votes, score_columns
from hedgerow.core.errors import InputError
from hedgerow.core.schema import Schema
from hedgerow.core.types import Array
from hedgerow.trees.growing import TreeSettings
from hedgerow.trees.routing import add_votes
from hedgerow.trees.rows import Rows


def is_plain_tree(estimator: Any) -> bool:
    """Whether the built-in trees can stand in for `estimator`."""
    return (
        type(estimator) in (DecisionTreeClassifier, DecisionTreeRegressor)
        and estimator.criterion in ("gini", "squared_error")
        and estimator.splitter == "best"
        and estimator.class_weight is None
        and estimator.monotonic_cst is None
        and estimator.ccp_alpha == 0
    )


def translate(tree: Any, rows: int, width: int) -> TreeSettings:
    """Return the settings of a scikit-learn tree for data of this size."""
    tree._validate_params()
    return TreeSettings(
        max_depth=tree.max_depth,
        max_leaves=tree.max_leaf_nodes,
        min_rows_leaf=row_count(tree.min_samples_leaf, rows),
        min_rows_split=max(2, row_count(tree.min_samples_split, rows)),
        min_weight=float(tree.min_weight_fraction_leaf),
        min_gain=float(tree.min_impurity_decrease),
        features=feature_count(tree.max_features, width),
    )


def row_count(setting: float, rows: int) -> int:
    """Read a count of rows, which may be given as a share of them."""
    return int(setting) if isinstance(setting, Integral) else math.ceil(setting * rows)


def feature_count(setting: Any, width: int) -> int | None:
    """Read `max_features` as scikit-learn does."""
    if setting is None or isinstance(setting, Integral):
        return setting  # type: ignore[return-value]
    named = {"sqrt": math.sqrt, "log2": math.log2}
    return max(1, int(named[setting](width) if setting in named else setting * width))


def as_given(X: Any, matrix: Any, schema: Schema) -> Any:
    """Return what a user's own learner reads: a frame with the fitted columns, text, or else `matrix`."""
    frame = nw.from_native(X, eager_only=True, pass_through=True)
    if isinstance(frame, nw.DataFrame) and schema.names is not None:
        by_name = list(frame.columns) != list(schema.names) and set(schema.names) <= set(frame.columns)
        return frame[list(schema.names)].to_native() if by_name else X
    return np.asarray(X, object) if schema.level_counts.any() else matrix


class Fitted(NamedTuple):
    """A fitted classifier, seen as a tree whose leaf k names class k."""

    model: Any
    classes: Array

    @property
    def majority(self) -> Array:
        """The class of each leaf."""
        return np.arange(len(self.classes), dtype=np.uint16)

    def leaves(self, X: Any) -> Array:
        """Return the number of the class that the model predicts for each row."""
        said = np.asarray(self.model.predict(X)).ravel()
        numbers = np.minimum(self.classes.searchsorted(said), len(self.classes) - 1)
        if (self.classes[numbers] != said).any():
            raise InputError(f"{type(self.model).__name__} predicts values that are not classes of y.")
        return numbers.astype(np.uint32)


class GivenRows(Rows):
    """Rows as the user gave them."""

    def route(self, tree: Any) -> Array:
        """Set and return `leaves`, for a `Fitted` classifier."""
        if len(self.labels):
            self.leaves = tree.leaves(self.data)
        return self.leaves


class GivenSet(TrainingSet):
    """Rows for a user's own learners, in one block."""

    def __init__(self, rows: Labelled, names: Array, seed: int) -> None:
        super().__init__(rows, len(names), 1, seed)
        self.data, self.names = rows.data, names
        self.targets = names[rows.labels]  # What the learners are fitted to.

    def _block(self, part: int, weights: Array) -> Rows:
        return GivenRows(self.data, self.labels, weights)

    def _take(self, part: int, rows: Array, labels: Array, weights: Array) -> Rows:
        return GivenRows(_safe_indexing(self.data, rows), labels, weights)

    def _wrap(self, data: Any, labels: Array, weights: Array) -> Rows:
        return GivenRows(data, labels, weights)


def weight_keyword(estimator: Any) -> str | None:
    """Return the keyword by which `fit` takes row weights, or None if it does not."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        inner = None if get_config()["enable_metadata_routing"] else weight_keyword(last)
        return inner and f"{name}__{inner}"
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None


def seeded_clone(estimator: Any, seed: int) -> Any:
    """Return an unfitted copy with every `random_state` in it set."""
    model = clone(estimator)
    names = [name for name in model.get_params() if name.rpartition("__")[2] == "random_state"]
    return model.set_params(**dict.fromkeys(names, seed % (2**31 - 1)))


@dataclass(frozen=True)
class GivenLearner:
    """Fits copies of `estimator` to the weights of a block: by `keyword`, or without one, by resampling."""

    estimator: Any
    keyword: str | None
    training: GivenSet
    block: Rows

    def __call__(self, seed: int) -> Fitted:
        """Fit one copy."""
        model, weights, labels = seeded_clone(self.estimator, seed), self.block.weights, self.block.labels
        rows, options = np.flatnonzero(weights), {}
        if self.keyword is None:
            rows = _resample(weights, labels, len(rows), seed)
        else:  # Regularised learners need weights on the scale of a plain fit, not ones that sum to 1.
            given = self.training.weights
            total = len(rows) if given is None else max(len(rows), given[rows].sum())
            options[self.keyword] = weights[rows] * (total / weights.sum())
        whole = self.keyword is not None and len(rows) == len(weights)
        data = self.block.data if whole else _safe_indexing(self.block.data, rows)
        model.fit(data, self.training.targets[rows], **options)
        return Fitted(model, self.training.names)


def _resample(weights: Array, labels: Array, count: int, seed: int) -> Array:
    """Draw rows by weight. Many learners refuse a single class, so each missing one adds its heaviest row."""
    rows = np.random.default_rng(seed).choice(len(weights), count, p=weights / weights.sum())
    missing = np.setdiff1d(labels[weights > 0], labels[rows])
    return np.append(rows, [np.argmax(weights * (labels == label)) for label in missing]).astype(np.intp)


@dataclass(frozen=True)
class GivenVote:
    """A vote of the user's own learners, with a `TreeVote`'s methods. It reads what `as_given` returns."""

    learners: Sequence[Fitted]
    weights: Array
    classes: int
    width: int
    discrete = True

    def scores(self, X: Any, n_jobs: int | None) -> Array:
        """Return the whole vote on each row."""
        *_, scores = self.staged_scores(X)
        return scores

    def staged_scores(self, X: Any) -> Iterator[Array]:
        """Yield the vote after each learner, in one array that is then overwritten."""
        scores = np.zeros((X.shape[0], score_columns(self.classes)))
        for learner, weight in zip(self.learners, self.weights.tolist(), strict=True):
            add_votes(learner.leaves(X), *leaf_votes(learner.majority, None, weight, self.classes), scores)
            yield scores

    def reach(self) -> float:
        """Return the most by which one class's vote could lead another's."""
        return float(self.weights.sum())

    def importances(self) -> Array:
        """Return the learners' own importances, averaged by their votes."""
        total = np.zeros(self.width)
        for (model, _), weight in zip(self.learners, self.weights, strict=True):
            own = getattr(model, "feature_importances_", None)
            if own is None or isinstance(model, Pipeline) or len(own) != self.width:
                raise AttributeError(f"The learner {type(model).__name__} has no feature_importances_.")
            total += weight * np.nan_to_num(own)
        return total / total.sum() if total.any() else total

    def take(self, chosen: Array, weights: Array) -> Self:
        """Return a vote of some of the learners, with new weights."""
        return replace(self, learners=[self.learners[number] for number in chosen], weights=weights)

    def join(self, later: Self) -> Self:
        """Return this vote followed by a later one."""
        return replace(
            self, learners=[*self.learners, *later.learners], weights=np.append(self.weights, later.weights)
        )
