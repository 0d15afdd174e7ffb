"""Choosing the penalty: follow the solution down from rank 0, and stop when held-out error turns."""

from typing import NamedTuple

import numpy as np

from hedgerow.completion.descent import Descent
from hedgerow.completion.residual import held_out_loss
from hedgerow.core.state import require_array
from hedgerow.core.types import Array

_RATIO = 0.72  # Of each penalty to the last.
_FIRST_CAP = 62  # With the two offsets, a row of 64 floats.


class PenaltyPath(NamedTuple):
    """The penalties that the search tried, largest first, with the held-out RMSE and the rank at each."""

    penalties: Array
    rmse: Array
    ranks: Array

    def check_state(self) -> None:
        require_array(self.penalties, "the path's penalties", np.float64, (None,), low=0, finite=True)
        require_array(self.rmse, "the path's errors", np.float64, self.penalties.shape, low=0, finite=True)
        require_array(self.ranks, "the path's ranks", np.int64, self.penalties.shape, low=0)


def held_out_share(count: int) -> float:
    """Return the share of `count` cells that the search should hold out."""
    return 0.2 if count < 2000 else min(0.1, 300_000 / count)


def noise_level(count: int, shape: tuple[int, ...]) -> float:
    """Return about the spectral norm of unit noise on `count` cells, which a good penalty follows."""
    return float(sum(np.sqrt(count / size) for size in shape))


def search_penalty(descent: Descent, precision: float, lift_cap: bool) -> tuple[float, PenaltyPath]:
    """Return the best penalty for all the cells, and leave `descent` at the best factors on the path.

    Weak factors cost time and add variance, so with `lift_cap` the rank is held to a cap, which doubles
    whenever it binds while the held-out error is still falling fast.
    """
    everything, most_rank = descent.data, descent.max_rank
    descent.data = data = everything.training()
    held = everything.count - data.count
    if not held or not data.count:
        descent.data = everything
        return descent.fit_offsets() / 2, PenaltyPath(np.zeros(0), np.zeros(0), np.zeros(0, np.int64))
    if lift_cap:
        descent.max_rank = min(most_rank, _FIRST_CAP)

    penalties = [descent.fit_offsets()]
    errors, ranks = [held_out_loss(data, descent.factors)], [0]
    best, best_factors, best_loss, gain = 0, descent.factors, descent.loss, 0.0
    while penalties[-1] > 1e-6 * penalties[0] and errors[best] > 1e-8 * errors[0] and not descent.exhausted:
        penalties.append(penalties[-1] * (_RATIO if gain < 0.3 else _RATIO**2))
        descent.settle(penalties[-1], precision)
        errors.append(held_out_loss(data, descent.factors))
        ranks.append(descent.factors.rank)
        gain, capped = 1 - errors[-1] / errors[best], ranks[-1] >= descent.max_rank
        if gain > 1e-4:
            best, best_factors, best_loss = len(errors) - 1, descent.factors, descent.loss
            if capped and gain > 0.03:
                descent.max_rank = min(most_rank, 2 * descent.max_rank + 2)
        elif capped or descent.loss < 0.85 * best_loss:  # A lull means little until the fit has moved on.
            break

    penalty = penalties[best]
    if 0 < best < len(errors) - 1:
        nearby = slice(best - 1, best + 2)
        bend, slope, _ = np.polyfit(np.log(np.divide(penalties[nearby], penalty)), errors[nearby], 2)
        if bend > 0:
            penalty *= float(np.clip(np.exp(-slope / (2 * bend)), _RATIO, 1 / _RATIO))
    descent.data, descent.factors = everything, best_factors
    path = PenaltyPath(
        np.array(penalties) * data.scale, np.sqrt(np.divide(errors, held)) * data.scale, np.array(ranks)
    )
    return penalty * float(np.sqrt(everything.count / data.count)), path
