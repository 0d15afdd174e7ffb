"""SAMME and Gentle AdaBoost, one round at a time.

Both descend on the mean over rows of exp(−G_y), where G is the vote less its mean over the K classes. The
row weights are the terms of that mean, scaled to sum to 1.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from hedgerow.boosting.weights import UNIT, reweigh, tally_classes, tally_errors, tally_leaves
from hedgerow.core.blocks import Blocks
from hedgerow.core.types import Array
from hedgerow.trees.rows import Rows

WeakLearner = Callable[[int], Any]  # Given a seed, fits the current weights. The result has `majority`.


@dataclass(frozen=True)
class Round:
    """A learner, its say in the vote and its weighted error. Gentle's trees have `outputs` by node and class.

    `loss_factor` is what the round multiplied the bound on the training error by.
    """

    learner: Any
    vote_weight: float
    error: float
    loss_factor: float
    outputs: Array | None = None


@dataclass(frozen=True)
class Samme:
    """Discrete AdaBoost for any number of classes. Each round takes the best of the `learners`.

    `smoothing` is added to the weights of the right and the wrong rows, which caps a learner's say.
    """

    blocks: Blocks[Rows]
    learners: Sequence[WeakLearner]
    classes: int
    rate: float
    smoothing: float = 0.0

    def choose(self, seed: int) -> Any:
        """Return a learner for the present weights."""
        fitted = [learner(seed) for learner in self.learners]
        return fitted[0] if len(fitted) == 1 else min(fitted, key=self._error)

    def play(self, best: Any) -> Round:
        """Play one round. A learner no better than chance gets no say, and a perfect one an infinite say."""
        error = self._error(best)
        odds_against = (error + self.smoothing) / (
            (1 - error + self.smoothing) * (self.classes - 1) or 1e-300
        )
        if error >= (1 - 1 / self.classes) * (1 - 1e-12) or odds_against >= 1:
            return Round(best, 0.0, error, 1.0)
        if odds_against == 0:
            return Round(best, math.inf, error, 0.0)
        vote_weight = -self.rate * math.log(odds_against)
        if error:
            # Lowering the right rows, not raising the wrong, cannot overflow.
            discount = math.exp(-vote_weight)
            self.blocks.run(reweigh, np.array([discount, 1.0]) / ((1 - error) * discount + error))
        half = min(vote_weight / 2, 700.0)
        return Round(best, vote_weight, error, (1 - error) * math.exp(-half) + error * math.exp(half))

    def _error(self, learner: Any) -> float:
        right, wrong = sum(self.blocks.run(tally_errors, learner)).tolist()  # type: ignore[union-attr]
        return wrong / (right + wrong)


@dataclass(frozen=True)
class Gentle:
    """Gentle AdaBoost: each leaf takes a damped Newton step, for two classes (W₊ − W₋)/(W + ridge).

    A `leafy` tree steps only towards the class that each leaf names, and so holds one number a leaf, not K.
    """

    blocks: Blocks[Rows]
    choose: WeakLearner
    classes: int
    rate: float
    ridge: float = 0.0
    leafy: bool = False

    def play(self, tree: Any) -> Round:
        """Play one round. A tree whose every leaf is evenly mixed gets no say."""
        classes = self.classes
        sums = (
            self.blocks.run(tally_leaves, tree)
            if self.leafy
            else self.blocks.run(tally_classes, tree, classes)
        )
        weights = np.divide(sum(sums), UNIT)
        totals = (
            weights[:, :1] + weights[:, 1:] if weights.shape[1] == 2 else weights.sum(axis=1, keepdims=True)
        )
        named = weights[:, :1] if self.leafy else weights
        steps = outputs = (classes * named - totals) / ((classes - 1) * (totals + (self.ridge or 1e-300)))
        if self.leafy:
            steps, outputs = steps * [1, -1 / (classes - 1)], steps * (classes / (classes - 1))
        error = max(0.0, 1 - float(named.max(axis=1).sum() / totals.sum()))
        if error >= (1 - 1 / classes) * (1 - 1e-12):
            return Round(tree, 0.0, error, 1.0, outputs)
        factors = np.exp(np.clip(-self.rate * steps, -300, 300))
        loss_factor = float((weights * factors).sum())
        self.blocks.run(reweigh, factors / loss_factor)
        return Round(tree, self.rate, error, loss_factor, outputs)


class Game(Protocol):
    """The rules of a round. A regression has one class."""

    @property
    def classes(self) -> int: ...

    @property
    def choose(self) -> WeakLearner: ...

    def play(self, learner: Any, /) -> Round:
        """Give a learner its say, and update the rows."""


class Run:
    """Rounds played in sequence. `reason` says why no more can be, once that is so.

    A learner that draws at random gets `retries` more tries after a useless round. `earlier` holds the vote
    weights of the fit that this run continues.
    """

    def __init__(self, game: Game, seed: int, retries: int = 0, earlier: Sequence[float] = ()) -> None:
        self.game = game
        self.rounds: list[Round] = []
        self.reason: str | None = None
        self._seed, self._retries, self._earlier = seed, retries, earlier

    def step(self) -> Round | None:
        """Play and keep the next round, if there is a useful one."""
        number = len(self._earlier) + len(self.rounds)
        for attempt in range(1 + self._retries):
            seed = ((self._seed * 1_000_003 + number) * 101 + attempt) % (1 << 62)
            played = self.game.play(self.game.choose(seed))
            if played.vote_weight:
                break
        else:
            self.reason = (
                f"the learner of round {number + 1} was no better than chance (error {played.error:.4g})"
            )
            return None
        return self._keep(played)

    def replay(self, rounds: Sequence[Round]) -> None:
        """Start with the learners of another run's rounds, each with the say that these rows give it."""
        for past in rounds:
            if self.reason is None and (played := self.game.play(past.learner)).vote_weight:
                self._keep(played)

    def _keep(self, played: Round) -> Round:
        if played.vote_weight == math.inf:  # Enough to outvote all the others.
            others = sum(self._earlier) + sum(past.vote_weight for past in self.rounds)
            played = replace(played, vote_weight=float(others) + 1.0)
            self.reason = f"the learner of round {len(self._earlier) + len(self.rounds) + 1} made no error"
        self.rounds.append(played)
        return played
