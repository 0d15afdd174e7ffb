"""Choosing the recipe, the count of rounds and the temperature on held-out rows.

A *trial* boosts one recipe without each of some folds, and judges it on them as it goes. Several trials
race, and those that fall behind drop out. Unless rows are plentiful, the winner is then run on all of them.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from hedgerow.boosting.held_out import HeldRows, Verdict, count_round, judge
from hedgerow.boosting.rounds import Round, Run
from hedgerow.boosting.training import Fold
from hedgerow.core.blocks import Blocks
from hedgerow.core.budget import Budget
from hedgerow.core.threads import parallel_map
from hedgerow.core.types import Array

_PLENTY = 100_000  # With this many rows, a few per cent fewer do not show.
_FEW = 20  # With fewer, held-out rows tell nothing.


@dataclass(frozen=True)
class Schedule:
    """At most `rounds` rounds, and with `early_stopping`, only as many as help."""

    rounds: int
    early_stopping: bool
    seed: int
    budget: Budget


@dataclass(frozen=True)
class Outcome:
    """The rounds of the final vote. `curve` has the rounds, log loss and error at each held-out check."""

    recipe: Any
    rounds: list[Round]
    reason: str
    temperature: float = 1.0
    curve: Array = field(default_factory=lambda: np.zeros((0, 3)))


def play_out(run: Run, recipe: Any, schedule: Schedule) -> Outcome:
    """Play the scheduled rounds, with no held-out rows."""
    advance(run, schedule.rounds, schedule.budget, report=True)
    return Outcome(recipe, run.rounds, _reason(run, schedule))


def advance(
    run: Run, rounds: int, budget: Budget, held: Blocks[HeldRows] | None = None, report: bool = False
) -> None:
    """Play until the run has `rounds` rounds. The first is played however late it is."""
    while len(run.rounds) < rounds and run.reason is None and not (run.rounds and budget.expired):
        played = run.step()
        if played is not None and held is not None:
            count_round(held, played, run.game.classes)
        if played is not None and report:
            budget.report(len(run.rounds), rounds, f"round {len(run.rounds)}, error {played.error:.3f}")


def _reason(run: Run, schedule: Schedule) -> str:
    if run.reason is None and len(run.rounds) < schedule.rounds:
        return f"max_time ran out after {len(run.rounds)} rounds"
    return run.reason or "all the rounds were played"


def folds_for(rows: int) -> tuple[list[Fold], bool]:
    """Return the folds to hold out in turn, and whether to run again on all rows."""
    if rows >= _PLENTY:
        return [Fold(0, min(250, rows // math.isqrt(rows * 500)))], False
    count = 5 if rows < 20_000 else 8
    return [Fold(number, count) for number in range(min(count, math.ceil(600 * count / rows)))], True


class Trial:
    """One recipe on its folds, with the verdict at each check."""

    def __init__(self, recipe: Any, runs: list[Run], held: list[Blocks[HeldRows]], held_rows: int) -> None:
        self.recipe, self.runs, self.held, self._held_rows = recipe, runs, held, held_rows
        self.checks: dict[int, Verdict] = {}

    def jobs(self, rounds: int, budget: Budget) -> list[Callable[[], None]]:
        """Return the work that brings every run to `rounds` rounds."""
        return [
            partial(advance, run, rounds, budget, held)
            for run, held in zip(self.runs, self.held, strict=True)
        ]

    def check(self) -> None:
        """Judge the vote so far."""
        last = next(reversed(self.checks.values()), None)
        start = last.sharpness if last else 1 / max(1e-9, math.sqrt(self.total(self.rounds)))
        self.checks[self.rounds] = judge(self.held, self._held_rows, start)

    @property
    def rounds(self) -> int:
        """The rounds of the longest run."""
        return max(len(run.rounds) for run in self.runs)

    @property
    def best(self) -> int:
        """The rounds at the best check."""
        return min(self.checks, key=lambda rounds: self.checks[rounds].brier)

    def total(self, rounds: int) -> float:
        """Return the mean over the runs of the sum of their first vote weights."""
        return sum(played.vote_weight for run in self.runs for played in run.rounds[:rounds]) / len(self.runs)


def race(training: Any, recipes: Sequence[Any], schedule: Schedule, validation: Any = None) -> Outcome:
    """Return the best vote that the recipes give. `validation` is the user's own held-out rows."""
    budget, seed = schedule.budget, schedule.seed
    if validation is None and training.rows < _FEW:
        return play_out(recipes[0].start(training, training.blocks(), seed), recipes[0], schedule)
    folds: Any
    folds, refit = folds_for(training.rows) if validation is None else ([None], False)
    held_rows = len(validation.labels) if validation else training.rows * len(folds) // folds[0].parts
    trials = [
        Trial(
            recipe,
            [recipe.start(training, training.blocks(fold), seed) for fold in folds],
            [training.held_out(fold) if fold else training.outside(validation) for fold in folds],
            held_rows,
        )
        for recipe in recipes
    ]
    rounds = 0
    while rounds < schedule.rounds:
        rounds = min(schedule.rounds, rounds + max(10, rounds // 5))
        parallel_map(
            lambda job: job(),
            [job for trial in trials for job in trial.jobs(rounds, budget)],
            training.threads,
        )
        for trial in trials:
            trial.check()
        trials.sort(key=lambda trial: trial.checks[trial.best].brier)
        trials = trials[:1] if rounds >= 50 else trials
        if budget.expired or (schedule.early_stopping and rounds >= 1.5 * trials[0].best + 20):
            break
    winner = trials[0]
    chosen = winner.best if schedule.early_stopping else winner.rounds
    run = winner.runs[0]
    if refit:
        run = winner.recipe.start(training, training.blocks(), seed)
        advance(run, chosen, budget)
    curve = np.array([(rounds, verdict.log_loss, verdict.error) for rounds, verdict in winner.checks.items()])
    reason = run.reason or "the held-out loss stopped falling"
    return Outcome(winner.recipe, run.rounds[:chosen], reason, 1 / winner.checks[chosen].sharpness, curve)
