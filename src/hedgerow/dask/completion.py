"""Completion on a cluster. A worker holds the cells of some users and of some items. Factors travel."""

import functools
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, Self

import dask
import numpy as np

from hedgerow.completion import completer
from hedgerow.completion.ids import Ids, factorize
from hedgerow.completion.observations import CellBlock, Cells
from hedgerow.completion.ratings import TITLES, Ratings, read_pair_values
from hedgerow.core.errors import InputError
from hedgerow.core.types import Array
from hedgerow.dask.executor import STATELESS, ClusterBlocks, Hosts, Shard
from hedgerow.dask.models import ClusterModel, floats, lazily, one_column
from hedgerow.dask.parts import ClusterParts, parts_of
from hedgerow.dask.session import open_session
from hedgerow.streaming.parts import Part


class MatrixCompleter(ClusterModel, completer.MatrixCompleter):
    """`hedgerow.MatrixCompleter`, fitted on a Dask array or frame of ids, and their values.

    The model lists what each user has rated, so this process needs 4 bytes a rating beside the factors.
    """

    ordinary = completer.MatrixCompleter
    predict = lazily(completer.MatrixCompleter.predict, floats, one_column)

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit on the current client."""
        if y is None:
            raise InputError("On a cluster, X must be two columns of ids, and y their values.")
        with open_session(self.n_jobs) as session:
            fit_completer(self, parts_of(session, X, y))
        return self


def fit_completer(model: completer.MatrixCompleter, parts: ClusterParts) -> None:
    """Fit a `MatrixCompleter` to parts on a cluster."""

    def read(threads: int) -> Any:
        ids, counts, names = parts.reduce(_merge_ids, _count_ids)
        return _SpreadCells(parts, ids, counts), ids, names

    model._fit(read)


def _ratings(part: Part) -> Ratings | None:
    return read_pair_values(part.X, part.y, 1, None) if part.rows else None


def _count_ids(part: Part) -> Any:
    if (ratings := _ratings(part)) is None:
        return None
    cells = ratings.cells
    counts = [
        np.bincount(codes, minlength=size)
        for codes, size in zip((cells.rows, cells.columns), cells.shape, strict=True)
    ]
    return [ids.labels for ids in ratings.ids], counts, ratings.names


def _merge_ids(found: list[Any]) -> tuple[tuple[Ids, Ids], list[Array], Any]:
    found = list(filter(None, found))
    if not sum(counts[0].sum() for _, counts, _ in found):
        raise InputError("No value is observed: X has no rows, or every value is missing.")
    ids, totals = [], []
    for side, title in enumerate(TITLES):
        labels, codes = factorize(np.concatenate([own[side] for own, _, _ in found]), title)
        ids.append(Ids(labels))
        totals.append(np.bincount(codes, np.concatenate([counts[side] for _, counts, _ in found])))
    return (ids[0], ids[1]), totals, found[0][2]


@dataclass(frozen=True)
class _SpreadCells:
    """A `Source` whose cells are shuffled among the workers, once for each side."""

    parts: ClusterParts
    ids: tuple[Ids, Ids]
    counts: list[Array]

    @property
    def count(self) -> int:
        return int(self.counts[0].sum())

    def blocks(self, share: float, seed: int, threads: int) -> list[ClusterBlocks[CellBlock]]:
        workers, numbered = self.parts.session.workers(), self.parts.tasks(_numbered, self.ids)
        shares = np.cumsum(list(workers.values()))[:-1] / sum(workers.values())
        sides: list[ClusterBlocks[CellBlock]] = []
        for side, counts in enumerate(self.counts):
            cuts = [0, *counts.cumsum().searchsorted(shares * self.count).tolist(), len(counts)]
            shards = [
                Shard(
                    functools.partial(_build, side, slice(*span), share, seed),
                    [dask.delayed(_within)(cells, side, *span) for cells in numbered],
                    address,
                )
                for address, span in zip(workers, pairwise(cuts), strict=True)
                if span[1] > span[0]
            ]
            sides.append(ClusterBlocks(Hosts(self.parts.session, shards, STATELESS)))
        return sides


def _numbered(part: Part, ids: tuple[Ids, Ids]) -> Cells | None:
    """Return a part's cells, numbered as in the whole table."""
    if (ratings := _ratings(part)) is None:
        return None
    rows, columns = (ids[side].find(ratings.ids[side].labels, TITLES[side]) for side in (0, 1))
    cells = ratings.cells
    return Cells(rows[cells.rows], columns[cells.columns], cells.values, (len(ids[0]), len(ids[1])))


def _within(parts: list[Cells | None], side: int, start: int, stop: int) -> list[Cells]:
    chosen = []
    for cells in filter(None, parts):
        own = cells.columns if side else cells.rows
        kept = (own >= start) & (own < stop)
        chosen.append(Cells(cells.rows[kept], cells.columns[kept], cells.values[kept], cells.shape))
    return chosen


def _build(
    side: int, span: slice, share: float, seed: int, pieces: list[list[Cells]], threads: int
) -> list[CellBlock]:
    flat = [cells for some in pieces for cells in some]
    rows, columns, values = map(
        np.concatenate, zip(*((c.rows, c.columns, c.values) for c in flat), strict=True)
    )
    cells = Cells(rows, columns, values, flat[0].shape)
    block = cells.block(side, cells.hold_out(share, seed), span)
    return block.split(threads) if threads > 1 else [block]
