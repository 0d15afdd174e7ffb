"""Binning a table part by part. The bins are those that the whole table would get in memory."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from hedgerow.boosting.training import Labelled
from hedgerow.core.errors import InputError
from hedgerow.core.targets import match_labels
from hedgerow.core.types import Array
from hedgerow.streaming.parts import Part, Parts, Survey
from hedgerow.trees.binning import MOST_BINS, Bins, keys_of_levels, learn_bins, sampled_rows
from hedgerow.trees.keys import write_keys
from hedgerow.trees.levels import FOLDS, keys_by_fold, keys_from_folds, row_folds

_sampled_rows = functools.lru_cache(1)(sampled_rows)  # Every part asks for the same.


@dataclass(frozen=True)
class Encoding:
    """How parts become numbers. `factors` is what `class_weight` makes of each class, if it is set."""

    survey: Survey
    factors: Array | None

    @functools.cached_property
    def live(self) -> Array:
        """The rows whose weight is not 0, by part and class."""
        return self.survey.live if self.factors is None else self.survey.live * (self.factors > 0)

    @property
    def weighted(self) -> bool:
        """Whether the rows have weights."""
        return self.survey.weighted or self.factors is not None

    def rows(self, part: Part, check_finite: bool = False) -> Labelled:
        """Return a part that is not empty as a matrix, class numbers and weights."""
        if sparse.issparse(part.X):
            raise InputError("X is sparse, and boosting takes a sparse matrix only in memory.")
        labels = match_labels(part.y, self.survey.classes, part.rows).astype(np.uint16)
        weights = part.weights()
        if self.factors is not None:
            weights = self.factors[labels] if weights is None else self.factors[labels] * weights
        return Labelled(self.survey.schema.encode(part.X, check_finite), labels, weights)


class Piece(NamedTuple):
    """The binned rows of one part, from row `first` on."""

    first: int
    keys: Array
    labels: Array
    weights: Array | None


@dataclass(frozen=True)
class Binning:
    """The bins, and the keys by fold and level of each category that is ranked by the labels."""

    encoding: Encoding
    bins: Bins
    seed: int
    honest: dict[int, Array] = field(default_factory=dict)

    @classmethod
    def learn(cls, parts: Parts, encoding: Encoding, seed: int, textbook: bool) -> Self:
        """Read the parts once, or twice if a `textbook` fit must find values that a sample can miss."""
        merge = functools.partial(_merge_summaries, encoding.survey.schema.level_counts, textbook)
        bins, honest = parts.reduce(merge, _summarise, encoding, seed)
        if textbook and bins.exact.any() and _sampled_rows(int(encoding.live.sum())) is not None:
            bins = parts.reduce(
                functools.partial(_merge_values, bins), _distinct_values, encoding, bins.exact
            )
        return cls(encoding, bins, seed, honest)

    def apply(self, part: Part) -> Piece | None:
        """Return a part's keys, or None if it is empty."""
        first = self.encoding.survey.first_row(part)
        if not part.rows:
            return None
        matrix, labels, weights = self.encoding.rows(part, check_finite=True)
        keys = np.empty(matrix.shape, np.uint8)
        write_keys(self.bins.quantizer, matrix, slice(0, part.rows), keys)
        for column, table in self.honest.items():
            keys[:, column] = keys_from_folds(
                table, matrix[:, column], row_folds(self.seed, first, part.rows)
            )
        return Piece(first, keys, labels, weights)


class _Tally(NamedTuple):
    """One category's rows, with those merged that agree in level, class and fold."""

    codes: Array
    labels: Array
    weights: Array
    folds: Array


def _summarise(part: Part, encoding: Encoding, seed: int) -> tuple[Labelled, list[_Tally]] | None:
    """Return the part's share of the sample that bins numbers, and a tally of each category."""
    first, live = encoding.survey.first_row(part), encoding.live.sum(axis=1)
    if not live[part.number]:
        return None
    matrix, labels, weights = encoding.rows(part)
    chosen = np.arange(part.rows) if weights is None else np.flatnonzero(weights)
    if (sample := _sampled_rows(int(live.sum()))) is not None:
        before = live[: part.number].sum()
        chosen = chosen[sample[slice(*sample.searchsorted([before, before + len(chosen)]))] - before]
    tallies, levels = [], encoding.survey.schema.level_counts
    for column in np.flatnonzero(levels):
        folds = row_folds(seed, first, part.rows) if levels[column] > MOST_BINS else 0
        tallies.append(_tally(matrix[:, column], labels, weights, folds))
    return Labelled(matrix[chosen], labels[chosen], None if weights is None else weights[chosen]), tallies


def _tally(codes: Array, labels: Array, weights: Array | None, folds: Array | int) -> _Tally:
    """The lightest row stays by itself, because its weight is the unit by which levels are shrunk."""
    classes = int(labels.max()) + 1
    weights = np.ones(len(codes)) if weights is None else weights
    cells = (np.where(codes >= 0, codes, -1).astype(np.int64) * classes + labels) * FOLDS + folds
    lightest = np.where(weights > 0, weights, np.inf).argmin()
    distinct, places = np.unique(cells, return_inverse=True)
    totals = np.bincount(places, weights)
    totals[places[lightest]] -= weights[lightest]
    cells, totals = np.append(distinct, cells[lightest]), np.append(totals, weights[lightest])
    cells, totals = cells[totals > 0], totals[totals > 0]
    return _Tally(cells // FOLDS // classes, cells // FOLDS % classes, totals, cells % FOLDS)


def _merge_summaries(
    level_counts: Array, textbook: bool, summaries: list[tuple[Labelled, list[_Tally]] | None]
) -> tuple[Bins, dict[int, Array]]:
    samples, tallies = zip(*filter(None, summaries), strict=True)
    matrices, labels, weights = zip(*samples, strict=True)
    masses = None if weights[0] is None else np.concatenate(weights)
    bins = learn_bins(np.concatenate(matrices), level_counts, np.concatenate(labels), masses, 1)
    honest = {}
    for column, shares in zip(np.flatnonzero(level_counts).tolist(), zip(*tallies, strict=True), strict=True):
        tally, levels = _Tally(*map(np.concatenate, zip(*shares, strict=True))), level_counts[column]
        keys = keys_of_levels(tally.codes, levels, tally.labels, tally.weights)
        bins.level_keys[bins.level_starts[column] :][:levels] = keys
        if levels > MOST_BINS and not textbook:
            honest[column] = keys_by_fold(tally.codes, levels, tally.labels, tally.weights, tally.folds)
    return bins, honest


def _distinct_values(part: Part, encoding: Encoding, columns: Array) -> list[tuple[Array, Array]]:
    """Return the distinct values of each marked column, and their weights."""
    if not part.rows:
        return []
    matrix, _, weights = encoding.rows(part)
    found = []
    for column in np.flatnonzero(columns):
        values = np.unique(matrix[:, column])
        found.append((values, np.bincount(values.searchsorted(matrix[:, column]), weights).astype(float)))
    return found


def _merge_values(bins: Bins, found: Sequence[list[tuple[Array, Array]]]) -> Bins:
    """Bin again, from all their values, the columns in which the sample showed few."""
    pieces, exact = np.split(bins.values, bins.value_starts[1:-1]), bins.exact.copy()
    for column, shares in zip(np.flatnonzero(exact), zip(*filter(None, found), strict=True), strict=True):
        values, masses = map(np.concatenate, zip(*shares, strict=True))
        values, places = np.unique(values, return_inverse=True)
        alone = learn_bins(values[:, None], np.zeros(1, np.int64), places, np.bincount(places, masses), 1)
        pieces[column], exact[column] = alone.values, alone.exact[0]
    starts = np.cumsum([0, *map(len, pieces)])
    return replace(bins, values=np.concatenate(pieces), value_starts=starts, exact=exact)
