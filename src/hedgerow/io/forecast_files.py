"""A table of forecasts and outcomes, with a row for each round."""

import logging
import os
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from hedgerow.core.errors import InputError
from hedgerow.core.types import Array
from hedgerow.games.tables import Table, as_table
from hedgerow.io.columns import is_text
from hedgerow.io.game_files import holds_words
from hedgerow.io.numbers import zero_padded
from hedgerow.io.read_options import ReadOptions
from hedgerow.io.tables import TableFile, convert, open_table, tell

OUTCOME_NAMES = ("outcome", "actual", "observed", "target")
_log = logging.getLogger(__name__)


class ForecastFile(NamedTuple):
    """`forecasts` and `outcomes` are in order of time, and `places` gives each row of the file its round.

    `others` are the columns that hold no forecasts, the outcomes among them, as they were typed.
    """

    forecasts: Table
    outcomes: Array
    places: Array
    others: dict[str, Any]


def read_forecasts(
    path: str | os.PathLike[str],
    options: ReadOptions,
    target: str | None = None,
    experts: Sequence[str] = (),
    drop: Sequence[str] = (),
) -> ForecastFile:
    """Read a file. Unless `experts` are named, they are the columns of numbers that do not count the rows."""
    with open_table(path, options, [name for name in (target, *experts, *drop) if name]) as file:
        raw = file.raw()
        outcome = _outcome_column(file, target)
        named, dropped = set(map(file.find, experts)), set(map(file.find, drop))
        if outcome in named:
            raise InputError(f"Column {file.names[outcome]!r} holds the outcomes, so it cannot be an expert.")
        places = [at for at in file.filled(raw) if at in (outcome, *named) or at not in dropped]
        table = _read(file, raw, places, {outcome, *named})
    read = zip(places, table.columns, strict=True)
    columns = {at: column.to_numpy() for at, column in read if not is_text(column)}
    free = {at: values for at, values in columns.items() if at != outcome and at not in named}
    clocks = [at for at, values in free.items() if values.dtype.kind == "M"]
    clocks += [at for at, values in free.items() if _counts_rounds(values)]
    chosen = sorted(named) or [
        at for at, values in free.items() if at not in clocks and values.dtype.kind in "fiub"
    ]
    if not chosen:
        raise InputError(f"{file.title} has no column of forecasts beside {file.names[outcome]!r}.")
    others = [at for at in file.filled(raw) if at not in chosen]
    if not named and (left := [file.names[at] for at in others if at != outcome and at not in dropped]):
        _log.warning(
            f"Not taken for forecasts: {', '.join(map(repr, left[:10]))}. --expert names the forecasts."
        )
    order = _order_of_time(columns[clocks[0]], file.names[clocks[0]]) if clocks else np.arange(len(raw))
    values = as_table(table.select([places.index(at) for at in (outcome, *chosen)]), "forecasts").values[
        order
    ]
    forecasts = Table(values[:, 1:], order + 1, [file.names[at] for at in chosen])  # type: ignore[arg-type]
    return ForecastFile(
        forecasts, values[:, 0], np.argsort(order), {file.names[at]: raw.column(at) for at in others}
    )


def _read(file: TableFile, raw: Any, places: list[int], numeric: set[int]) -> Any:
    readers = [file.reader(at, kind="number") if at in numeric else file.reader(at) for at in places]
    guessed = [at for at, reader in zip(places, readers, strict=True) if reader.kind is None]
    table = convert(raw, places, readers)
    for at in guessed if file.format != "parquet" else ():
        cells = raw.column(at)
        if is_text(table.column(places.index(at))) and not holds_words(cells) and not zero_padded(cells):
            file.reader(at, kind="number").read(cells)  # A slip must not cost an expert: this names it.
    tell(readers)
    return table


def _outcome_column(file: TableFile, target: str | None) -> int:
    if target is not None:
        return file.find(target)
    found = [at for at in map(file.search, OUTCOME_NAMES) if at is not None]
    if len(found) != 1:
        raise InputError(f"{file.title}: name the column of outcomes with --target.")
    return found[0]


def _counts_rounds(values: Array) -> bool:
    """Whether whole numbers go up or down by 1 from each row to the next, as years or row numbers do."""
    if values.dtype.kind not in "fiu" or len(values) < 4:
        return False
    steps = np.diff(values.astype(np.float64))
    return bool(values[0] % 1 == 0 and abs(steps[0]) == 1 and (steps == steps[0]).all())


def _order_of_time(clock: Array, name: str) -> Array:
    """Sort by a column, so that a file with its newest row first does not learn from the future."""
    if (clock != clock).any():
        raise InputError(
            f"Column {name!r} orders the rounds, and is empty in row {(clock != clock).argmax() + 1:,}. "
            f"Fill it in, or pass --drop {name!r}."
        )
    if (clock[1:] < clock[:-1]).any():
        _log.warning(
            f"Rounds are played in order of {name!r}. To keep the file's order, pass --drop {name!r}."
        )
    return np.argsort(clock, kind="stable")
