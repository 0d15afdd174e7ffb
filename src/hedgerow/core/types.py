"""Type names used throughout."""

from typing import Any, TypeAlias

import numpy as np

# Not `NDArray`, which newer NumPy makes an opaque alias: model files are checked against this at run time.
Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
