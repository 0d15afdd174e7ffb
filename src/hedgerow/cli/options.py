"""Arguments and options that several commands share, as annotations."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hedgerow.io.read_options import ReadOptions

TablePath = Annotated[
    Path,
    Argument(
        metavar="FILE", help="CSV, TSV, .xlsx, LIBSVM, Parquet or a folder of it; - for standard input."
    ),
]
ModelPath = Annotated[Path, Argument(metavar="MODEL", help="A model file.")]
ModelOutput = Annotated[Path | None, Option("--output", "-o", metavar="MODEL", help="Save the model here.")]
TableOutput = Annotated[
    Path | None,
    Option("--output", "-o", metavar="OUT", help="A .csv, .tsv or .parquet file. Default: standard output."),
]
Drop = Annotated[list[str] | None, Option(metavar="COLUMN", help="Leave this column out. Repeatable.")]
Keep = Annotated[
    list[str] | None, Option(metavar="COLUMN", help="Use this column though it looks like an id. Repeatable.")
]
DropUnlabelled = Annotated[bool, Option("--drop-unlabelled", help="Leave out rows whose target is missing.")]
MaxTime = Annotated[
    float | None, Option(metavar="SECONDS", help="Stop after this long, with the best so far.")
]
Threads = Annotated[int | None, Option(metavar="N", help="Threads to use. Default: the usable cores.")]
Seed = Annotated[int, Option(metavar="N", min=0, max=2**32 - 1, help="Seed of the random draws.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Work on this Dask cluster, or 'local'. FILE must be Parquet.")
]
Checkpoint = Annotated[
    Path | None, Option("--checkpoint", metavar="FILE", help="Save progress here, and resume from it.")
]


def read_options(
    delimiter: Annotated[
        str | None, Option(metavar="TEXT", help="What parts cells: ';', tab, space, '::'.")
    ] = None,
    decimal: Annotated[str | None, Option(metavar="MARK", help="The decimal mark: '.' or ','.")] = None,
    encoding: Annotated[str, Option(metavar="NAME", help="Such as cp1252 or utf-16.")] = "utf-8",
    missing: Annotated[
        list[str] | None, Option(metavar="TEXT", help="One more way to write a missing value. Repeatable.")
    ] = None,
    header: Annotated[
        bool | None, Option("--header/--no-header", help="Whether the first row names the columns.")
    ] = None,
    skip: Annotated[
        int | None, Option(metavar="N", min=0, max=2**31 - 1, help="Lines above the table.")
    ] = None,
    sheet: Annotated[str | None, Option(metavar="NAME", help="The sheet of a workbook.")] = None,
    date_order: Annotated[str | None, Option(metavar="ORDER", help="For 01/02/03: dmy, mdy or ymd.")] = None,
    numbers: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Read this column as numbers. Repeatable.")
    ] = None,
    categories: Annotated[
        list[str] | None, Option(metavar="COLUMN", help="Read this column as categories. Repeatable.")
    ] = None,
) -> ReadOptions:
    """The options that stand for a command's `reading` parameter."""
    return ReadOptions(
        delimiter=delimiter,
        decimal=decimal,
        encoding=encoding,
        missing=tuple(missing or ()),
        header=header,
        skip=skip,
        sheet=sheet,
        date_order=date_order,
        numbers=tuple(numbers or ()),
        categories=tuple(categories or ()),
    )
