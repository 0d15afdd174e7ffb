"""A fitted vote: learners with weights, and the scores that they give to rows.

Scores have a column for each class. With two classes there is one, the vote for the second class less the
vote for the first. A regression has one class, whose score is the quantity.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from hedgerow.core.state import require, require_array
from hedgerow.core.types import Array
from hedgerow.trees.contributions import Explainer
from hedgerow.trees.forest import Forest
from hedgerow.trees.predictor import Predictor
from hedgerow.trees.routing import add_votes


def score_columns(classes: int) -> int:
    """Return the number of columns of scores."""
    return 1 if classes == 2 else classes


def by_class(scores: Array) -> Array:
    """Return scores with a column for each class, even if there are two."""
    return np.hstack([np.zeros_like(scores), scores]) if scores.shape[1] == 1 else scores


def leaf_votes(
    majority: Array, outputs: Array | None, weight: float | Array, classes: int
) -> tuple[Array, Array]:
    """Return what `add_votes` takes: each node's column of scores, and what it adds from there on."""
    if outputs is not None and outputs.shape[1]:
        said = outputs[:, 1:] - outputs[:, :1] if classes == 2 else outputs
    else:
        said = 2.0 * majority[:, None] - 1.0 if classes == 2 else np.ones((len(majority), 1))
    return majority, said * (weight if isinstance(weight, float) else weight[:, None])


@dataclass(frozen=True)
class TreeVote:
    """A vote of built-in trees. It reads encoded matrices."""

    forest: Forest
    weights: Array
    classes: int

    @cached_property
    def predictor(self) -> Predictor:
        """The forest, ready to route rows."""
        return Predictor(self.forest)

    @cached_property
    def node_votes(self) -> tuple[Array, Array]:
        """`leaf_votes` for every node of the forest."""
        forest = self.forest
        return leaf_votes(forest.majority, forest.outputs, self.weights[forest.owner], self.classes)

    @cached_property
    def explainer(self) -> Explainer:
        """The forest, ready to give Shapley values of the scores."""
        return Explainer(self.predictor, *self.node_votes, score_columns(self.classes))

    @property
    def discrete(self) -> bool:
        """Whether each leaf only names a class, as in SAMME, and has no `outputs`."""
        return not self.forest.outputs.shape[1]

    def scores(self, matrix: Any, n_jobs: int | None) -> Array:
        """Return the whole vote on each row."""
        return self.predictor.scores(matrix, *self.node_votes, score_columns(self.classes), n_jobs)

    def staged_scores(self, matrix: Any) -> Iterator[Array]:
        """Yield the vote after each tree, in one array that is then overwritten."""
        scores = np.zeros((matrix.shape[0], score_columns(self.classes)))
        for leaves in self.predictor.leaves(matrix):
            add_votes(leaves, *self.node_votes, scores)
            yield scores

    def reach(self) -> float:
        """Return the most by which one class's vote could lead another's."""
        return float(self.weights.sum() if self.discrete else self.weights @ self.spreads())

    def spreads(self) -> Array:
        """Return the most by which each tree's `outputs` put one class ahead of another."""
        outputs = self.forest.outputs
        spread = np.abs(outputs[:, 0]) if outputs.shape[1] == 1 else np.ptp(outputs, axis=1)
        return np.maximum.reduceat(spread, self.forest.starts[:-1])

    def importances(self) -> Array:
        """Return each column's share of the gains. Discrete trees count by their vote, as in scikit-learn."""
        return self.forest.importances(self.weights, normalise_trees=self.discrete)

    def take(self, chosen: Array, weights: Array) -> Self:
        """Return a vote of some of the trees, with new weights."""
        return replace(self, forest=self.forest.take(chosen), weights=weights)

    def join(self, later: Self) -> Self:
        """Return this vote followed by a later one."""
        return replace(
            self, forest=self.forest.join(later.forest), weights=np.append(self.weights, later.weights)
        )

    def check_state(self) -> None:
        """Refuse a vote from a damaged model file."""
        require(self.classes >= 1, "there is no class")
        require_array(self.weights, "the vote weights", np.float64, (len(self.forest),), low=0, finite=True)
        require_array(self.forest.majority, "majority", np.uint16, (None,), below=self.classes)
        widths = (0, 2) if self.classes == 2 else (0, 1, self.classes)
        require(self.forest.outputs.shape[1] in widths, "the leaves do not fit the classes")

    def __getstate__(self) -> dict[str, Any]:
        return {"forest": replace(self.forest), "weights": self.weights, "classes": self.classes}
