"""Where a solver leaves its progress, so that a later run of the same fit can go on from there.

    slot = open_slot("game", lambda: (shape, row_sums))  # Whatever tells this fit from any other.
    strategy = slot.saved["row"] if slot.saved else uniform
    while ...:
        slot.keep(lambda: {"row": strategy})

Outside a `hedgerow.checkpoint` block neither function is called, and `saved` is empty. Inside, the latest
function given to `keep` is called when a write is due, and when the block ends, even by Ctrl-C. It may be
called from another thread, so it must see a whole state: bind arrays that will not change afterwards.
"""

import contextlib
import hashlib
import os
import threading
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

import numpy as np

import hedgerow
from hedgerow.core.types import Array

State: TypeAlias = dict[str, Array]

_open: list["Progress"] = []
if hasattr(os, "register_at_fork"):  # Two processes must not write one file.
    os.register_at_fork(after_in_child=_open.clear)


class Slot:
    """One fit's place in a checkpoint. `saved` is what an earlier run left there."""

    def __init__(self, saved: State, owner: "Progress | None") -> None:
        self.saved, self.owner = saved, owner
        self.snapshot: Callable[[], State] = lambda: saved

    def keep(self, snapshot: Callable[[], State]) -> None:
        """Note how to get the present state."""
        if self.owner is not None:
            self.snapshot = snapshot
            self.owner.write_if_due()


class Progress:
    """The states of some fits, by key. `write` stores them, no more often than `every` seconds."""

    def __init__(
        self, saved: dict[str, State], write: Callable[[dict[str, State]], None], every: float
    ) -> None:
        self._slots = {key: Slot(state, self) for key, state in saved.items()}
        self._write, self._every = write, every
        self._due = time.monotonic() + every
        self._unrecognised = bool(saved)
        self._lock = threading.Lock()

    def slot(self, key: str) -> Slot:
        """Return the slot of one fit. Those of other fits are kept as they are."""
        with self._lock:
            if self._unrecognised and key not in self._slots:
                warnings.warn(
                    "The checkpoint is of other data or settings, so this fit starts from the beginning.",
                    stacklevel=3,
                )
            self._unrecognised = False
            slot = self._slots[key] = Slot(self._slots[key].snapshot() if key in self._slots else {}, self)
            return slot

    def write_if_due(self, force: bool = False) -> None:
        """Write all the states."""
        with self._lock:
            if force or time.monotonic() >= self._due:
                states = {key: state for key, slot in self._slots.items() if (state := slot.snapshot())}
                if states:
                    self._write(states)
                self._due = time.monotonic() + self._every

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        """Serve the fits of this process until the block ends."""
        _open.append(self)
        try:
            yield
        finally:
            _open.remove(self)
            self.write_if_due(force=True)


def open_slot(solver: str, identity: Callable[[], Iterable[Any]]) -> Slot:
    """Return the slot of the fit that `identity` describes, by arrays and by values with a stable `repr`."""
    if not _open:
        return Slot({}, None)
    digest = hashlib.sha256(hedgerow.__version__.encode())
    for value in identity():
        digest.update(value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode())
    return _open[-1].slot(f"{solver}-{digest.hexdigest()[:32]}")
