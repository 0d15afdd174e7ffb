"""Dask arrays and frames, as a table in parts."""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable, Sequence
from numbers import Real
from typing import Any, TypeVar

import dask
import dask.array as da
import numpy as np

from hedgerow.core.errors import InputError
from hedgerow.core.types import Array
from hedgerow.dask.executor import STATELESS, ClusterBlocks, Hosts, Shard
from hedgerow.dask.session import Session
from hedgerow.streaming.parts import Part, visit_all

Result = TypeVar("Result")


class ClusterParts:
    """`Parts` on a cluster. Each source, which may be delayed, yields one part."""

    def __init__(self, session: Session, sources: Sequence[Any]) -> None:
        self.session, self.sources = session, sources

    def of(self, sources: Sequence[Any]) -> "ClusterParts":
        """Return other parts on the same cluster."""
        return ClusterParts(self.session, sources)

    def starts(self) -> Array:
        """Return the number of each part's first row, and then the count of all."""
        return np.cumsum([0, *self.run(operator.attrgetter("rows"))])

    def tasks(self, function: Callable[..., Any], *arguments: Any) -> list[Any]:
        """Return, for each source, the delayed list of `function(part, *arguments)` for its parts."""
        job = dask.delayed(functools.partial(visit_all, function, arguments), traverse=False)  # Sent once.
        return [dask.delayed(_apply)(job, dask.delayed(source, traverse=False)) for source in self.sources]

    def run(self, function: Callable[..., Result], *arguments: Any) -> list[Result]:
        """Return `function(part, *arguments)` for each part, in row order."""
        return _flat(self.session.gather(self.tasks(function, *arguments)))

    def reduce(
        self, merge: Callable[[list[Any]], Result], function: Callable[..., Any], *rest: Any
    ) -> Result:
        """Return `merge` of the results of `run`, which go to one worker and not to the client."""
        results = dask.delayed(_flat)(self.tasks(function, *rest))
        return self.session.gather([dask.delayed(merge)(results)])[0]

    def resident(self, make_block: Callable[..., Result], *arguments: Any) -> ClusterBlocks[Result]:
        """Make a block of each part, on the worker that has it. Blocks may hold no state but caches."""
        tasks = self.tasks(make_block, *arguments)
        futures = self.session.compute(tasks)
        self.session.wait(futures)
        places, anyone = self.session.client.who_has(futures), next(iter(self.session.workers()))
        groups: dict[str, list[int]] = {}
        for number, future in enumerate(futures):
            groups.setdefault(min(places[future.key], default=anyone), []).append(number)
        shards = [Shard(_join, [tasks[at] for at in group], address) for address, group in groups.items()]
        owners = [at for group in groups.values() for at in group]
        return ClusterBlocks(
            Hosts(self.session, shards, STATELESS), np.argsort(owners, kind="stable").tolist()
        )


def _apply(job: Callable[[Any], Result], source: Any) -> Result:
    return job(source)


def _flat(lists: Iterable[list[Result]]) -> list[Result]:
    return list(itertools.chain.from_iterable(lists))


def _join(lists: list[list[Result]], threads: int) -> list[Result]:
    return _flat(lists)


def is_lazy(data: Any) -> bool:
    """Whether this is a Dask array, frame or series."""
    return dask.is_dask_collection(data) and hasattr(data, "to_delayed")


def partitions(data: Any) -> list[Any]:
    """Return the delayed partitions of a collection, each with all the columns."""
    return whole_rows(data).to_delayed().ravel().tolist() if isinstance(data, da.Array) else data.to_delayed()


def whole_rows(array: da.Array) -> da.Array:
    """Join the chunks that lie side by side."""
    return array.rechunk({1: -1}) if array.ndim > 1 and array.numblocks[1] > 1 else array


def parts_of(
    session: Session, X: Any, y: Any = None, sample_weight: Any = None, title: str = "X"
) -> ClusterParts:
    """Return the parts of `X`, each with its rows of `y` and the weights, however those are chunked."""
    if not is_lazy(X):
        raise InputError(
            f"{title} must be a Dask array or frame; got a {type(X).__name__}. Data in memory needs no "
            "cluster: use the same name from `hedgerow` itself."
        )
    if X.ndim != 2:
        raise InputError(f"{title} must be a table of rows and columns; got {X.ndim} dimensions.")
    columns = [_beside(session, X, y, "y"), _beside(session, X, sample_weight, "sample_weight")]
    return ClusterParts(
        session,
        [
            dask.delayed(_one_part)(at, *cells)
            for at, cells in enumerate(zip(partitions(X), *columns, strict=True))
        ],
    )


def _one_part(number: int, X: Any, y: Any, sample_weight: Any) -> list[Part]:
    if isinstance(sample_weight, Real):
        sample_weight = np.full(X.shape[0], sample_weight)
    return [Part(number, f"partition {number}", X, y, sample_weight)]


def _beside(session: Session, X: Any, column: Any, title: str) -> list[Any]:
    """Cut a column where `X` is cut."""
    count = _count(X)
    if column is None or isinstance(column, Real):
        return [column] * count
    known = is_lazy(column) and _known_lengths(X) and _known_lengths(column)
    if is_lazy(column) and _count(column) == count and not known:
        return partitions(column)  # As when both come from one frame. Each part checks its own lengths.
    pieces = partitions(column) if is_lazy(column) else [column]
    wanted, held = (np.cumsum([0, *_lengths(session, data)]) for data in (X, column))
    if wanted[-1] != held[-1]:
        raise InputError(f"X has {wanted[-1]:,} rows, but {title} has {held[-1]:,}.")
    if np.array_equal(wanted, held) and is_lazy(column):
        return pieces
    cut = dask.delayed(_cut) if is_lazy(column) else _cut
    return [
        dask.delayed(_concatenate)(
            [
                cut(pieces[at], max(start - held[at], 0), stop - held[at])
                for at in np.flatnonzero((held[:-1] < stop) & (held[1:] > start))
            ]
        )
        for start, stop in itertools.pairwise(wanted)
    ]


def _count(data: Any) -> int:
    return data.numblocks[0] if isinstance(data, da.Array) else data.npartitions


def _known_lengths(data: Any) -> bool:
    return isinstance(data, da.Array) and not math.isnan(data.shape[0])


def _lengths(session: Session, data: Any) -> Sequence[int]:
    if not is_lazy(data):
        return [len(data)]
    if _known_lengths(data):
        return data.chunks[0]
    return session.gather([dask.delayed(len)(partition) for partition in partitions(data)])


def _cut(column: Any, start: int, stop: int) -> Any:
    rows = getattr(column, "iloc", column)[start:stop]
    return np.asarray(rows, object if isinstance(rows, list) and isinstance(rows[0], str) else None)


def _concatenate(pieces: list[Any]) -> Any:
    return np.concatenate(pieces) if pieces else np.zeros(0)
