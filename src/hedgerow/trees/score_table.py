"""A sum of stumps as a table of points: one step function for each column."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from hedgerow.core.display import Listing, Printable
from hedgerow.core.errors import InputError
from hedgerow.core.schema import Column, Schema
from hedgerow.core.types import Array
from hedgerow.trees.forest import Forest
from hedgerow.trees.sides import keys_sent_right, level_keys, spread_votes

_LEVELS_SHOWN = 6  # In one printed condition.


class Steps(NamedTuple):
    """One column's points, with a column for each score.

    A number gets row i of `points` if it is over `edges[i - 1]` and at most `edges[i]`. A category has a row
    for each level, and no edges. `missing` is for a missing cell, or a level that the fit did not see.
    """

    column: Column
    edges: Array
    points: Array
    missing: Array

    def conditions(self) -> list[str]:
        """Return in words which cells get each row of `points`."""
        if self.column.levels:
            return list(self.column.levels)
        if not len(self.edges):
            return ["any value"]
        if self.column.kind == "boolean":
            return ["false", "true"]
        edges = _spell_edges(self.edges, self.column.kind == "date")
        return [f"up to {edges[0]}", *map("over {}, up to {}".format, edges, edges[1:]), f"over {edges[-1]}"]


@dataclass(frozen=True, repr=False, eq=False)
class ScoreTable(Printable):
    """A row's score is `base` plus, for each column, the points of the condition that its cell meets.

    Attributes
    ----------
    base : array of shape (scores,)
    steps : dict of Steps
        By column name, with the widest range of points first. The points are the model's `contributions`.
    titles : sequence of str
        A heading for each score.
    meaning : str
        How to read the total.
    """

    shown: ClassVar[int] = 200
    base: Array
    steps: dict[str, Steps]
    titles: Sequence[str]
    meaning: str

    @classmethod
    def of(
        cls,
        forest: Forest,
        targets: Array,
        votes: Array,
        base: Array,
        schema: Schema,
        titles: Sequence[str],
        meaning: str,
    ) -> Self:
        """Fold a forest of stumps, whose votes are as `Predictor.scores` takes them, and add `base`."""
        if not is_stumps(forest):
            raise InputError(
                "A score table needs stumps, but this model has deeper trees. Fit it with max_depth=1, "
                "or use `contributions`."
            )
        votes, roots = spread_votes(targets, votes, len(base)), forest.starts[:-1]
        lone, roots = roots[forest.is_leaf[roots]], roots[~forest.is_leaf[roots]]
        left, right = (forest.weight[roots + side, None].astype(float) for side in (1, 2))
        right_share = np.divide(right, left + right, out=np.full_like(right, 0.5), where=left + right > 0)
        rises = votes[roots + 2] - votes[roots + 1]
        base = base + votes[lone].sum(axis=0) + (votes[roots + 1] + right_share * rises).sum(axis=0)
        steps = []
        for position in np.unique(forest.feature[roots]).tolist():
            own = forest.feature[roots] == position
            column = schema.special.get(position) or Column(schema.name(position))
            start = -(right_share[own] * rises[own]).sum(axis=0)
            steps.append(_fold(forest, column, roots[own], rises[own], start))
        steps.sort(key=lambda each: -np.ptp(np.vstack([each.points, each.missing]), axis=0).max())
        return cls(base, {each.column.name: each for each in steps}, titles, meaning)

    def to_arrow(self) -> Any:
        """Return every line as an Arrow table, with exact edges. Those of dates are days since 1970."""
        import pyarrow as pa

        lines: list[tuple[Any, ...]] = [(None, "base", None, None, None, *self.base)]
        for name, steps in self.steps.items():
            edges = [None, *steps.edges, None]
            for at, (condition, points) in enumerate(zip(steps.conditions(), steps.points, strict=True)):
                if steps.column.levels:
                    lines.append((name, "level", condition, None, None, *points))
                else:
                    lines.append((name, condition, None, *edges[at : at + 2], *points))
            lines.append((name, _otherwise(steps), None, None, None, *steps.missing))
        names = ["feature", "condition", "level", "over", "up_to", *self.titles]
        types = [pa.string()] * 3 + [pa.float64()] * (len(names) - 3)
        return pa.table(list(map(pa.array, zip(*lines, strict=True), types)), names)

    def _summary(self, limit: int) -> tuple[list[str], list[Listing]]:
        lines = [("(base)", "", self.base), *self._lines()]
        size = max(np.abs(points).max() for *_, points in lines[1:] or lines)
        decimals = max(0, 3 - math.floor(math.log10(size))) if size else 0
        rows = [
            [name, condition, *(f"{point:+z.{decimals}f}" for point in points)]
            for name, condition, points in lines[:limit]
        ]
        header = ["feature", "condition", *self.titles]
        return [f"Add the base and one line for each feature. {self.meaning}"], [
            Listing(header, rows, len(lines) - len(rows))
        ]

    def _lines(self) -> Iterator[tuple[str, str, Array]]:
        for name, steps in self.steps.items():
            pairs = (
                _merged_levels(steps)
                if steps.column.levels
                else zip(steps.conditions(), steps.points, strict=True)
            )
            for at, (condition, points) in enumerate([*pairs, (_otherwise(steps), steps.missing)]):
                yield "" if at else name, condition, points


def is_stumps(forest: Forest) -> bool:
    """Whether no tree has more than one split."""
    return bool((np.diff(forest.starts) <= 3).all())


def _fold(forest: Forest, column: Column, roots: Array, rises: Array, start: Array) -> Steps:
    """Add up the stumps on one column. Each adds its rise to `start` where it sends a row right."""
    if column.levels:
        by_key = start + keys_sent_right(forest, roots).T @ rises
        return Steps(column, np.zeros(0), by_key[level_keys(forest, forest.feature[roots[0]])], by_key[0])
    edges, at = np.unique(forest.threshold[roots], return_inverse=True)
    jumps = np.zeros((len(edges), len(start)))
    np.add.at(jumps, at, rises)
    kept = jumps.any(axis=1) & (edges < np.inf)  # A split at infinity parts only the missing cells.
    points = np.vstack([start, jumps[kept]]).cumsum(axis=0)
    return Steps(column, edges[kept], points, start + forest.missing_right[roots] @ rises)


def _merged_levels(steps: Steps) -> list[tuple[str, Array]]:
    """Return one line for all the levels that have the same points, the highest first."""
    points, groups = np.unique(steps.points, axis=0, return_inverse=True)
    lines = []
    for group in reversed(range(len(points))):
        members = np.flatnonzero(groups.ravel() == group)
        more = f" and {len(members) - _LEVELS_SHOWN:,} more" if len(members) > _LEVELS_SHOWN else ""
        names = (steps.column.levels[at] for at in members[:_LEVELS_SHOWN])
        spelled = (name if name and "," not in name else repr(name) for name in names)
        lines.append((", ".join(spelled) + more, points[group]))
    return lines


def _otherwise(steps: Steps) -> str:
    return "(missing or unseen)" if steps.column.levels else "(missing)"


def _spell_edges(edges: Array, dates: bool) -> list[str]:
    """Spell edges with seven digits, or as many more as keep their tenths and tell them apart."""
    if dates:
        instants = np.floor(edges * 86_400).astype("datetime64[s]")
        return [str(text).replace("T", " ") for text in np.datetime_as_string(instants, "auto")]
    for digits in range(7, 18):
        texts = [f"{edge:.{min(17, max(digits, len(f'{edge:.0f}') + 1))}g}" for edge in edges]
        if len(set(texts)) == len(texts):
            break
    return texts
