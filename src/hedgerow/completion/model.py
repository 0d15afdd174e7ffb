"""A fitted completion, addressed by position: what a model file holds, and all that predictions need."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from hedgerow.completion.descent import LEAST_PENALTY, MOST_PENALTY, row_terms
from hedgerow.completion.factors import OFFSETS, blank_table, copy_table, padded_width
from hedgerow.completion.folding import fold_rows
from hedgerow.completion.kernels import pair_products
from hedgerow.completion.observations import Cells, count_weights
from hedgerow.completion.ranking import best_columns
from hedgerow.core.blocks import row_spans
from hedgerow.core.state import require, require_array
from hedgerow.core.threads import parallel_map
from hedgerow.core.types import Array

_FLOATS = (np.float32, np.float64)


@dataclass(frozen=True)
class Completion:
    """The fit in cell (i, j) is mean + scale·(rows[i]·columns[j]), with tables laid out as in `Factors`.

    Row i was observed in the columns `rated[rated_starts[i] : rated_starts[i + 1]]`, and its weight in the
    norm is (their number / `mean_count`)^`weighting`. The penalty and spectrum are in the user's units.
    """

    rows: Array
    columns: Array
    mean: float
    scale: float
    spectrum: Array
    penalty: float
    bias_ridge: float | None
    weighting: float
    mean_count: float
    value_range: tuple[float, float]
    rated_starts: Array
    rated: Array

    def __post_init__(self) -> None:
        for name in ("rows", "columns"):  # A file may come from a version with another vector width.
            table = getattr(self, name)
            if table.shape[1] != padded_width(self.rank) or table.ctypes.data % 64:
                object.__setattr__(self, name, copy_table(table, self.rank, table.dtype))

    @property
    def rank(self) -> int:
        return self.spectrum.size

    @property
    def active(self) -> slice:
        """Where the factors lie in a row of a table."""
        return slice(OFFSETS, OFFSETS + self.rank)

    def biases(self, side: int) -> Array:
        """Return one side's offsets, in the user's units."""
        return (self.rows, self.columns)[side][:, side].astype(np.float64) * self.scale

    def factors(self, side: int) -> Array:
        """Return one side's factors, in the user's units."""
        return (self.rows, self.columns)[side][:, self.active].astype(np.float64) * np.sqrt(self.scale)

    def predict(self, rows: Array, columns: Array, clip: bool, threads: int) -> Array:
        """Return the fit in these cells. Position -1 has no offset and no factors."""
        out = np.empty(len(rows))

        def fill(span: slice) -> None:
            part = out[span]
            pair_products(part, self.rows, self.columns, rows[span], columns[span])
            part *= self.scale
            part += self.mean
            if clip:
                np.minimum(np.maximum(part, self.value_range[0], out=part), self.value_range[1], out=part)

        parallel_map(fill, row_spans(len(out), len(out) >> 15), threads)
        return out

    def recommend(self, rows: Array, count: int, exclude_rated: bool, threads: int) -> Array:
        """Return the `count` columns with the highest unclipped fit in each of `rows`, or -1 for none."""
        starts = self.rated_starts if exclude_rated else np.zeros_like(self.rated_starts)
        return best_columns(self.rows, self.columns, rows, (starts, self.rated), count, threads)

    def neighbours(self, columns: Array, count: int, threads: int) -> tuple[Array, Array]:
        """Return the `count` other columns with the largest cosine to each, and the cosines."""
        directions, size = self._directions, len(self.columns)
        itself = np.arange(size + 1), np.arange(size, dtype=np.int32)
        best = best_columns(directions, directions, columns, itself, count, threads)
        cosines = np.empty(best.shape)
        pair_products(cosines.reshape(-1), directions, directions, columns.repeat(count), best.reshape(-1))
        return best, cosines.clip(-1, 1)

    @cached_property
    def _directions(self) -> Array:
        directions = copy_table(self.columns, self.rank, self.columns.dtype)
        directions[:, :OFFSETS] = 0
        lengths = np.linalg.norm(directions, axis=1, keepdims=True)
        return np.divide(directions, lengths, out=directions, where=lengths > 0)

    @cached_property
    def _folding(self) -> tuple[Array, Array]:
        """The columns' table in float64, and the terms of a row's ridge regression on it."""
        table = copy_table(self.columns, self.rank, np.float64)
        ridge = float(np.clip(self.penalty / self.scale, LEAST_PENALTY, MOST_PENALTY))
        # One curvature for all factors keeps a row with few cells as quick to solve as it has cells.
        squares = np.full(table.shape[1], np.square(table[:, self.active]).sum() / table.size)
        return table, row_terms(0, self.rank, ridge, self.bias_ridge, squares)

    def for_rows(self, cells: Cells, threads: int) -> "Completion":
        """Return the model of the rows of `cells`, fitted to these columns."""
        block = cells.block(0)
        weights = count_weights(block.counts(), self.mean_count, self.weighting)
        rows = fold_rows(block, *self._folding, weights, self.mean, self.scale, threads)
        return self._with_rows(rows.astype(self.rows.dtype), block.bounds[::2].copy(), block.others)

    def merged(self, other: "Completion", positions: Array) -> "Completion":
        """Return a model with the rows of `other` at `positions`, which replace rows or follow the last."""
        size = max(len(self.rows), int(positions.max()) + 1)
        rows = blank_table(0, size, self.rank, self.rows.dtype)
        rows[: len(self.rows)], rows[positions] = self.rows, other.rows
        counts = np.zeros(size, np.int64)
        counts[: len(self.rows)], counts[positions] = np.diff(self.rated_starts), np.diff(other.rated_starts)
        pieces, done = [], 0
        for row in np.argsort(positions).tolist():
            kept = self.rated_starts[np.minimum([done, positions[row]], len(self.rows))]
            pieces += [self.rated[kept[0] : kept[1]], other.rated_by(row)]
            done = positions[row] + 1
        pieces.append(self.rated[self.rated_starts[min(done, len(self.rows))] :])
        return self._with_rows(rows, np.append(0, np.cumsum(counts)), np.concatenate(pieces))

    def _with_rows(self, rows: Array, starts: Array, rated: Array) -> "Completion":
        model = replace(self, rows=rows, rated_starts=starts, rated=rated)
        vars(model)["_folding"] = self._folding
        return model

    def rated_by(self, row: int) -> Array:
        return self.rated[self.rated_starts[row] : self.rated_starts[row + 1]]

    def check_state(self) -> None:
        require_array(self.spectrum, "the spectrum", np.float64, (None,), low=0, finite=True)
        require_array(self.rows, "the rows' table", _FLOATS, (None, None), finite=True)
        require_array(self.columns, "the columns' table", self.rows.dtype, (None, None), finite=True)
        require(min(self.rows.shape[1], self.columns.shape[1]) >= self.active.stop, "a table is too narrow")
        require_array(self.rated, "the rated columns", np.int32, (None,), low=0, below=len(self.columns))
        shape, most = (len(self.rows) + 1,), self.rated.size + 1
        require_array(self.rated_starts, "the rows' extents", np.int64, shape, low=0, below=most)
        require((np.diff(self.rated_starts) >= 0).all(), "the rows' extents are out of order")
        positive = [self.scale, self.mean_count, 1.0 if self.bias_ridge is None else self.bias_ridge]
        finite = np.isfinite([*positive, self.mean, self.penalty, *self.value_range]).all()
        require(finite and min(positive) > 0 and 0 <= self.weighting <= 1, "a constant is out of range")
