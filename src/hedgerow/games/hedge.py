"""Hedge: exponential weights over experts, one round at a time."""

import math
from collections.abc import Sequence
from numbers import Integral
from typing import Any, Self

import numpy as np

from hedgerow.core.display import Listing, Printable, listing
from hedgerow.core.errors import InputError
from hedgerow.core.types import Array
from hedgerow.games import hedge_kernels as books
from hedgerow.games.ledger import LINEAR, Ledger, check_advice
from hedgerow.games.tables import Table, as_table, as_vector, check_number, plain, positions_of


class Hedge(Printable):
    """Spread weight over experts so as to lose little more than the best of them, whatever the losses.

    Parameters
    ----------
    experts : int or sequence of names
    learning_rate : "adaptive", "horizon" or float
        "adaptive" (AdaHedge) needs neither the count of rounds nor the size of the losses. "horizon"
        is the best fixed rate for `horizon` rounds whose losses differ by at most `loss_range`.
    share : float
        The part of all weight that is handed back out each round (fixed share), so that the weights
        can follow a change of the best expert. About 1/(rounds between changes) is right.
    prior : array or dict, optional
        Positive first weights.

    Attributes
    ----------
    experts : sequence
        The names, in the order of every array here.
    """

    def __init__(
        self,
        experts: int | Sequence[Any],
        *,
        learning_rate: float | str = "adaptive",
        share: float = 0.0,
        prior: Any = None,
        horizon: int | None = None,
        loss_range: float = 1.0,
    ) -> None:
        self.experts = _names(experts)
        if learning_rate == "horizon":
            rounds = check_number(
                "horizon", horizon, 1, 1e100, 'a count of rounds for learning_rate="horizon"'
            )
            spread = check_number("loss_range", loss_range, 1e-100, 1e100, "positive")
            learning_rate = math.sqrt(8 * math.log(max(len(self.experts), 2)) / rounds) / spread
        elif horizon is not None:
            raise InputError('horizon is used only with learning_rate="horizon".')
        self._ledger = Ledger(self.experts, learning_rate, share, prior)

    @property
    def weights(self) -> Array:
        """The next round's weights, if every expert is present."""
        return self._ledger.weights()

    def weights_among(self, present: Sequence[Any]) -> Array:
        """Return the next round's weights if only these experts, by name or by mask, are present."""
        present = list(present)
        mask = np.zeros(len(self.experts), bool)
        if len(present) == len(mask) and all(isinstance(flag, bool | np.bool_) for flag in present):
            mask[:] = present
        else:
            mask[positions_of(present, self.experts, "list of experts")] = True
        if not mask.any():
            raise InputError("At least one expert must be present.")
        return self._ledger.weights(mask)

    def update(self, losses: Any) -> Self:
        """Learn one round's losses, or a table with a row for each of several rounds.

        A dict, Series or frame is matched by name. An expert whose loss is NaN, or is left out, was
        absent: it had no weight in that round, and keeps its standing.
        """
        table = self._rounds(losses)
        check_advice(table, "loss")
        self._ledger.play(table.values, np.zeros(len(table.values)), LINEAR, False)
        return self

    def _rounds(self, losses: Any) -> Table:
        experts = self.experts
        nested = isinstance(losses, list | tuple) and len(losses) and hasattr(losses[0], "__len__")
        if not nested and len(getattr(losses, "shape", ())) < 2:
            return Table(as_vector(losses, experts, "losses", np.nan)[None], [self.rounds], experts)
        values, rows, columns = as_table(losses, "losses")
        if not isinstance(columns, range) and not isinstance(experts, range):
            given, values = values, np.full((len(rows), len(experts)), np.nan)
            values[:, positions_of(columns, experts, "losses")] = given
        if values.shape[1] != len(experts):
            raise InputError(f"The losses must have {len(experts)} columns; got {values.shape[1]}.")
        return Table(values, rows, experts)

    @property
    def rounds(self) -> int:
        """The count of rounds in which some expert was present."""
        return int(self._ledger.totals[books.PLAYED])

    @property
    def loss(self) -> float:
        """Hedge's total loss: each round's losses, averaged with that round's weights."""
        return float(self._ledger.totals[books.OWN_LOSS])

    @property
    def expert_losses(self) -> Array:
        """Each expert's total loss, over the rounds in which it was present."""
        return self._ledger.line(books.LOSS)

    @property
    def regret(self) -> float:
        """The most by which Hedge has lost more than one expert, in that expert's rounds."""
        return self._ledger.regret

    @property
    def regret_bound(self) -> float:
        """What the theory allows `regret` to be on the losses so far."""
        return self._ledger.regret_bound

    @property
    def learning_rate(self) -> float:
        """The rate in use. The adaptive one is infinite until the experts first differ."""
        heat = self._ledger.totals[books.HEAT]
        return math.inf if heat == books.COLDEST else math.log(2) / float(heat)

    def _summary(self, limit: int) -> tuple[list[str], list[Listing]]:
        weights = self.weights
        facts = [
            f"Hedge after {self.rounds:,} rounds: loss {self.loss:.6g}, "
            f"regret {self.regret:.6g} (bound {self.regret_bound:.6g})."
        ]
        order = np.argsort(-weights, kind="stable")
        return facts, [
            listing(["expert", "weight", "loss"], self.experts, order, limit, weights, self.expert_losses)
        ]


def _names(experts: Any) -> Sequence[Any]:
    names: Sequence[Any] = ()
    if isinstance(experts, Integral):
        names = range(int(experts))
    elif hasattr(experts, "__iter__") and not isinstance(experts, str):
        names = tuple(map(plain, experts))
        if len(set(names)) < len(names):
            raise InputError("The names of the experts must differ.")
    if not names:
        raise InputError(f"experts must be a count of 1 or more, or a list of names; got {experts!r}.")
    return names
