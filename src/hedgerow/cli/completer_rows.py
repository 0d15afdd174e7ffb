"""A saved `MatrixCompleter` on a file of ids: `predict`, `evaluate`, and new users for `recommend`."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from hedgerow.cli.display import Result, tell
from hedgerow.cli.kinds import Job, take_rows
from hedgerow.cli.regressors import score
from hedgerow.completion.ratings import read_ratings
from hedgerow.core.errors import InputError
from hedgerow.io.ratings_file import (
    ROLES,
    as_fitted,
    assign_roles,
    id_reader,
    named_roles,
    read_ratings_file,
    refuse_gaps,
)
from hedgerow.io.training import labelled_rows


def _trained_roles(job: Job) -> dict[str, int]:
    """Return where the file has the columns that served each role in training, as far as it shows."""
    file, notes = job.rows.file, job.notes
    names = dict(zip(ROLES, job.model.id_names_ or (), strict=False)) if notes is None else dict(notes.roles)
    if notes is not None and notes.target is not None:
        names["rating"] = notes.target
        if not (file.has_header and notes.has_header):
            kept = [
                name
                for name in notes.columns
                if len(notes.columns) == len(file.names) or name != notes.target
            ]
            if len(kept) == len(file.names) and not named_roles(file):
                return {role: kept.index(name) for role, name in names.items() if name in kept}
            return {}
    found = {role: at for role, name in names.items() if (at := file.search(name)) is not None}
    if file.has_header and names and not {"user", "item"} <= (named_roles(file) | found).keys():
        job.rows.locate([names["user"], names["item"]])  # Names the columns that the file lacks.
    return found


def _fitted_pairs(model: Any, columns: list[Any]) -> Any:

    pairs = [as_fitted(columns[0], model.row_ids_, "user"), as_fitted(columns[1], model.column_ids_, "item")]
    if any(isinstance(ids, np.ndarray) and ids.dtype == object for ids in pairs):
        return np.column_stack([np.asarray(ids).astype(object) for ids in pairs])
    return pa.table(pairs, list(model.id_names_ or ("user", "item")))


def fold_in_file(job: Job) -> Any:
    """Add the users of the job's file to its model, and return their ids."""
    data = read_ratings_file(job.rows.file, _trained_roles(job))
    pairs = _fitted_pairs(job.model, data.pairs.columns)
    job.model.fold_in(pairs, data.ratings)
    return read_ratings(pairs, data.ratings, 1).ids[0].labels


def _batches(job: Job, positions: list[int]) -> Iterator[tuple[Any, Any]]:
    """Yield pairs of ids for the model, and the raw rows that they came from."""
    file, above = job.rows.file, 0
    for raw in file.raw_batches():
        columns = [id_reader(file, at).read(raw.column(at)) for at in positions]
        for at, ids in zip(positions, columns, strict=True):
            refuse_gaps(ids, file.names[at], above)
        above += len(raw)
        yield _fitted_pairs(job.model, columns), raw


def _positions(job: Job, count: int) -> list[int]:

    file, known = job.rows.file, _trained_roles(job)
    if job.target is not None:
        known["rating"] = file.find(job.target)
    if len(file.names) > 4 and not {"user", "item"} <= (named_roles(file) | known).keys():
        raise InputError(f"{file.title} must list pairs, in columns named user and item.")
    columns = [at for at, name in enumerate(file.header) if name or not file.has_header]
    return assign_roles(file, known, columns, count)


def predict_rows(job: Job) -> Iterator[tuple[dict[str, Any], Any]]:
    """Yield the column `prediction`, for a file of users and items."""
    if job.probabilities:
        raise InputError("--probabilities needs a classifier, and this model predicts ratings.")
    for pairs, raw in _batches(job, _positions(job, 2)):
        yield {"prediction": job.model.predict(pairs)}, raw


def score_rows(job: Job) -> Result:
    """Return the errors of the model on a file of users, items and ratings."""
    *positions, at = _positions(job, 3)
    reader = job.rows.reader(at, job.rows.file.names[at], kind="number")

    def labelled() -> Iterator[tuple[Any, Any]]:
        above = used = 0
        for pairs, raw in _batches(job, positions):
            truth = reader.read(raw.column(at))
            if (rated := labelled_rows(truth, reader.name, job.drop_unlabelled, above)) is not None:
                pairs, truth = take_rows(pairs, rated), truth.filter(rated)
            above, used = above + len(raw), used + len(truth)
            if len(truth):
                yield pairs, truth
        for notice in reader.closing_notices():
            tell(notice)
        if not used:
            raise InputError(f"No row has a value for {reader.name!r}.")

    return score(job.model, labelled())
