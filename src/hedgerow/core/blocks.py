"""The seam between solvers and rows.

A solver never touches rows. It asks `Blocks.run` to apply a function to each block of rows, and
combines the small results. A block is any object that holds some rows and their state. Whatever
implements `Blocks` decides where they live: `ThreadBlocks` keeps them in this process, and
`hedgerow.dask` on the workers of a cluster.

So that a solver runs on both, its functions are module-level and deterministic, take what they need as
arguments, and allow a block to be empty. A lost block is rebuilt by making the same calls again.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, Generic, Protocol, TypeVar

from hedgerow.core.threads import parallel_map

Block = TypeVar("Block")
Held = TypeVar("Held", covariant=True)
Result = TypeVar("Result")


class Blocks(Protocol[Held]):
    """Blocks of rows, wherever they live."""

    def run(self, function: Callable[..., Result], *arguments: Any) -> list[Result]:
        """Return `function(block, *arguments)` for each block, in row order."""


class Store(Blocks[Held], Protocol[Held]):
    """Blocks beside which others can be made."""

    def map(self, function: Callable[..., Result], *arguments: Any) -> "Store[Result]":
        """Return the results of `run` as new blocks, each of which stays where it was made."""


class ThreadBlocks(Generic[Block]):
    """Blocks in this process, shared among threads."""

    def __init__(self, blocks: Sequence[Block], threads: int) -> None:
        self.blocks = blocks
        self.threads = threads

    def run(self, function: Callable[..., Result], *arguments: Any) -> list[Result]:
        """Return `function(block, *arguments)` for each block, in row order."""
        return parallel_map(lambda block: function(block, *arguments), self.blocks, self.threads)

    def map(self, function: Callable[..., Result], *arguments: Any) -> Store[Result]:
        """Return the results of `run` as new blocks."""
        return ThreadBlocks(self.run(function, *arguments), self.threads)


def only_block(blocks: Blocks[Block]) -> Block | None:
    """Return the block if there is just one, in this process. A solver may then take a shorter way."""
    return blocks.blocks[0] if isinstance(blocks, ThreadBlocks) and len(blocks.blocks) == 1 else None


def row_spans(rows: int, parts: int, *, least: int = 1, align: int = 1) -> list[slice]:
    """Cut `rows` into at most `parts` even spans of about `least` rows or more.

    `least` keeps a small job in one piece, since a hand-off to a thread costs tens of microseconds.
    Every span starts at a multiple of `align`.
    """
    parts = max(1, min(parts, rows // max(least, align)))
    starts = [rows * part // parts // align * align for part in range(parts)]
    return [slice(start, stop) for start, stop in pairwise([*starts, rows])]
