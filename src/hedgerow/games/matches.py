"""Results of agents against each other, from a square table or from a list of matches."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from hedgerow.core.cells import Cells, is_instance, read_cells
from hedgerow.core.errors import InputError
from hedgerow.core.frames import as_frame
from hedgerow.core.types import Array
from hedgerow.games.tables import Table, as_table, plain, positions_of

_MOST_AGENTS = 10_000  # In a list of matches.


def head_to_head(results: Any) -> Table:
    """Return each agent's mean score against each other one. The diagonal, which means nothing, is 1."""
    columns = _match_columns(results)
    if columns is None:
        table = _square(as_table(results, "results"))
    else:
        table = _tally(columns)
        if is_instance(results, "pandas", "DataFrame"):
            agents = sys.modules["pandas"].Index(table.rows)
            table = Table(table.values, agents, agents)
    np.fill_diagonal(table.values, 1)
    for row, column in np.argwhere(~np.isfinite(table.values))[:1]:
        raise InputError(
            f"The result of {plain(table.rows[row])!r} against {plain(table.rows[column])!r} is "
            f"{table.values[row, column]}. Nash averaging needs a finite result for every pair."
        )
    return table


def _square(table: Table) -> Table:
    values, rows, columns = table
    if len(rows) != len(columns) or not len(rows):
        raise InputError(
            f"The results must be a square table or a list of matches; "
            f"got {len(rows)} x {len(columns)} numbers."
        )
    if _is_unnamed(rows):
        rows = columns
    elif not _is_unnamed(columns) and list(rows) != list(columns):
        values = values[:, np.argsort(positions_of(list(map(str, columns)), list(map(str, rows)), "columns"))]
    return Table(np.array(values, np.float64, order="C"), rows, rows)


def _is_unnamed(labels: Sequence[Any]) -> bool:
    return isinstance(labels, range) or is_instance(labels, "pandas", "RangeIndex")


def _match_columns(results: Any) -> list[Cells] | None:
    """Return the columns of a list of matches, which starts with two columns of text."""
    columns: Sequence[Any] = ()
    if (frame := as_frame(results)) is not None:
        columns = frame.columns(range(frame.width)) if frame.width <= 4 else ()
    elif (
        isinstance(results, list | tuple)
        and not isinstance(results, Table)
        and all(isinstance(match, list | tuple) for match in results)
    ):
        widths = set(map(len, results))
        if len(widths) == 1 and max(widths) <= 4:
            columns = list(map(list, zip(*results, strict=True)))
    cells = [read_cells(column, f"column {place} of the results") for place, column in enumerate(columns)]
    return cells if len(cells) >= 2 and cells[0].kind == cells[1].kind == "category" else None


def _tally(columns: list[Cells]) -> Table:
    places: dict[Any, int] = {}
    sides = []
    for side in columns[:2]:
        if (side.values < 0).any():
            raise InputError(f"Match {side.values.argmin()} lacks the name of an agent.")
        codes = np.zeros(len(side.labels), np.intp)
        for code in side.used_labels():
            codes[code] = places.setdefault(side.labels[code], len(places))
        sides.append(codes[side.values])
    count = len(places)
    if not 0 < count <= _MOST_AGENTS:
        raise InputError(f"The matches name {count:,} agents; Nash averaging takes 1 to {_MOST_AGENTS:,}.")
    pairs = np.concatenate([sides[0] * count + sides[1], sides[1] * count + sides[0]])
    played = np.bincount(pairs, minlength=count * count).reshape(count, count)
    totals = np.bincount(pairs, _scores(columns[2:], len(sides[0])), count * count).reshape(count, count)
    agents = list(places)
    for row, column in np.argwhere(played + np.eye(count) == 0)[:1]:
        raise InputError(
            f"{agents[row]!r} and {agents[column]!r} never met. Nash averaging needs every pair."
        )
    return Table(totals / np.maximum(played, 1), agents, agents)


def _scores(columns: list[Cells], matches: int) -> Array:
    """Return the first agent's score in each match, and then the second's."""
    if not columns:
        return np.repeat([1.0, 0.0], matches)
    if any(column.kind not in ("number", "boolean") or column.all_missing() for column in columns):
        raise InputError("In a list of matches, the columns after the two agents must be numbers.")
    scores = np.concatenate([column.values for column in columns], dtype=np.float64)
    for place in np.flatnonzero(~np.isfinite(scores))[:1]:
        raise InputError(f"Match {place % matches} has the score {scores[place]}.")
    if len(columns) == 2:
        return scores
    for place in np.flatnonzero((scores < 0) | (scores > 1))[:1]:
        raise InputError(
            f"Match {place} has the result {scores[place]:g}. One result goes from 0 (loss) to 1 (win); "
            "for other scores, give each agent's in its own column."
        )
    return np.concatenate([scores, 1 - scores])
