"""The memory through which a `CompiledModel` takes inputs and gives outputs."""

import math
from typing import Any, Self

import numpy as np

from tensorlet.core.errors import InvalidValueError
from tensorlet.core.spec import Array
from tensorlet.lite.errors import also


class TensorBuffer:
    """Bytes of a fixed size. As in LiteRT, reading and writing never convert them."""

    def __init__(self, array: Array) -> None:
        self._array: Array | None = array

    @classmethod
    def create_from_host_memory(cls, data_array: Array) -> Self:
        """A buffer that shares the array's memory."""
        if not _of_numbers(data_array).flags.c_contiguous:
            raise InvalidValueError("an array must be C-contiguous to share its memory")
        return cls(data_array.reshape(-1))

    def write(self, data_array: Array) -> None:
        """Copies an array to the start of the buffer."""
        array = _of_numbers(data_array)
        # LiteRT has no buffers of float64, so this is a list of Python floats that was not cast.
        if array.dtype == np.float64 != self._held().dtype:
            raise InvalidValueError(f"the buffer holds {self._held().dtype}, not float64")
        target = self._view(array.shape, array.dtype)
        if not target.flags.writeable:
            raise InvalidValueError("the buffer shares the memory of a read-only array")
        target[...] = array

    def read(self, num_elements: int, output_dtype: Any) -> Array:
        """A flat copy of the first elements."""
        try:
            wanted = _of_numbers(np.empty(0, output_dtype)).dtype
        except TypeError:
            raise InvalidValueError(f"{output_dtype!r} is not a dtype") from None
        if not isinstance(num_elements, int | np.integer) or num_elements < 0:
            raise InvalidValueError(f"{num_elements!r} is not a number of elements")
        return self._view((int(num_elements),), wanted).copy()

    def get_tensor_details(self) -> dict[str, Any]:
        return {"dtype": self._held().dtype.name, "shape": list(self._held().shape)}

    def destroy(self) -> None:
        self._array = None

    def _held(self) -> Array:
        if self._array is None:
            raise InvalidValueError("the buffer has been destroyed")
        return self._array

    def _view(self, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        data, size = self._held().reshape(-1).view(np.uint8), math.prod(shape) * dtype.itemsize
        if size > data.size:
            message = f"{dtype}{list(shape)} takes {size} bytes, but the buffer has {data.size}"
            raise also(RuntimeError, InvalidValueError(message))
        return data[:size].view(dtype).reshape(shape)


def _of_numbers(array: Any) -> Array:
    if not isinstance(array, np.ndarray) or array.dtype.kind in "OSUT" or not array.dtype.isnative:
        found = array.dtype if isinstance(array, np.ndarray) else type(array).__name__
        raise InvalidValueError(f"a buffer takes a NumPy array of numbers, not {found}")
    return array
