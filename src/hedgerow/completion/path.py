"""Choosing the penalty and the rank: follow the solution down from rank 0 until held-out error turns."""

from typing import NamedTuple

import numpy as np

from hedgerow.completion.descent import Descent
from hedgerow.completion.factors import OFFSETS
from hedgerow.completion.residual import held_out_loss
from hedgerow.completion.resuming import keep, recall
from hedgerow.core.checkpoint import Slot
from hedgerow.core.state import require_array
from hedgerow.core.types import Array

_RATIO = 0.72  # Of each penalty to the last.
_WORTH_A_STEP, _WORTH_WIDENING = 2e-4, 4e-3  # Shares of the held-out squared error.


class PenaltyPath(NamedTuple):
    """The penalties that the search tried, largest first, with the held-out RMSE and the rank at each."""

    penalties: Array
    rmse: Array
    ranks: Array

    def check_state(self) -> None:
        require_array(self.penalties, "the path's penalties", np.float64, (None,), low=0, finite=True)
        require_array(self.rmse, "the path's errors", np.float64, self.penalties.shape, low=0, finite=True)
        require_array(self.ranks, "the path's ranks", np.int64, self.penalties.shape, low=0)


def noise_level(count: int, shape: tuple[int, ...]) -> float:
    """Return about the spectral norm of unit noise on `count` cells, which a good penalty follows."""
    return float(sum(np.sqrt(count / size) for size in shape))


def first_cap(count: int) -> int:
    """Return the rank that a fit to `count` cells may reach before held-out cells must speak for more."""
    return (128 if count < 200_000 else 64 if count < 4_000_000 else 32) - OFFSETS


class Search:
    """Fits without the held-out cells, and remembers the factors that predict them best.

    Near the noise, hundreds of weak factors lower the objective, cost most of the time, and predict nothing.
    So with `capped` the rank is held to a cap, which doubles for as long as that lowers the held-out error.
    """

    def __init__(self, descent: Descent, precision: float, capped: bool) -> None:
        self.descent, self.precision = descent, precision
        self.everything, self.most_rank = descent.data, descent.max_rank
        self.data = self.everything.training()
        self.held = self.everything.count - self.data.count
        # A penalty that suits all the cells is this many times one that suits the rest.
        self.growth = float(np.sqrt(self.everything.count / max(self.data.count, 1)))
        self.best, self.error = descent.factors, np.inf
        if capped:
            descent.max_rank = min(self.most_rank, first_cap(self.everything.count))

    @property
    def is_possible(self) -> bool:
        return self.held > 0 and self.data.count > 0

    def _judge(self, least_gain: float) -> tuple[float, float]:
        """Return the held-out error and its gain over the best, which it replaces past `least_gain`."""
        error = held_out_loss(self.data, self.descent.factors)
        gain = 1 - error / self.error
        if gain > least_gain:
            self.best, self.error = self.descent.factors, error
        return error, gain

    def _widen(self, penalty: float) -> bool:
        """Double a cap that binds the best factors, and return whether that paid."""
        descent, cap = self.descent, self.descent.max_rank
        if self.best.rank < cap or cap == self.most_rank or descent.exhausted:
            return False
        descent.factors, descent.max_rank = self.best, min(self.most_rank, 2 * cap + OFFSETS)
        descent.settle(penalty, self.precision)
        if self._judge(_WORTH_WIDENING)[1] > _WORTH_WIDENING:
            return True
        descent.max_rank = cap
        return False

    def choose_rank(self, penalty: float) -> None:
        """Leave the descent near the solution for `penalty`, under the cap that predicts best."""
        self.descent.data = self.data
        self.descent.approach(penalty / self.growth, self.precision)
        self.descent.settle(penalty / self.growth, self.precision)
        self._judge(0)
        while self.error and self._widen(penalty / self.growth):
            pass
        self.descent.data, self.descent.factors = self.everything, self.best

    def choose_penalty(self, slot: Slot) -> tuple[float, PenaltyPath]:
        """Return the best penalty for all the cells, and leave the descent at the path's best factors."""
        descent = self.descent
        descent.data = self.data
        if slot.saved:
            penalties, errors, ranks = slot.saved["steps"].tolist()
            best, best_loss, gain, cap, self.error = slot.saved["marks"].tolist()
            best, descent.max_rank = int(best), int(cap)
            descent.factors, self.best = (recall(slot.saved, name, self.data) for name in ("now", "best"))
        else:
            penalties = [descent.fit_offsets()]
            errors, ranks = [self._judge(0)[0]], [0]
            best, best_loss, gain = 0, descent.loss, 0.0
        while penalties[-1] > 1e-6 * penalties[0] and self.error > 1e-8 * errors[0] and not descent.exhausted:
            marks = best, best_loss, gain, descent.max_rank, self.error
            keep(
                slot,
                {"now": descent.factors, "best": self.best},
                steps=(penalties, errors, ranks),
                marks=marks,
            )
            penalties.append(penalties[-1] * (_RATIO if gain < 0.3 else _RATIO**2))
            descent.settle(penalties[-1], self.precision)
            error, gain = self._judge(_WORTH_A_STEP)
            errors.append(error)
            ranks.append(descent.factors.rank)
            if gain > _WORTH_A_STEP:
                best, best_loss = len(errors) - 1, descent.loss
            elif self._widen(penalties[best]):
                errors[best:], ranks[best:], best_loss = [self.error], [self.best.rank], descent.loss
                del penalties[best + 1 :]
            elif ranks[-1] >= descent.max_rank or descent.loss < 0.85 * best_loss:
                break  # Otherwise a lull means little, as the fit has hardly moved on.

        penalty = penalties[best]
        if 0 < best < len(errors) - 1:
            nearby = slice(best - 1, best + 2)
            bend, slope, _ = np.polyfit(np.log(np.divide(penalties[nearby], penalty)), errors[nearby], 2)
            if bend > 0:
                penalty *= float(np.clip(np.exp(-slope / (2 * bend)), _RATIO, 1 / _RATIO))
        descent.data, descent.factors = self.everything, self.best
        rmse = np.sqrt(np.divide(errors, self.held)) * self.data.scale
        path = PenaltyPath(np.array(penalties) * self.data.scale, rmse, np.array(ranks, np.int64))
        return penalty * self.growth, path
