"""The transformer that fills the gaps of a table."""

import warnings
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin

from hedgerow.completion.filling import Filler, Loadings, choose_noise, column_statistics
from hedgerow.completion.observations import Cells, observe
from hedgerow.completion.options import make_goal
from hedgerow.completion.path import PenaltyPath
from hedgerow.completion.solver import solve
from hedgerow.core.blas import serial_blas
from hedgerow.core.budget import Budget
from hedgerow.core.cells import is_instance
from hedgerow.core.certificate import Certificate
from hedgerow.core.draws import root_seed
from hedgerow.core.errors import InputError
from hedgerow.core.frames import Frame, as_frame
from hedgerow.core.schema import Schema, adopt_schema, encode_columns, listing
from hedgerow.core.state import SavedState, require, require_array
from hedgerow.core.threads import thread_count
from hedgerow.core.types import Array

_WEIGHTING = (0.0, 1.0)  # Of rows and columns. Unweighted, a column with few cells is shrunk to its mean.
_ENOUGH_CELLS = 20_000  # In a column. More hardly sharpen its loadings.


class LowRankImputer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fill the NaN of a table by nuclear-norm completion of its standardised columns of numbers.

    Each row is filled from its own cells alone, so new rows need no refit. Observed cells, and columns of
    text, dates or booleans, come back as they were. A frame gives a frame of the same library.

    Parameters
    ----------
    penalty : float or "auto"
        λ in ½Σ(Z − X)² + λ‖X‖*, for the standardised table Z and a norm that weighs each column by its
        count of cells. With a number, the fill is that X. "auto" chooses λ on held-out cells, and then how
        far to undo its shrinkage.
    clip : bool
        Whether filled cells are held to their column's observed range.
    max_rank, tol, max_time, verbose, n_jobs, random_state
        As for `MatrixCompleter`.

    Attributes
    ----------
    certificate_, rank_, singular_values_, penalty_, path_, n_iter_
        As for `MatrixCompleter`, of the standardised table.
    """

    saved_state: ClassVar[SavedState] = {
        "schema_": Schema,
        "filler_": Filler,
        "singular_values_": Array,
        "penalty_": float,
        "certificate_": Certificate,
        "path_": PenaltyPath | None,
        "n_iter_": int,
    }
    schema_: Schema

    def __init__(
        self,
        *,
        penalty: float | str = "auto",
        clip: bool = True,
        max_rank: int | None = None,
        tol: float | None = None,
        max_time: float | None = None,
        verbose: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.penalty = penalty
        self.clip = clip
        self.max_rank = max_rank
        self.tol = tol
        self.max_time = max_time
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn how the columns of `X` move together. A column with no value will be filled with 0."""
        goal = make_goal(self.penalty, None, self.max_rank, self.tol)
        threads, seed = thread_count(self.n_jobs), root_seed(self.random_state)
        rng = np.random.default_rng(seed)
        with Budget("Imputing", self.max_time, self.verbose) as budget, serial_blas():
            schema, table = Schema.learn_and_encode(_refuse_sparse(X), n_jobs=self.n_jobs)
            positions = np.setdiff1d(np.arange(schema.width, dtype=np.int64), list(schema.special))
            table = table[:, positions] if schema.special else table
            counts = len(table) - np.count_nonzero(np.isnan(table), axis=0)
            if not counts.any():
                raise InputError("X has no observed number, so there is nothing to fill its gaps from.")
            if empty := [schema.name(position) for position in positions[counts == 0]]:
                warnings.warn(f"Columns with no value will be filled with 0: {listing(empty)}.", stacklevel=2)

            centres, spreads, lows, highs = column_statistics(table)
            sample = _enough_rows(table, counts, rng) if goal.searches else table
            cells = Cells.from_table((sample - centres) / spreads)
            share = goal.held_out_share(cells.count)
            data = observe(cells.blocks(share, seed, threads), _WEIGHTING, None, threads)
            solution = solve(data, goal, rng, budget)
            loadings = Loadings.plain(solution.factors, data.scale, solution.penalty)
            if solution.trial is not None and solution.trial.rank:
                held_out = cells.hold_out(share, seed)
                noise = choose_noise(cells, held_out, solution.trial, data.scale, solution.penalty, threads)
                loadings = Loadings.unshrunk(solution.factors, data.scale, solution.penalty, noise)

        # Columns of text pass through, so the model has no use for what they held.
        special = {position: replace(column, levels=()) for position, column in schema.special.items()}
        adopt_schema(self, replace(schema, special=special))
        self.filler_ = Filler(positions, centres, spreads, lows, highs, loadings)
        self.singular_values_, self.penalty_ = solution.factors.spectrum * data.scale, solution.penalty
        self.path_, self.n_iter_ = solution.path, solution.sweeps
        rows = "the table" if sample is table else f"{len(sample):,} sampled rows of the table"
        scope = f"{solution.certificate.scope} The cells are those of {rows}, standardised."
        self.certificate_ = replace(solution.certificate, scope=scope)
        self.certificate_.warn_if_unconverged()
        return self

    @property
    def rank_(self) -> int:
        return self.singular_values_.size

    def transform(self, X: Any) -> Any:
        """Return a copy of the fitted columns of `X`, with the gaps in its numbers filled."""
        encoded, frame = encode_columns(self, _refuse_sparse(X)), as_frame(X)
        single = frame is not None or getattr(X, "dtype", None) == np.float32
        filled = np.array(encoded, None if single and not self.schema_.special else np.float64)
        self.filler_.fill(filled, self.clip, thread_count(self.n_jobs))
        if frame is not None:
            return self._refill(frame, encoded, filled)
        if not self.schema_.special:
            return filled
        mixed = np.array(X, object)
        return np.where(np.isnan(encoded) & ~np.isnan(filled), filled, mixed)

    def _refill(self, frame: Frame, encoded: Array, filled: Array) -> Any:
        """Return the frame's fitted columns, with those that had gaps replaced."""
        names, X = self.schema_.names, frame.frame
        gaps = np.flatnonzero(np.isnan(encoded).any(axis=0))
        gaps = np.intersect1d(gaps, self.filler_.positions).tolist()
        reorder = names is not None and frame.names is not None and frame.names != names
        order = [(frame.names or ()).index(name) for name in names or ()] if reorder else slice(None)
        if is_instance(X, "pandas", "DataFrame"):
            out = X.iloc[:, order].copy()
            if (stored := frame.matrix()) is not None and stored.dtype == filled.dtype:
                return type(X)(filled, out.index, out.columns, copy=False)
            for position in gaps:
                single = str(out.dtypes.iloc[position]).lower() == "float32"
                out.isetitem(position, filled[:, position].astype(np.float32 if single else np.float64))
            return out

        import narwhals as nw

        out = nw.from_native(X, eager_only=True)[:, order]
        kinds, backend = list(out.schema.items()), nw.get_native_namespace(out)
        series = []
        for position in gaps:
            name, kind = kinds[position]
            values = filled[:, position].astype(np.float32 if kind == nw.Float32 else np.float64)
            series.append(nw.new_series(name, values, backend=backend))
        return out.with_columns(series).to_native()

    def check_state(self) -> None:
        positions = self.filler_.positions
        require(positions[-1] < self.schema_.width, "a filled column lies outside the table")
        require(not self.schema_.special.keys() & positions.tolist(), "a filled column holds no numbers")
        rank = self.filler_.loadings.matrix.shape[1:]
        require_array(self.singular_values_, "the spectrum", np.float64, rank, low=0, finite=True)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _refuse_sparse(X: Any) -> Any:
    if sparse.issparse(X):
        raise InputError(
            "LowRankImputer takes no sparse input. If the absent cells are missing, use MatrixCompleter; "
            "if they are zeros, pass X.toarray()."
        )
    return X


def _enough_rows(table: Array, counts: Array, rng: np.random.Generator) -> Array:
    """Return a sample of a long table's rows, in which each column keeps enough cells, or all it has."""
    wanted = max(_ENOUGH_CELLS, 50 * table.shape[1])
    if len(table) <= 2 * wanted:
        return table
    draws, shares = rng.random(len(table)), wanted / np.maximum(counts, 1)
    chosen = draws < 2 * shares.min()
    for column in np.flatnonzero(shares > 2 * shares.min()):
        chosen |= (draws < shares[column]) & ~np.isnan(table[:, column])
    return table[chosen]
