"""The state of a run of Hedge, behind both `Hedge` and `combine_forecasts`."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from hedgerow.core.errors import InputError
from hedgerow.core.types import Array
from hedgerow.core.vectors import LANES
from hedgerow.games import hedge_kernels as kernels
from hedgerow.games.dense_kernels import first_faulty_row
from hedgerow.games.payoff import EPSILON, LARGEST
from hedgerow.games.tables import Table, as_distribution, check_number, plain

Loss = tuple[float, float, float]  # (a, b, c): an error e costs a·e² + max(b·e, c·e).
LINEAR: Loss = (0.0, 1.0, 1.0)  # Against an outcome of 0, the advice is its own loss.

_CHUNK = 1 << 16  # Cells that stay in the cache between their check and their use.


class Ledger:
    """Each expert's score and losses so far. `learning_rate` is a number or "adaptive"."""

    def __init__(self, names: Sequence[Any], learning_rate: Any, share: float, prior: Any) -> None:
        self.count = count = len(names)
        self._share = check_number("share", share, 0, 1 - EPSILON, "a number from 0 up to, but not, 1")
        prior = np.full(count, 1 / count) if prior is None else as_distribution(prior, names, "prior")
        if prior.min() < 1 / LARGEST:
            raise InputError(f"The prior must be positive, and is not for {plain(names[prior.argmin()])!r}.")
        self._experts = np.zeros((kernels.LINES, -(-count // LANES) * LANES))
        self._experts[kernels.PRIOR, :count], self._experts[kernels.LOG_PRIOR, :count] = prior, np.log2(prior)
        self._surprise = -math.log2(prior.min())
        self.totals = np.zeros(kernels.TOTALS)
        if isinstance(learning_rate, str) and learning_rate == "adaptive":
            self._adaptation, self.totals[kernels.HEAT] = 1 / max(self._surprise, 1), kernels.COLDEST
        else:
            rate = check_number(
                "learning_rate", learning_rate, LARGEST**-2, LARGEST**2, '"adaptive" or positive'
            )
            self._adaptation, self.totals[kernels.HEAT] = 0.0, math.log(2) / rate

    def line(self, which: int) -> Array:
        """Return a copy of one line of the kernel's books."""
        return self._experts[which, : self.count].copy()

    @property
    def regret(self) -> float:
        """The largest regret against an expert, each over the rounds in which it was present."""
        seen = self.line(kernels.ROUNDS) > 0
        return float(self.line(kernels.REGRET)[seen].max()) if seen.any() else 0.0

    @property
    def regret_bound(self) -> float:
        totals = self.totals
        bound = totals[kernels.MIXABILITY_GAP] + totals[kernels.HEAT] * self._surprise
        rounding = (self.count + 8) * EPSILON * (totals[kernels.ROUNDING] + totals[kernels.PLAYED] * bound)
        return float(bound + totals[kernels.SHARING_COST] + rounding)

    def weights(self, present: Array | None = None) -> Array:
        """Return the next round's weights, among all experts or those of a mask."""
        advice = np.zeros(self.count) if present is None else np.where(present, 0.0, np.nan)
        return self.play(advice[None], np.array([np.nan]), LINEAR, False)[0][0]

    def play(self, advice: Array, outcomes: Array, loss: Loss, linearise: bool) -> tuple[Array, Array]:
        """Play rounds that `check_advice` has passed. Returns the weights and predictions of each."""
        weights, predictions = np.empty(advice.shape), np.empty(len(advice))
        rule = loss, linearise, self._adaptation, self._share, self._experts, self.totals
        for span in _chunks(advice):
            kernels.play(
                _plain(advice[span]), _plain(outcomes[span]), *rule, weights[span], predictions[span]
            )
        return weights, predictions


def check_advice(table: Table, noun: str) -> None:
    """Refuse an infinite or huge cell by name. NaN passes."""
    for span in _chunks(table.values):
        rows = _plain(table.values[span])
        if (row := first_faulty_row(rows, LARGEST, True)) >= 0:
            column = int(np.argmax(abs(rows[row]) > LARGEST))
            raise InputError(
                f"The {noun} in {table.cell(span.start + row, column)} is {rows[row, column]}; "
                f"it must be at most {LARGEST:g} in size, or NaN where it is missing."
            )


def _chunks(table: Array) -> list[slice]:
    step = 1 + _CHUNK // table.shape[1]
    return [slice(start, start + step) for start in range(0, len(table), step)]


def _plain(values: Array) -> Array:
    """Return the one kind of array that the kernels are compiled for."""
    values = np.ascontiguousarray(values, np.float64).view()
    values.flags.writeable = False
    return values
