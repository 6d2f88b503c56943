"""Python values to arrays, by TensorFlow's rules: never a silent loss of meaning."""

import reprlib
from operator import countOf
from typing import Any

import numpy as np

from tensorlet.core import dtypes
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidTypeError, InvalidValueError, ResourceExhaustedError
from tensorlet.core.spec import Array

# A value converts to its own kind or a later one.
KIND_ORDER = {"bool": 0, "int": 1, "uint": 1, "quantized": 1, "float": 2, "complex": 3}


class Castable(np.ndarray):
    """An array that takes on any dtype, as every array does in TensorFlow: 1.7 may become 1."""


def castable(value: Any) -> Any:
    is_numeric = type(value) is np.ndarray and value.dtype.kind in "fiu"
    return value.view(Castable) if is_numeric else value


def to_array(value: Any, dtype: DType | None = None) -> Array:
    """`value` as an array of `dtype`; it may share memory with `value`.

    Without a dtype, arrays keep theirs, Python floats become float32, and Python integers int32
    (int64 if they need it).
    """
    if type(value) is np.ndarray and dtype is not None:
        if value.dtype == dtype.dtype and dtype is not dtypes.string:
            return value
    elif isinstance(value, bytes | str):
        value = _object_array(value)
    array = _as_numpy(value)
    if type(value) is Castable and dtype is not None and dtype.kind in KIND_ORDER:
        with np.errstate(all="ignore"):
            return array.astype(dtype.dtype, copy=False)
    if array.dtype.kind in "OSUT":
        return _from_objects(value if array.dtype.kind in "SU" else array, dtype)
    if dtype is None:
        dtype = dtypes.of_numpy(array.dtype) if has_dtype(value) else _default_dtype(value, array)
    return _cast(array, dtype)


def has_dtype(value: Any) -> bool:
    """Whether `value` states its own dtype, as an array does and a Python number does not."""
    while isinstance(value, list | tuple) and value:
        value = value[0]
    return hasattr(value, "dtype") or hasattr(value, "__array__")


def frozen(array: Array) -> Array:
    """An array with these values that nobody can change; it is a copy only if it has to be."""
    root: Any = array
    while isinstance(root, np.ndarray) and not root.flags.writeable and root.base is not None:
        root = root.base
    if root.flags.writeable if isinstance(root, np.ndarray) else _is_writable_buffer(root):
        array = array.copy()
        array.flags.writeable = False
    return array


def _is_writable_buffer(owner: Any) -> bool:
    try:
        return not memoryview(owner).readonly
    except TypeError:
        return True


def _as_numpy(value: Any) -> Array:
    try:
        return np.asarray(value)
    except UnicodeDecodeError:  # NumPy takes bytes beside text for ASCII.
        return _object_array(value)
    except ValueError:
        raise InvalidValueError(
            f"{reprlib.repr(value)} is not a tensor: its rows differ in length or depth"
        ) from None


def _object_array(value: Any) -> Array:
    # NumPy's own string dtypes would drop trailing NULs.
    return np.array(value, dtype=object)


def _default_dtype(value: Any, array: Array) -> DType:
    if array.dtype.kind == "f":
        return dtypes.float32
    if array.dtype.kind == "i":
        fits = array.size == 0 or (array.min() >= -(2**31) and array.max() < 2**31)
        return dtypes.int32 if fits else dtypes.int64
    return dtypes.of_numpy(array.dtype)


def _from_objects(value: Any, dtype: DType | None) -> Array:
    objects = value if isinstance(value, np.ndarray) else _object_array(value)
    if dtype is not None and dtype.kind == "handle":
        return objects
    may_be_text = dtype in (None, dtypes.string)
    is_ready = objects.dtype == object and countOf(map(type, objects.flat), bytes) == objects.size
    if may_be_text and is_ready:
        return objects
    items = objects.ravel().tolist()
    if may_be_text and all(issubclass(kind, bytes | str) for kind in set(map(type, items))):
        return _object_array([_utf8(item) for item in items]).reshape(objects.shape)
    numbers = _as_numpy(items)
    if numbers.dtype.kind not in "OSUT" and numbers.ndim == 1:
        return to_array(items, dtype).reshape(objects.shape)
    wanted = "a tensor" if dtype is None else dtype.name
    raise InvalidTypeError(f"cannot convert {reprlib.repr(objects.tolist())} to {wanted}")


def _utf8(item: bytes | str) -> bytes:
    try:
        return item.encode() if isinstance(item, str) else bytes(item)
    except UnicodeEncodeError as error:
        raise InvalidValueError(f"{reprlib.repr(item)} is not valid text: {error.reason}") from None


def _cast(array: Array, dtype: DType) -> Array:
    if array.dtype == dtype.dtype or array.size == 0:
        return array.astype(dtype.dtype, copy=False)
    source = dtypes.of_numpy(array.dtype)
    if KIND_ORDER[source.kind] > KIND_ORDER.get(dtype.kind, -1):
        raise InvalidTypeError(f"expected {dtype.name} values, but got {source.name}")
    try:
        with np.errstate(over="ignore"):
            result = array.astype(dtype.dtype)
    except MemoryError as error:
        raise ResourceExhaustedError(str(error)) from None
    if KIND_ORDER[dtype.kind] == 1 and not np.array_equal(result, array):
        raise InvalidValueError(f"{array[result != array].flat[0]} does not fit in {dtype.name}")
    return result
