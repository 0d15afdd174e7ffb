"""AdaBoost.R2 (Drucker, 1997). A row's loss is its error as a share of the largest, and so lies in [0, 1]."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import _safe_indexing

from hedgerow.boosting.learners import GivenVote
from hedgerow.boosting.rounds import Round
from hedgerow.boosting.votes import TreeVote
from hedgerow.boosting.weights import normalised
from hedgerow.core.blocks import ThreadBlocks
from hedgerow.core.threads import parallel_map, thread_count
from hedgerow.core.types import Array
from hedgerow.trees.growing import Grower, Problem, TreeSettings
from hedgerow.trees.rows import Rows

LOSSES: dict[str, Callable[[Array], Array]] = {
    "linear": lambda share: share,
    "square": np.square,
    "exponential": lambda share: -np.expm1(-share),
}
_CHUNK_CELLS = 1 << 19
_GROWTH = 1.3  # From one count of rounds that is tried to the next.


class Guess(NamedTuple):
    """A fitted learner, the values of its nodes if it is a built-in tree, and its value for each row."""

    learner: Any
    outputs: Array | None
    values: Array


class MeanTrees:
    """Grows trees whose leaves hold the weighted mean of the `targets`."""

    def __init__(
        self, blocks: ThreadBlocks[Rows], problem: Problem, tree: TreeSettings, targets: Array
    ) -> None:
        self._blocks, self._targets = blocks, targets
        live = targets[weights_of(blocks) > 0]
        low, span = live.min(), float(np.ptp(live)) or 1.0
        for block in blocks.blocks:
            block.shares = np.clip((targets[block.first :][: len(block.labels)] - low) / span, 0, 1)
        tree = replace(tree, min_gain=max(2 * tree.min_gain / span / span, 1e-15))
        self._grow = Grower(blocks, problem, tree, blocks.threads).grow

    def __call__(self, seed: int) -> Guess:
        """Fit one tree."""
        tree, weights = self._grow(seed), weights_of(self._blocks)
        leaves, nodes = np.concatenate(self._blocks.run(Rows.route, tree)).astype(np.intp), len(tree.nodes)
        sums, totals = (
            np.bincount(leaves, weights * self._targets, nodes),
            np.bincount(leaves, weights, nodes),
        )
        means = sums / np.maximum(totals, 1e-300)
        return Guess(tree._replace(majority=np.zeros_like(tree.majority)), means[:, None], means[leaves])


def weights_of(blocks: ThreadBlocks[Rows]) -> Array:
    """Return the present weights of all the rows."""
    return np.concatenate([block.weights for block in blocks.blocks])


@dataclass
class R2:
    """The rules of a round. Each takes the best of the `learners`. The first is kept however poor it is."""

    blocks: ThreadBlocks[Rows]
    learners: Sequence[Callable[[int], Guess]]
    targets: Array
    loss: str
    rate: float
    started: bool = False
    classes = 1

    def choose(self, seed: int) -> Guess:
        """Return the learner with the least weighted absolute error."""
        guesses, weights = [learner(seed) for learner in self.learners], weights_of(self.blocks)
        if len(guesses) == 1:
            return guesses[0]
        return min(guesses, key=lambda guess: (weights * np.abs(guess.values - self.targets)).sum())

    def play(self, guess: Guess) -> Round:
        """Give a learner the say ln((1 − e)/e) for its mean loss e, and lower the rows that it fits well."""
        weights, first, self.started = weights_of(self.blocks), not self.started, True
        errors = np.where(weights > 0, np.abs(guess.values - self.targets), 0.0)
        exact = errors.max() <= 1e-14 * np.abs(self.targets).max()
        losses = LOSSES[self.loss](errors / (math.inf if exact else errors.max()))
        error = float((weights * losses).sum())
        if error >= 0.5 or not error:
            return Round(guess.learner, float(first) if error else math.inf, error, 1.0, guess.outputs)
        say = self.rate * math.log((1 - error) / error)
        weights = normalised(weights * np.exp(np.maximum(say * (losses - losses.max()), -600)), 0)
        for block in self.blocks.blocks:
            block.weights[:] = weights[block.first :][: len(block.weights)]
        return Round(guess.learner, say, error, 1.0, guess.outputs)


def values_of(vote: TreeVote | GivenVote, data: Any) -> Array:
    """Return each learner's value for each row, with a column a learner."""
    if isinstance(vote, GivenVote):
        return np.column_stack([np.ravel(learner.model.predict(data)) for learner in vote.learners])
    return np.column_stack([vote.forest.outputs[leaves, 0] for leaves in vote.predictor.leaves(data)])


def weighted_median(values: Array, weights: Array) -> Array:
    """Return for each row the least of its values that has half the weight at or under it."""
    order = values.argsort(axis=1)
    reached = weights[order].cumsum(axis=1)
    rows, middle = np.arange(len(values)), (reached >= reached[:, -1:] / 2).argmax(axis=1)
    return values[rows, order[rows, middle]]


def median_vote(vote: TreeVote | GivenVote, data: Any, n_jobs: int | None) -> Array:
    """Return the weighted median of the learners, some rows at a time."""
    step = max(256, _CHUNK_CELLS // len(vote.weights))

    def predict(start: int) -> Array:
        rows = np.arange(start, min(start + step, data.shape[0]))
        return weighted_median(values_of(vote, _safe_indexing(data, rows)), vote.weights)

    threads = 1 if isinstance(vote, GivenVote) else thread_count(n_jobs)
    return np.concatenate(parallel_map(predict, range(0, data.shape[0], step), threads))


def staged_medians(vote: TreeVote | GivenVote, data: Any, counts: Sequence[int]) -> Iterator[Array]:
    """Yield the weighted median of the first learners, for each of the `counts`."""
    values = values_of(vote, data)
    return (weighted_median(values[:, :count], vote.weights[:count]) for count in counts)


def error_curve(vote: TreeVote | GivenVote, data: Any, targets: Array, weights: Array | None) -> Array:
    """Return rows of (rounds, mean squared error, its root), from one round up to all."""
    rounds = len(vote.weights)
    counts = np.unique(
        np.geomspace(1, rounds, 2 + int(math.log(rounds, _GROWTH))).round().astype(int)
    ).tolist()
    errors = [
        np.average((said - targets) ** 2, weights=weights) for said in staged_medians(vote, data, counts)
    ]
    return np.column_stack([counts, errors, np.sqrt(errors)])
