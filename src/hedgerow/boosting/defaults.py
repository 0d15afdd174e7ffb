"""The recipes that are tried when the user gives no learner."""

import math

from hedgerow.boosting.recipes import Recipe
from hedgerow.trees.growing import TreeSettings

MOST_ROUNDS = 400


def default_recipes(rows: int, width: int, classes: int) -> list[Recipe]:
    """Return the recipes for data of this size, the safest first."""
    shallow = TreeSettings(
        max_leaves=32,
        features=max(1, round(0.3 * width)),
        sample_rows=float(rows),
        ridge=10 / rows,
        smoothing=10 / rows,
        batch_share=0.5,
    )
    deep = TreeSettings(
        max_leaves=2048,
        features=round(math.sqrt(width)),
        sample_rows=float(rows),
        smoothing=2 / rows,
        batch_share=0.5,
    )
    return [
        Recipe("gentle", 0.1 * math.sqrt(classes - 1), (shallow,), 10 / rows),
        Recipe("samme", 0.3, (deep,), 0.5 / rows),
    ]
