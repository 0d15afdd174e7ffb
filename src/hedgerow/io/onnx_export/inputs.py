"""A graph's inputs: one matrix of numbers, or a tensor for each fitted column."""

from typing import Any

import numpy as np

from hedgerow.core.schema import Schema
from hedgerow.core.types import Array
from hedgerow.io.onnx_export.graph import Graph

ROWS = "N"
# Strings have no missing value. The last three are what ONNX Runtime makes of Python's.
_MISSING = ("", "nan", "None", "<NA>")


class Inputs:
    """The fitted columns as values of a graph. `anchor` is one whose first axis is the rows."""

    def __init__(self, graph: Graph, schema: Schema, dtype: Any, by_column: bool) -> None:
        self._graph, self._schema, self._dtype = graph, schema, np.dtype(dtype)
        self._columns = [
            graph.input(column.name, object if column.kind == "category" else dtype, [ROWS, 1])
            for column in (schema.columns if by_column else ())
        ]
        self.anchor = self._columns[0] if by_column else graph.input("X", dtype, [ROWS, schema.width])

    def numbers(self, positions: Array) -> str:
        """Return a float64 matrix of these columns, with NaN where a cell is missing."""
        graph = self._graph
        if self._columns:
            matrix = graph.side_by_side([self._numbers_in(position) for position in positions.tolist()])
        elif np.array_equal(positions, np.arange(self._schema.width)):
            matrix = self.anchor
        else:
            matrix = graph.apply("Gather", self.anchor, positions.astype(np.int64), axis=1)
        return matrix if self._dtype == np.float64 else graph.cast(matrix, np.float64)

    def codes(self, position: int, by_level: Array, missing: int, unseen: int) -> str:
        """Return an int64 vector that has the code of each row's level in a category."""
        levels = self._schema.columns[position].levels
        table = dict.fromkeys(_MISSING, missing) | dict(zip(levels, by_level.tolist(), strict=True))
        return self._graph.apply(
            "LabelEncoder",
            self._graph.apply("Squeeze", self._columns[position], [1]),
            keys_strings=[level.encode(errors="surrogatepass") for level in table],
            values_int64s=list(table.values()),
            default_int64=unseen,
        )

    def _numbers_in(self, position: int) -> str:
        if self._schema.columns[position].kind != "category":
            return self._columns[position]
        # A category that was blank throughout the fit has no levels, so a model reads it as numbers.
        return self._graph.rows_of(np.array([np.nan], self._dtype), self.anchor)
