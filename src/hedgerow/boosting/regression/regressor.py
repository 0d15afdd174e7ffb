"""The boosted regressor."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import r2_score
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils import _safe_indexing

from hedgerow.boosting import settings
from hedgerow.boosting.ensemble import Ensemble, tree_vote
from hedgerow.boosting.learners import (
    GivenLearner,
    GivenSet,
    as_given,
    is_plain_tree,
    translate,
)
from hedgerow.boosting.race import Entry, Outcome, Terms, play_out, race
from hedgerow.boosting.recipes import GivenRecipe, Recipe
from hedgerow.boosting.regression import r2
from hedgerow.boosting.regression.least_squares import TargetSet, judge_squares, squares_entry
from hedgerow.boosting.rounds import Run
from hedgerow.boosting.settings import is_auto
from hedgerow.boosting.training import BinnedSet, Labelled
from hedgerow.boosting.votes import TreeVote
from hedgerow.core.budget import Budget
from hedgerow.core.draws import root_seed
from hedgerow.core.errors import InputError
from hedgerow.core.schema import Schema, encode_columns, learn_columns
from hedgerow.core.state import SavedState, require, require_array
from hedgerow.core.targets import check_numbers, check_weights
from hedgerow.core.threads import thread_count
from hedgerow.core.types import Array
from hedgerow.trees.score_table import ScoreTable

_BOOTSTRAP_SHARE = 0.632  # Of the rows, that a draw of as many with replacement takes.
_JUDGED_ROWS = 5000


class AdaBoostRegressor(RegressorMixin, Ensemble):
    """Boosted regression, on histogram trees or on any scikit-learn regressor.

    By default, trees are fitted to the residuals, and their count is chosen on held-out rows.
    With an `estimator` or a `loss`, the run is AdaBoost.R2, with scikit-learn's defaults: 50 rounds at a
    rate of 1, and trees of depth 3.

    Parameters
    ----------
    estimator : regressor, list of regressors, or None
        The weak learner. A plain `DecisionTreeRegressor` runs on the built-in trees.
    loss : "linear", "square", "exponential" or "auto"
        How AdaBoost.R2 turns errors into row weights.
    resample : bool or "auto"
        Whether AdaBoost.R2 draws rows by weight, as it does under "auto", or passes the weights.
    early_stopping : bool or "auto"
        Unless False, the default trees keep only the rounds that help on held-out rows. AdaBoost.R2 chases
        outliers: it keeps its best count of rounds on `X_val` if that is given, or else on the training
        rows if all its rounds together fit those worse than the first alone.
    n_estimators, learning_rate, max_depth, max_leaf_nodes, min_samples_leaf, max_features, subsample,
    max_time, n_jobs, random_state, verbose
        As for `AdaBoostClassifier`.

    Attributes
    ----------
    algorithm_ : "least squares" or "r2".
    intercept_ : the weighted mean of y, to which least squares adds its trees.
    estimator_errors_ : the root mean squared error after each round, or for R2, each round's mean loss.
    held_out_curve_ : a row of (rounds, mean squared error, its root) for each check on held-out rows.
    stop_reason_ : why no more rounds were played, in words.
    """

    saved_state: ClassVar[SavedState] = {
        "schema_": Schema,
        "vote_": TreeVote,
        "algorithm_": str,
        "intercept_": float,
        "estimator_errors_": Array,
        "held_out_curve_": Array,
        "stop_reason_": str,
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int | str = "auto",
        learning_rate: float | str = "auto",
        loss: str = "auto",
        max_depth: int | str | None = "auto",
        max_leaf_nodes: int | str | None = "auto",
        min_samples_leaf: float | str = "auto",
        max_features: float | str | None = "auto",
        subsample: float | str = "auto",
        resample: bool | str = "auto",
        early_stopping: bool | str = "auto",
        max_time: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.loss = loss
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.subsample = subsample
        self.resample = resample
        self.early_stopping = early_stopping
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Boost on `X` and `y`. If `X_val` and `y_val` are given, they are the held-out rows."""
        settings.check_parameters(self)
        if (X_val is None) != (y_val is None):
            raise InputError("X_val and y_val must be given together.")
        with Budget("Boosting", self.max_time, self.verbose) as budget:
            self.__dict__.pop("vote_", None)  # A fit that fails must not leave old trees with new columns.
            rows = self._rows(X, learn_columns(self, X), y, sample_weight, "y")
            held = None
            if X_val is not None:
                held = self._rows(X_val, encode_columns(self, X_val), y_val, sample_weight_val, "y_val")
            self.intercept_ = float(np.average(rows.labels, weights=rows.weights))
            self.algorithm_ = "least squares" if self.estimator is None and is_auto(self.loss) else "r2"
            boost = self._boost_r2 if self.algorithm_ == "r2" else self._boost_residuals
            outcome, vote = boost(rows, held, root_seed(self.random_state), budget)
        self.estimator_errors_ = np.array([played.error for played in outcome.rounds], float)
        self.held_out_curve_, self.stop_reason_, self.vote_ = outcome.curve, outcome.reason, vote
        if outcome.reason.startswith("max_time"):
            warnings.warn(f"Boosting stopped early: {outcome.reason}.", ConvergenceWarning, stacklevel=2)
        return self

    def predict(self, X: Any) -> Array:
        """Return `intercept_` plus the trees, or for AdaBoost.R2, the weighted median of the learners."""
        data = self._read(X)
        if self.algorithm_ == "r2":
            return r2.median_vote(self.vote_, data, self.n_jobs)
        return self.vote_.scores(data, self.n_jobs)[:, 0] + self.intercept_

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Yield `predict` after each round."""
        data = self._read(X)
        if self.algorithm_ == "r2":
            return r2.staged_medians(self.vote_, data, range(1, len(self) + 1))
        return (scores[:, 0] + self.intercept_ for scores in self.vote_.staged_scores(data))

    def staged_score(self, X: Any, y: Any, sample_weight: Any = None) -> Iterator[float]:
        """Yield R² after each round."""
        return (r2_score(y, said, sample_weight=sample_weight) for said in self.staged_predict(X))

    def contributions(self, X: Any) -> Array:
        """Return exact SHAP values: a column for each feature, then the base value. They sum to `predict`."""
        values = self._sum_of_trees("contributions").explainer.contributions(self._read(X), self.n_jobs)[:, 0]
        values[:, -1] += self.intercept_
        return values

    def score_table(self) -> ScoreTable:
        """Return a sum of stumps as a table of points, which add up to `predict`."""
        vote, base = self._sum_of_trees("score_table"), np.array([self.intercept_])
        return ScoreTable.of(
            vote.forest, *vote.node_votes, base, self.schema_, ["points"], "The total is the prediction."
        )

    def check_state(self) -> None:
        """Refuse a regressor from a damaged model file."""
        super().check_state()
        require(
            self.algorithm_ in ("least squares", "r2") and np.isfinite(self.intercept_), "the fit is unknown"
        )
        require(self.vote_.classes == 1, "a regressor has classes")
        require(
            not self.vote_.discrete if len(self) else self.algorithm_ != "r2", "the leaves have no values"
        )
        require_array(self.estimator_errors_, "estimator_errors_", np.float64, (len(self),), low=0)
        require_array(self.held_out_curve_, "held_out_curve_", np.float64, (None, 3))

    def _sum_of_trees(self, job: str) -> TreeVote:
        vote = tree_vote(self, job)
        if self.algorithm_ == "r2":
            raise InputError(
                f"{job} needs a sum of trees, and AdaBoost.R2 takes a median. Fit with no estimator."
            )
        return vote

    @property
    def _on_built_in_trees(self) -> bool:
        return self.estimator is None or all(map(is_plain_tree, settings.listed(self.estimator)))

    def _rows(self, X: Any, matrix: Any, y: Any, weights: Any, title: str) -> Labelled:
        data, rows = matrix if self._on_built_in_trees else as_given(X, matrix, self.schema_), matrix.shape[0]
        targets, weights = check_numbers(y, rows, title), check_weights(weights, rows)
        if np.abs(targets).max() > 1e150:
            raise InputError(f"{title} has values past 1e150, whose squares overflow. Rescale it.")
        return Labelled(data, targets, weights)

    def _boost_residuals(self, rows: Labelled, held: Any, seed: int, budget: Budget) -> tuple[Outcome, Any]:
        spread = float(np.sqrt(np.average((rows.labels - self.intercept_) ** 2, weights=rows.weights))) or 1.0
        rows, held = (
            part and part._replace(labels=(part.labels - self.intercept_) / spread) for part in (rows, held)
        )
        training = TargetSet(rows, self.schema_.level_counts, 2, thread_count(self.n_jobs), seed, ahead=True)
        entry = squares_entry(training.rows, len(training.problem.features))
        entry = settings.overridden_entry(entry, self, training.rows, self.schema_.width)
        terms = Terms(bool(self.early_stopping), seed, budget, judge_squares)
        if self.early_stopping or held is not None:
            outcome = race(training, [entry], terms, held)
        else:
            outcome = play_out(entry.recipe.start(training, training.blocks(), seed), entry, budget)
        rounds = [
            replace(past, error=past.error * spread, outputs=np.asarray(past.outputs) * spread)
            for past in outcome.rounds
        ]
        vote = replace(outcome.recipe.vote(training, rounds), classes=1)
        return replace(outcome, rounds=rounds, curve=outcome.curve * [1, spread**2, spread]), vote

    def _boost_r2(self, rows: Labelled, held: Any, seed: int, budget: Budget) -> tuple[Outcome, Any]:
        training, recipe, blocks, learners = self._r2_learners(rows, seed)
        rounds = settings.TEXTBOOK_ROUNDS if is_auto(self.n_estimators) else int(self.n_estimators)
        game = r2.R2(
            blocks, learners, rows.labels, "linear" if is_auto(self.loss) else self.loss, recipe.rate
        )
        outcome = play_out(Run(game, seed), Entry(recipe, rounds), budget)
        vote = replace(recipe.vote(training, outcome.rounds), classes=1)
        if held is None:
            live = np.flatnonzero(np.ones(len(rows.labels)) if rows.weights is None else rows.weights)
            some = live[:: -(-len(live) // _JUDGED_ROWS)]
            weights = None if rows.weights is None else rows.weights[some]
            curve = r2.error_curve(vote, _safe_indexing(rows.data, some), rows.labels[some], weights)
        else:
            curve = r2.error_curve(vote, *held)
            outcome = replace(outcome, curve=curve)
        kept = int(curve[curve[:, 1].argmin(), 0])
        if self.early_stopping and kept < len(vote.weights) and (held or curve[-1, 1] > curve[0, 1]):
            reason = f"the rounds after the first {kept} made the fit worse"
            outcome = replace(outcome, rounds=outcome.rounds[:kept], reason=reason)
            vote = vote.take(np.arange(kept), vote.weights[:kept])
        return outcome, vote

    def _r2_learners(self, rows: Labelled, seed: int) -> tuple[Any, Any, Any, list[Any]]:
        """Return the training set, the recipe, the blocks, and what fits each learner to their weights."""
        estimators = settings.listed(
            DecisionTreeRegressor(max_depth=3) if self.estimator is None else self.estimator
        )
        rate = 1.0 if is_auto(self.learning_rate) else float(self.learning_rate)
        if not self._on_built_in_trees:
            given = GivenSet(rows._replace(labels=np.zeros(len(rows.labels), np.uint16)), np.zeros(1), seed)
            given.targets, blocks = rows.labels, given.blocks()
            wrapped = GivenRecipe(rate, estimators, bool(self.resample))
            return given, wrapped, blocks, [partial(_guess, each) for each in wrapped.learners(given, blocks)]
        halves = rows._replace(labels=(rows.labels > self.intercept_).astype(np.uint16))
        binned = BinnedSet(
            halves, self.schema_.level_counts, 2, thread_count(self.n_jobs), seed, textbook=True
        )
        sample = _BOOTSTRAP_SHARE * binned.rows if self.resample else None
        trees = (translate(tree, binned.rows, self.schema_.width) for tree in estimators)
        entry = Entry(Recipe("gentle", rate, tuple(replace(tree, sample_rows=sample) for tree in trees)), 1)
        recipe = settings.overridden_entry(entry, self, binned.rows, self.schema_.width).recipe
        blocks = binned.blocks()
        return (
            binned,
            recipe,
            blocks,
            [r2.MeanTrees(blocks, binned.problem, tree, rows.labels) for tree in recipe.trees],
        )


def _guess(learner: GivenLearner, seed: int) -> r2.Guess:
    fitted = learner(seed)
    return r2.Guess(fitted, None, np.ravel(fitted.model.predict(learner.block.data)))
