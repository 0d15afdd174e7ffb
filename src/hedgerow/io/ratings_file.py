"""Ratings in a table file: a line for each (user, item, rating), or a wide table, a column an item."""

import logging
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from hedgerow.core.errors import InputError
from hedgerow.core.schema import level_text, listing
from hedgerow.io.columns import ColumnReader, is_text
from hedgerow.io.tables import TableFile, convert, tell
from hedgerow.io.training import describe
from hedgerow.io.training_file import TrainingFile

ROLES = ("user", "item", "rating")
_USUAL_NAMES = {
    "user": "user|customer|member|student|reviewer|rater|person|row|uid",
    "item": "item|movie|film|product|book|song|track|joke|business|article|isbn|asin|col|column|iid",
    "rating": "(book|user)?rating|score|stars|value|grade|overall",
}
_WHOLE = r"^(0|-?[1-9]\d{0,17})(\.0)?$"
_WIDEST_LIST = 4  # User, item, rating and time.
_NAME_THEM = "Name the columns with --user, --item and --rating, or pass --wide if each column is an item."
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RatingsFile:
    """A table of user and item ids, their ratings with NaN for none, and how the file was read."""

    pairs: pa.Table
    ratings: Any
    notes: TrainingFile


def named_roles(file: TableFile) -> dict[str, int]:
    """Return the position of each role that exactly one column has a usual name for."""
    keys = [re.sub(r"[\W_]", "", name).casefold() for name in file.header]
    found = {
        role: [at for at, key in enumerate(keys) if re.fullmatch(f"({names})(id|name)?", key)]
        for role, names in _USUAL_NAMES.items()
    }
    return {role: positions[0] for role, positions in found.items() if len(positions) == 1}


def assign_roles(file: TableFile, known: dict[str, int], columns: list[int], count: int = 3) -> list[int]:
    """Return positions for the first `count` roles: those `known`, then by usual names, then in order."""
    named = {role: at for role, at in named_roles(file).items() if at in columns and at not in known.values()}
    roles = named | known
    spare = [at for at in columns if at not in roles.values()]
    if len(set(roles.values())) < len(roles):
        raise InputError("--user, --item and --rating must name different columns.")
    if len(spare) < len(set(ROLES[:count]) - set(roles)):
        raise InputError(
            f"{file.title} needs a column for each of {', '.join(ROLES[:count])}, but has only "
            f"{listing(file.names)}. If it has more, pass --delimiter."
        )
    return [roles[role] if role in roles else spare.pop(0) for role in ROLES[:count]]


def id_reader(file: TableFile, position: int) -> ColumnReader:
    """Return a reader that keeps ids as typed. With `--missing 99`, there can still be a user 99."""
    return replace(file.reader(position, kind="text"), options=replace(file.options, missing=()))


def refuse_gaps(ids: Any, name: str, above: int = 0, advice: str = "") -> None:
    if ids.null_count:
        row = above + pc.index(ids.is_null(), True).as_py() + 1
        raise InputError(f"The id in column {name!r} is missing in row {row:,}. {advice}".strip())


def _as_numbers(texts: Any) -> Any:
    """Return the whole numbers among `texts` as int64, and null for the rest, such as "007"."""
    whole = pc.if_else(pc.match_substring_regex(texts, _WHOLE), texts, None)
    return pc.replace_substring(whole, ".0", "").cast(pa.int64())


def natural_ids(ids: Any) -> Any:
    """Return dictionary-encoded ids as integers if they all are, so that Python finds them as such."""
    numbers = _as_numbers(ids.dictionary)
    return ids if numbers.null_count else numbers.take(ids.indices)


def as_fitted(ids: Any, labels: Any, role: str) -> Any:
    """Return ids, which were read as text, in the type of a model's `labels`."""
    if pa.types.is_integer(ids.type):
        ids = ids.cast(pa.string())
    ids = ids.dictionary_encode()
    ids = ids.combine_chunks() if isinstance(ids, pa.ChunkedArray) else ids
    if labels.dtype != object:
        numbers = _as_numbers(ids.dictionary)
        if numbers.null_count:
            odd = ids.dictionary.filter(numbers.is_null())[0].as_py()
            raise InputError(
                f"The model's {role} ids are whole numbers, such as {labels[0]}, and {odd!r} is not."
            )
        return numbers.take(ids.indices).to_numpy()
    if all(type(label) is str for label in labels):
        return ids
    spelled, texts = {level_text(label): label for label in labels}, ids.dictionary.to_pylist()
    return np.fromiter((spelled.get(text, text) for text in texts), object)[ids.indices.to_numpy()]


def read_ratings_file(
    file: TableFile, chosen: dict[str, int], wide: bool | None = None, drop: Collection[str] = ()
) -> RatingsFile:
    """Read either layout. `chosen` holds the positions of the roles that are known."""
    raw, dropped = file.raw(), {file.find(name) for name in drop}
    columns = [at for at in file.filled(raw) if at not in dropped]
    if wide and chosen.keys() - {"user"}:
        raise InputError("A wide table has a column for each item, so --item and --rating do not apply.")
    if wide is None and not chosen.keys() - {"user"}:
        # A saved frame's row numbers come first, with no name.
        listed = columns[1:] if file.has_header and not file.header[0] else columns
        named = named_roles(file)
        wide = len(listed) > _WIDEST_LIST and not {"item", "rating"} & named.keys()
        if not wide and len(named | chosen) < 3:
            if file.has_header and len(listed) > 3 and (named | chosen).get("rating") != listed[2]:
                raise InputError(f"{file.title} has the columns {listing(file.names)}. {_NAME_THEM}")
            columns = listed
    if wide:
        return _read_wide(file, raw, columns, chosen.get("user"))
    return _read_list(
        file, raw, assign_roles(file, chosen, columns), guessed=len(named_roles(file) | chosen) < 3
    )


def _read_list(file: TableFile, raw: pa.Table, positions: list[int], guessed: bool) -> RatingsFile:
    readers = [*(id_reader(file, at) for at in positions[:2]), file.reader(positions[2], kind="number")]
    table, ids = convert(raw, positions, readers), []
    for at, column, name in zip(positions[:2], table.columns, table.column_names, strict=False):
        column = column.combine_chunks()
        refuse_gaps(column, name, advice=_NAME_THEM if guessed else "")
        if guessed and pc.any(pc.match_substring_regex(column.dictionary, r"^-?\d*[.,]\d*[1-9]\d*$")).as_py():
            raise InputError(f"Column {name!r} holds fractions, so it does not look like ids. {_NAME_THEM}")
        ids.append(column if file.format == "parquet" and is_text(raw.column(at)) else natural_ids(column))
    tell(readers)
    user, item, rating = table.column_names
    ratings = table.column(2).cast(pa.float64(), safe=False).to_numpy()
    if gaps := np.count_nonzero(np.isnan(ratings)):
        _log.warning(f"Rows with no {rating!r} are left out ({gaps:,}).")
    return RatingsFile(
        pa.table(ids, [user, item]), ratings, describe(file, readers, rating, user=user, item=item)
    )


def _read_wide(file: TableFile, raw: pa.Table, columns: list[int], user: int | None) -> RatingsFile:
    if user is None and columns and _holds_ids(file, raw, columns[0]):
        user = columns[0]
    columns = [at for at in columns if at != user]
    if not columns:
        raise InputError(f"{file.title} has no column of ratings. If it has several, pass --delimiter.")
    readers = [file.reader(at, kind="number") for at in columns]
    try:
        table = convert(raw, columns, readers)
    except InputError as fault:
        advice = (
            "Leave out a column with --drop, or name the columns of a list with --user, --item and --rating."
        )
        raise InputError(f"{fault} The file was read as a wide table. {advice}") from None
    tell(readers)
    matrix = np.array([column.cast(pa.float64(), safe=False).to_numpy() for column in table.columns])
    seen = ~np.isnan(matrix)
    if seen.all():
        values, counts = np.unique(matrix, return_counts=True)
        marker = values[counts.argmax()]
        raise InputError(
            f"{file.title} was read as a wide table, but no cell is empty. If a value such as {marker:g} "
            f"means 'not rated', pass --missing={marker:g}. For a list, pass --user, --item and --rating."
        )
    if (
        len(matrix) > _WIDEST_LIST
        and seen[0].mean() > 0.5
        and (matrix[0] == seen[1:].sum(axis=0))[seen[0]].all()
    ):
        _log.warning(f"Column {readers[0].name!r} counts each row's ratings, and is left out.")
        matrix, seen, columns = matrix[1:], seen[1:], columns[1:]

    users = pa.array(np.arange(1, len(raw) + 1))
    if user is not None:
        users = id_reader(file, user).read(raw.column(user))
        refuse_gaps(users, file.names[user])
        users = natural_ids(users)
    for at in columns:
        file.search(file.names[at])  # Refuses a name that two columns have.
    names = [file.names[at] if file.has_header else str(place + 1) for place, at in enumerate(columns)]
    items, rows = np.nonzero(seen)
    ids = [users.take(rows), natural_ids(pa.array(names).dictionary_encode()).take(items)]
    return RatingsFile(pa.table(ids, ROLES[:2]), matrix[seen], describe(file, []))


def _holds_ids(file: TableFile, raw: pa.Table, at: int) -> bool:
    """Whether a wide table's first column names its rows."""
    if file.has_header and (file.header[at].casefold() in ("", "id") or named_roles(file).get("user") == at):
        return True
    values = replace(id_reader(file, at), kind=None).read(raw.column(at))
    if is_text(values):
        return True
    values = values.to_numpy(zero_copy_only=False)
    whole = values.dtype.kind in "iuf" and not (values % 1).any()
    return whole and len(np.unique(values)) == len(values) and (len(values) > 10 or values[0] in (0, 1))
