"""The learners' player: what a learner says on a row is a look-up.

A block keeps a *panel* of keys, by slot and row. A slot holds a column's bins, which all its stumps share, or
what one tree says. So the matrix of learners by rows is never formed.
"""

from typing import NamedTuple, Self

import numpy as np
from numba import uint64

from hedgerow.boosting.votes import score_columns
from hedgerow.core.kernel import kernel
from hedgerow.core.types import Array


class Ballots(NamedTuple):
    """Learner j says `says[j, key]` on a row that has this key in the slot `slots[j]`.

    That is a class, or if there are `outputs`, the row of them that holds its vote for each class.
    """

    slots: Array
    says: Array

    def take(self, chosen: Array) -> Self:
        """Return some of the learners."""
        return type(self)(self.slots[chosen], self.says[chosen])

    def join(self, later: "Ballots") -> Self:
        """Return these learners followed by others."""
        if not len(self.slots):
            return type(self)(*later)
        return type(self)(np.concatenate([self.slots, later.slots]), np.concatenate([self.says, later.says]))


NO_BALLOTS = Ballots(np.zeros(0, np.int64), np.zeros((0, 0), np.int32))


class Tables(NamedTuple):
    """A whole vote: the scores that each key of each slot adds."""

    slots: Array
    scores: Array


def fold(ballots: Ballots, votes: Array, outputs: Array, classes: int) -> Tables:
    """Add up the learners that share a slot."""
    slots, places = np.unique(ballots.slots, return_inverse=True)
    scores = np.zeros((len(slots), ballots.says.shape[1], score_columns(classes)))
    _fold(places, ballots.says, votes, outputs, scores)
    return Tables(slots, scores)


@kernel
def _fold(places: Array, says: Array, votes: Array, outputs: Array, scores: Array) -> None:
    for learner in range(len(votes)):
        table, vote = scores[places[learner]], votes[learner]
        for key in range(says.shape[1]):
            said = says[learner, key]
            if table.shape[1] == 1:
                table[key, 0] += vote * (
                    outputs[said, 1] - outputs[said, 0] if len(outputs) else 2 * said - 1
                )
            elif len(outputs):
                for label in range(table.shape[1]):
                    table[key, label] += vote * outputs[said, label]
            else:
                table[key, said] += vote


@kernel
def write_leads(panel: Array, tables: Tables, labels: Array, scratch: Array, leads: Array) -> None:
    """Write each row's leads under a vote. `scratch` holds the scores of some rows."""
    columns, slots = tables.scores.shape[2], tables.slots
    for first in range(0, len(labels), len(scratch) // columns):
        count = min(len(scratch) // columns, len(labels) - first)
        for at in range(count * columns):
            scratch[at] = 0.0
        done = 0
        while columns == 1 and done + 4 <= len(slots):
            a, b = panel[slots[done], first:], panel[slots[done + 1], first:]
            c, d = panel[slots[done + 2], first:], panel[slots[done + 3], first:]
            four = tables.scores[done : done + 4]
            for row in range(count):
                scratch[row] += (
                    four[0, a[row], 0] + four[1, b[row], 0] + (four[2, c[row], 0] + four[3, d[row], 0])
                )
            done += 4
        for place in range(done, len(slots)):
            keys, table = panel[slots[place], first:], tables.scores[place]
            if columns == 1:
                for row in range(count):
                    scratch[row] += table[keys[row], 0]
            else:
                for row in range(count):
                    for label in range(columns):
                        scratch[uint64(row * columns + label)] += table[keys[row], label]
        for row in range(count):
            own, here = labels[first + row], uint64(first + row)
            if columns == 1:
                leads[here, 0] = scratch[row] * (2.0 * own - 1.0)
            else:
                scores = scratch[row * columns :]
                for rival in range(columns - 1):
                    leads[here, rival] = scores[own] - scores[uint64(rival + (rival >= own))]


@kernel
def write_payoffs(
    panel: Array, ballots: Ballots, outputs: Array, rows: Array, gains: Array, out: Array
) -> None:
    """Write into `out[j, i]` what learner j wins on `rows[i]`, where naming class k wins `gains[i, k]`."""
    for learner in range(len(ballots.slots)):
        keys, says, line = panel[ballots.slots[learner]], ballots.says[learner], out[learner]
        if len(outputs) == 0:
            for at in range(len(rows)):
                line[at] = gains[at, uint64(says[keys[rows[at]]])]
        else:
            for at in range(len(rows)):
                said, total = uint64(says[keys[rows[at]]]), 0.0
                for label in range(gains.shape[1]):
                    total += gains[at, label] * outputs[said, label]
                line[at] = np.rint(total)
