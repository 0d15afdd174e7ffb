"""`hedgerow report`: one HTML page on a saved model, and on how it does on a table file."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hedgerow.cli.display import Result
from hedgerow.cli.kinds import open_job
from hedgerow.cli.options import DropUnlabelled, ModelPath, Threads
from hedgerow.core.extras import needs_extra
from hedgerow.io.read_options import ReadOptions


def report(
    model: ModelPath,
    reading: ReadOptions,
    file: Annotated[
        Path | None, Argument(metavar="[FILE]", help="Rows to measure and explain the model on.")
    ] = None,
    output: Annotated[Path, Option("--output", "-o", metavar="PAGE", help="The HTML file to write.")] = Path(
        "report.html"
    ),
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
    """Write one self-contained HTML page: a model's scores, pictures and what it has learnt."""
    with needs_extra("plot", "A report"):
        from hedgerow.cli.reporting.page import Page
    from hedgerow.cli.reporting.evidence import Evidence, gather
    from hedgerow.cli.reporting.sections import describe
    from hedgerow.core.errors import InputError
    from hedgerow.io.atomic import atomic_output
    from hedgerow.io.model_file import load

    if output is None:
        raise InputError("A report is written to a file. Name it with -o PAGE.html.")
    if file is None:
        evidence, subject = Evidence(load(model)), model.name
    else:
        options = {"target": target, "drop_unlabelled": drop_unlabelled, "outlier": outlier}
        with open_job(model, file, reading, threads, **options) as job:
            evidence = gather(job)
        subject = f"{model.name} on {'standard input' if file == Path('-') else file.name}"
    page = Page(subject)
    describe(page, evidence)
    with atomic_output(output) as stream:
        stream.write(page.to_html().encode(errors="replace"))
    return {"output": output, **evidence.scores}
