"""`hedgerow game`: solve the zero-sum game in a file, or rank agents by their results."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from hedgerow.cli.display import Result, Shown, deliver, interactive
from hedgerow.cli.options import Checkpoint, MaxTime, Scheduler, Threads
from hedgerow.core.errors import InputError
from hedgerow.io.read_options import ReadOptions


def game(
    file: Annotated[
        Path, Argument(metavar="FILE", help="Payoffs as a table, .npy or Gambit .nfg; - for standard input.")
    ],
    reading: ReadOptions,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="OUT", help="Also write every strategy's probability here."),
    ] = None,
    tol: Annotated[
        float | None, Option(help="The gap to reach, as a share of the payoffs' range. Default: 1e-6.")
    ] = None,
    method: Annotated[str, Option(metavar="NAME", help="auto, simplex, pdhg or hedge.")] = "auto",
    max_entropy: Annotated[bool, Option("--max-entropy", help="Pick the most even equilibrium.")] = False,
    rank: Annotated[
        bool,
        Option("--rank", help="Rank agents by Nash averaging, from a square table or a list of matches."),
    ] = False,
    row_labels: Annotated[
        bool | None, Option("--row-labels/--no-row-labels", help="Whether the first column names the rows.")
    ] = None,
    max_time: MaxTime = None,
    threads: Threads = None,
    scheduler: Scheduler = None,
    checkpoint_output: Checkpoint = None,
) -> Result:
    """Solve a two-player zero-sum game.

    Each cell is what the row player wins and the column player loses. The certificate's bounds are what
    the two strategies guarantee.
    """
    from hedgerow import nash_average, solve_game
    from hedgerow.io.game_files import read_game, read_results

    limits: dict[str, Any] = {"max_time": max_time, "n_jobs": threads, "verbose": interactive()}
    if rank:
        if tol is not None or method != "auto" or scheduler:
            raise InputError("--rank solves its game exactly, and takes no --tol, --method or --scheduler.")
        return _ranking(nash_average(read_results(file, reading, row_labels), **limits), output)
    limits |= {"tol": tol, "method": method, "max_entropy": max_entropy}
    if scheduler is None:
        return _equilibrium(solve_game(read_game(file, reading, row_labels), **limits), output)
    from hedgerow.cli.scale import game_on_cluster

    with game_on_cluster(file, reading, row_labels, scheduler, threads) as payoffs:
        return _equilibrium(solve_game(payoffs, **limits), output)


def _equilibrium(solution: Any, output: Path | None) -> Result:
    bounds = solution.certificate
    result = {
        "value": Shown(solution.value, solution.value_text),
        "row_strategies": len(solution.row_labels),
        "column_strategies": len(solution.column_labels),
        "certificate": Shown(
            bounds,
            {"bounds": bounds.interval, "gap": bounds.gap, "reason": bounds.reason},
        ),
    }
    table = []
    for player, labels, strategy, support in (
        ("row", solution.row_labels, solution.row_strategy, solution.row_support),
        ("column", solution.column_labels, solution.column_strategy, solution.column_support),
    ):
        played = [{"strategy": str(label), "probability": weight} for label, weight in support]
        result[f"{player}_strategy"] = Shown(strategy, played)
        result[f"{player}_labels"] = Shown([str(label) for label in labels])
        table += [
            {"player": player, "strategy": str(label), "probability": weight}
            for label, weight in zip(labels, strategy.tolist(), strict=True)
        ]
    return result | _written(table, output)


def _ranking(average: Any, output: Path | None) -> Result:
    table = [
        {"agent": str(agent), "rating": rating, "weight": weight, "mean_advantage": mean}
        for agent, rating, weight, mean in average.standings
    ]
    return {"agents": len(table), "certificate": Shown(average.certificate), "ranking": table} | _written(
        table, output
    )


def _written(rows: list[Result], output: Path | None) -> Result:
    import pyarrow as pa

    return {} if output is None else {"output": deliver(pa.Table.from_pylist(rows), output)["output"]}
