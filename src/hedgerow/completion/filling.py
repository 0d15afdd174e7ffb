"""Fill the gaps of a dense table from the column factors of its completion.

A row is filled by a ridge regression of its standardised cells on the columns' loadings L, which is its
conditional mean under the covariance LLᵀ + noise·I. The nuclear-norm solution itself has L = V·√s and
noise λ, for its singular vectors V and values s. That shrinks strong and weak factors by the same amount, and
so too much for the strong ones. Where the penalty is searched for, L = V·√(s(s + λ)/rows) undoes this, and
the held-out cells then choose the noise.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hedgerow.completion.descent import LEAST_PENALTY, MOST_PENALTY, row_terms
from hedgerow.completion.factors import OFFSETS, Factors, blank_table
from hedgerow.completion.folding import fold_rows
from hedgerow.completion.kernels import pair_products
from hedgerow.completion.observations import Cells
from hedgerow.core.state import require, require_array
from hedgerow.core.threads import parallel_map
from hedgerow.core.types import Array

_BATCH = 1 << 16  # Cells filled at a time by one thread.
_TRIAL_CELLS = 60_000  # The noise is chosen on about this many cells.


@dataclass(frozen=True)
class Loadings:
    """A row of loadings for each standardised column, and the variance of what they leave."""

    matrix: Array
    noise: float

    @classmethod
    def plain(cls, factors: Factors, scale: float, penalty: float) -> "Loadings":
        matrix = factors.tables[1][:, factors.active].astype(np.float64) * np.sqrt(scale)
        return cls(matrix, float(np.clip(penalty, LEAST_PENALTY, MOST_PENALTY)))

    @classmethod
    def unshrunk(cls, factors: Factors, scale: float, penalty: float, noise: float) -> "Loadings":
        stretch = np.sqrt((factors.spectrum * scale + penalty) / len(factors.tables[0]))
        return cls(cls.plain(factors, scale, penalty).matrix * stretch, noise)

    @cached_property
    def _regression(self) -> tuple[Array, Array]:
        size, rank = self.matrix.shape
        table = blank_table(1, size, rank, np.float64)
        table[:, OFFSETS : OFFSETS + rank] = self.matrix
        return table, row_terms(0, rank, self.noise, None, np.mean(table**2, axis=0))

    def estimate(self, cells: Cells, rows: Array, columns: Array, threads: int = 1) -> Array:
        """Return the estimates at (`rows`, `columns`), given `cells`."""
        table, terms = self._regression
        out = np.empty(len(rows))
        own = fold_rows(cells.block(0), table, terms, np.ones(cells.shape[0]), 0.0, 1.0, threads)
        pair_products(out, own, table, rows, columns)
        return out

    def check_state(self) -> None:
        require_array(self.matrix, "the loadings", np.float64, (None, None), finite=True)
        require(0 < self.noise < np.inf, "the noise is out of range")


def choose_noise(
    cells: Cells, held_out: Array, trial: Factors, scale: float, penalty: float, threads: int
) -> float:
    """Return the noise at which the `trial` fit, unshrunk, best predicts the held-out cells of some rows."""
    stride = 1 + cells.values.size // _TRIAL_CELLS
    sample = cells.rows % stride == 0
    seen, asked = (
        Cells(
            cells.rows[part] // stride,
            cells.columns[part],
            cells.values[part],
            (-(-cells.shape[0] // stride), cells.shape[1]),
        )
        for part in (sample & ~held_out, sample & held_out)
    )
    noises, errors = [], [np.inf]
    for noise in 2.0 * 3.0 ** -np.arange(20):
        estimates = Loadings.unshrunk(trial, scale, penalty, noise).estimate(
            seen, asked.rows, asked.columns, threads
        )
        error = float(np.sum((estimates - asked.values) ** 2))
        if error >= errors[-1]:
            break
        noises.append(float(noise))
        errors.append(error)
        if error > 0.998 * errors[-2]:
            break
    return noises[-1]


@dataclass(frozen=True)
class Filler:
    """The positions of the columns that are filled, their centres, spreads and ranges, and their loadings."""

    positions: Array
    centres: Array
    spreads: Array
    lows: Array
    highs: Array
    loadings: Loadings

    def fill(self, table: Array, clip: bool, threads: int) -> None:
        """Replace the NaN in these columns of `table`, in place. Other cells are not written to."""
        step = 1 + _BATCH // len(self.positions)
        everything = len(self.positions) == table.shape[1]

        def fill_batch(start: int) -> None:
            batch = table[start : start + step]
            values = batch if everything else batch[:, self.positions]
            needy = np.flatnonzero(np.isnan(values).any(axis=1))
            if needy.size:
                standard = (values[needy] - self.centres) / self.spreads
                rows, columns = (index.astype(np.int32) for index in np.nonzero(np.isnan(standard)))
                estimates = self.loadings.estimate(Cells.from_table(standard), rows, columns)
                estimates = estimates * self.spreads[columns] + self.centres[columns]
                if clip:
                    estimates = estimates.clip(self.lows[columns], self.highs[columns])
                batch[needy[rows], self.positions[columns]] = estimates

        parallel_map(fill_batch, range(0, len(table), step), threads)

    def check_state(self) -> None:
        shape = self.loadings.matrix.shape[:1]
        require_array(self.positions, "the columns' positions", np.int64, shape, low=0)
        require(shape[0] and (np.diff(self.positions) > 0).all(), "the columns' positions are out of order")
        for name in ("centres", "spreads", "lows", "highs"):
            require_array(getattr(self, name), f"the columns' {name}", np.float64, shape, finite=True)
        require((self.spreads > 0).all(), "a column's spread is not positive")


def column_statistics(table: Array) -> tuple[Array, Array, Array, Array]:
    """Return each column's centre, spread, least and greatest value. An empty column counts as zeros."""
    lows, highs = (
        np.nan_to_num(pick.reduce(table, axis=0)).astype(np.float64) for pick in (np.fmin, np.fmax)
    )
    middles, reaches = lows / 2 + highs / 2, np.where(highs > lows, highs / 2 - lows / 2, 1)
    sums = np.zeros((3, table.shape[1]))
    step = 1 + _BATCH // table.shape[1]
    for start in range(0, len(table), step):
        values = (table[start : start + step] - middles) / reaches  # Within ±1, so no square overflows.
        seen = ~np.isnan(values)
        values[~seen] = 0
        sums += seen.sum(axis=0), values.sum(axis=0), np.einsum("ij,ij->j", values, values)
    means, squares = sums[1:] / np.maximum(sums[0], 1)
    deviations = np.sqrt(np.maximum(squares - means**2, 0))
    return middles + means * reaches, np.where(deviations > 0, deviations, 1) * reaches, lows, highs
