"""The recipes that race when the user gives no learner. They depend only on the shape of the data.

*Deep* trees, half of them cut at random, are best where the labels are nearly a function of the columns.
*Shallow* ones, at a low rate, are best where the labels are noisy. Each tree sees a sample of the rows,
the heavy ones first, which keeps even a deep tree a weak learner.
"""

import math
from dataclasses import replace

from hedgerow.boosting.race import Entry
from hedgerow.boosting.recipes import Recipe
from hedgerow.trees.growing import TreeSettings

MOST_ROUNDS = 400
_MOST_SAMPLED = 100_000  # Rows that show a tree's shape well enough. Its leaves are valued on all rows.
_DEEP_SHARE, _SHALLOW_SHARE = 0.5, 0.3  # Of the rows, in a tree's sample.
_PRUNED_ROWS = 10_000  # Past this, a deep tree leaves out the splits that gain less than about a row.


def default_entries(rows: int, width: int, classes: int, algorithm: str) -> list[Entry]:
    """Return the deep recipe and the shallow one, for "gentle" or "samme"."""
    gentle, pace = algorithm == "gentle", math.sqrt(classes - 1)
    plenty = min(max(rows / 50_000, 1.0), 16.0)  # More rows bear larger trees and longer steps.
    sample = min(_DEEP_SHARE * rows, _MOST_SAMPLED)
    exact = TreeSettings(
        max_leaves=2048,
        min_gain=1 / sample if rows > _PRUNED_ROWS else 0.0,
        features=round(math.sqrt(width)),
        sample_rows=sample,
        ridge=2 / sample,
        smoothing=2 / sample,
        batch_share=0.5,
    )
    drawn = replace(exact, cuts=3)
    deep = Recipe(
        algorithm,
        0.3 * pace if gentle else 0.3,
        (exact, drawn) * 2,
        (4 if gentle else 0.5) / rows,
        in_turn=True,
        leafy=gentle and classes > 2,
    )
    sample = min(_SHALLOW_SHARE * rows, _MOST_SAMPLED)
    small = TreeSettings(
        max_leaves=round(32 * math.sqrt(plenty)),
        features=round(min(max(math.sqrt(width), 0.3 * width), 3 * math.sqrt(width))),
        sample_rows=sample,
        ridge=5 / sample,
        smoothing=5 / sample,
        batch_share=0.5,
    )
    haste = min(max(rows / 4000, 1.0), 1.8)
    rate = 0.1 * haste * plenty**0.25 * (pace if gentle else 2)
    shallow = Recipe(algorithm, rate, (small,) * 4, (10 if gentle else 0.5) / rows, in_turn=True)
    rounds = 4 * round(min(max(125_000 / rows, 20), 50))
    return [Entry(deep, rounds, pilot=16), Entry(shallow, 8 * round(MOST_ROUNDS / haste / 8))]
