"""AdaBoost for two or more classes."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.tree import DecisionTreeClassifier

from hedgerow.boosting import settings
from hedgerow.boosting.held_out import fit_temperature
from hedgerow.boosting.learners import GivenSet, as_given
from hedgerow.boosting.race import Entry, Outcome, Terms, play_out, race
from hedgerow.boosting.recipes import Recipe
from hedgerow.boosting.settings import is_auto
from hedgerow.boosting.training import BinnedSet, Labelled
from hedgerow.boosting.voter import Voter, class_factors
from hedgerow.boosting.votes import TreeVote, by_class
from hedgerow.core.budget import Budget
from hedgerow.core.draws import root_seed
from hedgerow.core.errors import InputError
from hedgerow.core.state import SavedState, require_array
from hedgerow.core.threads import thread_count
from hedgerow.core.types import Array


class AdaBoostClassifier(Voter):
    """AdaBoost, SAMME and Gentle AdaBoost, on histogram trees or on any scikit-learn classifier.

    With an `estimator` the run is the textbook one, with scikit-learn's defaults. Without one, the kind
    of tree, the count of rounds and the temperature of the probabilities are chosen on held-out rows.
    Each parameter that is "auto" is chosen; one that is set is obeyed.

    Parameters
    ----------
    estimator : classifier, list of classifiers, or None
        The weak learner. From a list, each round takes the one with the least weighted error. A Gini
        `DecisionTreeClassifier` runs on the built-in trees.
    n_estimators : int or "auto"
        The most rounds. With an `estimator`, "auto" is 50.
    learning_rate : float or "auto"
        Shrinks each learner's say. With an `estimator`, "auto" is 1.
    algorithm : "samme", "gentle" or "auto"
        Under SAMME a learner names a class. Under Gentle each leaf also says how sure it is.
    max_depth, max_leaf_nodes, min_samples_leaf, max_features
        Limits on the default trees, as in scikit-learn's. `max_features` is drawn for each node.
    subsample : float or "auto"
        Below 1, a tree sees a row of weight w with probability min(1, subsample·n·w). 1 is every row.
    resample : bool or "auto"
        Whether an `estimator` gets rows drawn by weight, in place of weights. "auto": if it takes none.
    class_weight : "balanced", dict or None
        Multiplies the weight of each row by that of its class.
    early_stopping : bool or "auto"
        Keep only the rounds that help on held-out rows. "auto" does so if `X_val` is passed to `fit`, or
        if neither `estimator` nor `n_estimators` is set.
    warm_start : bool
        Keep the learners of the last fit, and add rounds up to `n_estimators`.
    max_time : float or None
        Seconds after which no further round starts.
    n_jobs : int or None
        Threads. The model does not depend on it.
    random_state : int, RandomState or None
    verbose : bool
        Show a progress bar on standard error.

    Attributes
    ----------
    estimator_errors_ : the weighted error of each round's learner.
    loss_factors_ : their running product bounds the weighted error on the rows that were boosted.
        For Gentle with more than two classes it is only the exponential loss.
    stop_reason_ : why no more rounds were played, in words.
    recipe_ : the algorithm, rate and tree settings that were used.
    held_out_curve_ : a row of (rounds, log loss, error) for each check on held-out rows.
    temperature_ : probabilities are softmax(vote / temperature_).

    References
    ----------
    Freund and Schapire (1997); Zhu, Zou, Rosset and Hastie (2009); Friedman, Hastie and Tibshirani (2000).
    """

    saved_state: ClassVar[SavedState] = {
        **Voter.saved_state,
        "recipe_": Recipe,
        "estimator_errors_": Array,
        "loss_factors_": Array,
        "held_out_curve_": Array,
        "stop_reason_": str,
    }

    estimator_errors_: Array
    loss_factors_: Array

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int | str = "auto",
        learning_rate: float | str = "auto",
        algorithm: str = "auto",
        max_depth: int | str | None = "auto",
        max_leaf_nodes: int | str | None = "auto",
        min_samples_leaf: float | str = "auto",
        max_features: float | str | None = "auto",
        subsample: float | str = "auto",
        resample: bool | str = "auto",
        class_weight: Any = None,
        early_stopping: bool | str = "auto",
        warm_start: bool = False,
        max_time: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.n_estimators = n_estimators
        self.learning_rate = learning_rate
        self.algorithm = algorithm
        self.max_depth = max_depth
        self.max_leaf_nodes = max_leaf_nodes
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.subsample = subsample
        self.resample = resample
        self.class_weight = class_weight
        self.early_stopping = early_stopping
        self.warm_start = warm_start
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
        self._check_parameters()
        if (X_val is None) != (y_val is None):
            raise InputError("X_val and y_val must be given together.")
        with Budget("Boosting", self.max_time, self.verbose) as budget:
            seed, resumes = root_seed(self.random_state), self.warm_start and hasattr(self, "vote_")
            rows = (self._known_rows if resumes else self._learn_rows)(X, y, sample_weight, self.class_weight)
            validation = None
            if X_val is not None:
                validation = self._validation_rows(rows, X_val, y_val, sample_weight_val, sample_weight)
            training = self._training_set(X, rows, seed, resumes)
            if resumes:
                self._resume(training, X, validation, seed, budget)
            else:
                self._boost(training, validation, seed, budget)
        return self

    @property
    def algorithm_(self) -> str:
        """The algorithm that was run."""
        return self.recipe_.algorithm

    @property
    def estimator_(self) -> Any:
        """The weak learner, or for the default trees, the scikit-learn tree that is nearest to them."""
        tree = getattr(self.recipe_, "trees", [None])[0]
        if self.estimator is not None:
            return self.estimator
        limits = {
            "max_depth": tree.max_depth,
            "max_leaf_nodes": tree.max_leaves,
            "max_features": tree.features,
        }
        return DecisionTreeClassifier(min_samples_leaf=tree.min_rows_leaf, **limits)

    def check_state(self) -> None:
        """Refuse a classifier from a damaged model file."""
        super().check_state()
        for name in ("estimator_errors_", "loss_factors_"):
            require_array(getattr(self, name), name, np.float64, (self.n_estimators_,), low=0)
        require_array(self.held_out_curve_, "held_out_curve_", np.float64, (None, 3))

    _check_parameters = settings.check_parameters

    def _validation_rows(
        self, rows: Labelled, X: Any, y: Any, weights: Any, training_weights: Any
    ) -> Labelled:
        """Return the user's held-out rows. Their classes weigh as they do in training."""
        class_weight = self.class_weight
        if class_weight is not None:
            given = (
                None
                if training_weights is None
                else np.broadcast_to(np.ravel(training_weights), len(rows.labels))
            )
            totals = np.bincount(rows.labels, given, len(self.classes_))
            factors = class_factors(class_weight, self.classes_, totals)
            class_weight = dict(zip(self.classes_.tolist(), factors.tolist(), strict=True))
        held = self._known_rows(X, y, weights, class_weight, "y_val")
        return (
            held
            if settings.uses_built_in_trees(self)
            else held._replace(data=as_given(X, held.data, self.schema_))
        )

    def _training_set(self, X: Any, rows: Labelled, seed: int, resumes: bool) -> Any:
        built_in = settings.uses_built_in_trees(self)
        if resumes and built_in != isinstance(self.vote_, TreeVote):
            raise InputError("warm_start cannot mix the built-in trees with other learners.")
        if not built_in:
            return GivenSet(rows._replace(data=as_given(X, rows.data, self.schema_)), self.classes_, seed)
        level_keys = self.vote_.forest.level_keys if resumes else None  # type: ignore[union-attr]
        threads, textbook = thread_count(self.n_jobs), self.estimator is not None
        levels, classes = self.schema_.level_counts, len(self.classes_)
        return BinnedSet(rows, levels, classes, threads, seed, textbook, level_keys, ahead=not textbook)

    def _boost(self, training: Any, validation: Labelled | None, seed: int, budget: Budget) -> None:
        stops, entries = self.early_stopping, settings.allowed_entries(self, training)
        if validation is not None or (stops and not is_auto(stops)):  # Then every round is checked.
            entries = [entry._replace(pilot=None) for entry in entries]
        if is_auto(stops):
            stops = validation is not None or (self.estimator is None and is_auto(self.n_estimators))
        if self.estimator is None or stops or validation is not None:
            outcome = race(training, entries, Terms(bool(stops), seed, budget), validation)
        else:
            outcome = play_out(entries[0].recipe.start(training, training.blocks(), seed), entries[0], budget)
        self.estimator_errors_ = self.loss_factors_ = np.zeros(0)
        self.temperature_, self.held_out_curve_ = outcome.temperature, outcome.curve
        textbook = self.estimator is not None and outcome.recipe.algorithm == "samme"
        self.decision_scale_ = "vote" if textbook else "logit"
        self._keep(training, outcome, outcome.recipe.vote(training, outcome.rounds))

    def _resume(self, training: Any, X: Any, validation: Labelled | None, seed: int, budget: Budget) -> None:
        """Add rounds with the last fit's recipe, from the row weights that its vote implies."""
        done = self.n_estimators_
        if is_auto(self.n_estimators) or int(self.n_estimators) < done:
            raise InputError(
                f"With warm_start, n_estimators must be a number, and at least the {done} rounds so far."
            )
        recipe = settings.resumed_recipe(self, training)
        scores = by_class(self._scores(X)) if done else np.zeros((len(training.labels), 1))
        leads = scores[np.arange(len(scores)), training.labels if done else 0] - scores.mean(axis=1)
        run = recipe.start(training, training.blocks(log_factors=-leads), seed, self.vote_.weights.tolist())
        outcome = play_out(run, Entry(recipe, int(self.n_estimators) - done), budget)
        before = self.vote_.weights.sum()
        self._keep(training, outcome, self.vote_.join(recipe.vote(training, outcome.rounds)))
        if validation is not None:
            self.temperature_ = fit_temperature(
                self.vote_.scores(validation.data, self.n_jobs), *validation[1:]
            )
        elif done and len(self.held_out_curve_) and (self.vote_.discrete or recipe.leafy):
            # The share of the vote keeps its meaning.
            self.temperature_ *= float(self.vote_.weights.sum() / before)

    def _keep(self, training: Any, outcome: Outcome, vote: Any) -> None:
        self.class_prior_ = training.class_weights()
        self.recipe_, self.stop_reason_ = outcome.recipe, outcome.reason
        self.estimator_errors_ = np.append(
            self.estimator_errors_, [played.error for played in outcome.rounds]
        )
        self.loss_factors_ = np.append(self.loss_factors_, [played.loss_factor for played in outcome.rounds])
        self.vote_ = vote
        if not len(vote.weights):
            message = (
                f"Boosting could not start, because {outcome.reason}. The model predicts the class prior."
            )
            warnings.warn(message, UserWarning, stacklevel=4)
        elif outcome.reason.startswith("max_time"):
            warnings.warn(f"Boosting stopped early: {outcome.reason}.", ConvergenceWarning, stacklevel=4)
