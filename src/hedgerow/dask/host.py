"""The actor that holds one worker's blocks, and the messages that it takes."""

import pickle
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, TypeAlias

from distributed import get_worker

from hedgerow.core.blocks import Store, ThreadBlocks

Build: TypeAlias = Callable[[list[Any], int], Sequence[Any]]  # From rows and a count of threads, to blocks.
Mode: TypeAlias = Literal["list", "sum"]


class Call(NamedTuple):
    """Run `function` on the blocks called `name`, and keep the results as `new`. No function drops them."""

    name: int
    function: Callable[..., Any] | None
    arguments: tuple[Any, ...]
    new: int | None


class Request(NamedTuple):
    """The `number`-th message to a host: pickled calls, of which the last one's results are wanted."""

    number: int
    calls: list[bytes]
    mode: Mode


class Host:
    """Holds sets of blocks by name. Set 0 is built from the rows."""

    def __init__(self, build: Build, rows: list[Any]) -> None:
        threads = int(get_worker().state.nthreads)
        self._sets: dict[int, Store[Any]] = {0: ThreadBlocks(build(rows, threads), threads)}
        self._answered = 0

    def answer(self, message: bytes) -> bytes | None:
        """Return the pickled results of a `Request`, or its error. None says that a message was missed."""
        request = pickle.loads(message)
        if request.number != self._answered:
            return None
        self._answered += 1
        results: Any
        try:
            for call in request.calls:
                results = self._make(pickle.loads(call))
            if request.mode == "sum":
                results = [_total(results)]
        except Exception as error:  # Sent as a value, so that it cannot pass for a fault of the network.
            results = error
        return pickle.dumps(results, pickle.HIGHEST_PROTOCOL)

    def _make(self, call: Call) -> list[Any]:
        if call.function is None:
            self._sets.pop(call.name, None)
        elif call.new is None:
            return self._sets[call.name].run(call.function, *call.arguments)
        else:
            self._sets[call.new] = self._sets[call.name].map(call.function, *call.arguments)
        return []


def _total(results: Sequence[Any]) -> Any:
    if isinstance(results[0], tuple):
        return tuple(map(_total, zip(*results, strict=True)))
    return sum(results[1:], results[0])
