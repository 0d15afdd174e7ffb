"""A growing vote, judged on rows that its learners have not seen.

Probabilities are softmax(sharpness · vote). The sharpness, or 1/temperature, that minimises the log loss
is found by Newton's method, since the loss is convex in it.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hedgerow.boosting.rounds import Round
from hedgerow.boosting.votes import leaf_votes, score_columns
from hedgerow.core.blocks import Blocks, ThreadBlocks
from hedgerow.core.kernel import kernel
from hedgerow.core.types import Array
from hedgerow.trees.routing import add_votes
from hedgerow.trees.rows import Rows

_NEWTON_STEPS = 60


@dataclass(frozen=True)
class HeldRows:
    """A block of held-out rows, with the vote on each so far."""

    rows: Rows
    scores: Array

    @classmethod
    def of(cls, rows: Rows, classes: int) -> "HeldRows":
        """Start with no votes."""
        return cls(rows, np.zeros((len(rows.labels), score_columns(classes))))

    def add(self, learner: Any, targets: Array, votes: Array) -> None:
        """Count one more learner's votes."""
        add_votes(self.rows.route(learner), targets, votes, self.scores)

    def clear(self) -> None:
        """Forget the votes so far."""
        self.scores[:] = 0.0

    def top(self) -> float:
        """Return the size of the largest score."""
        return float(np.abs(self.scores).max(initial=0))

    def sums(self, sharpness: float) -> Array:
        """Return the weighted sums that `_sum_losses` lists."""
        sums = np.zeros(7)
        _sum_losses(self.scores, self.rows.labels, self.rows.weights, sharpness, sums)
        return sums


class Verdict(NamedTuple):
    """Means over the held-out rows. Votes are compared by `score`, a mean squared error.

    For a classifier that is Brier's, which a few sure mistakes sway less than they do the log `loss`.
    """

    loss: float
    score: float
    error: float
    sharpness: float


def count_round(held: Blocks[HeldRows], played: Round, classes: int) -> None:
    """Add a round to the vote on the held-out rows."""
    votes = leaf_votes(played.learner.majority, played.outputs, played.vote_weight, classes)
    held.run(HeldRows.add, played.learner, *votes)


def judge(folds: Sequence[Blocks[HeldRows]], rows: int, start: float | None) -> Verdict:
    """Return the verdict at the best sharpness, starting the search from `start` if it is known.

    As in Platt's scaling, one row in `rows + 2` is taken to have a random label, so that a vote without
    held-out errors does not become infinitely sure.
    """
    doubt = 1 / (rows + 2)
    sharpness = start or 1 / (max(top for fold in folds for top in fold.run(HeldRows.top)) or 1.0)
    for _ in range(_NEWTON_STEPS):
        sums = np.sum([part for fold in folds for part in fold.run(HeldRows.sums, sharpness)], axis=0)
        loss, slope, curvature, lead, brier, error = (sums[1:] / sums[0]).tolist()
        slope += doubt * lead
        step = min(max(-slope / (curvature * sharpness + 1e-300), -0.75), 2.0)
        if abs(step) < 0.02 or (slope > 0 and slope * sharpness < 1e-6):  # The second: a useless vote.
            break
        sharpness *= 1 + step
    return Verdict(loss + doubt * lead * sharpness, brier, error, sharpness * (1 + step))


def fit_temperature(scores: Array, labels: Array, weights: Array | None) -> float:
    """Return the best temperature for the scores of held-out rows."""
    rows = Rows(None, labels, np.ones(len(labels)) if weights is None else weights.copy())
    held = ThreadBlocks([HeldRows(rows, scores)], 1)
    return 1 / judge([held], len(labels), None).sharpness


@kernel
def _sum_losses(scores: Array, labels: Array, weights: Array, sharpness: float, sums: Array) -> None:
    """Sum the weight, log loss, its two derivatives, the true class's lead on the mean, Brier, errors."""
    columns = scores.shape[1]
    hidden = 1 if columns == 1 else 0  # With two classes, the first scores 0.
    for row in range(len(labels)):
        label = np.int64(labels[row]) - hidden
        own = scores[row, label] if label >= 0 else 0.0
        top, winner, total = 0.0 if hidden else -np.inf, -1, 0.0
        for column in range(columns):
            total += scores[row, column]
            if scores[row, column] > top:
                top, winner = scores[row, column], column
        mass, first, second, squares, own_term = 0.0, 0.0, 0.0, 0.0, 0.0
        for column in range(-hidden, columns):
            gap = (scores[row, column] if column >= 0 else 0.0) - top
            if gap * sharpness > -16:
                term = math.exp(gap * sharpness) if gap else 1.0
                mass += term
                first += term * gap
                second += term * gap * gap
                squares += term * term
                own_term = term if column == label else own_term
        weight, mean = weights[row], first / mass
        sums[0] += weight
        sums[1] += weight * (math.log(mass) + (top - own) * sharpness)
        sums[2] += weight * (mean + top - own)
        sums[3] += weight * (second / mass - mean * mean)
        sums[4] += weight * (own - total / (columns + hidden))
        sums[5] += weight * (1 - 2 * own_term / mass + squares / (mass * mass))
        sums[6] += weight * (winner != label)
