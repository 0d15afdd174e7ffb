"""Output files that appear whole or not at all."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from hedgerow.core.errors import InputError


@contextlib.contextmanager
def atomic_output(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a draft that replaces `path` when the block ends. After an error, `path` is as it was."""
    if Path(path).exists() and not Path(path).is_file():  # A pipe or a device cannot be replaced.
        with Path(path).open("wb") as stream:
            yield stream
        return
    target = Path(path).resolve()  # Write through a symbolic link, as `open` would.
    check_writable(path)
    draft = target.with_name(f".hedgerow-{secrets.token_hex(8)}.part")
    try:
        with draft.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, draft)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def check_writable(path: str | os.PathLike[str]) -> None:
    """Refuse a path that `atomic_output` could not write, so that a command can fail before its work."""
    given = Path(path)
    folder = given.resolve().parent
    if given.is_dir():
        fault = "it is a folder"
    elif given.exists() and not os.access(given, os.W_OK):
        fault = "it is read-only"
    elif given.exists() and not given.is_file():
        return
    elif not folder.is_dir():
        fault = f"there is no folder {folder}"
    elif not os.access(folder, os.W_OK):
        fault = f"the folder {folder} is read-only"
    else:
        return
    raise InputError(f"Cannot write {given}: {fault}.")
