"""`hedgerow fit` and `hedgerow demo`: train a boosted model on a table."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

from typer import Option

import hedgerow
from hedgerow.cli.display import Result, Shown, interactive, tell
from hedgerow.cli.options import (
    Checkpoint,
    Drop,
    DropUnlabelled,
    Keep,
    MaxTime,
    ModelOutput,
    Scheduler,
    Seed,
    TablePath,
    Threads,
)
from hedgerow.core.errors import InputError
from hedgerow.io.read_options import ReadOptions


class Model(StrEnum):
    adaboost = "adaboost"
    margin = "margin"


class Task(StrEnum):
    classification = "classification"
    regression = "regression"


def fit(
    file: TablePath,
    reading: ReadOptions,
    target: Annotated[
        str | None,
        Option(
            "--target", "-t", metavar="COLUMN", help="What to predict: a name, or a number (-1 is the last)."
        ),
    ] = None,
    output: ModelOutput = None,
    model: Annotated[Model, Option(help="AdaBoost, or the vote with the largest margin.")] = Model.adaboost,
    task: Annotated[Task | None, Option(help="Default: judged from the target.")] = None,
    drop: Drop = None,
    keep: Keep = None,
    drop_unlabelled: DropUnlabelled = False,
    holdout: Annotated[
        float | None,
        Option(
            metavar="SHARE", min=0, max=0.9, help="Rows to measure on. Default: 0.2, at most 10,000 rows."
        ),
    ] = None,
    rounds: Annotated[int | None, Option(metavar="N", min=1, help="Rounds of boosting.")] = None,
    learning_rate: Annotated[float | None, Option(metavar="RATE", help="Shrinks each round's vote.")] = None,
    algorithm: Annotated[str | None, Option(metavar="NAME", help="samme or gentle.")] = None,
    max_depth: Annotated[
        int | None, Option(metavar="N", min=1, help="Depth of a tree; 1 is a stump.")
    ] = None,
    max_leaves: Annotated[int | None, Option(metavar="N", min=2, help="Leaves of a tree.")] = None,
    balanced: Annotated[bool, Option("--balanced", help="Give each class the same total weight.")] = False,
    nu: Annotated[
        float | None, Option(metavar="SHARE", help="Margin model: rows allowed inside the margin.")
    ] = None,
    tol: Annotated[float | None, Option(metavar="GAP", help="Margin model: the gap to stop at.")] = None,
    max_time: MaxTime = None,
    threads: Threads = None,
    seed: Seed = 0,
    stream: Annotated[
        bool, Option("--stream", help="Read Parquet in parts, as is done when it exceeds memory.")
    ] = False,
    scheduler: Scheduler = None,
    checkpoint_output: Checkpoint = None,
) -> Result:
    """Train a classifier or a regressor on a table, and measure it on held-out rows.

    Settings that you leave out are chosen from the data.
    """
    from hedgerow.cli import scale
    from hedgerow.cli.training import train
    from hedgerow.core.schema import listing
    from hedgerow.io.model_file import write_model
    from hedgerow.io.parquet_parts import plan_training
    from hedgerow.io.tables import open_table
    from hedgerow.io.training import read_training

    settings = {
        "--rounds": ("n_estimators", rounds),
        "--learning-rate": ("learning_rate", learning_rate),
        "--algorithm": ("algorithm", algorithm),
        "--max-depth": ("max_depth", max_depth),
        "--max-leaves": ("max_leaf_nodes", max_leaves),
        "--balanced": ("class_weight", "balanced" if balanced else None),
        "--nu": ("nu", nu),
        "--tol": ("tol", tol),
        "--max-time": ("max_time", max_time),
        "--threads": ("n_jobs", threads),
        "--seed": ("random_state", seed or None),
    }
    with open_table(
        file, reading, [target] if target and not target.lstrip("-").isdecimal() else []
    ) as table:
        if target is None and table.format != "libsvm":
            raise InputError(
                f"Name the column to predict with --target. There are {listing(table.names, 30)}."
            )
        choices: dict[str, Any] = {"drop": drop or (), "keep": keep or (), "drop_unlabelled": drop_unlabelled}
        choices["task"] = task and task.value
        if stream or scheduler or scale.exceeds_memory(table):
            data, selection = plan_training(table, target, **choices)
        else:
            data, selection = read_training(table, target, **choices), None
        if data.task == "regression" and task is None:
            tell(
                f"{data.notes.target!r} looks like a quantity, so this is regression. "
                "--task classification overrides that."
            )
        estimator = _estimator(model, data.task, settings)
        if selection is not None and (stream or scheduler or data.task != "regression"):
            result = scale.train_in_parts(estimator, table, selection, holdout, seed, scheduler)
        else:
            data = data if selection is None else read_training(table, target, **choices)
            result = train(estimator, data.features, data.target, data.notes.target, holdout, seed)
    if output is None:
        tell("The model is not saved. Pass -o MODEL to keep it.")
    else:
        write_model(estimator.set_params(verbose=False), output, data.notes)
    left_out = [{"column": name, "reason": reason} for name, reason in data.left_out.items()]
    return {**result, "left_out": Shown(left_out, list(data.left_out)), "output": output}


def _estimator(model: Model, task: str | None, settings: dict[str, tuple[str, Any]]) -> Any:
    if task == "regression" and model is Model.margin:
        raise InputError("--model margin needs classes. If the target has them, pass --task classification.")
    classifier = "MarginBoostClassifier" if model is Model.margin else "AdaBoostClassifier"
    name = "AdaBoostRegressor" if task == "regression" else classifier
    estimator = getattr(hedgerow, name)(verbose=interactive())
    for option, (parameter, value) in settings.items():
        if value is not None:
            if parameter not in estimator.get_params():
                raise InputError(f"{option} does not apply to {name}.")
            estimator.set_params(**{parameter: value})
    return estimator


def demo(
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="OUT", help="Also write the table, to try `fit` on.")
    ] = None,
) -> Result:
    """Train and measure a classifier on real data that comes with scikit-learn."""
    import pyarrow as pa
    from sklearn.datasets import load_breast_cancer

    from hedgerow.cli.training import train
    from hedgerow.io.writing import write_table

    bundle = load_breast_cancer()
    features = pa.table(list(bundle.data.T), bundle.feature_names.tolist())
    diagnosis = pa.array(bundle.target_names[bundle.target])
    if output is not None:
        write_table(features.append_column("diagnosis", diagnosis), output)
    result = train(hedgerow.AdaBoostClassifier(verbose=interactive()), features, diagnosis, "diagnosis")
    name = "diagnosis" if output else "COLUMN"
    tell(f"To train on a file: hedgerow fit {output or 'FILE'} --target {name} -o model.hedgerow")
    return {"data": "Wisconsin breast cancer, diagnostic", **result}
