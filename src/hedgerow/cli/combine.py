"""`hedgerow combine`: one forecast from several, with weights learnt as the outcomes come in."""

from typing import Annotated

from typer import Option

from hedgerow.cli.display import Result, deliver
from hedgerow.cli.options import Drop, TableOutput, TablePath
from hedgerow.core.errors import InputError
from hedgerow.io.read_options import ReadOptions


def combine(
    file: TablePath,
    reading: ReadOptions,
    target: Annotated[
        str | None,
        Option(
            "--target",
            "-t",
            metavar="COLUMN",
            help="The outcomes. Default: outcome, actual, observed or target.",
        ),
    ] = None,
    expert: Annotated[
        list[str] | None,
        Option(metavar="COLUMN", help="A column of forecasts. Repeatable. Default: all numbers."),
    ] = None,
    drop: Drop = None,
    output: TableOutput = None,
    loss: Annotated[str, Option(metavar="NAME", help="squared, absolute or pinball.")] = "squared",
    quantile: Annotated[float | None, Option(help="The quantile that the pinball loss scores.")] = None,
    share: Annotated[float, Option(help="Weight handed back out each round, to follow changes.")] = 0.0,
    learning_rate: Annotated[float | None, Option(help="A fixed rate. Default: adaptive.")] = None,
    gradient: Annotated[bool, Option(help="Compete with the best blend, not only the best expert.")] = True,
    weights: Annotated[bool, Option("--weights", help="Add a column with each expert's weight.")] = False,
) -> Result:
    """Combine several forecasts into one, by Hedge.

    Each row is a round, with a column for each expert and one for the outcome, which is empty where it is
    not known yet. A row's prediction uses only the outcomes before it.
    """
    import numpy as np
    import pyarrow as pa

    from hedgerow import combine_forecasts
    from hedgerow.io.forecast_files import read_forecasts

    forecasts, outcomes, places, others = read_forecasts(file, reading, target, expert or (), drop or ())
    result = combine_forecasts(
        forecasts,
        outcomes,
        loss=loss,
        quantile=quantile,
        gradient=gradient,
        learning_rate="adaptive" if learning_rate is None else learning_rate,
        share=share,
    )
    added = {"prediction": pa.array(result.predictions[places], from_pandas=True)}
    if weights:
        added |= {f"weight_{name}": result.weights[places, at] for at, name in enumerate(result.experts)}
    if clash := added.keys() & others.keys():
        raise InputError(
            f"The output adds a column {clash.pop()!r}, and the file has one already. Rename it."
        )
    return {
        "rounds": len(outcomes),
        "scored_rounds": result.scored_rounds,
        "loss_function": loss,
        "loss": result.loss,
        "best_expert": result.best_expert,
        "best_expert_loss": result.best_expert_loss,
        "plain_mean_loss": result.mean_loss,
        "regret": result.regret,
        "regret_bound": result.regret_bound,
        "experts": [
            {
                "expert": result.experts[at],
                "next_weight": result.next_weights[at],
                "loss": result.expert_losses[at],
            }
            for at in np.argsort(-result.next_weights, kind="stable")
        ],
        **deliver(pa.table(others | added), output),
    }
