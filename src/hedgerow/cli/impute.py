"""`hedgerow impute`, and `predict` and `evaluate` for a `LowRankImputer`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from hedgerow.cli.complete import MaxRank, Penalty, Tol, describe_fit, require_kind
from hedgerow.cli.display import Result, deliver, interactive, tell
from hedgerow.cli.kinds import Job, open_job
from hedgerow.cli.options import Keep, MaxTime, Seed, TableOutput, TablePath, Threads
from hedgerow.core.errors import InputError
from hedgerow.io.read_options import ReadOptions

_HIDDEN = 0.1  # The share of observed cells that `evaluate` hides.


def impute(
    file: TablePath,
    reading: ReadOptions,
    output: TableOutput = None,
    model: Annotated[
        Path | None, Option("--model", metavar="MODEL", help="Fill by this saved model, and fit none.")
    ] = None,
    model_output: Annotated[
        Path | None, Option("--save", metavar="MODEL", help="Save the model here.")
    ] = None,
    drop: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Copy this column, and do not use it. Repeatable.")
    ] = None,
    keep: Keep = None,
    penalty: Penalty = None,
    max_rank: MaxRank = None,
    tol: Tol = None,
    max_time: MaxTime = None,
    seed: Seed = 0,
    threads: Threads = None,
) -> Result:
    """Fill the gaps in a table's columns of numbers.

    Observed cells, ids, and columns of text or dates are copied as they are.
    """
    import pyarrow as pa

    from hedgerow.completion.imputer import LowRankImputer
    from hedgerow.io.model_file import write_model
    from hedgerow.io.tables import open_table
    from hedgerow.io.training import read_training

    if model is not None:
        if model_output or drop or keep or (penalty, max_rank, tol, max_time) != (None,) * 4:
            raise InputError("--model is already fitted, so the options of a fit do not apply.")
        with open_job(model, file, reading, threads) as job:
            imputer = require_kind(job.model, "LowRankImputer", "impute --save")
            features, raw = map(pa.concat_tables, zip(*job.batches(), strict=True))
            names = imputer.schema_.names
            positions = job.rows.locate(names) if names else list(range(imputer.schema_.width))
            return _write(imputer, features, job.rows.file, raw, positions, output)

    imputer = LowRankImputer(
        penalty="auto" if penalty is None else penalty,
        max_rank=max_rank,
        tol=tol,
        max_time=max_time,
        verbose=interactive(),
        n_jobs=threads,
        random_state=seed,
    )
    with open_table(file, reading, [*(drop or ()), *(keep or ())]) as table:
        raw = table.raw()
        training = read_training(table, drop=drop or (), keep=keep or ())
        numeric = (pa.types.is_floating, pa.types.is_integer, pa.types.is_decimal)
        names = [
            field.name for field in training.features.schema if any(test(field.type) for test in numeric)
        ]
        if not names:
            raise InputError(
                f"{table.title} has no column of numbers. If it should, pass --numbers or --delimiter."
            )
        for name, column in zip(training.features.column_names, training.features.columns, strict=True):
            if name not in names and column.null_count:
                tell(f"Column {name!r} holds no numbers, so its gaps stay ({column.null_count:,}).")
        features = training.features.select(names)
        imputer.fit(features)
        result = _write(imputer, features, table, raw, list(map(table.names.index, names)), output)
    if model_output is not None:
        write_model(imputer.set_params(verbose=False), model_output, training.notes)
    return {**result, **describe_fit(imputer), "model": model_output and str(model_output)}


def _write(
    imputer: Any, features: Any, file: Any, raw: Any, positions: list[int], output: Path | None
) -> Result:
    """Deliver the file's rows, with the columns at `positions` filled."""
    import pyarrow as pa
    import pyarrow.compute as pc

    from hedgerow.io.columns import is_text

    filled, columns, count = imputer.transform(features), raw.columns, 0
    as_text = output is None or not {".parquet", ".pq"} & {suffix.lower() for suffix in output.suffixes}
    for index in imputer.filler_.positions.tolist():
        at, values = positions[index], filled.column(index)
        gaps = pc.is_null(features.column(index), nan_is_null=True)
        count += pc.sum(gaps).as_py()
        typed = is_text(columns[at]) and pc.if_else(gaps, None, columns[at].cast(pa.string()))
        # Beside a decimal comma or a unit, filled cells would be spelled otherwise than observed ones.
        if typed and as_text and not pc.any(pc.match_substring_regex(typed, r"[^\d.eE+\- ]")).as_py():
            values = pc.coalesce(typed, values.cast(pa.string()))
        columns[at] = values
    kept = file.filled(raw)
    names = file.header if file.has_header and as_text else file.names
    table = pa.table([columns[at] for at in kept], [names[at] for at in kept])
    return {**deliver(table, output), "filled_cells": count}


def predict_rows(job: Job) -> Iterator[tuple[dict[str, Any], Any]]:
    """Yield the model's columns of numbers, filled."""
    import pyarrow as pa

    if job.probabilities:
        raise InputError("--probabilities needs a classifier, and this model fills gaps.")
    for features, raw in job.batches():
        filled = job.model.transform(features).select(job.model.filler_.positions.tolist())
        columns = (column.cast(pa.float64(), safe=False) for column in filled.columns)
        yield dict(zip(filled.column_names, columns, strict=True)), raw


def score_rows(job: Job) -> Result:
    """Hide some observed cells, and return the error of their fill, in standard deviations of each column."""
    import numpy as np

    from hedgerow.core.schema import encode_columns
    from hedgerow.core.threads import thread_count

    if job.target is not None:
        raise InputError("An imputer is measured on all its columns, so --target does not apply.")
    filler, rng, rows, sums = job.model.filler_, np.random.default_rng(0), 0, np.zeros(3)
    for features, _ in job.batches():
        table = np.array(encode_columns(job.model, features), np.float64)
        truth = table[:, filler.positions]
        hidden = (rng.random(truth.shape) < _HIDDEN) & ~np.isnan(truth)
        table[:, filler.positions] = np.where(hidden, np.nan, truth)
        filler.fill(table, job.model.clip, thread_count(job.model.n_jobs))
        errors = [
            ((guess - truth) / filler.spreads)[hidden]
            for guess in (table[:, filler.positions], filler.centres)
        ]
        rows, sums = rows + len(table), sums + np.array([hidden.sum(), *(error @ error for error in errors)])
    if not sums[0]:
        raise InputError("The file has too few observed numbers to hide some.")
    rmse, baseline = np.sqrt(sums[1:] / sums[0])
    return {"rows": rows, "hidden_cells": int(sums[0]), "rmse": rmse, "rmse_of_column_means": baseline}
