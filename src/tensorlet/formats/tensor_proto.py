"""Converts between arrays and TensorProto, and between shapes and TensorShapeProto."""

import math
from typing import Any

import numpy as np

from tensorlet.core import dtypes, proto, shapes
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import (
    InvalidArgumentError,
    InvalidTypeError,
    ResourceExhaustedError,
    UnimplementedError,
)
from tensorlet.core.limits import reserve_memory
from tensorlet.core.shapes import Shape
from tensorlet.formats import wire

Array = np.ndarray[Any, Any]

# One value repeated more often than this is a broadcast view, not a filled array.
_LARGEST_FILLED_SPLAT = 1 << 16
_MAX_BYTES = np.iinfo(np.intp).max

# The typed field of each dtype, and the type of that field's items. The rest use `int_val`.
_FIELDS: dict[str, tuple[str, type]] = {
    "float32": ("float_val", np.float32),
    "float64": ("double_val", np.float64),
    "int64": ("int64_val", np.int64),
    "uint32": ("uint32_val", np.uint32),
    "uint64": ("uint64_val", np.uint64),
    "bool": ("bool_val", np.bool_),
    "complex64": ("scomplex_val", np.float32),
    "complex128": ("dcomplex_val", np.float64),
    "float16": ("half_val", np.int32),
    "bfloat16": ("half_val", np.int32),
}
_INT_FIELD = ("int_val", np.int32)


def decode_shape(message: Any) -> Shape:
    if message.unknown_rank:
        return None
    sizes = [dim.size for dim in message.dim]
    if len(sizes) > shapes.MAX_RANK:
        raise InvalidArgumentError(f"rank {len(sizes)} is above the limit of {shapes.MAX_RANK}")
    # Grappler writes sizes below -1 for unknown lengths that it can tell apart.
    return tuple([size if size >= 0 else None for size in sizes])


def encode_shape(shape: Shape, message: Any = None) -> Any:
    """Fills `message`, or a new TensorShapeProto, and returns it."""
    if message is None:
        message = proto.TensorShapeProto()
    message.Clear()
    message.SetInParent()
    message.unknown_rank = shape is None
    for size in shape or ():
        message.dim.add(size=-1 if size is None else size)
    return message


def decode_dtype(enum: int) -> DType:
    """The dtype for a number read from a file."""
    try:
        return dtypes.as_dtype(enum)
    except TypeError:
        raise InvalidArgumentError(f"{enum} is not the number of a dtype") from None


def decode_static_shape(message: Any) -> tuple[int, ...]:
    """The shape of stored data: fully known, and small enough to address."""
    shape = decode_shape(message)
    if not shapes.is_static(shape):
        raise InvalidArgumentError(f"a tensor's shape must be known, not {shapes.describe(shape)}")
    if math.prod(size or 1 for size in shape) > _MAX_BYTES // dtypes.complex128.size:
        raise InvalidArgumentError(f"the shape {shapes.describe(shape)} has too many elements")
    return shape


def decode_tensor(message: Any) -> Array:
    """The value of a TensorProto, as a read-only array."""
    dtype = decode_dtype(message.dtype)
    shape = decode_static_shape(message.tensor_shape)
    if dtype.kind == "handle":
        raise UnimplementedError(f"a stored tensor of dtype {dtype} cannot be read")
    content = message.tensor_content
    if content:
        return decode_content(content, dtype, shape)
    array = _expand(typed_values(message, dtype), shape)
    array.flags.writeable = False
    return array


def decode_content(content: bytes | memoryview, dtype: DType, shape: tuple[int, ...]) -> Array:
    """Raw little-endian data as a read-only array; numbers are not copied."""
    count = math.prod(shape)
    if dtype is dtypes.string:
        lengths, start = wire.read_varints(content, count)
        array = split_strings(content[start:], lengths)
    elif len(content) != count * dtype.size:
        raise InvalidArgumentError(
            f"a {dtype} tensor of shape {shapes.describe(shape)} needs {count * dtype.size} bytes,"
            f" but has {len(content)}"
        )
    else:
        array = np.frombuffer(content, dtype.dtype)
    array = array.reshape(shape)
    array.flags.writeable = False
    return array


def split_strings(data: bytes | memoryview, lengths: list[int]) -> Array:
    """Cuts `data` into a vector of strings."""
    if sum(lengths) != len(data):
        raise InvalidArgumentError(f"strings of {sum(lengths)} bytes are stored in {len(data)}")
    data = bytes(data)
    strings = np.empty(len(lengths), object)
    start = 0
    for index, length in enumerate(lengths):
        strings[index] = data[start : start + length]
        start += length
    return strings


def typed_values(message: Any, dtype: DType) -> Array:
    """What the dtype's own field of a TensorProto holds, as a vector."""
    if dtype is dtypes.string:
        return np.fromiter(message.string_val, object, len(message.string_val))
    if dtype.is_floating and dtype.size == 1:
        return np.frombuffer(message.float8_val, dtype.dtype)
    field, item_type = _FIELDS.get(dtype.name, _INT_FIELD)
    values: Array = np.array(getattr(message, field), item_type)
    if dtype.is_complex:
        if len(values) % 2:
            raise InvalidArgumentError("a complex tensor holds an odd number of parts")
        return values.view(dtype.dtype)
    if field == "half_val":
        return values.astype(np.uint16).view(dtype.dtype)
    return values.astype(dtype.dtype, copy=False)


def _expand(values: Array, shape: tuple[int, ...]) -> Array:
    """Cuts a long list, repeats the last value of a short one, and gives zeros for none."""
    count = math.prod(shape)
    if len(values) >= count:
        return values[:count].reshape(shape)
    if not len(values):
        values = np.array([b""], object) if values.dtype == object else np.zeros(1, values.dtype)
    if len(values) == 1 and count > _LARGEST_FILLED_SPLAT:
        return np.broadcast_to(values.reshape(()), shape)
    if count * values.itemsize > wire.LARGEST_MESSAGE:
        raise ResourceExhaustedError(
            f"{len(values)} values cannot stand for a tensor of shape {shapes.describe(shape)}:"
            " a constant may take 2 GB at most"
        )
    reserve_memory(count * values.itemsize, "a constant")
    filled = np.empty(count, values.dtype)
    filled[: len(values)] = values
    filled[len(values) :] = values[-1:]
    return filled.reshape(shape)


def encode_tensor(array: Any, dtype: DType, message: Any = None) -> Any:
    """Fills `message`, or a new TensorProto, and returns it."""
    if dtype.kind == "handle":
        raise UnimplementedError(f"a tensor of dtype {dtype} cannot be stored")
    array = np.asarray(array, dtype.dtype)
    if message is None:
        message = proto.TensorProto()
    message.Clear()
    message.dtype = dtype.enum
    encode_shape(array.shape, message.tensor_shape)
    if array.size > _LARGEST_FILLED_SPLAT and not any(array.strides):
        set_typed_values(message, np.array(array.flat[:1]), dtype)
    elif array.size == 1 or dtype is dtypes.string:
        set_typed_values(message, array.ravel(), dtype)
    else:
        message.tensor_content = array.tobytes()
    return message


def set_typed_values(message: Any, values: Array, dtype: DType) -> None:
    """Puts a vector in the dtype's own field of a TensorProto."""
    if dtype.kind == "handle":
        raise UnimplementedError(f"a tensor of dtype {dtype} cannot be stored")
    if dtype is dtypes.string:
        message.string_val.extend(as_bytes(item) for item in values)
    elif dtype.is_floating and dtype.size == 1:
        message.float8_val = values.tobytes()
    else:
        field, item_type = _FIELDS.get(dtype.name, _INT_FIELD)
        if dtype.is_complex:
            values = values.view(item_type)
        elif field == "half_val":
            values = values.view(np.uint16)
        getattr(message, field).extend(values.astype(item_type).tolist())


def as_bytes(item: Any) -> bytes:
    """One string element as it is stored."""
    if isinstance(item, str):
        return item.encode(errors="surrogateescape")
    if not isinstance(item, bytes | bytearray | memoryview):
        raise InvalidTypeError(f"expected str or bytes, not {type(item).__name__}")
    return bytes(item)
