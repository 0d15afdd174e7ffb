"""Choosing the recipe, the count of rounds and the temperature on held-out rows.

A *trial* boosts one recipe without each of some folds, and judges it on them as it goes. The recipes take
their trials in turn, and one that cannot catch up with the leader is given up. The winner then gets the
held-out rows back, unless they are too few to matter.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from hedgerow.boosting.held_out import HeldRows, Verdict, count_round, judge
from hedgerow.boosting.rounds import Round, Run
from hedgerow.boosting.training import Fold
from hedgerow.core.blocks import Blocks
from hedgerow.core.budget import Budget
from hedgerow.core.types import Array

FEW_ROWS = 20  # With fewer, held-out rows tell nothing.
_HELD_ROWS = 1000  # Folds are held out in turn until this many rows have been.
_PLENTY = 10_000  # From here on, noisy labels gain nothing from the last tenth of the rows.
_STEP = 8  # Checks come at multiples of this many rounds.
_SLACK_ROWS = 10  # Scores are as good as each other if they differ by the share of this many rows.
_PILOT_HOPE = 1.2  # After a pilot, the score falls about this many more times as in its last half.
_HANDICAP = 1.06  # A pilot's recipe is slower to fit and to predict, so it must win by this factor.
_OUT_OF_REACH = 1.09  # A trial is given up if, at its present pace, it would end this far behind.
_PATIENCE, _LEAST_GAIN = 0.25, 1e-3


class Entry(NamedTuple):
    """A recipe, and its most rounds.

    One that more rounds seldom harm has a `pilot`: it is judged after that many, and not stopped early.
    """

    recipe: Any
    rounds: int
    pilot: int | None = None


@dataclass(frozen=True)
class Terms:
    """What all the entries of a race share. With `early_stopping`, only the rounds that help are kept."""

    early_stopping: bool
    seed: int
    budget: Budget
    judge: Callable[[Sequence[Blocks[HeldRows]], int, float | None], Verdict] = judge


@dataclass(frozen=True)
class Outcome:
    """The rounds of the final vote. `curve` has the rounds, loss and error at each held-out check."""

    recipe: Any
    rounds: list[Round]
    reason: str
    temperature: float = 1.0
    curve: Array = field(default_factory=lambda: np.zeros((0, 3)))


def play_out(run: Run, entry: Entry, budget: Budget) -> Outcome:
    """Play an entry's rounds, with no held-out rows."""
    advance(run, entry.rounds, budget, entry.rounds)
    return Outcome(entry.recipe, run.rounds, _reason(run.reason, len(run.rounds), entry.rounds))


def advance(run: Run, rounds: int, budget: Budget, total: int, held: Blocks[HeldRows] | None = None) -> None:
    """Play until the run has `rounds` rounds of its `total`. The first is played however late it is."""
    while len(run.rounds) < rounds and run.reason is None and not (run.rounds and budget.expired):
        if (played := run.step()) is not None:
            if held is not None:
                count_round(held, played, run.game.classes)
            stage = "round" if held is None else "trial round"
            budget.report(len(run.rounds), total, f"{stage} {len(run.rounds)}, error {played.error:.3f}")


def _reason(own: str | None, played: int, wanted: int) -> str:
    return own or (
        f"max_time ran out after {played} rounds" if played < wanted else "all the rounds were played"
    )


def folds_for(rows: int) -> list[Fold]:
    """Return the folds to hold out in turn: a fifth of few rows, and about √(500·rows) of many."""
    parts = (
        5 if rows < 5 * _HELD_ROWS else min(max(math.isqrt(rows // 500), min(rows // _HELD_ROWS, 10)), 250)
    )
    return [Fold(number, parts) for number in range(min(parts, math.ceil(_HELD_ROWS * parts / rows)))]


class Trial:
    """One entry on its folds, with the verdict at each check. A fold of None is the user's `validation`."""

    def __init__(
        self, training: Any, entry: Entry, terms: Terms, folds: Sequence[Any], validation: Any
    ) -> None:
        self.entry, self._terms, self._training, self._folds = entry, terms, training, folds
        self._held = [training.held_out(fold) if fold else training.outside(validation) for fold in folds]
        self._held_rows = (
            len(validation.labels) if validation else training.rows * len(folds) // folds[0].parts
        )
        self._rounds: list[list[Round]] = [[] for _ in folds]
        self._runs: list[Run] = []
        self.checks: dict[int, Verdict] = {}
        self.reason: str | None = None

    @property
    def rounds(self) -> list[Round]:
        """The rounds without the first fold."""
        return self._rounds[0]

    @property
    def needs_all_rows(self) -> bool:
        """Whether the final vote should be boosted with the held-out rows too."""
        few = self._training.rows < _PLENTY or not self._terms.early_stopping
        return self._folds[0] is not None and (few or self.entry.pilot is not None)

    @property
    def played(self) -> int:
        """The rounds at the last check."""
        return max(self.checks, default=0)

    @property
    def best(self) -> int:
        """The rounds at the last check that is about as good as any."""
        least = min(verdict.score for verdict in self.checks.values())
        slack = 1 + _SLACK_ROWS / self._held_rows
        return max(rounds for rounds, verdict in self.checks.items() if verdict.score <= least * slack)

    def outlook(self, hope: float) -> float:
        """Return the best score so far, if it were to fall `hope` more times as in the last half."""
        scores = [verdict.score for verdict in self.checks.values()]
        earlier = float(np.interp(self.played / 2, list(self.checks), scores))
        return min(scores) * (scores[-1] / earlier if scores[-1] < earlier else 1.0) ** hope

    def play(self, rounds: int, rival: float = math.inf) -> None:
        """Play up to `rounds` rounds, while they help and a score of `rival` is within reach."""
        training, terms = self._training, self._terms
        if not self._runs:
            self._runs = [
                self.entry.recipe.start(training, training.blocks(f), terms.seed) for f in self._folds
            ]
            for run, earlier in zip(self._runs, self._rounds, strict=True):
                run.replay(earlier)
            self._rounds = [run.rounds for run in self._runs]
        while self.played < rounds and self.reason is None and not (self.checks and terms.budget.expired):
            self._check(min(rounds, self.played + _STEP * (1 + self.played // (8 * _STEP))))
            if terms.early_stopping and self.entry.pilot is None and self._has_stalled():
                self.reason = "the held-out loss stopped falling"
            elif len(self.checks) > 2 and self.outlook(math.log2(rounds / max(self.played, 1))) > rival:
                self.reason = "another recipe did better"

    def rest(self) -> None:
        """Free the weights of the rows. Playing on rebuilds them from the rounds."""
        self._runs = []

    def temperature(self, rounds: int) -> float:
        """Return that of the nearest checks, or past the last one, what their trend gives."""
        counts, logs = (
            np.log([max(count, 1) for count in self.checks]),
            -np.log([v.sharpness for v in self.checks.values()]),
        )
        wanted = math.log(max(rounds, 1))
        trend = (logs[-1] - np.interp(counts[-1] - 0.5, counts, logs)) / 0.5
        return math.exp(np.interp(wanted, counts, logs) + np.clip(trend, 0, 1) * max(wanted - counts[-1], 0))

    def _check(self, rounds: int) -> None:
        for run, held in zip(self._runs, self._held, strict=True):
            advance(run, rounds, self._terms.budget, self.entry.rounds, held)
        if all(run.reason for run in self._runs):
            self.reason = self._runs[0].reason
        start = self.checks[self.played].sharpness if self.checks else None
        self.checks[max(map(len, self._rounds))] = self._terms.judge(self._held, self._held_rows, start)

    def _has_stalled(self) -> bool:
        """Whether the last fifth of the rounds, and some more, gained under a thousandth."""
        scores = np.array([verdict.score for verdict in self.checks.values()])
        early = np.array(list(self.checks)) * (1 + _PATIENCE) + 2 * _STEP <= self.played
        return bool(early.any() and scores[early].min() * (1 - _LEAST_GAIN) <= scores.min() + 1e-9)


def race(training: Any, entries: Sequence[Entry], terms: Terms, validation: Any = None) -> Outcome:
    """Return the best vote that the entries give. `validation` is the user's own held-out rows."""
    if validation is None and training.rows < FEW_ROWS:
        return play_out(
            entries[0].recipe.start(training, training.blocks(), terms.seed), entries[0], terms.budget
        )
    folds: Sequence[Any] = [None] if validation else folds_for(training.rows)
    leader, lead = None, math.inf
    for entry in entries:
        trial = Trial(training, entry, terms, folds, validation)
        pilot = entry.pilot and entry.pilot * (1 if len(folds) == 1 else 2)
        trial.play(min(pilot or entry.rounds, entry.rounds), lead * _OUT_OF_REACH)
        trial.rest()  # So that only one run of a large table is in memory.
        score = trial.outlook(0.0)
        if pilot and trial.played < entry.rounds:
            score = trial.outlook(_PILOT_HOPE) * _HANDICAP
        if leader is None or score < lead:
            leader, lead = trial, score
        if terms.budget.expired:
            break
    assert leader is not None
    return _finish(training, leader, terms, len(folds) == 1)


def _finish(training: Any, trial: Trial, terms: Terms, plenty: bool) -> Outcome:
    """Turn the winning trial into the final vote. With `plenty` of rows, its first rounds are reused."""
    entry, budget = trial.entry, terms.budget
    # Half the rounds give the temperature. A leafy vote grows in step with its rounds, so a pilot will do.
    if entry.pilot and (plenty or not entry.recipe.leafy):
        trial.play(math.ceil(entry.rounds / 2 / _STEP) * _STEP if entry.rounds > _STEP else entry.rounds)
        trial.rest()
    stops = terms.early_stopping and not entry.pilot
    wanted, rounds = trial.best if stops else entry.rounds, trial.rounds
    reason = _reason(trial.reason, trial.played, entry.rounds)
    rounds = rounds[:wanted]
    if not budget.expired and trial.needs_all_rows:
        run = entry.recipe.start(training, training.blocks(), terms.seed)
        run.replay(rounds if plenty and (entry.pilot or training.rows >= _PLENTY) else [])
        advance(run, wanted, budget, wanted)
        if run.reason or len(run.rounds) >= len(rounds):
            rounds = run.rounds
            reason = reason if stops and len(rounds) == wanted else _reason(run.reason, len(rounds), wanted)
    curve = np.array([(count, verdict.loss, verdict.error) for count, verdict in trial.checks.items()])
    return Outcome(entry.recipe, rounds, reason, trial.temperature(len(rounds)), curve)
