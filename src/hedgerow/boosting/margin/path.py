"""Lowering nu step by step, and choosing on held-out rows where to stop.

Under the noise level of the labels the best margin is 0 and the vote is useless. That level is unknown, and
rises with the count of rows. But ν·margin(ν) is convex, and its slope is the bar, so Newton's steps towards
its root never pass it. What carries over from the folds to all the rows is the count of such steps.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from hedgerow.boosting.held_out import HeldRows, Verdict, count_round, judge
from hedgerow.boosting.margin.solver import NIL, Game
from hedgerow.boosting.race import FEW_ROWS, folds_for
from hedgerow.boosting.rounds import Round
from hedgerow.boosting.training import Fold
from hedgerow.core.budget import Budget
from hedgerow.core.certificate import Certificate

_FIRST_NU = 0.9
_STRIDE = 0.7  # The share of Newton's step that is taken.
_ROUGH = 0.1  # The gap on the way, as a share of the margin.
_MOST_STEPS = 30
_UNJUDGED_STEPS = 4  # With too few rows to hold any out.
_PATIENCE = 3.0  # The search ends when the bar has fallen by this factor since the best step.


class Stop(NamedTuple):
    """A point on the path. `bar` is the margin that the rows are asked for."""

    nu: float
    bar: float
    certificate: Certificate


def stop_at(game: Game, nu: float, budget: Budget) -> Stop:
    """Solve the game roughly."""
    found = game.solve(nu, 1.0, budget, _ROUGH)
    return Stop(nu, min(max(game.stance.bar, found.upper, NIL), 1.0), found)


def descend(game: Game, budget: Budget) -> Iterator[Stop]:
    """Solve the game at ever lower nu. It stays at each stop until the next is asked for."""
    nu = _FIRST_NU
    for _ in range(_MOST_STEPS):
        _, bar, found = stop = stop_at(game, nu, budget)
        yield stop
        if budget.expired or found.lower < 100 * NIL or nu * game.rows < 1:
            return
        nu *= max(1 - _STRIDE * found.lower / bar, 0.6)


def choose_steps(training: Any, start: Callable[[Fold], Game], budget: Budget) -> tuple[int, Verdict | None]:
    """Return the best count of steps, and the verdict there on votes that are divided by their bars."""
    if training.rows < FEW_ROWS:
        return _UNJUDGED_STEPS, None
    folds = folds_for(training.rows)
    games, held = [start(fold) for fold in folds], [training.held_out(fold) for fold in folds]
    paths, rows = [descend(game, budget) for game in games], training.rows * len(folds) // folds[0].parts
    verdicts: list[Verdict] = []
    bars: list[float] = []
    best = 0
    while not bars or bars[-1] * _PATIENCE > bars[best]:
        stops = [next(path, None) for path in paths]
        if not any(stops):
            break
        for game, blocks, stop in zip(games, held, stops, strict=True):
            if stop is not None:
                blocks.run(HeldRows.clear)
                for learner, vote in zip(game.pool.learners(game.ballots), game.votes.tolist(), strict=True):
                    count_round(blocks, Round(learner, vote / stop.bar, 0.0, 1.0), game.classes)
        bars.append(max(stop.bar for stop in stops if stop))
        verdicts.append(judge(held, rows, None))
        # A later step has more learners, and must be better by about half a standard error.
        enough = min(verdict.score for verdict in verdicts) * (1 + 0.5 / math.sqrt(rows))
        best = next(step for step, verdict in enumerate(verdicts) if verdict.score <= enough)
    return best + 1, verdicts[best]
