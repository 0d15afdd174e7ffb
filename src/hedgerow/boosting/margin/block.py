"""A block of rows in the margin game. The solver reaches rows only by running these methods on each."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from scipy import sparse

from hedgerow.boosting.held_out import HeldRows
from hedgerow.boosting.margin import response
from hedgerow.boosting.margin.ballots import NO_BALLOTS, Ballots, Tables, write_leads, write_payoffs
from hedgerow.boosting.margin.response import UNIT, Stance, Standing
from hedgerow.boosting.weights import FLOOR
from hedgerow.core.types import Array
from hedgerow.trees.rows import Rows

_TILE_CELLS = 1 << 17
_SCORE_CELLS = 2048
NO_OUTPUTS = np.zeros((0, 0))

# Adds to `block.tally` what the listed rows' weights have changed by; see `response.reweigh`.
Counter = Callable[["MarginRows", Array, Array], None]


class MarginRows(Rows):
    """`rows`, whose weights must sum to 1 over all blocks, with their standing in the game.

    `tally` is the pool's summary of the game's weights. It is kept up by adding only what changes.
    `listed` has the ballots of a pool that is a list.
    """

    def __init__(self, rows: Rows, classes: int) -> None:
        super().__init__(rows.data, rows.labels, rows.weights.copy(), rows.first)
        shape = len(rows.labels), classes - 1
        self.classes = classes
        self.standing = Standing(rows.labels, rows.weights, *(np.zeros(shape) for _ in range(4)))
        self.margins = np.zeros(shape[0])
        self.panel, self.slots = np.zeros((0, shape[0]), np.uint8), 0
        self.outputs, self.tally = NO_OUTPUTS, np.zeros(0)
        self.listed = NO_BALLOTS
        self._router = rows
        self._live = rows.weights > 0
        self._rivals = np.empty(classes - 1)

    def route(self, tree: Any) -> Array:
        """Set and return `leaves`, as the rows that were given would."""
        self.leaves = self._router.route(tree)
        return self.leaves

    def census(self) -> tuple[int, float]:
        """Return the count of rows that have weight, and the largest weight."""
        return int(self._live.sum()), float(self.standing.mass.max(initial=0))

    def seat(self, columns: Iterable[Array], count: int, keys: int) -> None:
        """Fill the next `count` slots of the panel with keys under `keys`."""
        dtype = np.promote_types(self.panel.dtype, np.min_scalar_type(keys - 1))
        if self.slots + count > len(self.panel) or dtype != self.panel.dtype:
            old = self.panel[: self.slots]
            self.panel = np.empty((max(self.slots + count, 2 * self.slots), len(self.labels)), dtype)
            self.panel[: self.slots] = old
        for column in columns:
            self.panel[self.slots] = column
            self.slots += 1

    def aim(self, tables: Tables) -> None:
        """Set the moves to lead to this vote."""
        rows = self.standing
        scratch = np.empty(max(_SCORE_CELLS, self.classes))
        write_leads(self.panel, tables, self.labels, scratch, rows.moves)
        np.subtract(rows.moves, rows.leads, out=rows.moves)

    def advance(self, length: float) -> float:
        """Go part of the way to the vote aimed at, and return the least margin."""
        leads, moves = self.standing.leads, self.standing.moves
        leads += moves if length == 1 else np.multiply(moves, length, out=moves)
        self.margins = leads[:, 0] if self.classes == 2 else leads.min(axis=1)
        return float((self.margins if self._live.all() else self.margins[self._live]).min(initial=1.0))

    def probe(self, stance: Stance, length: float, along: float, up: float) -> Array:
        """Return the sums of `response.probe`."""
        rows = self.standing
        if self.classes > 2:
            return np.array(response.probe(rows, stance, length, along, up, self._rivals))
        flat = rows.leads.ravel(), rows.moves.ravel(), rows.anchor.ravel()
        return np.array(response.probe_pairs(rows.mass, *flat, stance, length, along, up))

    def shortfall(self, limit: float, bar: float) -> Array:
        """Return the sums of `response.shortfall`."""
        return np.array(response.shortfall(self.standing.mass, self.margins, limit, bar))

    def reweigh(self, stance: Stance, counter: Counter) -> Array:
        """Respond to the vote, and return `tally`."""
        listed, gains = self._tile(self.classes)
        row = 0
        while row < len(self.labels):
            row, count = response.reweigh(self.standing, stance, row, self._rivals, listed, gains)
            counter(self, listed[:count], gains[:count])
        return self.tally

    def drop_anchor(self) -> None:
        """Damp later responses towards the present weights."""
        np.divide(self.standing.weights, UNIT, out=self.standing.anchor)

    def curvature(self, ballots: Ballots, stance: Stance, heaviest: float, share: float) -> Array:
        """Return the Gram matrix of `response.contrasts`, over the learners and then the bar."""
        size = len(ballots.slots) + 1
        listed, gains = self._tile(max(min(size, 256), self.classes))
        factors, bars = np.empty((size, len(listed))), np.empty(len(listed))
        gram, row = None, 0
        while row < len(self.labels) or gram is None:
            row, count = response.contrasts(
                self.standing, stance, heaviest, share, self.first, row, self._rivals, listed, gains, bars
            )
            write_payoffs(self.panel, ballots, self.outputs, listed[:count], gains, factors)
            factors[-1] = bars
            part = factors[:, :count] @ factors[:, :count].T
            gram = part if gram is None else np.add(gram, part, out=gram)
        return gram

    def payoffs(self, ballots: Ballots, listed: Array, gains: Array) -> Array:
        """Return what each learner wins on the listed rows in all."""
        totals, step = np.zeros(len(ballots.slots)), max(64, _TILE_CELLS // max(1, len(ballots.slots)))
        out = np.empty((len(totals), min(step, len(listed))))
        for first in range(0, len(listed), step):
            rows = listed[first : first + step]
            write_payoffs(self.panel, ballots, self.outputs, rows, gains[first:], out)
            totals += out[:, : len(rows)].sum(axis=1)
        return totals

    def gains(self) -> Iterator[tuple[Array, Array]]:
        """Yield rows that have weight, some at a time, with what each class wins on them."""
        weights, step = self.standing.weights, len(self._tile(self.classes)[0])
        for first in range(0, len(weights), step):
            rows = first + np.flatnonzero(weights[first : first + step].any(axis=1))
            yield rows.astype(np.uint32), self._by_class(rows, -weights[rows], weights[rows].sum(axis=1))

    def show_weights(self) -> None:
        """Set `weights`, which learners are fitted to, to each row's total in the game."""
        np.divide(self.standing.weights.sum(axis=1), UNIT, out=self.weights)
        self.weights[self.weights < FLOOR] = 0.0

    def pair_weights(self) -> Any:
        """Return each row's weight against each class, as a sparse matrix."""
        rows, rivals = np.nonzero(self.standing.weights)
        places = rows, rivals + (rivals >= self.labels[rows])
        weights = self.standing.weights[rows, rivals] / UNIT
        return sparse.csr_array((weights, places), (len(self.labels), self.classes))

    def scored(self) -> HeldRows:
        """Return the rows with the scores of the present vote."""
        scores = self._by_class(slice(None), -self.standing.leads, 0.0)
        return HeldRows(
            Rows(None, self.labels, self.standing.mass), np.diff(scores) if self.classes == 2 else scores
        )

    def _by_class(self, rows: Array | slice, by_rival: Array, own: Array | float) -> Array:
        is_own = self.labels[rows, None] == np.arange(self.classes)
        spread = np.empty(is_own.shape)
        spread[is_own], spread[~is_own] = own, by_rival.ravel()
        return spread

    def _tile(self, cells_per_row: int) -> tuple[Array, Array]:
        count = max(self.classes, min(_TILE_CELLS // cells_per_row, self.standing.leads.size))
        return np.empty(count, np.uint32), np.empty((count, self.classes))
