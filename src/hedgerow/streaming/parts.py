"""A table in parts, and the first pass over them, which finds its columns and classes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, Self, TypeVar

import numpy as np

from hedgerow.core.errors import InputError
from hedgerow.core.schema import Column, Schema, listing
from hedgerow.core.targets import check_numbers, check_weights, encode_labels, factorize_labels, match_labels
from hedgerow.core.threads import parallel_map
from hedgerow.core.types import Array

Result = TypeVar("Result")
_MOST_READERS = 8  # Each holds a part in memory.


class Part(NamedTuple):
    """Consecutive rows as the user holds them, which may be none. Messages call them `title`."""

    number: int
    title: str
    X: Any
    y: Any = None
    sample_weight: Any = None

    @property
    def rows(self) -> int:
        return int(self.X.shape[0])

    def weights(self) -> Array | None:
        """Return the checked weights, which in one part may all be 0."""
        if self.sample_weight is None:
            return None
        weights = check_numbers(self.sample_weight, self.rows, "sample_weight") if self.rows else np.zeros(0)
        return check_weights(weights, self.rows) if weights.any() else weights


class Parts(Protocol):
    """Parts that are read again for each pass, and so need not fit in memory together."""

    def run(self, function: Callable[..., Result], *arguments: Any) -> list[Result]:
        """Return `function(part, *arguments)` for each part, in row order."""

    def reduce(
        self, merge: Callable[[list[Any]], Result], function: Callable[..., Any], *rest: Any
    ) -> Result:
        """Return `merge` of the results of `run`, which may hold rows and so stay where rows may be."""


def visit_all(
    function: Callable[..., Result], arguments: Sequence[Any], parts: Iterable[Part]
) -> list[Result]:
    """Return `function(part, *arguments)` for each part. A fault in the rows is reported with its title."""
    results = []
    for part in parts:
        try:
            results.append(function(part, *arguments))
        except InputError as fault:
            raise InputError(f"In {part.title}: {fault}") from None
    return results


class LocalParts:
    """`Parts` that this process reads, a few at a time. Each source yields one."""

    def __init__(self, sources: Sequence[Iterable[Part]], threads: int) -> None:
        self.sources, self.threads = sources, threads

    def of(self, sources: Sequence[Iterable[Part]]) -> "LocalParts":
        """Return other parts, for the same threads."""
        return LocalParts(sources, self.threads)

    def run(self, function: Callable[..., Result], *arguments: Any) -> list[Result]:
        """Return `function(part, *arguments)` for each part, in row order."""
        threads = min(self.threads, _MOST_READERS)
        return parallel_map(lambda source: visit_all(function, arguments, source)[0], self.sources, threads)

    def reduce(
        self, merge: Callable[[list[Any]], Result], function: Callable[..., Any], *rest: Any
    ) -> Result:
        """Return `merge` of the results of `run`."""
        return merge(self.run(function, *rest))


class _Findings(NamedTuple):
    rows: int
    schema: Schema | None = None
    classes: Any = None
    live: Any = None  # By class, the rows whose weight is not 0.
    totals: Any = None  # By class, the weight.
    weighted: bool = False


def _inspect(part: Part, labelled: bool) -> _Findings:
    if not part.rows:
        return _Findings(0)
    schema, weights = Schema.learn(part.X), part.weights()
    classes, labels = None, np.zeros(part.rows, np.int8)
    if labelled:
        classes, labels = factorize_labels(part.y, part.rows, "y")
    totals = np.bincount(labels, weights)
    live = totals if weights is None else np.bincount(labels, weights > 0)
    return _Findings(part.rows, schema, classes, live, totals, weights is not None)


@dataclass(frozen=True)
class Survey:
    """A whole table's columns and classes. Part p has the rows from `starts[p]` up to `starts[p + 1]`.

    `live` counts the rows whose weight is not 0, by part and class, and `totals` the weight by class.
    A table without labels has one class.
    """

    schema: Schema
    classes: Array
    starts: Array
    live: Array
    totals: Array
    weighted: bool

    @classmethod
    def of(cls, parts: Parts, labelled: bool) -> Self:
        """Read every part once."""
        findings = parts.run(_inspect, labelled)
        filled = [found for found in findings if found.rows]
        if not filled:
            raise InputError("X has no rows: every one of its parts is empty.")
        classes = np.zeros(1)
        if labelled:
            seen = np.concatenate([found.classes for found in filled])
            classes = encode_labels(seen, len(seen))[0]
        live, totals = np.zeros((len(findings), len(classes)), np.int64), np.zeros(len(classes))
        for number, found in enumerate(findings):
            if found.rows:
                own = [0] if found.classes is None else match_labels(found.classes, classes, len(found.live))
                live[number, own] = found.live
                totals[own] += found.totals
        check_weights(totals, len(totals))
        starts = np.cumsum([0, *(found.rows for found in findings)])
        schema = merge_schemas([found.schema for found in filled if found.schema])
        return cls(schema, classes, starts, live, totals, filled[0].weighted)

    def first_row(self, part: Part) -> int:
        """Return the number of a part's first row."""
        if part.rows != self.starts[part.number + 1] - self.starts[part.number]:
            raise InputError("The count of rows has changed since the fit began.")
        return int(self.starts[part.number])


def merge_schemas(schemas: Sequence[Schema]) -> Schema:
    """Return the schema of all the parts. One in which a column is empty has no say in its kind."""
    first = schemas[0]
    for other in schemas:
        if odd := sorted(set(first.names or ()) ^ set(other.names or ())):
            raise InputError(f"Only some parts of the table have the columns {listing(odd)}.")
    by_name: dict[str, list[Column]] = {}
    for schema in schemas:
        for column in schema.special.values():
            by_name.setdefault(column.name, []).append(column)
    special = {}
    for position in range(first.width) if by_name else ():
        name = first.name(position)
        columns = by_name.get(name, [])
        telling = [column for column in columns if column.levels or column.kind != "category"]
        if telling or len(columns) == len(schemas):
            kind = (telling or columns)[0].kind
            levels = {level for column in columns for level in column.levels if kind == "category"}
            special[position] = Column(name, kind, tuple(sorted(levels)))
    return Schema(first.width, first.names, special)
