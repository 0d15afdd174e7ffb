"""`hedgerow export`: a saved model as ONNX, or as a table of points."""

from pathlib import Path
from typing import Annotated

from typer import Option

from hedgerow.cli.display import Result, deliver
from hedgerow.cli.options import ModelPath
from hedgerow.core.errors import InputError

_TABLES = {".csv", ".tsv", ".parquet", ".pq"}


def export(
    model: ModelPath,
    output: Annotated[
        Path | None,
        Option(
            "--output", "-o", metavar="OUT", help="A .onnx file; or .csv, .tsv or .parquet for a score table."
        ),
    ] = None,
    table: Annotated[
        bool, Option("--table", help="Write the score table of a stump model. Default: standard output.")
    ] = False,
    float32: Annotated[bool, Option("--float32", help="Take numbers as float32, not float64.")] = False,
    by_column: Annotated[
        bool, Option("--by-column", help="Take an input for each column, as a model with categories does.")
    ] = False,
) -> Result:
    """Write a tree model or a novelty detector as ONNX, or a stump model as a table of points."""
    from hedgerow.io.model_file import load
    from hedgerow.io.onnx_export.export import describe, to_onnx

    if table or (
        output and _TABLES & {suffix.lower() for suffix in output.suffixes[-2:]} and output.suffix != ".onnx"
    ):
        if float32 or by_column:
            raise InputError("--float32 and --by-column apply to ONNX, and not to a score table.")
        fitted = load(model)
        if not hasattr(fitted, "score_table"):
            raise InputError(f"A score table needs boosted stumps, and this is a {type(fitted).__name__}.")
        return deliver(fitted.score_table().to_arrow(), output)
    if output is None:
        raise InputError("Name the file to write with -o MODEL.onnx.")
    dtype = "float32" if float32 else "float64"
    graph = to_onnx(load(model), output, dtype=dtype, by_column=by_column or None).graph
    return {"output": output, "inputs": describe(graph.input), "outputs": describe(graph.output)}
