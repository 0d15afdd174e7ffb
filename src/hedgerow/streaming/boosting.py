"""Fitting a boosted classifier to a table in parts."""

from collections.abc import Callable
from typing import Any

import pyarrow

from hedgerow.boosting import settings
from hedgerow.boosting.adaboost import AdaBoostClassifier
from hedgerow.boosting.margin.classifier import MarginBoostClassifier
from hedgerow.boosting.training import Labelled
from hedgerow.boosting.voter import class_factors
from hedgerow.core.blocks import Store, ThreadBlocks
from hedgerow.core.budget import Budget
from hedgerow.core.draws import root_seed
from hedgerow.core.errors import InputError
from hedgerow.core.schema import adopt_schema
from hedgerow.core.targets import check_weights
from hedgerow.core.threads import thread_count
from hedgerow.streaming.binning import Binning, Encoding
from hedgerow.streaming.parts import LocalParts, Parts, Survey
from hedgerow.streaming.training import Assembly, Slab, SlabSet

Assemble = Callable[[Binning], Store[Slab]]  # Bins every part, and keeps the bytes.


def boost_parts(model: Any, parts: Parts, assemble: Assemble, validation: tuple[Any, ...] = ()) -> None:
    """Fit a boosted classifier. `validation` is X, y and the weights of held-out rows in memory."""
    if not isinstance(model, AdaBoostClassifier | MarginBoostClassifier):
        raise InputError(
            f"{type(model).__name__} needs its rows in memory. Only boosted classifiers take parts."
        )
    model._check_parameters()
    if not settings.uses_built_in_trees(model):
        raise InputError(
            "This estimator needs all its rows in one process. Pass a plain DecisionTreeClassifier, or none."
        )
    if getattr(model, "warm_start", False) and hasattr(model, "vote_"):
        raise InputError(
            "warm_start needs the rows in memory. To add rounds, fit again in the same `hedgerow.checkpoint`."
        )
    with Budget("Boosting", model.max_time, model.verbose) as budget:
        seed = root_seed(model.random_state)
        encoding = _encoding(model, parts, budget)
        held = _held_rows(model, encoding, *validation) if validation else None
        budget.report(0, note=f"binning {encoding.survey.starts[-1]:,} rows")
        textbook = isinstance(model, AdaBoostClassifier) and model.estimator is not None
        binning = Binning.learn(parts, encoding, seed, textbook)
        training = SlabSet(assemble(binning), binning, thread_count(model.n_jobs))
        if isinstance(model, AdaBoostClassifier):
            model._boost(training, held, seed, budget)
        else:
            model._solve(training, seed, budget)


def boost_here(model: Any, parts: LocalParts) -> None:
    """Fit a boosted classifier in this process, which keeps one copy of the bins."""

    def assemble(binning: Binning) -> Store[Slab]:
        assembly = Assembly(binning, slice(0, int(binning.encoding.survey.starts[-1])))
        parts.run(lambda part: assembly.put(binning.apply(part)))
        pyarrow.default_memory_pool().release_unused()
        return ThreadBlocks(assembly.slabs(parts.threads), parts.threads)

    boost_parts(model, parts, assemble)


def _encoding(model: Any, parts: Parts, budget: Budget) -> Encoding:
    """Learn the columns and classes."""
    budget.report(0, note="reading the columns")
    survey, factors = Survey.of(parts, labelled=True), None
    if model.class_weight is not None:
        factors = class_factors(model.class_weight, survey.classes, survey.totals)
        check_weights(factors * survey.totals, len(factors), "class_weight")
    vars(model).pop("vote_", None)  # A fit that fails must not leave old trees with new columns.
    adopt_schema(model, survey.schema)
    model.classes_ = survey.classes
    return Encoding(survey, factors)


def _held_rows(model: Any, encoding: Encoding, X: Any, y: Any, weights: Any) -> Labelled:
    factors = encoding.factors
    by_class = None if factors is None else dict(zip(model.classes_.tolist(), factors.tolist(), strict=True))
    return model._known_rows(X, y, weights, by_class, "y_val")
