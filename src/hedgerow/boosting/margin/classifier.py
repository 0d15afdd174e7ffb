"""The classifier whose vote has the largest margin."""

import itertools
import warnings
from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.dummy import DummyClassifier

from hedgerow.boosting import settings
from hedgerow.boosting.held_out import judge
from hedgerow.boosting.learners import Fitted, GivenSet, GivenVote, as_given, translate
from hedgerow.boosting.margin.block import MarginRows
from hedgerow.boosting.margin.path import choose_steps, descend
from hedgerow.boosting.margin.pools import Growing
from hedgerow.boosting.margin.solver import NIL, Game, Pool
from hedgerow.boosting.margin.stumps import Stumps, constant_tree
from hedgerow.boosting.recipes import GivenRecipe
from hedgerow.boosting.training import BinnedSet, Fold
from hedgerow.boosting.voter import Voter
from hedgerow.boosting.votes import TreeVote
from hedgerow.core.blas import serial_blas
from hedgerow.core.budget import Budget
from hedgerow.core.certificate import Certificate
from hedgerow.core.draws import root_seed
from hedgerow.core.errors import InputError
from hedgerow.core.state import SavedState
from hedgerow.core.threads import thread_count
from hedgerow.core.types import Array
from hedgerow.trees.binning import MOST_BINS
from hedgerow.trees.forest import Forest
from hedgerow.trees.growing import Grower, TreeSettings

_TREES_AN_OFFER = 4


class MarginBoostClassifier(Voter):
    """The vote of weak learners that has the largest soft margin, with bounds that prove it.

    A row's margin is the vote for its class less the largest other vote, out of a total of 1. The soft
    margin is the mean margin of the share `nu` of the rows that have the smallest.

    Parameters
    ----------
    estimator : classifier, list of classifiers, or None
        The weak learner, in place of the built-in trees.
    nu : float from 0 to 1, or "auto"
        0 is the hard margin. "auto" chooses on held-out rows. If `nu` is under the noise level of the
        labels, no vote has a positive margin: the fit then warns, and predicts the class prior.
    max_depth : int or None
        Of the built-in trees. Stumps are searched exhaustively, so their certificate covers them all.
    tol : float
        The largest gap between the bounds. The gap is also cut to a fifth of the margin.
    resample, class_weight, max_time, n_jobs, random_state, verbose
        As for `AdaBoostClassifier`.

    Attributes
    ----------
    certificate_ : bounds on the largest soft margin. The vote attains the lower.
    nu_ : the `nu` that was used.
    row_weights_ : the adversary's weight on each training row. The largest are on the hardest rows.
    pair_weights_ : those weights by row and rival class, as a sparse matrix. No learner has an edge on them
        above the upper bound, which is the proof of that bound.

    References
    ----------
    Demiriz, Bennett and Shawe-Taylor (2002) state the linear program.
    """

    saved_state: ClassVar[SavedState] = {
        **Voter.saved_state,
        "certificate_": Certificate,
        "nu_": float,
        "pair_weights_": sparse.csr_array,
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        nu: float | str = "auto",
        max_depth: int | None = 1,
        tol: float = 1e-3,
        resample: bool | str = "auto",
        class_weight: Any = None,
        max_time: float | None = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        verbose: bool = False,
    ) -> None:
        self.estimator = estimator
        self.nu = nu
        self.max_depth = max_depth
        self.tol = tol
        self.resample = resample
        self.class_weight = class_weight
        self.max_time = max_time
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve the game between the rows of `X` and the learners."""
        self._check_parameters()
        with Budget("Margin", self.max_time, self.verbose) as budget:
            seed, rows = (
                root_seed(self.random_state),
                self._learn_rows(X, y, sample_weight, self.class_weight),
            )
            training: Any
            if settings.uses_built_in_trees(self):
                threads = thread_count(self.n_jobs)
                training = BinnedSet(rows, self.schema_.level_counts, len(self.classes_), threads, seed)
            else:
                training = GivenSet(
                    rows._replace(data=as_given(X, rows.data, self.schema_)), self.classes_, seed
                )
            self._solve(training, seed, budget)
        return self

    @property
    def row_weights_(self) -> Array:
        """The adversary's weight on each training row. They sum to 1."""
        return np.asarray(self.pair_weights_.sum(axis=1))

    def _check_parameters(self) -> None:
        settings.check_ranges(self)
        if not (isinstance(self.tol, Real) and self.tol > 0) or settings.is_auto(self.max_depth):
            raise InputError(f"tol and max_depth must be positive; got {self.tol!r} and {self.max_depth!r}.")
        if self.estimator is not None:
            settings.check_estimator(self)
            if self.max_depth != 1:
                raise InputError("max_depth is for the built-in trees. Set it on the estimator.")

    def _solve(self, training: Any, seed: int, budget: Budget) -> None:
        def start(without: Fold | None) -> Game:
            blocks = training.blocks(without).map(MarginRows, training.classes)
            return Game(blocks, self._pool(training, blocks, seed), training.classes)

        with serial_blas():  # The blocks have the threads.
            verdict, bar, nu = None, 1.0, self.nu
            if settings.is_auto(nu):
                steps, verdict = choose_steps(
                    training, start, Budget("", min(budget.remaining / 2, 1e9) or 1e-9)
                )
            game = start(None)
            if settings.is_auto(nu):
                *_, (nu, bar, _) = itertools.islice(descend(game, budget), steps)
            certificate = game.solve(float(nu), self.tol, budget)
        if verdict is None:  # Each learner may have let the vote fit one more row by chance.
            verdict = judge([game.blocks.map(MarginRows.scored)], game.rows // len(game.votes), None)  # type: ignore[attr-defined]
        if isinstance(training, GivenSet):
            vote: Any = GivenVote(
                game.pool.learners(game.ballots), game.votes, game.classes, self.schema_.width
            )
        else:
            vote = TreeVote(
                Forest.of(game.pool.learners(game.ballots), training.problem.bins), game.votes, game.classes
            )
            if (self.schema_.level_counts > MOST_BINS).any():
                keyed = (
                    f"A row's key in a category of over {MOST_BINS} levels is the one from the other folds"
                )
                certificate = replace(certificate, scope=f"{certificate.scope}. {keyed}")
        self.class_prior_ = training.class_weights()
        self._keep(game, vote, float(nu), certificate, float(np.float32(bar / verdict.sharpness)))

    def _keep(self, game: Game, vote: Any, nu: float, certificate: Certificate, temperature: float) -> None:
        """Store the result of a game."""
        if certificate.upper <= NIL:
            rows = (
                "separates the data" if nu * game.rows <= 1 else f"has a positive soft margin at nu={nu:.3g}"
            )
            reason = f"no vote {rows}: on pair_weights_, no learner has an edge over {certificate.upper:.1g}"
            certificate, vote = (
                replace(certificate, lower=0.0, reason=reason),
                vote.take(np.zeros(0, int), np.zeros(0)),
            )
            advice = "" if settings.is_auto(self.nu) else ' Raise nu, or leave it at "auto".'
            warnings.warn(f"The model predicts the class prior, because {reason}.{advice}", stacklevel=4)
        elif isinstance(vote, TreeVote) and vote.forest.is_leaf.all():
            advice = 'Where one class is the likelier nearly everywhere, try class_weight="balanced".'
            warnings.warn(f"The vote with the best margin is a constant. {advice}", stacklevel=4)
        self.pair_weights_ = sparse.vstack(game.blocks.run(MarginRows.pair_weights), "csr")
        self.certificate_, self.nu_ = certificate, nu
        self.temperature_, self.decision_scale_ = temperature, "logit"
        self.vote_ = vote
        certificate.warn_if_unconverged(stacklevel=5)

    def _pool(self, training: Any, blocks: Any, seed: int) -> Pool:
        estimators = settings.listed(self.estimator)
        if isinstance(training, GivenSet):
            weak = GivenRecipe(1.0, estimators, settings.resamples(self)).learners(training, blocks)
            return Growing(blocks, weak, _constants(training.names), 1, seed)
        problem, trees = training.problem, [TreeSettings(max_depth=self.max_depth)]
        if self.estimator is not None:
            trees = [translate(tree, training.rows, self.schema_.width) for tree in estimators]
        if trees == [TreeSettings(max_depth=1)]:
            return Stumps(blocks, problem)
        # Rows without weight must be routed by their values as they are by their keys, so cut only at edges.
        problem = replace(problem, bins=replace(problem.bins, exact=np.zeros_like(problem.bins.exact)))
        grows = [Grower(blocks, problem, tree, training.threads).grow for tree in trees]
        return Growing(blocks, grows, list(map(constant_tree, range(problem.classes))), _TREES_AN_OFFER, seed)


def _constants(names: Array) -> Sequence[Fitted]:
    return [Fitted(DummyClassifier().fit(np.zeros((1, 1)), names[[at]]), names) for at in range(len(names))]
