"""`hedgerow novelty`: fit SVDD to a table, and list its most unusual rows."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import hedgerow
from hedgerow.cli.display import Result, Shown, interactive, tell
from hedgerow.cli.options import Drop, Keep, MaxTime, ModelOutput, Scheduler, Seed, TablePath, Threads
from hedgerow.io.read_options import ReadOptions

_REASONS = 3  # Columns named for a row, at most.
_LEAST_SHARE = 0.1


class Kernel(StrEnum):
    rbf = "rbf"
    laplacian = "laplacian"
    linear = "linear"
    poly = "poly"


def novelty(
    file: TablePath,
    reading: ReadOptions,
    output: ModelOutput = None,
    scores_output: Annotated[
        Path | None, Option("--scores", metavar="OUT", help="Write every row's score and p-value here.")
    ] = None,
    top: Annotated[int, Option(metavar="N", min=0, help="How many rows to list.")] = 10,
    nu: Annotated[float, Option(metavar="SHARE", help="The share of normal rows to flag.")] = 0.05,
    kernel: Annotated[
        Kernel, Option(help="linear is a plain ball; the others follow the shape.")
    ] = Kernel.rbf,
    gamma: Annotated[
        float | None, Option(metavar="RATE", help="Higher is tighter. Default: from the data.")
    ] = None,
    standardize: Annotated[bool, Option(help="Put the columns on one scale.")] = True,
    target: Annotated[
        str | None,
        Option("--target", "-t", metavar="COLUMN", help="Labels for `evaluate`. The fit does not see them."),
    ] = None,
    drop: Drop = None,
    keep: Keep = None,
    max_time: MaxTime = None,
    threads: Threads = None,
    seed: Seed = 0,
    scheduler: Scheduler = None,
) -> Result:
    """Learn what is normal in a table, and list its most unusual rows.

    Each row is scored as if it had been left out of the fit. Rows count from 1, below the header.
    """
    from dataclasses import replace

    import numpy as np
    import pyarrow as pa

    from hedgerow.ball.rows import largest
    from hedgerow.cli.novelty_rows import verdicts
    from hedgerow.io.model_file import write_model
    from hedgerow.io.parquet_parts import plan_training
    from hedgerow.io.tables import open_table
    from hedgerow.io.training import read_training
    from hedgerow.io.writing import write_table

    model = hedgerow.SVDD(kernel=kernel.value, nu=nu, gamma="auto" if gamma is None else gamma)
    model.set_params(standardize=standardize, max_time=max_time, n_jobs=threads, random_state=seed)
    model.options()  # A bad setting is refused before the file is read.
    with open_table(
        file, reading, [target] if target and not target.lstrip("-").isdecimal() else []
    ) as table:
        label = None if target is None or table.format == "libsvm" else table.find(target)
        dropped = [*(drop or ()), *([] if label is None else [str(target)])]
        model.set_params(verbose=interactive())
        if scheduler is None:
            data = read_training(table, drop=dropped, keep=keep or ())
            scores = model.fit(data.features).held_out_scores(data.features)
            rows = largest(-scores, top) if top else np.zeros(0, np.intp)
            unusual = data.features.take(rows) if table.format != "libsvm" else data.features[rows]
        else:
            from hedgerow.cli.scale import novelty_on_cluster

            data, selection = plan_training(table, None, drop=dropped, keep=keep or ())
            scores, rows, unusual = novelty_on_cluster(model, table, selection, top, scheduler)
        notes = data.notes if label is None else replace(data.notes, target=table.names[label])
    columns = verdicts(model.set_params(verbose=False), scores)
    count = len(columns["score"])
    if nu and not model.calibration_.resolves(nu):
        tell(f"There are too few rows to promise a false-alarm rate of {nu:g}. Judge rows by their p-values.")
    if scores_output is not None:
        write_table(pa.table({"row": np.arange(1, count + 1), **columns}), scores_output)
    if output is not None:
        write_model(model, output, notes)
    left_out = [{"column": name, "reason": reason} for name, reason in data.left_out.items()]
    return {
        "rows": count,
        "columns": model.n_features_in_,
        "flagged": np.count_nonzero(columns["prediction"] < 0),
        "nu": nu,
        "left_out": Shown(left_out, list(data.left_out)),
        "output": output,
        "certificate": Shown(model.certificate_),
        "most_unusual": _most_unusual(model, unusual, columns, rows.tolist()),
    }


def _most_unusual(model: Any, features: Any, columns: dict[str, Any], rows: list[int]) -> list[Result]:
    """Describe the listed `rows` of the file, which are all that `features` has."""
    import numpy as np

    listed = []
    for place, row in sorted(enumerate(rows), key=lambda pair: columns["score"][pair[1]]):
        is_table = hasattr(features, "slice")
        shares = model.explain(features.slice(place, 1) if is_table else features[[place]])[0]
        reasons: list[Any] = []
        for at in np.argsort(-shares, kind="stable")[:_REASONS].tolist():
            if not reasons or shares[at] >= _LEAST_SHARE:
                value = features.column(at)[place].as_py() if is_table else float(features[place, at])
                name = model.schema_.name(at) if is_table else f"feature {at + 1}"
                reasons.append({"column": name, "value": value, "share": shares[at]})
        text = [f"{reason['column']} = {_spell(reason['value'])}" for reason in reasons]
        verdict = {name: columns[name][row] for name in ("score", "p_value")}
        listed.append(
            {
                "row": row + 1,
                **verdict,
                "flagged": columns["prediction"][row] < 0,
                "why": Shown(reasons, text),
            }
        )
    return listed


def _spell(value: Any) -> str:
    if value is None or value != value:
        return "missing"
    return f"{value:.9g}" if isinstance(value, float) else str(value)
