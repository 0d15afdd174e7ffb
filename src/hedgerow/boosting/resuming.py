"""Checkpoints of boosting.

The state of a run is its trees. A resumed fit starts from the beginning, and is handed each saved tree in
place of growing it. It so rebuilds the row weights, makes the same choices, and ends with the same model.
"""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numba import uint64

from hedgerow.core.blocks import Blocks
from hedgerow.core.checkpoint import State, open_slot
from hedgerow.core.draws import mix
from hedgerow.core.kernel import kernel
from hedgerow.core.types import Array
from hedgerow.trees.forest import Forest
from hedgerow.trees.growing import Problem
from hedgerow.trees.layout import NODE, Tree
from hedgerow.trees.rows import Rows


def remembered(
    grow: Callable[[int], Tree], blocks: Blocks[Rows], problem: Problem, *settings: Any
) -> Callable[[int], Tree]:
    """Return `grow`, through the open checkpoint if there is one. The `settings` must determine the run."""
    slot = open_slot("boosting", lambda: (rows_digest(blocks), problem.bins.values, *settings))
    if slot.owner is None:
        return grow
    trees = dict(_unstack(slot.saved)) if slot.saved else {}
    if trees:  # The kernels trust a tree's indices.
        Forest.of(list(trees.values()), problem.bins, []).check_state()

    def recall(seed: int) -> Tree:
        if seed not in trees:
            trees[seed] = grow(seed)
            slot.keep(lambda: _stack(trees.copy()))
        return trees[seed]

    return recall


def rows_digest(blocks: Blocks[Rows]) -> int:
    """Hash the keys, labels and present weights of the rows, however they are shared among blocks."""
    return sum(blocks.run(block_digest)) % (1 << 64)


def block_digest(block: Rows) -> int:
    """Return one block's term of `rows_digest`."""
    keys, columns = block.data, (block.labels, block.weights.view(np.int64), block.shares.view(np.int64))
    parts = [_hash(column, block.first, salt) for salt, column in enumerate(columns)]
    if keys.sparse is None:
        return sum(parts) + _hash(keys.by_row, block.first * len(keys.counts), len(columns))
    rows = np.repeat(np.arange(block.first, block.first + keys.rows), np.diff(keys.sparse.starts))
    return sum(parts) + _hash_cells(rows * len(keys.counts) + keys.sparse.features, keys.sparse.keys)


def _stack(trees: dict[int, Tree]) -> State:
    nodes, subsets, majority = map(np.concatenate, zip(*trees.values(), strict=True))
    index = np.array([(seed, len(tree.nodes), len(tree.subsets)) for seed, tree in trees.items()], np.int64)
    return {"index": index, "subsets": subsets, "majority": majority} | {
        name: nodes[name] for name in NODE.names or ()
    }


def _unstack(state: State) -> Iterator[tuple[int, Tree]]:
    nodes = np.zeros(len(state["majority"]), NODE)
    for name in NODE.names or ():
        nodes[name] = state[name]
    node = subset = 0
    for seed, size, sets in state["index"].tolist():
        own = slice(node, node + size)
        yield seed, Tree(nodes[own], state["subsets"][subset : subset + sets], state["majority"][own])
        node, subset = node + size, subset + sets


@kernel
def _hash(values: Array, first: int, salt: int) -> int:
    total = uint64(0)
    for at in range(len(values)):
        total += uint64(mix(np.int64(values[at]), 4 * (first + at) + salt))
    return total  # type: ignore[return-value]


@kernel
def _hash_cells(places: Array, values: Array) -> int:
    total = uint64(0)
    for at in range(len(values)):
        total += uint64(mix(np.int64(values[at]), places[at]))
    return total  # type: ignore[return-value]
