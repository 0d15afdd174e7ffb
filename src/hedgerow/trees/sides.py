"""A forest's splits and votes written out in full, for the score table and for export."""

import numpy as np

from hedgerow.core.types import Array
from hedgerow.trees.forest import Forest
from hedgerow.trees.layout import KEYS


def keys_sent_right(forest: Forest, splits: Array) -> Array:
    """Return a row of booleans for each of these splits on categories: whether each key goes right."""
    subset = forest.subset[splits]
    words = forest.subsets[forest.subset_starts[forest.owner[splits]] + subset].astype("<u8")
    right = np.unpackbits(words.view(np.uint8), axis=1, bitorder="little").view(bool)
    ordered = splits[subset == 0]
    beyond = np.arange(KEYS) > forest.threshold[ordered, None]
    beyond[:, 0] = forest.missing_right[ordered]
    right[subset == 0] = beyond
    return right


def level_keys(forest: Forest, column: int) -> Array:
    """Return the key of each level of a column. A column of numbers has none."""
    return forest.level_keys[forest.level_starts[column] : forest.level_starts[column + 1]]


def spread_votes(targets: Array, votes: Array, columns: int) -> Array:
    """Return what each node adds to every column of scores, from the form that `Predictor.scores` takes."""
    if votes.shape[1] == columns:
        return votes
    spread = np.zeros((len(votes), columns))
    spread[np.arange(len(votes)), targets] = votes[:, 0]
    return spread
