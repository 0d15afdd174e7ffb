"""True bounds on the optimum, from the factors and the cells alone.

For any R on the observed cells, with σ ≥ ‖D_r^(−p/2)·R·D_c^(−p/2)‖₂ and, if there is a mean, ΣR = 0,

    ½Σ(M − fit)² + ½ρ(‖a‖² + ‖b‖²)  ≥  ⟨R, M⟩ − ½‖R‖² − (‖R1‖² + ‖Rᵀ1‖²)/2ρ − σ·‖X‖*.

Take R as a multiple t of the residual. The penalty form cancels the last term by keeping tσ ≤ λ, and the
radius form bounds it by tσr. Everything here is in the solver's scaled units.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from hedgerow.completion.factors import Factors
from hedgerow.completion.observations import CellBlock, Observations
from hedgerow.completion.residual import block_residuals

_EPSILON = float(np.finfo(np.float64).eps)


def _sums(block: CellBlock, factors: Factors, scale: float) -> tuple:
    residuals = block_residuals(block, factors, scale)
    targets = np.subtract(block.values, factors.mean, dtype=np.float64)
    targets /= scale
    shape = block.span.stop - block.span.start, len(factors.tables[1 - block.side])
    offsets = block.bounds[::2].astype(sparse.get_index_dtype(maxval=residuals.size))
    matrix = sparse.csr_array((residuals, block.others, offsets), shape)
    moments = np.array([residuals @ residuals, residuals @ targets, targets.sum(), targets @ targets])
    return moments, matrix @ np.ones(shape[1]), np.ones(shape[0]) @ matrix


def nuclear_norm(data: Observations, factors: Factors) -> float:
    """Return Σ‖u‖‖v‖ over the weighted factors: at least the norm, and equal to it for balanced ones."""
    squares = [
        np.einsum("i,ij,ij->j", side.weights, table, table, dtype=np.float64)[factors.active]
        for side, table in zip(data.sides, factors.tables, strict=True)
    ]
    return float(np.sqrt(squares[0] * squares[1]).sum())


@dataclass(frozen=True)
class Evidence:
    """The sums that both bounds need. R is the residual less `shift`, which makes it sum to zero."""

    loss: float  # ½Σ residual² + ½ρ(‖a‖² + ‖b‖²)
    norm: float
    shift: float
    alignment: float  # ⟨R, M⟩
    cost: float  # ‖R‖² + (‖R1‖² + ‖Rᵀ1‖²)/ρ
    total: float  # ½Σ(M − mean)²
    rounding: float  # The relative error of any one sum.

    @classmethod
    def gather(cls, data: Observations, factors: Factors) -> "Evidence":
        moments, long_sums, short_sums = zip(
            *data.sides[data.long].blocks.run(_sums, factors, data.scale), strict=True
        )
        squares, alignment, target_sum, target_squares = np.sum(moments, axis=0)
        loss, cost, shift = squares / 2, squares, 0.0
        if data.bias_ridge is not None:
            shift = np.sum(short_sums) / data.count
            alignment -= shift * target_sum
            cost -= data.count * shift**2
            for side, sums in ((data.long, np.concatenate(long_sums)), (data.short, sum(short_sums))):
                cost += np.sum((sums - shift * data.sides[side].counts) ** 2) / data.bias_ridge
                loss += data.bias_ridge / 2 * np.sum(factors.tables[side][:, side].astype(np.float64) ** 2)
        rounding = 16 * _EPSILON * (np.sqrt(data.count) + factors.tables[0].shape[1])
        sums = loss, nuclear_norm(data, factors), shift, alignment, cost, target_squares / 2, rounding
        return cls(*map(float, sums))

    def _widened(self, lower: float, upper: float) -> tuple[float, float]:
        # A residual's rounding error is relative to the values, not to the residual.
        allowance = self.rounding * (upper + np.sqrt(upper * self.total) + self.rounding * self.total)
        return max(0.0, float(lower - allowance)), float(upper + allowance)

    def _dual(self, alignment: float, most: float) -> float:
        """Return the largest t·alignment − ½t²·cost for 0 ≤ t ≤ most."""
        t = min(max(alignment, 0.0) / self.cost, most) if self.cost > 0 else 0.0
        return t * alignment - t * t * self.cost / 2

    def penalty_bounds(self, penalty: float, sigma: float) -> tuple[float, float]:
        """Bound the least loss + penalty·‖X‖*, given `sigma`."""
        lower = self._dual(self.alignment, penalty / max(sigma * (1 + self.rounding), penalty / 2))
        return self._widened(lower, self.loss + penalty * self.norm)

    def radius_bounds(self, radius: float, sigma: float) -> tuple[float, float]:
        """Bound the least loss with ‖X‖* ≤ radius, given `sigma`. The factors must lie in that ball."""
        return self._widened(
            self._dual(self.alignment - radius * sigma * (1 + self.rounding), 2.0), self.loss
        )
