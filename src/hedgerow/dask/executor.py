"""`Blocks` on a Dask cluster.

Each worker has one *shard* of the blocks. They live in an actor, so that a call is one message to each
worker and no task is scheduled. What calls have done to the blocks is in a journal on the client. When a
worker dies, Dask reads its rows again for another, which replays the journal.
"""

import asyncio
import contextlib
import copy
import itertools
import logging
import pickle
import threading
import weakref
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, NamedTuple, TypeVar

import cloudpickle
from distributed import Future

from hedgerow.core.blocks import Store
from hedgerow.dask.host import Build, Call, Host, Mode, Request
from hedgerow.dask.session import Session

Block = TypeVar("Block")
Result = TypeVar("Result")
Function = Callable[..., Any]

_POLL = 0.5  # Seconds of silence after which to ask whether a worker is still there.
_GRACE = 10.0  # Seconds for a nanny to replace a dead worker, before the others share its work.
_MOST_LOSSES = 4  # In one call. More suggest that the call itself kills them.
_log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Effects:
    """What is known of the functions that run on some blocks. Any other is taken to change them for good."""

    reads: Collection[Function] | None = ()  # These change nothing but caches. None stands for all.
    silent: Collection[Function] = ()  # These return nothing, so they can travel with the next call.
    summed: Collection[Function] = ()  # Callers only add these results up, so the workers can do that.
    erases: Mapping[Function, Collection[Function]] = field(default_factory=dict)  # Earlier calls of these.


STATELESS = Effects(reads=None)


class Shard(NamedTuple):
    """The blocks that `build` makes of the results of delayed `tasks`, on the worker at `address`."""

    build: Build
    tasks: Sequence[Any]
    address: str


class _Entry(NamedTuple):
    name: int  # Of the blocks that the call changed or made.
    function: Function
    call: bytes


@dataclass
class _Link:
    """The client's end of a `Host`. `backlog` holds the calls that it has yet to get."""

    shard: Shard
    future: Future
    backlog: list[bytes]
    actor: Any = None
    sent: int = 0


class Hosts:
    """The actors of one fit, and the journal from which any of them can be made again."""

    def __init__(self, session: Session, shards: Sequence[Shard], effects: Effects) -> None:
        self._session, self._client, self._effects = session, session.client, effects
        self._journal: list[_Entry] = []
        self._names = itertools.count(1)
        self._dropped: list[int] = []
        self._lock = threading.Lock()
        self._links = self._start(shards)

    def run(self, name: int, function: Function, arguments: tuple[Any, ...]) -> list[Any]:
        """Call a function on the blocks called `name`, and return the results shard by shard."""
        effects = self._effects
        call = cloudpickle.dumps(Call(name, function, arguments, None))
        with self._lock:
            if erased := effects.erases.get(function):
                self._journal = [
                    old for old in self._journal if old.name != name or old.function not in erased
                ]
            if function in effects.silent:
                self._defer(_Entry(name, function, call))
                return []
            results = self._ask(call, "sum" if function in effects.summed else "list")
            if effects.reads is not None and function not in effects.reads:
                self._journal.append(_Entry(name, function, call))
            return results

    def derive(self, name: int, function: Function, arguments: tuple[Any, ...]) -> int:
        """Make new blocks from those called `name`, and return their name."""
        with self._lock:
            new = next(self._names)
            self._defer(_Entry(new, function, cloudpickle.dumps(Call(name, function, arguments, new))))
            return new

    def drop(self, name: int) -> None:
        """Free some blocks, at the next call. The garbage collector calls this, so it takes no lock."""
        self._dropped.append(name)

    def _defer(self, entry: _Entry) -> None:
        self._forget_dropped()
        self._journal.append(entry)
        for link in self._links:
            link.backlog.append(entry.call)

    def _forget_dropped(self) -> None:
        while self._dropped:
            name = self._dropped.pop()
            self._journal = [entry for entry in self._journal if entry.name != name]
            for link in self._links:
                link.backlog.append(pickle.dumps(Call(name, None, (), None)))

    def _start(self, shards: Sequence[Shard]) -> list[_Link]:
        """Start actors. Once they have their rows, Dask frees its own copy, as no future for it is kept."""
        inputs = iter(self._session.compute([task for shard in shards for task in shard.tasks]))
        links = []
        for shard in shards:
            rows = list(itertools.islice(inputs, len(shard.tasks)))
            future = self._session.start_actor(shard.address, Host, shard.build, rows)
            links.append(_Link(shard, future, [entry.call for entry in self._journal]))
        return links

    def _ask(self, call: bytes, mode: Mode) -> list[Any]:
        """Return all the results, and rebuild the shards that do not answer."""
        self._forget_dropped()
        answers: dict[int, Any] = {}
        lost = list(range(len(self._links)))
        for _ in range(_MOST_LOSSES):
            replies = self._await({at: self._send(self._links[at], call, mode) for at in lost})
            answers.update((at, pickle.loads(reply)) for at, reply in replies.items())
            for answer in answers.values():
                if isinstance(answer, Exception):
                    raise answer
            lost = [at for at in lost if at not in answers]
            if not lost:
                return [result for at in range(len(self._links)) for result in answers[at]]
            self._replace(lost)
        raise ConnectionError(
            f"Workers died {_MOST_LOSSES} times in a row on the same rows, perhaps for lack of memory. "
            "Add workers, or give each more memory."
        )

    def _replace(self, lost: list[int]) -> None:
        """Give each lost shard to the worker that has the fewest."""
        homes = [link.shard.address for link in self._links]
        _log.warning(f"hedgerow: lost {', '.join(homes[at] for at in lost)}. Its rows are read again.")
        self._client.cancel([self._links[at].future for at in lost])
        with contextlib.suppress(TimeoutError):
            self._client.wait_for_workers(len(set(homes)), _GRACE)
        living = self._session.workers()
        for at in lost:
            homes[at] = ""
            homes[at] = min(living, key=homes.count)
        shards = [self._links[at].shard._replace(address=homes[at]) for at in lost]
        for at, link in zip(lost, self._start(shards), strict=True):
            self._links[at] = link

    def _send(self, link: _Link, call: bytes, mode: Mode) -> Any:
        """Return the awaitable reply, or None if the worker is gone."""
        while link.actor is None:
            try:
                handle = link.future.result(_POLL)
                with self._client.as_current():  # A handle belongs to the client under which it is made.
                    link.actor = copy.copy(handle)
            except TimeoutError:
                if link.future.status == "error":
                    raise
                if link.shard.address not in self._client.nthreads():
                    return None
        request = Request(link.sent, [*link.backlog, call], mode)
        link.backlog, link.sent = [], link.sent + 1
        try:
            return link.actor.answer(pickle.dumps(request))
        except (RuntimeError, ValueError):  # Dask already knows of the loss; its versions differ in the type.
            return None

    def _await(self, awaited: dict[int, Any]) -> dict[int, bytes]:
        """Return the replies that come. A call to a dead worker may never end, so the living are counted."""
        replies: dict[int, Any] = {}
        waiting = {at: reply for at, reply in awaited.items() if reply is not None}
        while waiting:
            replies.update(self._client.sync(_settle, waiting))
            waiting = {at: reply for at, reply in waiting.items() if at not in replies}
            if waiting:
                living = self._client.nthreads()
                waiting = {
                    at: reply
                    for at, reply in waiting.items()
                    if self._links[at].shard.address in living and self._links[at].future.status == "finished"
                }
        return {at: reply for at, reply in replies.items() if reply is not None}


async def _settle(awaited: dict[int, Any]) -> dict[int, bytes | None]:
    """Return the replies that arrive within `_POLL`, with None for each call that failed."""
    tasks = {asyncio.ensure_future(reply): at for at, reply in awaited.items()}
    done, late = await asyncio.wait(tasks, timeout=_POLL)
    for task in late:
        task.cancel()
    return {tasks[task]: None if task.exception() else task.result() for task in done}


class ClusterBlocks(Generic[Block]):
    """Blocks on the workers. `order` sorts their results into row order, if the shards do not lie so."""

    def __init__(self, hosts: Hosts, order: Sequence[int] | None = None, name: int = 0) -> None:
        self._hosts, self._order, self._name = hosts, order, name

    def run(self, function: Callable[..., Result], *arguments: Any) -> list[Result]:
        """Return `function(block, *arguments)` for each block, in row order."""
        results = self._hosts.run(self._name, function, arguments)
        if self._order is None or len(results) < len(self._order):  # The second: they have been summed.
            return results
        return [results[place] for place in self._order]

    def map(self, function: Callable[..., Result], *arguments: Any) -> Store[Result]:
        """Return the results of `run` as new blocks, each of which stays where it was made."""
        name = self._hosts.derive(self._name, function, arguments)
        made: ClusterBlocks[Result] = ClusterBlocks(self._hosts, self._order, name)
        # The finaliser holds these blocks, whose journal is needed for as long as the new ones live.
        weakref.finalize(made, self._release, name)
        return made

    def _release(self, name: int) -> None:
        self._hosts.drop(name)
