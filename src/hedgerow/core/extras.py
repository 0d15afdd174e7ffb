"""Say what to install when a library of an optional extra is missing."""

import contextlib
from collections.abc import Iterator

from hedgerow.core.errors import InputError


class MissingExtraError(ImportError, InputError):
    """An optional library is not installed. A command reports it as it does a fault in the input."""


@contextlib.contextmanager
def needs_extra(extra: str, job: str) -> Iterator[None]:
    """Wrap the imports of an extra: `with needs_extra("plot", "Drawing"): import matplotlib`."""
    try:
        yield
    except ModuleNotFoundError as fault:
        library = (fault.name or "a library").partition(".")[0]
        raise MissingExtraError(
            f"{job} needs {library}, which is not installed: pip install 'hedgerow[{extra}]'", name=fault.name
        ) from None
