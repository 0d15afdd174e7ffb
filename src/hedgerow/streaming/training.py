"""A training set whose binned rows lie in slabs, of which each thread of each process has one."""

import numpy as np

from hedgerow.boosting.held_out import HeldRows
from hedgerow.boosting.training import SECOND_COPY_CELLS, BinnedSet, Fold, Labelled, TrainingSet
from hedgerow.boosting.weights import exact_total, rescaled
from hedgerow.core.blocks import Blocks, Store, row_spans
from hedgerow.core.types import Array
from hedgerow.streaming.binning import Binning, Piece
from hedgerow.trees.growing import Problem
from hedgerow.trees.rows import Keys, Rows

_LEAST_SLAB = 20_000  # Rows that repay a thread.


class Slab(BinnedSet):
    """The binned rows from number `first` on. `before` counts, by class, the live rows above them."""

    def __init__(self, rows: Labelled, first: int, before: Array, seed: int) -> None:
        TrainingSet.__init__(self, rows, len(before), 1, seed)
        self.keys, self.first, self._before = [rows.data], first, before

    def useful(self) -> Array:
        """Return whether each column may differ between rows."""
        return self.keys[0].useful()

    def heaviest(self, without: Fold | None) -> float:
        """Return the largest weight outside a fold."""
        return float(self._weights(without).max(initial=0))

    def total(self, without: Fold | None, top: float) -> int:
        """Return the `exact_total` of the weights outside a fold."""
        return exact_total(self._weights(without), top)

    def start(self, without: Fold | None, top: float, total: int) -> Rows:
        """Return the rows for a new run."""
        return Rows(self.keys[0], self.labels, rescaled(self._weights(without), top, total), self.first)

    def held(self, fold: Fold) -> HeldRows:
        """Return the rows of a fold."""
        return self.held_out(fold).run(lambda rows: rows)[0]

    def _weights(self, without: Fold | None) -> Array:
        weights = self.weights_without(without)
        return np.ones(len(self.labels), bool) if weights is None else weights


class Assembly:
    """Room for the binned rows `span` of a table, which pieces fill in any order."""

    def __init__(self, binning: Binning, span: slice) -> None:
        self._binning, self._span = binning, span
        rows, encoding = span.stop - span.start, binning.encoding
        self._keys = np.empty((rows, encoding.survey.schema.width), np.uint8)
        self._labels = np.empty(rows, np.uint16)
        self._weights = np.empty(rows) if encoding.weighted else None
        self._before = encoding.live[encoding.survey.starts[1:] <= span.start].sum(axis=0)

    def put(self, piece: Piece | None) -> None:
        """Copy in those rows of a piece that belong here."""
        if piece is None:
            return
        offset = piece.first - self._span.start
        own = slice(max(-offset, 0), min(len(piece.labels), len(self._labels) - offset))
        here = slice(own.start + offset, own.stop + offset)
        self._keys[here], self._labels[here] = piece.keys[own], piece.labels[own]
        if self._weights is not None:
            self._weights[here] = piece.weights[own]  # type: ignore[index]
        if own.start:
            self._before += self._live(piece.labels, piece.weights, slice(own.start))

    def slabs(self, threads: int) -> list[Slab]:
        """Share the rows among threads."""
        slabs, before, counts = [], self._before, self._binning.bins.key_counts
        for span in row_spans(len(self._labels), threads, least=_LEAST_SLAB):
            keys = Keys.dense(self._keys[span], counts, self._keys.size <= SECOND_COPY_CELLS)
            rows = Labelled(keys, self._labels[span], None if self._weights is None else self._weights[span])
            slabs.append(Slab(rows, self._span.start + span.start, before, self._binning.seed))
            before = before + self._live(self._labels, self._weights, span)
        return slabs

    def _live(self, labels: Array, weights: Array | None, span: slice) -> Array:
        labels = labels[span] if weights is None else labels[span][weights[span] > 0]
        return np.bincount(labels, minlength=len(self._before))


class SlabSet:
    """What boosting needs of a `BinnedSet`, from slabs that may lie in other processes."""

    def __init__(self, slabs: Store[Slab], binning: Binning, threads: int) -> None:
        self._slabs, self._encoding, self.threads = slabs, binning.encoding, threads
        self.rows, self.classes = int(self._encoding.live.sum()), self._encoding.live.shape[1]
        features = np.flatnonzero(np.any(slabs.run(Slab.useful), axis=0))
        features = features if len(features) else np.zeros(1, np.int64)
        self.problem = Problem(binning.bins, features, self.rows, self.classes)

    def class_weights(self) -> Array:
        """Return each class's share of the weight."""
        factors = self._encoding.factors
        totals = self._encoding.survey.totals * (1.0 if factors is None else factors)
        return totals / totals.sum()

    def blocks(self, without: Fold | None = None) -> Store[Rows]:
        """Return blocks for a new run."""
        top = max(self._slabs.run(Slab.heaviest, without))
        return self._slabs.map(Slab.start, without, top, sum(self._slabs.run(Slab.total, without, top)))

    def held_out(self, fold: Fold) -> Blocks[HeldRows]:
        """Return the rows of a fold, with no votes yet."""
        return self._slabs.map(Slab.held, fold)

    outside = TrainingSet.outside
    _wrap = BinnedSet._wrap
