"""A recipe says how to boost: the algorithm, its rate and the weak learners."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hedgerow.boosting.learners import GivenLearner, GivenSet, GivenVote, weight_keyword
from hedgerow.boosting.resuming import remembered
from hedgerow.boosting.rounds import Game, Gentle, Round, Run, Samme, WeakLearner
from hedgerow.boosting.votes import TreeVote
from hedgerow.core.blocks import Blocks
from hedgerow.core.state import require
from hedgerow.trees.ahead import Ahead, Grow
from hedgerow.trees.forest import Forest
from hedgerow.trees.growing import Grower, TreeSettings
from hedgerow.trees.rows import Rows

_RETRIES = 10


@dataclass(frozen=True)
class Recipe:
    """Boosting on built-in trees. `smoothing` is SAMME's, or Gentle's ridge, as a share of the weight.

    Each round takes the best of a tree of each kind, or the kinds are grown together and used `in_turn`.
    """

    algorithm: str
    rate: float
    trees: tuple[TreeSettings, ...]
    smoothing: float = 0.0
    in_turn: bool = False
    leafy: bool = False

    def start(self, training: Any, blocks: Blocks[Rows], seed: int, earlier: Sequence[float] = ()) -> Run:
        """Return a run on some blocks of a binned set."""
        problem, classes = training.problem, training.classes

        def wrap(grow: Grow, turn: int) -> Grow:
            return remembered(grow, blocks, problem, self, turn, seed)

        learners: list[WeakLearner]
        if self.in_turn:
            learners = [Ahead(blocks, problem, self.trees, training.threads, wrap)]
        else:
            grows = (Grower(blocks, problem, tree, training.threads).grow for tree in self.trees)
            learners = [wrap(grow, turn) for turn, grow in enumerate(grows)]
        retries = _RETRIES * any(tree.is_random(len(problem.features)) for tree in self.trees)
        return Run(self.game(blocks, learners, classes), seed, retries, earlier)

    def game(self, blocks: Any, learners: Sequence[WeakLearner], classes: int) -> Game:
        """Return the rules of a round."""
        if self.algorithm == "gentle":
            return Gentle(blocks, learners[0], classes, self.rate, self.smoothing, self.leafy)
        return Samme(blocks, learners, classes, self.rate, self.smoothing)

    def vote(self, training: Any, rounds: Sequence[Round]) -> TreeVote:
        """Return the vote of the rounds of a run."""
        outputs = [played.outputs for played in rounds if played.outputs is not None]
        forest = Forest.of([played.learner for played in rounds], training.problem.bins, outputs)
        return TreeVote(forest, np.array([played.vote_weight for played in rounds], float), training.classes)

    def check_state(self) -> None:
        """Refuse a recipe from a damaged model file."""
        require(self.algorithm in ("samme", "gentle") and self.trees, "the recipe is unknown")
        require(0 < self.rate < np.inf and 0 <= self.smoothing < np.inf, "the recipe's rate is out of range")


@dataclass(frozen=True)
class GivenRecipe:
    """SAMME on the user's own learners. Those that take no weights are resampled in any case."""

    rate: float
    estimators: Sequence[Any]
    resample: bool
    algorithm = "samme"

    def start(self, training: GivenSet, blocks: Any, seed: int, earlier: Sequence[float] = ()) -> Run:
        """Return a run on the one block of the rows."""
        learners = self.learners(training, blocks)
        retries = _RETRIES * any(learner.keyword is None for learner in learners)
        return Run(Samme(blocks, learners, training.classes, self.rate), seed, retries, earlier)

    def learners(self, training: GivenSet, blocks: Any) -> list[GivenLearner]:
        """Return what fits each estimator to the weights of the block."""
        return [
            GivenLearner(each, None if self.resample else weight_keyword(each), training, blocks.blocks[0])
            for each in self.estimators
        ]

    def vote(self, training: GivenSet, rounds: Sequence[Round]) -> GivenVote:
        """Return the vote of the rounds of a run."""
        weights = np.array([played.vote_weight for played in rounds], float)
        return GivenVote(
            [played.learner for played in rounds], weights, training.classes, training.data.shape[1]
        )
