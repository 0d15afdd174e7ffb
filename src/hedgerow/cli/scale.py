"""Commands on Parquet that stays in parts: streamed through this process, or spread over a cluster."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pyarrow as pa

from hedgerow.ball.rows import largest
from hedgerow.cli.display import Result, tell
from hedgerow.cli.training import LEAST_HELD, describe, held_share, measure
from hedgerow.core.errors import InputError
from hedgerow.core.threads import thread_count
from hedgerow.core.types import Array
from hedgerow.io.columns import is_text
from hedgerow.io.limits import MOST_CELLS
from hedgerow.io.parquet_parts import Field, Selection, parquet_sources, set_aside, typed_field
from hedgerow.io.ratings_file import id_reader
from hedgerow.io.read_options import ReadOptions
from hedgerow.io.tables import TableFile, open_table
from hedgerow.io.training_file import TrainingFile
from hedgerow.streaming.boosting import boost_here
from hedgerow.streaming.parts import LocalParts, Part

_BYTES_A_CELL = 24  # To read a table whole, convert it, and split off the held-out rows.


def exceeds_memory(file: TableFile) -> bool:
    """Whether this is Parquet that is better streamed than read whole."""
    room = min(MOST_CELLS, psutil.virtual_memory().available // _BYTES_A_CELL)
    return file.format == "parquet" and file.parquet().cells > room


@contextlib.contextmanager
def open_parts(sources: Sequence[Any], scheduler: str | None, threads: int | None) -> Iterator[Any]:
    """Yield the parts, on the cluster at `scheduler` if there is one. Its workers must see the same paths."""
    if scheduler is None:
        yield LocalParts(sources, thread_count(threads))
        return
    import hedgerow.dask  # noqa: F401  Names the extra if it is missing.
    from hedgerow.dask.parts import ClusterParts
    from hedgerow.dask.session import open_session

    with open_session(threads, None if scheduler == "local" else scheduler) as session:
        yield ClusterParts(session, sources)


def train_in_parts(
    model: Any, file: TableFile, selection: Selection, holdout: float | None, seed: int, scheduler: str | None
) -> Result:
    """Fit a classifier on all but a few rows, measure it on those, and describe it."""
    rows = file.parquet().cells // len(file.names)
    selection = replace(selection, share=held_share(rows, holdout), seed=seed)
    if selection.share * rows * len(file.names) > MOST_CELLS / 20:
        raise InputError("The held-out rows must fit in memory. Lower --holdout.")
    sources = parquet_sources(file, selection)
    with open_parts(sources, scheduler, model.n_jobs) as parts:
        if scheduler is None:
            tell(f"{file.title} is read in parts, and only a byte a cell is kept.")
            boost_here(model, parts)
        else:
            from hedgerow.dask.boosting import boost_there

            boost_there(model, parts)
        held = parts.of(set_aside(sources)).run(_rows_of) if selection.share else []
    count = sum(len(truth) for _, truth in held)
    quality = measure(model, [batch for batch in held if len(batch[1])]) if count >= LEAST_HELD else None
    assert selection.target is not None
    return describe(model, file.names[selection.target.position], rows, rows - count, quality)


def complete_on_cluster(model: Any, file: TableFile, notes: TrainingFile, scheduler: str) -> None:
    """Fit a `MatrixCompleter` to the columns that `notes` names."""
    if not notes.roles or notes.target is None:
        raise InputError("--scheduler needs a line for each user, item and rating, not a wide table.")
    positions = {name: file.find(name) for name in (notes.roles["user"], notes.roles["item"])}
    ids = {name: typed_field(file, at, partial(id_reader, file, at)) for name, at in positions.items()}
    rating = Field(at := file.find(notes.target), file.reader(at, kind="number"))
    with open_parts(parquet_sources(file, Selection(ids, rating, True)), scheduler, model.n_jobs) as parts:
        from hedgerow.dask.completion import fit_completer

        fit_completer(model, parts)


def novelty_on_cluster(
    model: Any, file: TableFile, selection: Selection, top: int, scheduler: str
) -> tuple[Array, Array, Any]:
    """Fit an `SVDD`. Return every row's held-out score, and the numbers and features of the `top` lowest."""
    with open_parts(parquet_sources(file, selection), scheduler, model.n_jobs) as parts:
        from hedgerow.dask.ball import fit_svdd

        fit_svdd(model, parts)
        scores = parts.run(_held_out_scores, model)
        starts = np.cumsum([0, *map(len, scores)])
        scores = np.concatenate(scores)
        rows = largest(-scores, top) if top else np.zeros(0, np.intp)
        features = pa.concat_tables(parts.run(_take, rows, starts), promote_options="permissive")
    return scores, rows, features


@contextlib.contextmanager
def game_on_cluster(
    path: Path, reading: ReadOptions, row_labels: bool | None, scheduler: str, threads: int | None
) -> Iterator[Any]:
    """Yield the game in a Parquet table. A first column of text names the rows."""
    with open_table(path, reading) as file:
        first = file.parquet().dataset().schema.field(0)
        named = is_text(first) if row_labels is None else row_labels
        fields = {name: Field(at, None) for at, name in enumerate(file.names) if at or not named}
        sources = parquet_sources(file, Selection(fields, Field(0, None) if named else None))
        with open_parts(sources, scheduler, threads) as parts:
            from hedgerow.dask.games import spread_game

            game = spread_game(parts)
            rows = [label for some in parts.run(_labels_of) for label in some]
            yield game._replace(rows=rows or range(1, len(game.rows) + 1))


def _held_out_scores(part: Part, model: Any) -> Array:
    return model.held_out_scores(part.X) if part.rows else np.zeros(0)


def _take(part: Part, rows: Array, starts: Array) -> Any:
    own = rows - starts[part.number]
    return part.X.take(own[(own >= 0) & (own < part.rows)])


def _labels_of(part: Part) -> list[Any]:
    return [] if part.y is None else list(part.y.to_pylist())


def _rows_of(part: Part) -> tuple[Any, Any]:
    return part.X, part.y
