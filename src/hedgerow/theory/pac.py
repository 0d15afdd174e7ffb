"""From a weak learner to a strong one: draw the sample that a plan asks for, and boost on it."""

import math
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import numpy as np
import psutil
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning

from hedgerow.boosting.adaboost import AdaBoostClassifier
from hedgerow.core.budget import Budget
from hedgerow.core.display import Listing, Printable
from hedgerow.core.errors import InputError
from hedgerow.core.schema import Schema
from hedgerow.core.targets import match_labels
from hedgerow.core.types import Array
from hedgerow.theory.bounds import Bound
from hedgerow.theory.capacity import vc_bound
from hedgerow.theory.fitted import edges
from hedgerow.theory.planning import Plan, plan

Sampler: TypeAlias = Callable[[int], tuple[Any, Any]]
_PROBE = 100  # Rows that are drawn only to learn their size.
_ROW_BYTES, _CELL_BYTES = 96, 20  # The peak of a fit: labels, weights and scores; a cell and its copies.
_ROUNDING = 1e-9


@dataclass(frozen=True, repr=False)
class PacResult(Printable):
    """A boosted model, and what its run proves.

    Attributes
    ----------
    model : AdaBoostClassifier
    plan : Plan
    edges : ndarray
        1/2 less each round's weighted error. A last one of 0 is a learner that was no better than chance.
    bound : Bound
        On the true error. It rests on the measured training error, so it holds even if a round broke.
    """

    model: AdaBoostClassifier
    plan: Plan
    edges: Array
    bound: Bound

    @property
    def broken_rounds(self) -> Array:
        """The rounds, counting from 0, whose edge was less than the assumed `gamma`."""
        return np.flatnonzero(self.edges < self.plan.gamma - _ROUNDING)

    @property
    def training_error(self) -> float:
        """The share of the sample that the model gets wrong."""
        return self.bound.observed

    @property
    def guaranteed(self) -> bool:
        """Whether the true error is at most `epsilon`, with probability 1 − `delta`."""
        return self.bound.value <= self.plan.epsilon

    def predict(self, X: Any) -> Array:
        """Return the model's class for each row."""
        return self.model.predict(X)

    def _summary(self, limit: int) -> tuple[list[str], list[Listing]]:
        wanted, broken = self.plan, self.broken_rounds.tolist()
        facts = [
            f"The true error is at most {self.bound.text}, with probability 1 - {self.bound.delta:g}: "
            f"epsilon = {wanted.epsilon:g} is {'met' if self.guaranteed else 'not met'}.",
            f"Training error {self.training_error:.3g} on {wanted.samples:,} rows, "
            f"after {self.model.n_estimators_:,} of {wanted.rounds:,} rounds.",
            f"Rounds that broke the assumed edge of {wanted.gamma:g}: {len(broken) or 'none'}.",
        ]
        rows = [[number, float(self.edges[number])] for number in broken[:limit]]
        return facts, [Listing(["Round", "Edge"], rows, len(broken) - len(rows))] if broken else []


def pac_boost(
    sampler: Sampler,
    weak_learner: Any,
    epsilon: float,
    delta: float,
    gamma: float,
    vc_dim: int,
    *,
    early_stopping: bool = True,
    max_memory: float | None = None,
    max_time: float | None = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
    verbose: bool = False,
) -> PacResult:
    """Boost `weak_learner` to a true error of at most `epsilon`, with probability 1 − `delta`.

    A `ConvergenceWarning` says so if the run does not prove that.

    Parameters
    ----------
    sampler : callable
        `sampler(n)` returns `X, y`: n fresh, independent rows of two classes.
    weak_learner : classifier or callable
        A scikit-learn classifier, or a function `(X, y, weights)` that returns a function from rows to
        labels. Its weights sum to 1.
    epsilon, delta, gamma, vc_dim
        As in `plan`.
    early_stopping : bool
        Stop soon after the guarantee is met. Otherwise play all the planned rounds.
    max_memory : float or None
        Bytes that the run may need. Default: the memory that is free. A larger sample is not drawn.
    max_time, n_jobs, random_state, verbose
        As in `AdaBoostClassifier`.
    """
    wanted = plan(epsilon, delta, gamma, vc_dim)
    is_function = not hasattr(weak_learner, "fit")
    if is_function and not callable(weak_learner):
        raise InputError(f"weak_learner must be a classifier or a function; got {weak_learner!r}.")
    model = AdaBoostClassifier(
        _FunctionLearner(weak_learner) if is_function else weak_learner,
        warm_start=True,
        n_jobs=n_jobs,
        random_state=random_state,
    )
    with Budget("Boosting", max_time, verbose) as budget:
        _refuse_past_memory(sampler, wanted.samples, max_memory)
        X, y = _draw(sampler, wanted.samples)
        rounds = 1
        while True:
            left = None if max_time is None else max(budget.remaining, 1e-9)
            model.set_params(n_estimators=rounds, max_time=left).fit(X, y)
            if model.n_classes_ != 2:
                raise InputError(f"pac_boost needs two classes, and the sample has {model.n_classes_:,}.")
            result = _result(model, wanted, X, y, stalled=model.n_estimators_ < rounds and not budget.expired)
            budget.report(model.n_estimators_, wanted.rounds, f"training error {result.training_error:.4f}")
            ended = model.n_estimators_ < rounds or rounds == wanted.rounds or budget.expired
            if ended or (early_stopping and result.guaranteed) or not model.estimator_errors_.all():
                break
            rounds = min(math.ceil(1.5 * rounds), wanted.rounds) if early_stopping else wanted.rounds
    model.set_params(warm_start=False, max_time=max_time)
    if not result.guaranteed:
        warnings.warn(" ".join(result._summary(0)[0]), ConvergenceWarning, stacklevel=2)
    return result


def _result(model: AdaBoostClassifier, wanted: Plan, X: Any, y: Any, stalled: bool) -> PacResult:
    said, truth = (match_labels(labels, model.classes_, wanted.samples) for labels in (model.predict(X), y))
    error = np.count_nonzero(said != truth) / wanted.samples
    bound = vc_bound(error, wanted.samples, wanted.vc_dim, wanted.rounds, wanted.delta / 2)
    useless = [0.0] if stalled and model.estimator_errors_.all() else []
    return PacResult(model, wanted, np.append(edges(model), useless), bound)


def _draw(sampler: Sampler, count: int) -> tuple[Any, Any]:
    drawn: Any = sampler(count)
    if not (isinstance(drawn, tuple | list) and len(drawn) == 2 and hasattr(drawn[1], "__len__")):
        raise InputError(f"sampler(n) must return the pair X, y; got a {type(drawn).__name__}.")
    if len(drawn[1]) != count:
        raise InputError(f"The sampler was asked for {count:,} rows, and gave {len(drawn[1]):,}.")
    return drawn[0], drawn[1]


def _refuse_past_memory(sampler: Sampler, samples: int, allowed: float | None) -> None:
    allowed = psutil.virtual_memory().available if allowed is None else allowed
    needed = float(samples * _ROW_BYTES)
    if needed <= allowed:
        matrix = Schema.learn_and_encode(_draw(sampler, _PROBE)[0])[1]
        needed += (
            samples * _CELL_BYTES * (matrix.nnz / _PROBE if sparse.issparse(matrix) else matrix.shape[1])
        )
    if needed > allowed:
        raise InputError(
            f"The plan needs {samples:,} rows, or at least {needed / 1e9:,.3g} GB, and {allowed / 1e9:,.3g} "
            "GB of memory is allowed. Raise epsilon or gamma, or fit on fewer rows and use held_out_bound."
        )


class _FunctionLearner(ClassifierMixin, BaseEstimator):
    """A weak learner that was given as a function."""

    def __init__(self, learn: Callable[[Any, Array, Array], Callable[[Any], Any]]) -> None:
        self.learn = learn

    def __sklearn_clone__(self) -> Self:
        return type(self)(self.learn)  # A deep copy would rewind any generator that the function holds.

    def fit(self, X: Any, y: Array, sample_weight: Array) -> Self:
        self.hypothesis_ = self.learn(X, y, sample_weight / sample_weight.sum())
        if not callable(self.hypothesis_):
            held = type(self.hypothesis_).__name__
            raise InputError(f"weak_learner must return a function from rows to labels; got a {held}.")
        return self

    def predict(self, X: Any) -> Any:
        return self.hypothesis_(X)
