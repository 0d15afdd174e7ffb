"""The estimator for ratings and other sparse observations of a matrix."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.exceptions import NotFittedError

from hedgerow.completion.factors import Factors, blank_table
from hedgerow.completion.ids import Ids, as_column
from hedgerow.completion.model import Completion
from hedgerow.completion.observations import CellBlock, Cells, Observations, Source, observe
from hedgerow.completion.options import check_count, check_number, make_goal
from hedgerow.completion.path import PenaltyPath, noise_level
from hedgerow.completion.ratings import TITLES, Ratings, read_pairs, read_ratings
from hedgerow.completion.solver import solve
from hedgerow.core.blas import serial_blas
from hedgerow.core.budget import Budget
from hedgerow.core.certificate import Certificate
from hedgerow.core.draws import root_seed
from hedgerow.core.errors import InputError
from hedgerow.core.state import SavedState, require
from hedgerow.core.threads import thread_count
from hedgerow.core.types import Array


class Ranking(NamedTuple):
    """Column ids, best first, and their scores: one line for each id asked about, or flat for a single id."""

    items: Array
    scores: Array


class MatrixCompleter(RegressorMixin, BaseEstimator):
    """Complete a matrix from some of its cells, under a nuclear-norm penalty or constraint.

    The fit in cell (i, j) is mean + a_i + b_j + X_ij. Rows are also called users, and columns items.

    Parameters
    ----------
    penalty : float or "auto"
        λ in ½Σ(M − fit)² + λ‖X‖*. "auto" takes the one with the least error on held-out cells.
    radius : float, optional
        Minimise Σ(M − fit)² subject to ‖X‖* ≤ radius instead.
    weighting : float in [0, 1]
        The norm is that of D_r^(p/2)·X·D_c^(p/2), where the D hold the counts of cells, scaled to mean 1.
    biases : bool
        Whether to fit the mean and the offsets a and b.
    bias_penalty : float
        The offsets' squares count this many times as much as the squared errors.
    clip : bool
        Whether predictions are held to the range of the observed values.
    max_rank : int, optional
        A cap on the rank, which the solver otherwise finds.
    tol : float, optional
        Stop at this gap, as a share of the objective. By default, stop when predictions no longer gain.
    warm_start : bool
        Start each further `fit` from the last one's factors, matched by id, and keep its searched penalty.
    max_time, verbose, n_jobs, random_state
        Seconds allowed; a progress bar; threads; the seed of the held-out cells and of the search for rank.

    Attributes
    ----------
    certificate_ : Certificate
        Bounds on the least objective over matrices of any rank. `upper` is this model's.
    rank_, singular_values_ : int, array
        Of the weighted X.
    penalty_ : float
        The penalty used, or the one that corresponds to `radius`.
    path_ : PenaltyPath or None
        The `penalties` that a search tried, with the held-out `rmse` and the `ranks`.
    row_ids_, column_ids_, mean_, row_biases_, column_biases_, row_factors_, column_factors_
        The model. X is `row_factors_ @ column_factors_.T`.
    n_iter_ : int
        Sweeps over the cells.
    """

    saved_state: ClassVar[SavedState] = {
        "ids_": tuple[Ids, Ids],
        "id_names_": tuple[str, ...] | None,
        "completion_": Completion,
        "certificate_": Certificate,
        "path_": PenaltyPath | None,
        "n_iter_": int,
    }

    def __init__(
        self,
        *,
        penalty: float | str = "auto",
        radius: float | None = None,
        weighting: float = 0.5,
        biases: bool = True,
        bias_penalty: float = 5.0,
        clip: bool = True,
        max_rank: int | None = None,
        tol: float | None = None,
        warm_start: bool = False,
        max_time: float | None = None,
        verbose: bool = False,
        n_jobs: int | None = None,
        random_state: Any = 0,
    ) -> None:
        self.penalty = penalty
        self.radius = radius
        self.weighting = weighting
        self.biases = biases
        self.bias_penalty = bias_penalty
        self.clip = clip
        self.max_rank = max_rank
        self.tol = tol
        self.warm_start = warm_start
        self.max_time = max_time
        self.verbose = verbose
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit to two columns of ids `X` with values `y`, or to a sparse matrix, or to a table with NaN.

        A NaN value is no observation. A stored 0 is one, and so is each repeat of a cell.
        """
        return self._fit(lambda threads: read_ratings(X, y, threads))

    def _fit(
        self,
        read: Callable[[int], tuple[Source, tuple[Ids, Ids], tuple[str, ...] | None]],
    ) -> Self:
        """Fit to the cells, the ids and the id columns' names that `read(threads)` returns."""
        goal = make_goal(self.penalty, self.radius, self.max_rank, self.tol)
        weighting = check_number(self.weighting, "weighting", zero=True)
        if weighting > 1:
            raise InputError(f"weighting must lie between 0 and 1; got {self.weighting!r}.")
        bias_ridge = check_number(self.bias_penalty, "bias_penalty") if self.biases else None
        threads, seed = thread_count(self.n_jobs), root_seed(self.random_state)
        warm = self.warm_start and hasattr(self, "completion_")

        with Budget("Completing", self.max_time, self.verbose) as budget, serial_blas():
            cells, ids, names = read(threads)
            if goal.searches and warm:
                last = self.completion_
                growth = noise_level(cells.count, (len(ids[0]), len(ids[1])))
                growth /= noise_level(last.rated.size, (len(last.rows), len(last.columns)))
                goal = replace(goal, penalty=last.penalty * growth)
            blocks = cells.blocks(0 if warm else goal.held_out_share(cells.count), seed, threads)
            data = observe(blocks, (weighting, weighting), bias_ridge, threads)
            del cells  # As large as the input, and no longer needed.
            start = self._carried_over(data, ids) if warm else None
            solution = solve(data, goal, np.random.default_rng(seed), budget, start)

        factors = solution.factors
        self.ids_, self.id_names_ = ids, names
        self.completion_: Completion = Completion(
            *factors.tables,
            factors.mean,
            data.scale,
            factors.spectrum * data.scale,
            solution.penalty,
            bias_ridge,
            weighting,
            data.count / int(np.count_nonzero(data.sides[0].counts)),
            data.value_range,
            np.append(0, np.cumsum(data.sides[0].counts)),
            np.concatenate(blocks[0].run(CellBlock.columns)),
        )
        self.certificate_, self.path_, self.n_iter_ = solution.certificate, solution.path, solution.sweeps
        self.certificate_.warn_if_unconverged(stacklevel=4)
        return self

    def _carried_over(self, data: Observations, ids: tuple[Ids, Ids]) -> Factors:
        """Return the last fit's factors, in the order and units of the new data."""
        last, tables = self.completion_, []
        ratio = last.scale / data.scale
        for side, old in enumerate((last.rows, last.columns)):
            found = self.ids_[side].find(ids[side].labels, TITLES[side])
            known = (found >= 0) & (data.sides[side].counts > 0)
            table = blank_table(side, len(found), last.rank, old.dtype)
            table[known] = old[found[known]]
            table[:, side] *= ratio * (data.bias_ridge is not None)
            table[:, last.active] *= np.sqrt(ratio)
            tables.append(table)
        same = (data.bias_ridge is None) == (last.bias_ridge is None)
        mean = last.mean if same and abs(last.mean - data.mean) < data.scale else data.mean
        return Factors((tables[0], tables[1]), mean, last.spectrum / data.scale)

    def predict(self, X: Any) -> Array:
        """Return the fit for each pair of ids. Unknown ids have no offset or factors, and are warned of."""
        model = self._fitted()
        pairs = read_pairs(X, self.id_names_)[0]
        rows, columns = (self.ids_[side].find(pairs[side], TITLES[side]) for side in (0, 1))
        if unknown := np.count_nonzero((rows | columns) < 0):
            warnings.warn(
                f"{unknown:,} of {len(rows):,} pairs have an id that the model has not seen "
                f"({np.count_nonzero(rows < 0):,} row ids, {np.count_nonzero(columns < 0):,} column ids), "
                "and are predicted from the biases alone.",
                stacklevel=2,
            )
        return model.predict(rows, columns, self.clip, thread_count(self.n_jobs))

    def recommend(
        self, users: Any = None, n: int = 10, *, exclude_rated: bool = True, ratings: Any = None
    ) -> Ranking:
        """Return the `n` items with the highest fit for one user, a list of users, or all of `row_ids_`.

        `ratings`, a mapping of item to value, describes one user instead, whom the model need not know.
        An unknown user gets the items with the highest offsets. Where a user in a list has fewer than `n`
        items left, the line ends in None, with the score NaN.
        """
        model, threads = self._fitted(), thread_count(self.n_jobs)
        count = min(check_count(n, "n", 1), len(model.columns))
        if ratings is None:
            rows, single = self._locate(users, 0)
            if unknown := np.count_nonzero(rows < 0):
                warnings.warn(
                    f"{unknown:,} of {len(rows):,} users are unknown to the model, and get the items with "
                    "the highest biases. Use fold_in to add their ratings.",
                    stacklevel=2,
                )
        elif users is None and (isinstance(ratings, Mapping) or hasattr(ratings, "items")):
            given = dict(ratings.items())
            visitor = read_ratings([(0, item) for item in given], list(given.values()), 1)
            model, rows, single = model.for_rows(self._known_cells(visitor), 1), np.zeros(1, np.int32), True
        else:
            raise InputError("ratings must map items to values, and stands in place of users.")
        best = model.recommend(rows, count, exclude_rated, threads)
        return self._ranking(
            best, model.predict(rows.repeat(count), best.reshape(-1), self.clip, threads), single
        )

    def similar_items(self, items: Any = None, n: int = 10) -> Ranking:
        """Return the `n` other items whose factors have the largest cosine with those of each of `items`."""
        model = self._fitted()
        count = min(check_count(n, "n", 1), len(model.columns) - 1)
        columns, single = self._locate(items, 1)
        if (columns < 0).any():
            unknown = items if single else list(items)[int(columns.argmin())]
            raise InputError(f"The model has not seen the item {unknown!r}.")
        if not model.rank or not count:
            raise InputError(
                "The model has rank 0 or one item, so no item is like another. Lower the penalty."
            )
        return self._ranking(*model.neighbours(columns, count, thread_count(self.n_jobs)), single)

    def fold_in(self, X: Any, y: Any = None) -> Self:
        """Add users, from their ratings in any form that `fit` takes. The items and other users do not move.

        A user whom the model knows is fitted anew, so their earlier ratings must be given too.
        """
        model, threads = self._fitted(), thread_count(self.n_jobs)
        ratings = read_ratings(X, y, threads, self.id_names_)
        users = ratings.ids[0].labels
        positions, folded = (
            self.ids_[0].find(users, TITLES[0]),
            model.for_rows(self._known_cells(ratings), threads),
        )
        for row in np.flatnonzero(positions >= 0).tolist():
            if lost := np.setdiff1d(model.rated_by(positions[row]), folded.rated_by(row)).size:
                raise InputError(
                    f"The model knows the user {users[row : row + 1].tolist()[0]!r}, and would forget "
                    f"{lost:,} of their ratings. Give all of a known user's ratings, or use a new id."
                )
        fresh = positions < 0
        positions[fresh] = len(model.rows) + np.arange(np.count_nonzero(fresh))
        self.completion_, self.ids_ = (
            model.merged(folded, positions),
            (self.ids_[0].extended(users[fresh]), self.ids_[1]),
        )
        return self

    def _known_cells(self, ratings: Ratings) -> Cells:
        """Return the cells in columns that the model has, numbered as it numbers them."""
        cells = ratings.cells
        columns = self.ids_[1].find(ratings.ids[1].labels, TITLES[1])[cells.columns]
        known = columns >= 0
        if not known.all():
            share = f"{np.count_nonzero(~known):,} of {known.size:,} ratings"
            warnings.warn(
                f"{share} are of items that the model has not seen, and are left out.", stacklevel=3
            )
        return Cells(
            cells.rows[known], columns[known], cells.values[known], (cells.shape[0], len(self.ids_[1]))
        )

    def _locate(self, asked: Any, side: int) -> tuple[Array, bool]:
        """Return the positions of all ids, of one, or of several, and whether it was one."""
        ids = self.ids_[side]
        if asked is None:
            return np.arange(len(ids), dtype=np.int32), False
        single = isinstance(asked, str | bytes) or not hasattr(asked, "__len__") or ids.has_tuple(asked)
        if getattr(asked, "ndim", 1) > 1:
            raise InputError(f"Give one id or a flat list of ids; got the shape {asked.shape}.")
        return ids.find(as_column([asked] if single else asked), TITLES[side]), single

    def _ranking(self, best: Array, scores: Array, single: bool) -> Ranking:
        items, scores, absent = self.ids_[1].labels[best], scores.reshape(best.shape), best < 0
        if single:
            return Ranking(items[~absent], scores[~absent])
        if absent.any():
            items = items.astype(object)
            items[absent], scores[absent] = None, np.nan
        return Ranking(items, scores)

    def _fitted(self) -> Completion:
        if "completion_" not in vars(self):
            raise NotFittedError("This MatrixCompleter is not fitted yet. Call `fit` first.")
        return self.completion_

    rank_ = property(lambda self: self._fitted().rank)
    penalty_ = property(lambda self: self._fitted().penalty)
    singular_values_ = property(lambda self: self._fitted().spectrum)
    mean_ = property(lambda self: self._fitted().mean)
    row_biases_ = property(lambda self: self._fitted().biases(0))
    column_biases_ = property(lambda self: self._fitted().biases(1))
    row_factors_ = property(lambda self: self._fitted().factors(0))
    column_factors_ = property(lambda self: self._fitted().factors(1))
    row_ids_ = property(lambda self: self.ids_[0].labels)
    column_ids_ = property(lambda self: self.ids_[1].labels)
    n_features_in_ = property(lambda self: len(self.ids_))
    feature_names_in_ = property(lambda self: self._names())

    def _names(self) -> Array:
        if self.id_names_ is None:
            raise AttributeError("The model was not fitted on named columns of ids.")
        return np.array(self.id_names_, object)

    def check_state(self) -> None:
        sizes = len(self.completion_.rows), len(self.completion_.columns)
        require(tuple(map(len, self.ids_)) == sizes, "the ids do not match the factors")
        require(self.id_names_ is None or len(self.id_names_) == 2, "there are not two columns of ids")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.categorical = tags.input_tags.string = True
        tags.target_tags.required = False
        return tags
