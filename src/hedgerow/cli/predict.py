"""`hedgerow predict` and `hedgerow evaluate`: use a saved model on a table file, a batch at a time."""

from collections.abc import Iterator
from typing import Annotated, Any

from typer import Option

from hedgerow.cli.display import Result, deliver
from hedgerow.cli.kinds import open_job
from hedgerow.cli.options import DropUnlabelled, ModelPath, TableOutput, TablePath, Threads
from hedgerow.core.errors import InputError
from hedgerow.io.read_options import ReadOptions


def predict(
    model: ModelPath,
    file: TablePath,
    reading: ReadOptions,
    output: TableOutput = None,
    probabilities: Annotated[bool, Option("--probabilities", help="Add a column for each class.")] = False,
    copy: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Copy this column, such as an id. Repeatable.")
    ] = None,
    threads: Threads = None,
) -> Result:
    """Write a prediction for each row of a table.

    Columns are matched by name, and each is read as it was in training.
    """
    import pyarrow as pa

    def tables() -> Iterator[Any]:
        with open_job(model, file, reading, threads, probabilities=probabilities) as job:
            copied = {job.rows.file.names[at]: at for at in map(job.rows.file.find, copy or ())}
            for columns, raw in job.kind.predict_rows(job):
                if clash := copied.keys() & columns.keys():
                    raise InputError(f"Cannot copy {clash.pop()!r}: the output has a column of that name.")
                yield pa.table({name: raw.column(at) for name, at in copied.items()} | columns)

    return deliver(tables(), output)


def evaluate(
    model: ModelPath,
    file: TablePath,
    reading: ReadOptions,
    target: Annotated[
        str | None,
        Option("--target", "-t", metavar="COLUMN", help="The true values. Default: as in training."),
    ] = None,
    drop_unlabelled: DropUnlabelled = False,
    outlier: Annotated[
        str | None, Option(metavar="LABEL", help="For a novelty detector: the label of outliers.")
    ] = None,
    threads: Threads = None,
) -> Result:
    """Measure a model on a table whose true values are known."""
    with open_job(
        model, file, reading, threads, target=target, drop_unlabelled=drop_unlabelled, outlier=outlier
    ) as job:
        return job.kind.score_rows(job)
