"""One view of the data frames of pandas, Polars and Arrow: names, columns and, cheaply, a few rows."""

from collections.abc import Sequence
from typing import Any

from hedgerow.core.cells import is_instance
from hedgerow.core.types import Array


class Frame:
    """Any frame that exports Arrow data. `names` is None where no column is named by text."""

    def __init__(self, frame: Any) -> None:
        self.frame = frame
        self.rows: int = len(frame)
        self.width: int = frame.shape[1]
        self.names = self._names()

    def _names(self) -> tuple[str, ...] | None:
        return tuple(self.frame.column_names)

    def matrix(self) -> Array | None:
        """Return the one array of numbers behind the frame, if it is stored so."""
        return None

    def columns(self, positions: Sequence[int]) -> list[Any]:
        """Return columns in a form that `read_cells` takes."""
        return [self.frame.column(position) for position in positions]

    def first_row(self, positions: Sequence[int]) -> list[Any]:
        """Return the first row as scalars."""
        return [column[0].as_py() for column in self.columns(positions)]


class _Polars(Frame):
    def _names(self) -> tuple[str, ...]:
        return tuple(self.frame.columns)

    def columns(self, positions: Sequence[int]) -> list[Any]:
        columns = self.frame.get_columns()
        return [columns[position] for position in positions]

    def first_row(self, positions: Sequence[int]) -> list[Any]:
        row = self.frame.row(0)
        return [row[position] for position in positions]


class _Pandas(Frame):
    """The two private names spare a Series per column, which costs 20 µs. Public ones stand behind them."""

    def _names(self) -> tuple[str, ...] | None:
        names = self.frame.columns.values.tolist()
        types = set(map(type, names))
        if types == {str}:
            return tuple(names)
        return tuple(map(str, names)) if any(issubclass(held, str) for held in types) else None

    def matrix(self) -> Array | None:
        if not getattr(self.frame, "_can_fast_transpose", False):
            return None
        values = self.frame.values
        return values if values.dtype.kind in "fiu" else None

    def columns(self, positions: Sequence[int]) -> list[Any]:
        column = getattr(self.frame, "_get_column_array", None) or self._series
        return [column(position) for position in positions]

    def _series(self, position: int) -> Any:
        return self.frame.iloc[:, position].reset_index(drop=True)

    def first_row(self, positions: Sequence[int]) -> list[Any]:
        return [column[0] for column in self.columns(positions)]


def as_frame(data: Any) -> Frame | None:
    """Return the view of `data`, or None if it is no data frame."""
    if is_instance(data, "pandas", "DataFrame"):
        return _Pandas(data)
    if is_instance(data, "polars", "DataFrame"):
        return _Polars(data)
    if is_instance(data, "pyarrow", "Table") or is_instance(data, "pyarrow", "RecordBatch"):
        return Frame(data)
    if hasattr(data, "__arrow_c_stream__") and hasattr(data, "columns"):
        import pyarrow as pa

        return Frame(pa.table(data))
    return None
