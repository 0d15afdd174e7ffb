"""What every classifier that is a weighted vote can do once it is fitted."""

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
from scipy.special import expit, log_expit, log_softmax, softmax
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score

from hedgerow.boosting.ensemble import Ensemble, tree_vote
from hedgerow.boosting.training import Labelled
from hedgerow.boosting.votes import TreeVote, by_class
from hedgerow.core.errors import InputError
from hedgerow.core.schema import Schema, encode_columns, learn_columns, listing
from hedgerow.core.state import SavedState, require, require_array
from hedgerow.core.targets import check_weights, encode_labels, match_labels
from hedgerow.core.types import Array
from hedgerow.trees.score_table import ScoreTable


class Voter(ClassifierMixin, Ensemble):
    """A base class. `fit` calls `_learn_rows`, then sets `vote_`, `class_prior_` and `temperature_`."""

    saved_state: ClassVar[SavedState] = {
        "schema_": Schema,
        "classes_": Array,
        "class_prior_": Array,
        "vote_": TreeVote,
        "temperature_": float,
        "decision_scale_": str,
    }

    classes_: Array
    class_prior_: Array
    temperature_: float
    decision_scale_: str  # "vote" for scikit-learn's scale, or "logit".

    def predict(self, X: Any) -> Array:
        """Return the class with the largest vote for each row."""
        return self._labels(self._scores(X))

    def predict_proba(self, X: Any) -> Array:
        """Return softmax(vote / `temperature_`), with a column for each of `classes_`."""
        return self._probabilities(self._scores(X))

    def predict_log_proba(self, X: Any) -> Array:
        """Return the logarithm of `predict_proba`, which stays finite."""
        logits = self._scores(X) / self.temperature_
        return log_expit(logits * [-1.0, 1.0]) if logits.shape[1] == 1 else log_softmax(logits, axis=1)

    def decision_function(self, X: Any) -> Array:
        """Return a score for each class, or with two classes, one score that is positive for the second.

        The scores are logits if `decision_scale_` is "logit", and on scikit-learn's scale if it is "vote".
        """
        return self._decision(self._scores(X), self.vote_.weights.sum())

    def margins(self, X: Any, y: Any) -> Array:
        """Return each row's vote for its class less the largest other vote, scaled to lie in [−1, 1]."""
        scores = by_class(self._scores(X))
        rows, labels = np.arange(len(scores)), match_labels(y, self.classes_, len(scores))
        own = scores[rows, labels]
        scores[rows, labels] = -np.inf
        total = self.vote_.reach()
        return (own - scores.max(axis=1)) / total if total else np.zeros(len(rows))

    def contributions(self, X: Any) -> Array:
        """Return exact SHAP values: a column for each feature, then the base value.

        A row adds up to `decision_function`. Past two classes the shape is (rows, classes, features + 1).
        """
        data, vote = self._read(X), tree_vote(self, "contributions")
        values = vote.explainer.contributions(data, self.n_jobs)
        values[:, :, -1] += self._base_scores()
        slope, offset = self._decision_line(vote.weights.sum())
        values *= slope
        values[:, :, -1] += offset
        return values[:, 0] if values.shape[1] == 1 else values

    def score_table(self) -> ScoreTable:
        """Return a vote of stumps as a table of points, which add up to `decision_function`."""
        vote, names = tree_vote(self, "score_table"), self.classes_.tolist()
        slope, offset = self._decision_line(vote.weights.sum())
        base = self._base_scores() * slope + offset
        titles, meaning = [f"points_{name}" for name in names], "The class with the highest total wins."
        if len(names) == 2:
            titles, meaning = ["points"], f"A total over 0 predicts {names[1]!r}, and otherwise {names[0]!r}."
        targets, votes = vote.node_votes
        return ScoreTable.of(vote.forest, targets, votes * slope, base, self.schema_, titles, meaning)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Yield `predict` after each round."""
        return map(self._labels, self._staged(X))

    def staged_predict_proba(self, X: Any) -> Iterator[Array]:
        """Yield `predict_proba` after each round, at the final temperature."""
        return map(self._probabilities, self._staged(X))

    def staged_decision_function(self, X: Any) -> Iterator[Array]:
        """Yield `decision_function` after each round."""
        return map(self._decision, self._staged(X), np.cumsum(self.vote_.weights))

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Yield the accuracy after each round."""
        return (accuracy_score(y, labels, sample_weight=sample_weight) for labels in self.staged_predict(X))

    @property
    def n_classes_(self) -> int:
        """The number of classes."""
        return len(self.classes_)

    def check_state(self) -> None:
        """Refuse a classifier from a damaged model file."""
        super().check_state()
        require(self.vote_.classes >= 2, "there are fewer than two classes")
        require_array(self.classes_, "classes", None, (self.vote_.classes,))
        require_array(self.class_prior_, "the prior", np.float64, self.classes_.shape, low=0, finite=True)
        require(0 < self.temperature_ < np.inf, "the temperature is not positive")
        require(self.decision_scale_ in ("vote", "logit"), "the scale of the scores is unknown")

    def _learn_rows(self, X: Any, y: Any, sample_weight: Any, class_weight: Any) -> Labelled:
        """Learn the columns and classes, and return the rows encoded."""
        self.__dict__.pop("vote_", None)  # A fit that fails must not leave old trees with new columns.
        matrix = learn_columns(self, X)
        self.classes_, labels = encode_labels(y, matrix.shape[0])
        return _weighted(matrix, labels, sample_weight, class_weight, self.classes_)

    def _known_rows(
        self, X: Any, y: Any, sample_weight: Any, class_weight: Any, title: str = "y"
    ) -> Labelled:
        """Return rows encoded by the fitted columns and classes."""
        matrix = encode_columns(self, X)
        labels = match_labels(y, self.classes_, matrix.shape[0], title)
        return _weighted(matrix, labels, sample_weight, class_weight, self.classes_)

    def _scores(self, X: Any) -> Array:
        data = self._read(X)
        if len(self.vote_.weights):
            return self.vote_.scores(data, self.n_jobs)
        return np.tile(self._base_scores(), (data.shape[0], 1))

    def _base_scores(self) -> Array:
        """Return what is added to the vote: 0, or with no learners, the scores of the prior."""
        prior = self.temperature_ * np.log(np.maximum(self.class_prior_, 1e-300)) * (not self.n_estimators_)
        return np.diff(prior) if len(prior) == 2 else prior

    def _staged(self, X: Any) -> Iterator[Array]:
        data = self._read(X)
        return self.vote_.staged_scores(data)

    def _labels(self, scores: Array) -> Array:
        return self.classes_.take(
            (scores[:, 0] > 0).view(np.uint8) if scores.shape[1] == 1 else scores.argmax(axis=1)
        )

    def _probabilities(self, scores: Array) -> Array:
        if scores.shape[1] > 1:
            return softmax(scores / self.temperature_, axis=1)
        logits = scores * np.array([-1 / self.temperature_, 1 / self.temperature_])
        return expit(logits, out=logits)

    def _decision_line(self, total: float) -> tuple[float, float]:
        """Return the slope and offset from scores to decisions, when the vote weights sum to `total`."""
        classes = len(self.classes_)
        if self.decision_scale_ == "logit" or not total:
            return 1 / self.temperature_, 0.0
        return classes / (classes - 1) / total, 0.0 if classes == 2 else -1 / (classes - 1)

    def _decision(self, scores: Array, total: float) -> Array:
        slope, offset = self._decision_line(total)
        return (scores[:, 0] if scores.shape[1] == 1 else scores) * slope + offset


def _weighted(matrix: Any, labels: Array, sample_weight: Any, class_weight: Any, classes: Array) -> Labelled:
    weights = check_weights(sample_weight, len(labels))
    if class_weight is not None:
        factors = class_factors(class_weight, classes, np.bincount(labels, weights, len(classes)))[labels]
        weights = check_weights(
            factors if weights is None else factors * weights, len(labels), "class_weight"
        )
    return Labelled(matrix, labels.astype(np.uint16), weights)


def class_factors(class_weight: Any, classes: Array, totals: Array) -> Array:
    """Return the factor of each class, given the total weight of its rows."""
    if isinstance(class_weight, str) and class_weight == "balanced":
        return totals.sum() / np.count_nonzero(totals) / np.where(totals > 0, totals, np.inf)
    if not isinstance(class_weight, dict):
        raise InputError(f'class_weight must be "balanced", a dict by class, or None; got {class_weight!r}.')
    names = classes.tolist()
    unknown = [label for label in class_weight if label not in names]
    if unknown and any(label not in class_weight for label in names):  # Else a fold merely lacks a class.
        raise InputError(f"class_weight names {listing(unknown)}, but the classes are {listing(names)}.")
    return np.array([class_weight.get(label, 1.0) for label in names], float)
