"""From the user's ids, of any hashable type, to positions and back."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Number
from typing import Any

import numpy as np

from hedgerow.completion.id_kernels import find_span, mark_ids, translate_ids
from hedgerow.core.cells import is_instance, look_up
from hedgerow.core.errors import InputError
from hedgerow.core.state import require, require_array
from hedgerow.core.types import Array

_FEW = 64  # Up to this many ids go through a dictionary one by one.
_SLACK = 1 << 16  # A table indexed by the id itself may have this many entries, plus a few for each id read.


def id_array(ids: list[Any]) -> Array:
    """Return whole numbers as int64, and anything else as objects."""
    whole = all(type(one) is int or (type(one) is float and one.is_integer()) for one in ids)
    if whole and max(map(abs, ids), default=0) < 2**63:
        return np.array(ids, np.int64)
    return np.fromiter(ids, object, len(ids))


def as_column(ids: Any) -> Any:
    """Return a sequence of ids as a NumPy array, a pandas `Categorical` or an Arrow array."""
    if is_instance(ids, "pandas", "Series") or is_instance(ids, "pandas", "Index"):
        ids = ids.to_numpy() if isinstance(ids.dtype, np.dtype) else ids.array
    if is_instance(ids, "polars", "Series"):
        ids = ids.to_numpy() if str(ids.dtype) == "Object" else ids.to_arrow()
    if not hasattr(ids, "dtype") and not hasattr(ids, "type"):
        return id_array([one.item() if isinstance(one, np.number) else one for one in ids])
    if is_instance(getattr(ids, "type", None), "pyarrow", "DataType") and str(ids.type) in ("int32", "int64"):
        return ids if ids.null_count else ids.to_numpy()
    return ids


def _whole_numbers(column: Any) -> Array | None:
    """Return the column as int32 or int64 if it is an array of whole numbers that fit."""
    if not isinstance(column, np.ndarray) or column.dtype.kind not in "iuf":
        return None
    if column.dtype in (np.int32, np.int64):
        return column
    with np.errstate(invalid="ignore"):
        whole = column.astype(np.int32 if column.itemsize < 4 else np.int64)
    return whole if np.array_equal(whole, column) else None


def _hash(column: Any, title: str) -> tuple[list[Any], Array]:
    """Return labels, which may be unused, and each entry's index among them, or -1 where it is missing."""
    import pyarrow as pa

    if is_instance(column, "pandas", "Categorical"):
        return column.categories.tolist(), column.codes
    # Arrow would turn objects of several types into one, so it gets only those that are all text.
    objects = isinstance(column, np.ndarray) and column.dtype.kind in "OT"
    try:
        if not isinstance(column, pa.Array | pa.ChunkedArray):
            require(not objects or isinstance(column[0], str), "not text")
            column = pa.array(column, from_pandas=True)
        encoded = column.dictionary_encode()
        encoded = encoded.combine_chunks() if isinstance(encoded, pa.ChunkedArray) else encoded
        return encoded.dictionary.to_pylist(), encoded.indices.cast(pa.int32()).fill_null(-1).to_numpy()
    except (pa.ArrowException, TypeError, ValueError, OverflowError):
        entries = column.to_pylist() if hasattr(column, "to_pylist") else column.tolist()
    seen: dict[Any, int] = {}
    try:
        codes = np.fromiter((seen.setdefault(one, len(seen)) for one in entries), np.int32, len(entries))
    except TypeError as error:
        raise InputError(f"The {title} cannot serve as ids: {error}.") from None
    return [one.item() if isinstance(one, np.number) else one for one in seen], codes


def _is_missing(label: Any) -> bool:
    return label is None or is_instance(label, "pandas._libs.missing", "NAType") or label != label


def factorize(column: Any, title: str) -> tuple[Array, Array]:
    """Return the distinct ids, sorted where they can be, and each entry's position among them as int32."""
    whole, codes = _whole_numbers(column), np.empty(len(column), np.int32)
    if whole is not None and len(whole):
        low, high = find_span(whole)
        if high - low < _SLACK + 4 * len(whole):
            table = np.zeros(high - low + 1, np.int32)
            mark_ids(table, whole, low)
            present = np.flatnonzero(table)
            table[present] = np.arange(present.size)
            translate_ids(codes, table, whole, low)
            return present + low, codes
    labels, found = _hash(column if whole is None else whole, title)
    used = np.zeros(len(labels) + 1, np.int32)
    mark_ids(used, found.astype(np.int32, copy=False), -1)
    kept = np.flatnonzero(used[1:]).tolist()
    gaps = [at for at in kept if type(labels[at]) is not str and _is_missing(labels[at])]
    if used[0] or gaps:
        row = np.isin(found, [-1, *gaps]).argmax()
        raise InputError(f"The {title} have a missing value in row {row}, counting from 0.")
    try:
        kept = sorted(kept, key=labels.__getitem__)
    except TypeError:  # Ids of several types have no order, and stay as they came.
        kept.sort()
    table = np.zeros(len(labels), np.int32)
    table[kept] = np.arange(len(kept))
    look_up(table, found, codes)
    return id_array([labels[at] for at in kept]), codes


def _kind(label: Any) -> str:
    if isinstance(label, str | Number):
        return "text" if isinstance(label, str) else "numbers"
    return "other objects"


@dataclass(frozen=True)
class Ids:
    """The ids of one side of the matrix, by position."""

    labels: Array

    def __len__(self) -> int:
        return len(self.labels)

    @cached_property
    def _positions(self) -> dict[Any, int]:
        return dict(zip(self.labels.tolist(), range(len(self)), strict=True))

    @cached_property
    def _kinds(self) -> set[str]:
        return {"numbers"} if self.labels.dtype != object else set(map(_kind, self.labels.tolist()))

    @cached_property
    def _table(self) -> tuple[Array, int] | None:
        """Each position at its id less the least id, if they are whole numbers that lie close together."""
        if self.labels.dtype == object:
            return None
        low, high = int(self.labels.min()), int(self.labels.max())
        if high - low > _SLACK + 32 * len(self):
            return None
        table = np.full(high - low + 1, -1, np.int32)
        table[self.labels - low] = np.arange(len(self))
        return table, low

    def find(self, column: Any, title: str) -> Array:
        """Return each entry's position as int32, or -1 if it is unknown. Ids of another type are refused."""
        if isinstance(column, np.ndarray) and column.dtype.kind in "iuOU" and len(column) <= _FEW:
            try:
                return np.array([self._positions[one] for one in column.tolist()], np.int32)
            except (KeyError, TypeError):
                pass
        whole, out = _whole_numbers(column), np.empty(len(column), np.int32)
        if whole is not None and self._table is not None:
            translate_ids(out, self._table[0], whole, self._table[1])
        elif len(column):
            labels, codes = factorize(column, title)
            asked = labels.tolist()
            positions = np.array([self._positions.get(one, -1) for one in asked], np.int32)
            for at in np.flatnonzero(positions < 0).tolist():
                if _kind(asked[at]) not in self._kinds:
                    raise InputError(
                        f"The {title} were {_kind(self.labels[0])} in the fit, such as "
                        f"{self.labels[:1].tolist()[0]!r}, but now hold {_kind(asked[at])}, such as "
                        f"{asked[at]!r}. Convert them to the same type."
                    )
            look_up(positions, codes, out)
        return out

    def has_tuple(self, asked: Any) -> bool:
        """Whether `asked` is a tuple that is itself an id, and so no list of ids."""
        return isinstance(asked, tuple) and isinstance(self.labels[0], tuple) and asked in self._positions

    def extended(self, labels: Array) -> "Ids":
        return Ids(np.concatenate([self.labels, labels])) if len(labels) else self

    def check_state(self) -> None:
        require_array(self.labels, "ids", (np.int64, object), (None,))
        require(0 < len(self) == len(self._positions), "an id is repeated, or there is none")
