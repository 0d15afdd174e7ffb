"""Combine a table of forecasts by Hedge."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from hedgerow.core.cells import is_instance
from hedgerow.core.device import to_host
from hedgerow.core.display import Listing, Printable, listing, printable
from hedgerow.core.errors import InputError
from hedgerow.core.types import Array
from hedgerow.games import hedge_kernels as books
from hedgerow.games.ledger import Ledger, Loss, check_advice
from hedgerow.games.tables import Table, as_table, check_choice, check_number, labelled, plain

LOSSES = ("squared", "absolute", "pinball")


@dataclass(frozen=True, repr=False, eq=False)
class CombinedForecasts(Printable):
    """The combined forecast of each round, the weights behind it, and how it compares.

    Arrays are pandas objects if the forecasts were. Losses are means over the rounds that were scored,
    which are those with an outcome and a forecast.

    Attributes
    ----------
    predictions : array of shape (rounds,)
        NaN where no expert gave a forecast.
    weights : array of shape (rounds, experts)
        Each row comes from the outcomes of earlier rows alone.
    next_weights : array of shape (experts,)
        The weights for one more round with every expert present.
    experts : sequence
    loss, mean_loss : float
        The loss of `predictions`, and of the plain mean of the forecasts.
    expert_losses, expert_regrets : array of shape (experts,)
        Each expert's loss, and how much more `predictions` lost in total, in that expert's rounds.
    regret, regret_bound : float
        The largest of `expert_regrets`, and what the theory allows it to be.
    best_expert : label
        The expert against whom the regret is largest. None if no round was scored.
    scored_rounds : int
    loss_name : str
    """

    predictions: Any
    weights: Any
    next_weights: Any
    experts: Sequence[Any]
    loss: float
    mean_loss: float
    expert_losses: Any
    expert_regrets: Any
    regret: float
    regret_bound: float
    best_expert: Any
    scored_rounds: int
    loss_name: str

    @property
    def best_expert_loss(self) -> float:
        """The loss of `best_expert`."""
        if not self.scored_rounds:
            return np.nan
        return float(np.asarray(self.expert_losses)[np.nanargmax(np.asarray(self.expert_regrets))])

    def _summary(self, limit: int) -> tuple[list[str], list[Listing]]:
        facts = [f"Forecasts of {len(self.experts):,} experts for {len(self.predictions):,} rounds."]
        if self.scored_rounds:
            facts += [
                f"Mean {self.loss_name} loss in {self.scored_rounds:,} scored rounds: "
                f"{self.loss:.6g} combined, "
                f"{self.best_expert_loss:.6g} for the best expert ({printable(self.best_expert)}), "
                f"{self.mean_loss:.6g} for the plain mean.",
                f"Total regret {self.regret:.6g} (bound {self.regret_bound:.6g}).",
            ]
        weights, losses = np.asarray(self.next_weights), np.asarray(self.expert_losses)
        order = np.argsort(-weights, kind="stable")
        return facts, [
            listing(["expert", "next weight", "loss"], self.experts, order, limit, weights, losses)
        ]


def combine_forecasts(
    forecasts: Any,
    outcomes: Any,
    *,
    loss: str = "squared",
    quantile: float | None = None,
    gradient: bool = True,
    learning_rate: float | str = "adaptive",
    share: float = 0.0,
    prior: Any = None,
) -> CombinedForecasts:
    """Average the forecasts of each round with weights learnt from the rounds before it.

    Parameters
    ----------
    forecasts : array or frame of shape (rounds, experts)
        In order of time. NaN where an expert gave no forecast.
    outcomes : array of shape (rounds,)
        NaN where the outcome is not known yet: such a round gets a prediction and teaches nothing.
    loss : {"squared", "absolute", "pinball"}
    quantile : float
        The quantile that the pinball loss scores.
    gradient : bool
        Learn from the loss's tangent at the prediction (the gradient trick), and so compete with the
        best fixed blend of experts and not only with the best one.
    learning_rate, share, prior
        As for `Hedge`.
    """
    shape = _loss(loss, quantile)
    table = as_table(forecasts, "forecasts")
    if 0 in table.values.shape:
        raise InputError(f"The forecasts are empty: they have the shape {table.values.shape}.")
    targets = _outcomes(outcomes, table)
    check_advice(table, "forecast")
    ledger = Ledger(table.columns, learning_rate, share, prior)
    weights, predictions = ledger.play(table.values, targets, shape, bool(gradient))

    scored, rounds = int(ledger.totals[books.PLAYED]), ledger.line(books.ROUNDS)
    rounds[rounds == 0] = np.nan
    regrets = np.where(rounds > 0, ledger.line(books.REGRET), np.nan)
    return CombinedForecasts(
        predictions=labelled(predictions, table.rows),
        weights=labelled(weights, table.rows, table.columns),
        next_weights=labelled(ledger.weights(), table.columns),
        experts=table.columns,
        loss=float(ledger.totals[books.OWN_LOSS]) / (scored or np.nan),
        mean_loss=float(ledger.totals[books.MEAN_LOSS]) / (scored or np.nan),
        expert_losses=labelled(ledger.line(books.LOSS) / rounds, table.columns),
        expert_regrets=labelled(regrets, table.columns),
        regret=ledger.regret,
        regret_bound=ledger.regret_bound,
        best_expert=plain(table.columns[int(np.nanargmax(regrets))]) if scored else None,
        scored_rounds=scored,
        loss_name=loss,
    )


def _loss(name: str, quantile: float | None) -> Loss:
    check_choice("loss", name, LOSSES)
    if name == "pinball":
        level = check_number("quantile", quantile, 1e-9, 1 - 1e-9, "between 0 and 1 for the pinball loss")
        return 0.0, 1 - level, -level
    if quantile is not None:
        raise InputError("quantile is used only with the pinball loss.")
    return (1.0, 0.0, 0.0) if name == "squared" else (0.0, 1.0, -1.0)


def _outcomes(outcomes: Any, forecasts: Table) -> Array:
    rows = forecasts.rows
    if is_instance(outcomes, "pandas", "Series") and is_instance(rows, "pandas", "Index"):
        index = outcomes.index
        if not index.equals(rows) and index.is_unique and index.isin(rows).all():
            outcomes = outcomes.reindex(rows)  # The same rounds in another order, or only the known ones.
    if hasattr(outcomes, "to_frame"):
        outcomes = outcomes.to_frame()
    elif len(getattr(outcomes, "shape", ())) < 2:
        outcomes = np.asanyarray(to_host(outcomes)).reshape(-1, 1)
    values = as_table(outcomes, "outcomes").values
    if values.shape != (len(rows), 1):
        raise InputError(
            f"There are {len(rows):,} rows of forecasts and {values.size:,} outcomes. "
            "Give one outcome for each row, with NaN where it is not known yet."
        )
    check_advice(Table(values, rows, ["outcome"]), "value")
    return values[:, 0]
