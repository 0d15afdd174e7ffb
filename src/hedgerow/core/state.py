"""How a model declares what `save` writes, and checks what `load` reads.

An estimator lists its fitted attributes, with their types, in `saved_state`. Its constructor parameters
are saved without being listed. A dataclass or named tuple among those types needs no mark: its
annotated fields are its declaration.

    @dataclass(frozen=True)
    class Stumps:
        features: Array
        cuts: Array

        def check_state(self) -> None:
            require_array(self.features, "features", np.int32, (None,), low=0)
            require_array(self.cuts, "cuts", np.float64, self.features.shape, finite=True)

    class Voter(BaseEstimator):
        saved_state: ClassVar[SavedState] = {
            "schema_": Schema,  # Brings back n_features_in_ and feature_names_in_ too.
            "classes_": Array,
            "stumps_": Stumps,
            "certificate_": Certificate | None,
        }

        def check_state(self) -> None:
            require_array(self.classes_, "classes", None, (None,))
            require_array(self.stumps_.features, "features", np.int32, (None,), below=self.schema_.width)

`load` enforces the declared types, then calls each `check_state`, innermost first. A file can hold any
values, so the hooks must prove whatever a kernel trusts: dtypes, shapes, index ranges, that loops end,
and any constructor parameter that prediction reads. A dataclass's `__post_init__` runs after its hook.
Whatever can be derived is not declared: make it a `cached_property`, or an `init=False` field.

The types: None, bool, int, float, str, `Literal`, `Array` (numbers, text, dates, or objects that are
labels), `csr_array`, tuples, lists, dicts, dataclasses, unions of these, and `Any` for plain data such
as a label. The estimator must be a public name of `hedgerow`. Class and field names are part of the
file format. `save` runs the same checks, so that it never writes a file that cannot be read.
"""

from typing import Any, TypeAlias

import numpy as np

from hedgerow.core.errors import InputError
from hedgerow.core.types import Array

SavedState: TypeAlias = dict[str, Any]


def require(holds: Any, fault: str) -> None:
    """Refuse the file, saying `fault`, unless `holds`."""
    if not holds:
        raise InputError(fault)


def require_array(
    array: Array,
    name: str,
    dtype: Any,
    shape: tuple[int | None, ...],
    *,
    low: float | None = None,
    below: float | None = None,
    finite: bool = False,
    order: str = "C",
) -> None:
    """Refuse the file unless `array` is as described, with `low <= value < below` throughout.

    `dtype` may be a tuple of choices, or None for any; None in `shape` is any length. `order` is the
    memory layout: "C", "F", or "A" for either.
    """
    choices = dtype if isinstance(dtype, tuple) else (dtype,)
    require(
        dtype is None or any(array.dtype == choice for choice in choices),
        f"{name} has the type {array.dtype}",
    )
    require(
        array.ndim == len(shape)
        and all(want in (None, got) for want, got in zip(shape, array.shape, strict=True)),
        f"{name} has the shape {array.shape}",
    )
    layouts = {"C": array.flags.c_contiguous, "F": array.flags.f_contiguous, "A": array.flags.forc}
    require(layouts[order], f"{name} is stored in the wrong order")
    if array.size:
        require(not finite or np.isfinite(array).all(), f"{name} is not finite")
        require(low is None or array.min() >= low, f"{name} has a value under {low}")
        require(below is None or array.max() < below, f"{name} has a value of {below} or more")
