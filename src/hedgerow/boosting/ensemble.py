"""What boosted classifiers and regressors share: a sequence of learners, each with a say."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from hedgerow.boosting.learners import GivenVote, as_given
from hedgerow.boosting.votes import TreeVote, by_class
from hedgerow.core.errors import InputError
from hedgerow.core.schema import Schema, encode_columns, listing
from hedgerow.core.state import require
from hedgerow.core.types import Array


class Ensemble(BaseEstimator):
    """A base class. It is fitted once it has a `vote_`."""

    schema_: Schema
    vote_: TreeVote | GivenVote
    n_jobs: int | None

    def __len__(self) -> int:
        return self.n_estimators_

    def __getitem__(self, number: Any) -> Any:
        return self.estimators_[number]

    def __iter__(self) -> Iterator[Any]:
        return iter(self.estimators_)

    def __bool__(self) -> bool:
        return True  # Whatever its length, and before it has one.

    @property
    def n_estimators_(self) -> int:
        """The number of learners in the vote."""
        return len(self.vote_.weights)

    @property
    def estimator_weights_(self) -> Array:
        """Each learner's say in the vote."""
        return self.vote_.weights

    @property
    def estimators_(self) -> Sequence[Any]:
        """The fitted learners. Built-in trees appear as `FittedTree`."""
        if isinstance(self.vote_, GivenVote):
            return [learner.model for learner in self.vote_.learners]
        return [FittedTree(self, number) for number in range(self.n_estimators_)]

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the fall in impurity. They sum to 1, unless no tree has a split."""
        check_is_fitted(self)
        return self.vote_.importances()

    def check_state(self) -> None:
        """Refuse a model from a damaged file."""
        assert isinstance(self.vote_, TreeVote)
        require(self.vote_.forest.width == self.schema_.width, "the trees do not fit the columns")
        require(
            (np.diff(self.vote_.forest.level_starts) == self.schema_.level_counts).all(), "levels are missing"
        )

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "vote_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def _read(self, X: Any) -> Any:
        if not hasattr(self, "vote_"):
            check_is_fitted(self)
        matrix = encode_columns(self, X)
        return matrix if type(self.vote_) is TreeVote else as_given(X, matrix, self.schema_)


class FittedTree:
    """One built-in tree of a fitted model."""

    def __init__(self, owner: Ensemble, number: int) -> None:
        self._schema, self._vote, self._number = owner.schema_, owner.vote_, number
        self.classes_ = getattr(owner, "classes_", None)

    @property
    def _alone(self) -> Any:
        return self._vote.take(np.array([self._number]), np.ones(1))

    def apply(self, X: Any) -> Array:
        """Return the number of each row's leaf."""
        return next(self._alone.predictor.leaves(self._schema.encode(X)))

    def predict(self, X: Any) -> Array:
        """Return the heaviest class of each row's leaf, or in a regression, its value."""
        scores = self._alone.scores(self._schema.encode(X), 1)
        return scores[:, 0] if self.classes_ is None else self.classes_[by_class(scores).argmax(axis=1)]

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        return int(self._alone.forest.is_leaf.sum())

    def get_depth(self) -> int:
        """Return the most splits on the way to a leaf."""
        forest, level, depth = self._alone.forest, np.zeros(1, np.intp), 0
        while len(lefts := forest.left[level[~forest.is_leaf[level]]]):
            level, depth = np.append(lefts, lefts + 1), depth + 1
        return depth

    @property
    def feature_importances_(self) -> Array:
        """Each column's share of the fall in impurity."""
        return self._alone.importances()

    def __repr__(self) -> str:
        return f"FittedTree(depth={self.get_depth()}, leaves={self.get_n_leaves()})"


def tree_vote(model: Ensemble, job: str) -> TreeVote:
    """Return a fitted model's vote, or refuse `job` if its learners are not the built-in trees."""
    check_is_fitted(model)
    if not isinstance(model.vote_, TreeVote):
        names = sorted({type(learner).__name__ for learner in model.estimators_})
        raise InputError(
            f"{job} needs the built-in trees, but this model boosts {listing(names)} as it was given. "
            "Fit with no estimator, or keep this model with pickle."
        )
    return model.vote_
