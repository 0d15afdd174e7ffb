"""Descent on the penalty form: alternating sweeps over the factors, and Frank–Wolfe steps that add rank.

Penalties and objectives here are in the solver's scaled units.
"""

from collections.abc import Callable

import numpy as np

from hedgerow.completion.factors import OFFSETS, Factors, balance, empty_like, empty_table, padded_width
from hedgerow.completion.kernels import refit_rows
from hedgerow.completion.observations import CellBlock, Observations
from hedgerow.completion.residual import Residual
from hedgerow.core.budget import Budget
from hedgerow.core.types import Array

_ACCURACY = 0.1  # A row's squared gradient falls to this share in a sweep. More is wasted on a moving target.
LEAST_PENALTY, MOST_PENALTY = 1e-12, 1e15  # Beyond these, rounding hides any difference.
_MOST_SWEEPS = 20_000
_MOST_ROUNDS = 20  # Of growth, in one call of `settle`.


def mean_squares(table: Array, counts: Array) -> Array:
    """Return each factor's mean square over the cells."""
    shares = (counts / counts.sum()).astype(table.dtype)
    return np.einsum("i,ij,ij->j", shares, table, table).astype(np.float64)


def row_terms(side: int, rank: int, ridge: float | Array, bias_ridge: float | None, squares: Array) -> Array:
    """Return the `terms` of `refit_rows` for one side. `ridge` is the penalty, or one for each factor."""
    terms = np.zeros((4, padded_width(rank)))
    terms[0], terms[2] = 1, squares
    terms[0, OFFSETS : OFFSETS + rank] = ridge
    terms[3, OFFSETS : OFFSETS + rank] = 1
    if bias_ridge is not None:
        terms[:, side] = 0, bias_ridge, 1, 1
    return terms


def refit_block(
    block: CellBlock,
    tables: tuple[Array, ...],
    mean: float,
    scale: float,
    part: str,
    weights: Array,
    terms: Array,
    accuracy: float,
    relaxation: float,
) -> tuple[Array, float, float, Array]:
    """Return the block's refitted rows, then its loss, fall and slopes as `refit_rows` defines them."""
    own, table = tables[block.side][block.span].copy(), tables[1 - block.side]
    cells = (*block.extents(part), block.others, block.values, mean, 1 / scale, weights[block.span])
    work, slopes = empty_table(6, own.shape[1], own.dtype), np.zeros(own.shape[1])
    work[:] = 0
    loss, fall = refit_rows(own, table, *cells, terms.astype(own.dtype), accuracy, relaxation, work, slopes)
    return own, loss, fall, slopes


class Descent:
    """The factors of one fit, and the moves that improve them."""

    def __init__(
        self,
        data: Observations,
        factors: Factors,
        max_rank: int | None,
        rng: np.random.Generator,
        budget: Budget,
    ) -> None:
        self.data, self.factors, self.rng, self.budget = data, factors, rng, budget
        self.max_rank = min(data.sides[data.short].counts.size, data.count if max_rank is None else max_rank)
        self.sweeps = 0
        self.loss = self.objective = 0.0  # Estimates, from the last sweep. The loss is ½Σ residual².
        self.after_sweep: Callable[[], None] = lambda: None
        self._penalty = 0.0
        self._streak = 0  # Sweeps since the rank grew or the penalty moved.

    @property
    def exhausted(self) -> bool:
        return self.budget.expired or self.sweeps >= _MOST_SWEEPS

    def fit_offsets(self) -> float:
        """Fit a model of rank 0, and estimate the least penalty at which it is the solution."""
        for _ in range(1 if self.data.bias_ridge is None else 3):
            if self.sweep(1.0) <= 0.01 * self.loss:
                break
        values = Residual(self.data, self.factors).leading(3, self.rng)[0]
        return max(float(values.max(initial=0)), LEAST_PENALTY)

    def restart(self, factors: Factors) -> None:
        """Go on from other factors, of which the strongest `max_rank` are kept."""
        factors = balance(self.data, factors)
        if factors.rank > self.max_rank:
            factors = balance(self.data, factors, np.arange(factors.rank) < self.max_rank)
        self.factors, self._streak = factors, 0

    def sweep(self, penalty: float) -> float:
        """Refit the long side, then the short side, and balance them. Return the fall in the objective."""
        data, factors = self.data, self.factors
        # Successive over-relaxation: the longer the streak, the slower the errors that are left.
        relaxation = 1 + min(self._streak / (self._streak + 4), 0.9)
        tables, curvature, fall = list(factors.tables), np.array(float(data.count)), 0.0
        for side in (data.long, data.short):
            squares = mean_squares(tables[1 - side], data.sides[1 - side].counts)
            terms = row_terms(side, factors.rank, penalty, data.bias_ridge, squares)
            fit = tuple(tables), factors.mean, data.scale, data.part
            arguments = (*fit, data.sides[side].weights, terms, _ACCURACY, relaxation)
            rows, losses, falls, slopes = zip(
                *data.sides[side].blocks.run(refit_block, *arguments), strict=True
            )
            tables[side] = np.concatenate(rows, out=empty_like(tables[side]))
            curvature, fall = curvature * squares, fall + sum(falls)
            if side == data.long:
                shrinkage = -np.sum(slopes, axis=0)
        # Scaling a factor by 1 − t lowers the objective by t·shrinkage − ½t²·curvature. One that wants t far
        # past 1 would only fade away slowly, so drop it.
        keep = (shrinkage <= 10 * curvature)[factors.active]
        self.factors = balance(data, Factors((tables[0], tables[1]), factors.mean, factors.spectrum), keep)
        self.loss = sum(losses) / 2
        self.objective = self.loss + penalty * self.factors.spectrum.sum()
        self.sweeps, self._streak = self.sweeps + 1, self._streak + 1
        self.budget.report(self.sweeps, note=f"rank {self.factors.rank}, penalty {penalty * data.scale:.4g}")
        self.after_sweep()
        return fall

    def curvatures(self, directions: Array) -> Array:
        """Estimate the loss's curvature along unit rank-one matrices with these vectors on the short side."""
        short, long = self.data.sides[self.data.short], self.data.sides[self.data.long]
        density = long.counts / long.weights
        spread = np.maximum((short.counts / short.weights) @ directions**2, 1e-12)
        return spread * (density @ density / density.sum()) / self.data.count

    def grow(self, penalty: float, least: float, depth: int) -> int:
        """Add factors along which the residual pulls harder than the penalty, and return how many.

        They must promise a fall of more than `least`. The search takes `depth` passes. The next sweep fills
        in their long side.
        """
        data, rank = self.data, self.factors.rank
        room = min(self.max_rank, padded_width(max(2 * rank, 30)) - OFFSETS) - rank
        if room <= 0 or self.exhausted:
            return 0
        values, directions = Residual(data, self.factors).leading(depth, self.rng)
        count = min(room, int(np.count_nonzero(values > penalty)))
        excess, directions = values[:count] - penalty, directions[:, :count]
        sizes = excess / self.curvatures(directions)
        if excess @ sizes / 2 <= least:
            return 0
        self.factors, self._streak = self.factors.resized(rank + count), 0
        fresh = directions * np.sqrt(sizes / data.sides[data.short].weights[:, None])
        self.factors.tables[data.short][:, OFFSETS + rank : OFFSETS + rank + count] = fresh
        return count

    def settle(self, penalty: float, precision: float, depth: int = 8) -> None:
        """Descend until neither a sweep nor more rank lowers the objective by the share `precision`."""
        data, penalty = self.data, float(np.clip(penalty, LEAST_PENALTY, MOST_PENALTY))
        # The residual's norm must be known to √precision of the penalty, which float32 may not allow.
        noise = 1e-6 * np.sqrt(data.count / data.sides[data.short].counts.size)
        if (precision < 1e-11 or penalty * np.sqrt(precision) < noise) and self.factors.tables[
            0
        ].itemsize < 8:
            self.factors = self.factors.resized(self.factors.rank, np.float64)
        if penalty != self._penalty:
            self._penalty, self._streak = penalty, 0
        for _ in range(_MOST_ROUNDS):
            added = self.grow(penalty, precision * self.objective / 10, depth)
            fall = self.sweep(penalty)
            if added < 2 * depth or self.exhausted:  # A fuller catch suggests that more is to be found.
                break
        while fall > max(precision * self.objective, 1e-28 * data.count) and not self.exhausted:
            fall = self.sweep(penalty)

    def approach(self, penalty: float, precision: float) -> None:
        """Come near `penalty` by stages, since a small one from a cold start gathers false factors."""
        stage = self.fit_offsets() / 3
        while stage > 3 * max(penalty, LEAST_PENALTY) and not self.exhausted:
            self.settle(stage, precision)
            stage /= 3
