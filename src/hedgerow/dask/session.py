"""The client that one fit runs on, and the futures that it leaves there."""

import contextlib
import logging
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from distributed import Client, Future, LocalCluster, as_completed, get_client

from hedgerow.core.errors import InputError
from hedgerow.core.threads import thread_count

_LOOPBACK = "127.0.0.1"
_CONNECTING = 10  # Seconds.


class Session:
    """Submits work, so that all of it can be withdrawn when the fit ends or is interrupted."""

    def __init__(self, client: Client) -> None:
        self.client = client
        self._futures: weakref.WeakSet[Future] = weakref.WeakSet()
        self._actors: list[Future] = []  # Dask's own handles keep an actor alive until it is cancelled.

    def workers(self) -> dict[str, int]:
        """Return the threads of each worker by address, once there is a worker."""
        while not (threads := self.client.nthreads()):
            logging.getLogger(__name__).warning("hedgerow: the cluster has no worker. Waiting for one.")
            self.client.wait_for_workers(1)
        return dict(threads)

    def compute(self, tasks: Sequence[Any]) -> list[Future]:
        """Start delayed tasks, which nobody else has."""
        futures: list[Future] = self.client.compute(list(tasks))
        self._futures.update(futures)
        return futures

    def gather(self, tasks: Sequence[Any]) -> list[Any]:
        """Return the results of delayed tasks."""
        return list(self.client.gather(self.compute(tasks)))

    def wait(self, futures: Sequence[Future]) -> None:
        """Return when the futures have their results, or raise the first one's error."""
        for future in as_completed(futures):
            if future.status != "finished":
                future.result()

    def start_actor(self, address: str, kind: Callable[..., Any], *arguments: Any) -> Future:
        """Make an object on a worker."""
        self._actors.append(self.client.submit(kind, *arguments, pure=False, actor=True, workers=[address]))
        return self._actors[-1]

    def close(self) -> None:
        """Free what the fit holds on the workers."""
        if self.client.status == "running":
            self.client.cancel([*self._futures, *self._actors])


@contextlib.contextmanager
def open_session(n_jobs: int | None = None, address: str | None = None) -> Iterator[Session]:
    """Use the scheduler at `address`, or the current client, or else a `LocalCluster` of `n_jobs` threads."""
    with contextlib.ExitStack() as stack:
        if address is not None:
            try:
                stack.enter_context(Client(address, timeout=_CONNECTING))
            except (OSError, ValueError) as fault:
                raise InputError(f"No Dask scheduler answers at {address!r}: {fault}") from None
        try:
            client = get_client()
        except ValueError:
            # Kernels release the GIL, so threads do as well as processes, and need no `__main__` guard.
            cluster = stack.enter_context(local_cluster(1, thread_count(n_jobs), processes=False))
            client = stack.enter_context(Client(cluster, direct_to_workers=True))
        yield stack.enter_context(contextlib.closing(Session(client)))


def local_cluster(workers: int, threads: int, **options: Any) -> LocalCluster:
    """Return a cluster that only this machine can reach, with no dashboard."""
    return LocalCluster(
        n_workers=workers,
        threads_per_worker=threads,
        host=_LOOPBACK,
        protocol="tcp://",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"},
        **{"silence_logs": logging.CRITICAL, **options},
    )
