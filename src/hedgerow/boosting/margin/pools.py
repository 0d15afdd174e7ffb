"""Pools that are lists of fitted learners, each with a slot of its own in the panel."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from hedgerow.boosting.margin.ballots import NO_BALLOTS, Ballots
from hedgerow.boosting.margin.block import NO_OUTPUTS, MarginRows
from hedgerow.boosting.margin.response import UNIT, Stance
from hedgerow.boosting.margin.solver import Offer
from hedgerow.boosting.rounds import Samme, WeakLearner
from hedgerow.core.blocks import Blocks
from hedgerow.core.types import Array
from hedgerow.trees.layout import Tree


class Listed:
    """A fixed list of learners, which `enrol` has put in the blocks. They are known by their numbers."""

    has_constants = False

    def __init__(self, blocks: Blocks[MarginRows], ballots: Ballots, outputs: Array = NO_OUTPUTS) -> None:
        self._blocks, self._ballots, self.outputs = blocks, ballots, outputs

    @property
    def scope(self) -> str:
        """What the certificate covers."""
        return f"all votes of the {len(self._ballots.slots):,} learners of the model that was pruned"

    def offer(self, stance: Stance, ballots: Ballots, votes: Array, most: int) -> Offer:
        """Let the rows respond, and price every learner of the list."""
        return self._best_of(self._edges(stance), ballots, votes, most)

    def learners(self, ballots: Ballots) -> list[Any]:
        """Return the numbers of the learners."""
        return list(ballots.slots.tolist())

    def _edges(self, stance: Stance) -> Array:
        return np.sum(self._blocks.run(MarginRows.reweigh, stance, count_payoffs), axis=0) / UNIT

    def _best_of(self, edges: Array, ballots: Ballots, votes: Array, most: int) -> Offer:
        better = edges > (edges[ballots.slots] @ votes if len(votes) else -np.inf)
        better[ballots.slots] = False
        fresh = np.flatnonzero(better)
        fresh = fresh[np.argsort(-edges[fresh].round(11), kind="stable")[:most]]
        return Offer(edges[ballots.slots], float(edges.max()), self._ballots.take(fresh), edges[fresh])


class Growing(Listed):
    """The `constants`, and all that the weak learners have answered to the rows' weights so far.

    Each offer adds the learners of a few `rounds` of SAMME from the game's weights, which differ from each
    other in ways that the vote can use.
    """

    has_constants = True

    def __init__(
        self,
        blocks: Blocks[MarginRows],
        weak: Sequence[WeakLearner],
        constants: Sequence[Any],
        rounds: int,
        seed: int,
    ) -> None:
        super().__init__(blocks, NO_BALLOTS)
        self._classes, self._rounds, self._seed = len(constants), rounds, seed
        self._booster = Samme(blocks, weak, self._classes, 0.5)
        self._found: list[Any] = []
        for constant in constants:
            self._add(constant)

    @property
    def scope(self) -> str:
        """What the certificate covers."""
        return (
            f"all votes of the {len(self._found):,} learners that were fitted along the way. "
            "Their search is greedy, so others of their kind may give a larger margin"
        )

    def offer(self, stance: Stance, ballots: Ballots, votes: Array, most: int) -> Offer:
        """Let the rows respond, fit some more learners, and price them all."""
        edges = self._edges(stance).tolist()
        level = float(np.take(edges, ballots.slots) @ votes) if len(votes) else -np.inf
        self._blocks.run(MarginRows.show_weights)
        for turn in range(self._rounds):
            self._seed += 1
            learner = self._booster.choose(self._seed)
            edges += self._add(self._relabelled(learner) if turn == 0 else learner, level)
            if turn + 1 < self._rounds and not 0 < self._booster.play(learner).vote_weight < np.inf:
                break
        return self._best_of(np.array(edges), ballots, votes, most)

    def learners(self, ballots: Ballots) -> list[Any]:
        """Return the fitted learners."""
        return [self._found[slot] for slot in ballots.slots]

    def _relabelled(self, learner: Any) -> Any:
        """A tree sees each row's total weight. Its leaves can still take account of who the rivals are."""
        if self._classes == 2 or not isinstance(learner, Tree):
            return learner
        gains = np.sum(self._blocks.run(leaf_gains, learner), axis=0)
        return learner._replace(majority=gains.argmax(axis=1).astype(np.uint16))

    def _add(self, learner: Any, level: float = -np.inf) -> list[float]:
        """List a learner if its edge passes `level`, and then return that edge."""
        sums = np.sum(self._blocks.run(leaf_gains, learner), axis=0)
        edge = float(sums[np.arange(len(sums)), learner.majority].sum()) / UNIT
        if edge <= level + 1e-12:
            return []
        ballot = Ballots(np.array([len(self._found)]), np.arange(self._classes, dtype=np.int32)[None])
        self._blocks.run(enrol_learner, learner, ballot)
        self._found.append(learner)
        self._ballots = self._ballots.join(ballot)
        return [edge]


def enrol(block: MarginRows, ballots: Ballots, columns: Iterable[Array], outputs: Array = NO_OUTPUTS) -> None:
    """List learners in a block, given each one's key on every row, and price them at the present weights."""
    block.seat(columns, len(ballots.slots), ballots.says.shape[1])
    block.listed, block.outputs = block.listed.join(ballots), outputs
    prices = sum((block.payoffs(ballots, *part) for part in block.gains()), np.zeros(len(ballots.slots)))
    block.tally = np.append(block.tally, prices)


def enrol_learner(block: MarginRows, learner: Any, ballot: Ballots) -> None:
    """`enrol` a learner that names classes."""
    enrol(block, ballot, [learner.majority[block.route(learner)]])


def count_payoffs(block: MarginRows, rows: Array, gains: Array) -> None:
    """Add to the tally, which has the edge of each listed learner."""
    block.tally += block.payoffs(block.listed, rows, gains)


def leaf_gains(block: MarginRows, learner: Any) -> Array:
    """Return what each class would win in each leaf."""
    leaves, nodes = block.route(learner), len(learner.majority)
    sums = np.zeros((nodes, block.classes))
    for rows, gains in block.gains():
        sums += np.transpose([np.bincount(leaves[rows], column, nodes) for column in gains.T])
    return sums
