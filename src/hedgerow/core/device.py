"""Arrays that CuPy, PyTorch or another array API library holds, and the way to and from them."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from hedgerow.core.errors import InputError
from hedgerow.core.types import Array


def is_device_array(array: Any) -> bool:
    """Whether this is an array of CuPy, PyTorch or another library that is not NumPy."""
    return not isinstance(array, np.ndarray) and hasattr(array, "__dlpack__") and hasattr(array, "device")


def to_host(array: Any) -> Any:
    """Return a device's array as a NumPy array, which may share its memory, and anything else as it is."""
    if not is_device_array(array):
        return array
    import array_api_compat

    if array_api_compat.is_torch_array(array):
        short = array.is_floating_point() and array.element_size() < 4  # NumPy has no bfloat16.
        return (array.float() if short else array).numpy(force=True)
    return array.get() if array_api_compat.is_cupy_array(array) else np.from_dlpack(array, device="cpu")


@dataclass(frozen=True)
class Device:
    """An array API namespace, and one of its devices."""

    xp: Any
    place: Any

    @classmethod
    def of(cls, array: Any) -> Self | None:
        """Return where `array` lives, or None if it is no device's array."""
        if not is_device_array(array):
            return None
        import array_api_compat

        xp, place = array_api_compat.array_namespace(array), array_api_compat.device(array)
        if "float64" not in xp.__array_namespace_info__().dtypes(device=place):
            raise InputError(f"The bounds need float64, which the device {place} does not offer.")
        return cls(xp, place)

    def send(self, array: Array, dtype: Any = None) -> Any:
        """Return a NumPy array as one on the device."""
        return self.xp.asarray(np.require(array, requirements=["C", "W"]), dtype=dtype, device=self.place)
