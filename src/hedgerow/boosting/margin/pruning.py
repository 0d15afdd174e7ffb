"""A smaller vote over the learners of a fitted classifier."""

import copy
from collections.abc import Iterable
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from hedgerow.boosting.learners import GivenVote
from hedgerow.boosting.margin.ballots import Ballots
from hedgerow.boosting.margin.block import NO_OUTPUTS, MarginRows
from hedgerow.boosting.margin.classifier import MarginBoostClassifier
from hedgerow.boosting.margin.path import Stop, descend, stop_at
from hedgerow.boosting.margin.pools import Listed, enrol
from hedgerow.boosting.margin.solver import Game
from hedgerow.boosting.voter import Voter
from hedgerow.boosting.votes import TreeVote, by_class
from hedgerow.boosting.weights import normalised
from hedgerow.core.blas import serial_blas
from hedgerow.core.blocks import ThreadBlocks
from hedgerow.core.budget import Budget
from hedgerow.core.errors import InputError
from hedgerow.core.schema import adopt_schema
from hedgerow.core.types import Array
from hedgerow.trees.rows import Rows
from hedgerow.trees.sides import spread_votes

_BISECTIONS = 3


def prune(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    max_learners: int | None = None,
    max_time: float | None = None,
    verbose: bool = False,
) -> MarginBoostClassifier:
    """Return a new classifier that votes with few of `model`'s learners. `model` is not changed.

    The vote is that of the largest soft margin on `X` and `y`, which are usually the training rows. `nu` is
    lowered for as long as the vote has at most `max_learners`, by default a third of the model's. The
    probabilities are scaled to follow the model's.
    """
    if not isinstance(model, Voter):
        raise InputError(f"prune takes a boosted classifier of Hedgerow's; got a {type(model).__name__}.")
    check_is_fitted(model)
    if not len(model):
        raise InputError("This model has no learners to prune.")
    most = max(1, len(model) // 3) if max_learners is None else max_learners
    if not isinstance(most, Integral) or most < 1:
        raise InputError(f"max_learners must be a whole number from 1, or None; got {max_learners!r}.")
    class_weight = model.get_params()["class_weight"]
    (_, labels, weights), data = model._known_rows(X, y, sample_weight, class_weight), model._read(X)
    with Budget("Pruning", max_time, verbose) as budget, serial_blas():
        block = MarginRows(Rows(None, labels, normalised(weights, len(labels))), model.n_classes_)
        ballots, columns, outputs, spreads = _ballots(model.vote_, data)
        enrol(block, ballots, columns, outputs)
        blocks = ThreadBlocks([block], 1)
        game = Game(blocks, Listed(blocks, ballots, outputs), model.n_classes_)
        stop, chosen, votes, pair_weights = _largest_within(game, block, int(most), budget)
    pruned = MarginBoostClassifier(nu=stop.nu, class_weight=class_weight, n_jobs=model.n_jobs)
    adopt_schema(pruned, model.schema_)
    pruned.classes_, pruned.class_prior_ = copy.copy(model.classes_), copy.copy(model.class_prior_)
    order = chosen.argsort()
    pruned.vote_ = model.vote_.take(chosen[order], (votes / spreads[chosen])[order])
    pruned.certificate_, pruned.nu_, pruned.pair_weights_ = stop.certificate, stop.nu, pair_weights
    own, theirs = (_centred(each.vote_.scores(data, model.n_jobs)) for each in (pruned, model))
    pruned.temperature_ = (
        model.temperature_ * float(np.linalg.norm(own) / (np.linalg.norm(theirs) or 1)) or 1.0
    )
    pruned.decision_scale_ = "logit"
    return pruned


def _largest_within(
    game: Game, block: MarginRows, most: int, budget: Budget
) -> tuple[Stop, Array, Array, Any]:
    """Return the lowest stop whose vote has `most` learners or fewer, with those, and both sides' weights."""
    kept, too_low = None, None

    def consider(stop: Stop) -> None:
        nonlocal kept, too_low
        if len(game.votes) <= most:
            kept = stop, game.ballots.slots, game.votes, block.pair_weights()
        else:
            too_low = stop.nu

    for stop in descend(game, budget):
        consider(stop)
        if too_low is not None:
            break
    if kept is None:  # At nu = 1 the soft margin is the mean, which one learner makes largest.
        game.restart()
        consider(stop_at(game, 1.0, budget))
    assert kept is not None
    for _ in range(_BISECTIONS):
        if too_low is not None and len(kept[1]) < 0.8 * most:
            consider(stop_at(game, (kept[0].nu + too_low) / 2, budget))
    return kept


def _ballots(vote: TreeVote | GivenVote, data: Any) -> tuple[Ballots, Iterable[Array], Array, Array]:
    """Return what `enrol` takes, and what each learner's outputs were divided by to lead by at most 1."""
    slots = np.arange(len(vote.weights))
    named = Ballots(slots, np.tile(np.arange(vote.classes, dtype=np.int32), (len(slots), 1)))
    if isinstance(vote, GivenVote):
        return named, (learner.leaves(data) for learner in vote.learners), NO_OUTPUTS, np.ones(len(slots))
    forest, leaves = vote.forest, vote.predictor.leaves(data)
    if vote.discrete:
        return named, (forest.majority[nodes] for nodes in leaves), NO_OUTPUTS, np.ones(len(slots))
    spreads, starts = np.maximum(vote.spreads(), 1e-300), forest.starts
    outputs = spread_votes(forest.majority, forest.outputs, vote.classes) / spreads[forest.owner, None]
    says = np.minimum(starts[:-1, None] + np.arange(np.diff(starts).max()), starts[1:, None] - 1)
    keys = (nodes - start for nodes, start in zip(leaves, starts.tolist(), strict=False))
    return Ballots(slots, says.astype(np.int32)), keys, outputs, spreads


def _centred(scores: Array) -> Array:
    scores = by_class(scores)
    return scores - scores.mean(axis=1, keepdims=True)
