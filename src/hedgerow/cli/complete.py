"""`hedgerow complete` and `hedgerow recommend`."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from hedgerow.cli.display import Result, Shown, deliver, interactive
from hedgerow.cli.kinds import open_job
from hedgerow.cli.options import (
    Checkpoint,
    MaxTime,
    ModelOutput,
    ModelPath,
    Scheduler,
    Seed,
    TableOutput,
    TablePath,
    Threads,
)
from hedgerow.core.errors import InputError
from hedgerow.io.read_options import ReadOptions

Penalty = Annotated[
    float | None, Option(metavar="X", help="On the nuclear norm. Default: by held-out error.")
]
MaxRank = Annotated[int | None, Option(metavar="N", help="A cap on the rank.")]
Tol = Annotated[float | None, Option(metavar="X", help="Go on until the relative gap is this small.")]
_LINES = 1 << 19  # Recommendations made and written at a time.


def complete(
    file: TablePath,
    reading: ReadOptions,
    output: ModelOutput = None,
    user: Annotated[str | None, Option(metavar="COLUMN", help="The ids of users, or rows.")] = None,
    item: Annotated[str | None, Option(metavar="COLUMN", help="The ids of items, or columns.")] = None,
    rating: Annotated[str | None, Option(metavar="COLUMN", help="The values.")] = None,
    wide: Annotated[bool | None, Option("--wide/--long", help="Whether each column is an item.")] = None,
    drop: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Leave this column out. Repeatable.")
    ] = None,
    penalty: Penalty = None,
    radius: Annotated[float | None, Option(metavar="X", help="Bound the nuclear norm instead.")] = None,
    weighting: Annotated[float, Option(metavar="X", help="Power of the counts in the norm, 0 to 1.")] = 0.5,
    biases: Annotated[bool, Option(help="Fit a mean, and offsets for users and items.")] = True,
    max_rank: MaxRank = None,
    tol: Tol = None,
    max_time: MaxTime = None,
    seed: Seed = 0,
    threads: Threads = None,
    scheduler: Scheduler = None,
    checkpoint_output: Checkpoint = None,
) -> Result:
    """Fit a low-rank model to ratings.

    FILE has a line for each user, item and rating, found by their usual names or else in that order. Or it is
    a wide table with a line for each user and a column for each item.
    """
    from hedgerow.completion.completer import MatrixCompleter
    from hedgerow.io.model_file import write_model
    from hedgerow.io.ratings_file import read_ratings_file
    from hedgerow.io.tables import open_table

    given = {role: name for role, name in {"user": user, "item": item, "rating": rating}.items() if name}
    model = MatrixCompleter(
        penalty="auto" if penalty is None else penalty,
        radius=radius,
        weighting=weighting,
        biases=biases,
        max_rank=max_rank,
        tol=tol,
        max_time=max_time,
        verbose=interactive(),
        n_jobs=threads,
        random_state=seed,
    )
    with open_table(file, reading, list(given.values())) as table:
        roles = {role: table.find(name) for role, name in given.items()}
        data = read_ratings_file(table.head() if scheduler else table, roles, wide, drop or ())
        start = time.perf_counter()
        if scheduler is None:
            model.fit(data.pairs, data.ratings)
        else:
            from hedgerow.cli.scale import complete_on_cluster

            complete_on_cluster(model, table, data.notes, scheduler)
        seconds = time.perf_counter() - start
    if output is not None:
        write_model(model.set_params(verbose=False), output, data.notes)
    return {
        "layout": "long" if data.notes.roles else "wide",
        **{f"{role}_column": name for role, name in data.notes.roles.items()},
        "rating_column": data.notes.target,
        "users": len(model.row_ids_),
        "items": len(model.column_ids_),
        "ratings": model.completion_.rated.size,
        "range": list(model.completion_.value_range),
        **describe_fit(model),
        "seconds": Shown(seconds),
        "output": output and str(output),
    }


def describe_fit(model: Any) -> Result:
    """Return what both kinds of completion report of a fit."""
    path = model.path_
    return {
        "rank": model.rank_,
        "penalty": model.penalty_,
        "held_out_rmse": None if path is None else path.rmse.min(),
        "path": Shown(None if path is None else path._asdict()),
        "certificate": model.certificate_,
    }


def recommend(
    model: ModelPath,
    reading: ReadOptions,
    output: TableOutput = None,
    user: Annotated[list[str] | None, Option(metavar="ID", help="Repeatable. Default: every user.")] = None,
    top: Annotated[int, Option("--top", "-n", metavar="N", min=1, help="Items for each.")] = 10,
    ratings: Annotated[
        Path | None, Option(metavar="FILE", help="Recommend to the new users who gave these ratings.")
    ] = None,
    like: Annotated[
        list[str] | None,
        Option(metavar="ITEM", help="List the items most like this one instead. Repeatable."),
    ] = None,
    include_rated: Annotated[bool, Option("--include-rated", help="Do not leave out rated items.")] = False,
    threads: Threads = None,
) -> Result:
    """List each user's best items, from a model that `complete` saved."""
    import numpy as np
    import pyarrow as pa

    from hedgerow.cli.completer_rows import fold_in_file
    from hedgerow.io.model_file import read_model
    from hedgerow.io.ratings_file import as_fitted

    if like and (user or ratings):
        raise InputError("--like lists items for an item, so it takes neither --user nor --ratings.")
    if ratings is None:
        fitted = require_kind(read_model(model)[0], "MatrixCompleter", "complete").set_params(n_jobs=threads)
        asked = fitted.row_ids_
    else:
        with open_job(model, ratings, reading, threads) as job:
            fitted, asked = require_kind(job.model, "MatrixCompleter", "complete"), fold_in_file(job)
    if like or user:
        labels, role = (fitted.column_ids_, "item") if like else (fitted.row_ids_, "user")
        asked = np.asarray(as_fitted(pa.array(like or user), labels, role))

    def tables() -> Iterator[Any]:
        step = max(1, _LINES // min(top, len(fitted.column_ids_)))
        for start in range(0, len(asked), step):
            batch = asked[start : start + step]
            if like:
                items, scores = fitted.similar_items(batch, top)
            else:
                items, scores = fitted.recommend(batch, top, exclude_rated=not include_rated)
            lines, places = np.nonzero(~np.isnan(scores))
            columns = [
                _id_column(batch[lines], asked),
                places + 1,
                _id_column(items[lines, places], fitted.column_ids_),
                scores[lines, places],
            ]
            yield pa.table(
                columns, ["like", "rank", "item", "cosine"] if like else ["user", "rank", "item", "score"]
            )

    return deliver(tables(), output)


def require_kind(model: Any, name: str, command: str) -> Any:
    if type(model).__name__ != name:
        raise InputError(
            f"This needs a model from `hedgerow {command}`, but the file holds a {type(model).__name__}."
        )
    return model


def _id_column(ids: Any, labels: Any) -> Any:
    import pyarrow as pa

    return pa.array(ids, pa.int64()) if labels.dtype != object else pa.array(list(map(str, ids)), pa.string())
