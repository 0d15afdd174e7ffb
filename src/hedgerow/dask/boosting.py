"""Boosted classifiers whose rows stay on the workers, as bytes. Histograms and trees travel."""

import functools
from typing import Any, Self

import dask
import numpy as np

from hedgerow.boosting import adaboost
from hedgerow.boosting.held_out import HeldRows
from hedgerow.boosting.margin import classifier, pools, stumps
from hedgerow.boosting.margin.block import MarginRows
from hedgerow.boosting.resuming import block_digest
from hedgerow.boosting.voter import Voter
from hedgerow.boosting.weights import reweigh, tally_classes, tally_errors, tally_leaves
from hedgerow.core.blocks import Store
from hedgerow.core.errors import InputError
from hedgerow.dask.executor import ClusterBlocks, Effects, Hosts, Shard
from hedgerow.dask.models import ClusterModel, floats, lazily, one_column
from hedgerow.dask.parts import ClusterParts, is_lazy, parts_of
from hedgerow.dask.session import open_session
from hedgerow.streaming.binning import Binning, Piece
from hedgerow.streaming.boosting import boost_parts
from hedgerow.streaming.parts import Part
from hedgerow.streaming.training import Assembly, Slab
from hedgerow.trees.rows import Rows

_MARGIN_SUMS: set[Any] = {MarginRows.probe, MarginRows.shortfall, MarginRows.curvature, pools.leaf_gains}
_MARGIN_READS: set[Any] = {MarginRows.census, MarginRows.pair_weights, *_MARGIN_SUMS}
_MARGIN_MOVES: set[Any] = {
    MarginRows.aim,
    MarginRows.drop_anchor,
    MarginRows.show_weights,
    stumps.seat_columns,
}
_EFFECTS = Effects(
    reads={Slab.useful, Slab.heaviest, Slab.total, HeldRows.sums, HeldRows.top, block_digest, *_MARGIN_READS},
    silent={Rows.draw, reweigh, HeldRows.add, HeldRows.clear, pools.enrol_learner, *_MARGIN_MOVES},
    summed={Rows.answer, tally_errors, tally_classes, tally_leaves, MarginRows.reweigh, *_MARGIN_SUMS},
    erases={Rows.draw: {Rows.draw, Rows.answer}},  # A new tree needs nothing of how the last one grew.
)


def assemble(parts: ClusterParts, binning: Binning) -> Store[Slab]:
    """Bin each part where it lies, and give each worker a run of rows in proportion to its threads."""
    workers, starts = parts.session.workers(), binning.encoding.survey.starts
    cuts = np.cumsum([0, *workers.values()]) * starts[-1] // sum(workers.values())
    tasks = parts.tasks(binning.apply)
    shards = []
    for address, start, stop in zip(workers, cuts[:-1].tolist(), cuts[1:].tolist(), strict=True):
        if stop > start:
            own = np.flatnonzero((starts[:-1] < stop) & (starts[1:] > start))
            build = functools.partial(_slabs, binning, slice(start, stop))
            shards.append(Shard(build, [tasks[at] for at in own], address))
    return ClusterBlocks(Hosts(parts.session, shards, _EFFECTS))


def _slabs(binning: Binning, span: slice, pieces: list[list[Piece | None]], threads: int) -> list[Slab]:
    assembly = Assembly(binning, span)
    for some in pieces:
        for piece in some:
            assembly.put(piece)
    return assembly.slabs(threads)


def boost_there(model: Any, parts: ClusterParts, validation: tuple[Any, ...] = ()) -> None:
    """Fit a boosted classifier to parts on a cluster."""
    boost_parts(model, parts, functools.partial(assemble, parts), validation)


def _by_class(model: Any) -> tuple[int, ...]:
    return (len(model.classes_),)


def _by_score(model: Any) -> tuple[int, ...]:
    return () if len(model.classes_) == 2 else _by_class(model)


class _ClusterVoter(ClusterModel, Voter):
    predict = lazily(Voter.predict, lambda model: model.classes_.dtype, one_column)
    predict_proba = lazily(Voter.predict_proba, floats, _by_class)
    predict_log_proba = lazily(Voter.predict_log_proba, floats, _by_class)
    decision_function = lazily(Voter.decision_function, floats, _by_score)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy. That on a Dask collection is counted on the workers."""
        if not is_lazy(X):
            return super().score(X, y, sample_weight)
        with open_session(self.n_jobs) as session:
            model = self.to_local().set_params(n_jobs=1)
            right, total = np.sum(parts_of(session, X, y, sample_weight).run(_count_right, model), axis=0)
        return float(right / total)


def _count_right(part: Part, model: Voter) -> tuple[float, float]:
    weights = part.weights()
    total = part.rows if weights is None else weights.sum()
    return (total * model.score(part.X, part.y, weights), total) if total else (0.0, 0.0)


class AdaBoostClassifier(_ClusterVoter, adaboost.AdaBoostClassifier):
    """`hedgerow.AdaBoostClassifier`, fitted on a Dask array or frame. It gives the same model.

    The weak learners must be the default trees or plain `DecisionTreeClassifier`s.
    """

    ordinary = adaboost.AdaBoostClassifier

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
        """Boost on the current client. Held-out rows, if they are given, are fetched to this process."""
        if (X_val is None) != (y_val is None):
            raise InputError("X_val and y_val must be given together.")
        with open_session(self.n_jobs) as session:
            parts = parts_of(session, X, y, sample_weight)
            validation = (
                () if X_val is None else dask.compute(X_val, y_val, sample_weight_val, traverse=False)
            )
            boost_there(self, parts, validation)
        return self


class MarginBoostClassifier(_ClusterVoter, classifier.MarginBoostClassifier):
    """`hedgerow.MarginBoostClassifier`, fitted on a Dask array or frame with the built-in trees.

    `pair_weights_` is fetched to this process at the end, at 12 bytes or so for each row that has weight.
    """

    ordinary = classifier.MarginBoostClassifier

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Solve the game on the current client."""
        with open_session(self.n_jobs) as session:
            boost_there(self, parts_of(session, X, y, sample_weight))
        return self
