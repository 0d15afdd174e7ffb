"""The bytes of an input: a file, a compressed file or a pipe, which can be opened more than once."""

import contextlib
import io
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from hedgerow.core.errors import InputError
from hedgerow.io.limits import LONGEST_LINE, refuse_past

_COMPRESSIONS = {b"\x1f\x8b\x08": "gzip", b"BZh91AY&SY": "bz2", b"\x28\xb5\x2f\xfd": "zstd"}


@dataclass(frozen=True)
class Source:
    """A regular file or a folder of Parquet files, what messages call it, and its first bytes."""

    path: Path
    title: str
    signature: bytes

    def open(self) -> Any:
        """Return an Arrow stream of the bytes, decompressed."""
        codec = next((name for mark, name in _COMPRESSIONS.items() if self.signature.startswith(mark)), None)
        return pa.input_stream(pa.OSFile(os.fsencode(self.path)), compression=codec)

    def lines(self, encoding: str) -> Iterator[str]:
        """Yield the lines of text, with their ends and without a byte-order mark."""
        try:
            with io.TextIOWrapper(self.open(), encoding, newline="") as text:
                line = text.readline(LONGEST_LINE + 1).removeprefix("\ufeff")
                while line:
                    refuse_past(LONGEST_LINE, len(line), self.title, "characters in one line")
                    yield line
                    line = text.readline(LONGEST_LINE + 1)
        except UnicodeError:
            raise InputError(
                f"{self.title} is not {encoding} text. If it is a table, name its encoding: "
                "--encoding cp1252 for most files from Windows, or --encoding utf-16."
            ) from None
        except OSError as fault:
            raise InputError(f"{self.title} is damaged or cut short: {fault}.") from None


@contextlib.contextmanager
def open_source(path: str | os.PathLike[str]) -> Iterator[Source]:
    """Open `path`, or standard input for "-". What comes from a pipe is kept in a temporary file."""
    path = Path(path)
    piped = str(path) == "-"
    title = "Standard input" if piped else str(path)
    if not piped and path.is_dir():
        yield Source(path, title, b"PAR1")
        return
    with contextlib.ExitStack() as stack:
        stream = sys.stdin.buffer if piped else stack.enter_context(path.open("rb"))
        signature = stream.read(16)
        if not signature:
            raise InputError(f"{title} is empty.")
        if piped or not path.is_file():
            path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hedgerow-"))) / "input"
            with path.open("wb") as copy:
                copy.write(signature)
                shutil.copyfileobj(stream, copy)
        yield Source(path, title, signature)
