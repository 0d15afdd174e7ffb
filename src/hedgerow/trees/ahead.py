"""Growing a few trees on the same weights, so that a table too small to share among threads can use them.

Only the shapes of the trees lag behind the weights: the booster values each one's leaves in its turn.
"""

from collections.abc import Callable, Sequence
from typing import Any

from hedgerow.core.blocks import Blocks, only_block
from hedgerow.core.threads import parallel_map
from hedgerow.trees.growing import Grower, Problem, TreeSettings
from hedgerow.trees.layout import Tree
from hedgerow.trees.rows import Rows

Grow = Callable[[int], Tree]
_THREADED_ROWS = 1500  # On fewer, a tree takes less time than a hand-off.


class Ahead:
    """Hands out a tree of each of the `kinds` in turn. The trees do not depend on the count of threads.

    `wrap` may put something between the grower of a turn and its caller.
    """

    def __init__(
        self,
        blocks: Blocks[Rows],
        problem: Problem,
        kinds: Sequence[TreeSettings],
        threads: int,
        wrap: Callable[[Grow, int], Grow],
    ) -> None:
        self._ready: list[Tree] = []
        self._block = only_block(blocks) if threads > 1 and problem.rows >= _THREADED_ROWS else None
        self._threads = 1 if self._block is None else threads
        if self._block is None:
            self._twins: list[Any] = []
            growers = {kind: Grower(blocks, problem, kind, threads) for kind in kinds}
            grows = [growers[kind].grow for kind in kinds]
        else:
            twins = [blocks.map(Rows.twin) for _ in kinds]  # type: ignore[attr-defined]
            self._twins = [only_block(twin) for twin in twins]
            grows = [Grower(twin, problem, kind, 1).grow for twin, kind in zip(twins, kinds, strict=True)]
        self._grows = [wrap(grow, turn) for turn, grow in enumerate(grows)]

    def __call__(self, seed: int) -> Tree:
        """Return the next tree."""

        def grow(turn: int) -> Tree:
            tree = self._grows[turn](seed ^ turn << 56)
            if self._block is not None:
                self._block.routed[id(tree)] = self._twins[turn].route(tree)
            return tree

        if not self._ready:
            self._ready = parallel_map(grow, range(len(self._grows)), self._threads)
        return self._ready.pop(0)
