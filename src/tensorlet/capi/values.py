"""Reads and writes a client's strings, buffers and tensors."""

import ctypes
import importlib
from collections.abc import Iterator
from typing import Any

from tensorlet.capi.shim.memory import Bytes, Ints, Words
from tensorlet.capi.shim.services import native
from tensorlet.capi.shim.status import Buffer, Status
from tensorlet.capi.shim.tensors import Tensor
from tensorlet.core import dtypes, proto
from tensorlet.core.dtypes import DType
from tensorlet.core.errors import InvalidArgumentError
from tensorlet.core.shapes import Shape
from tensorlet.core.spec import Array

_BYTES_HEADER = bytes.__basicsize__ - 1


def text_at(address: int) -> str:
    if not address:
        raise InvalidArgumentError("a string is NULL")
    return ctypes.string_at(address).decode(errors="surrogateescape")


def texts_at(addresses: Words, count: int) -> list[str]:
    return list(map(text_at, addresses.read(count)))


def sized_items(addresses: Words, sizes: Words, count: int) -> list[bytes]:
    return [Bytes(at).take(size) for at, size in zip(addresses.read(count), sizes.read(count))]


def address_of(data: bytes) -> int:
    """Of its content, which a zero byte follows."""
    return id(data) + _BYTES_HEADER


class Texts(dict[str, bytes]):
    """C strings that last as long as their owner."""

    def address(self, text: str) -> int:
        return address_of(self.setdefault(text, text.encode(errors="surrogateescape")))


lasting = Texts()
"""For the few names that belong to no handle."""


def new_text(text: str, size: Words) -> int:
    """A string for the client to `free`."""
    data = text.encode()
    size[0] = len(data)
    duplicate = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_char_p)(("strdup", ctypes.CDLL(None)))
    return duplicate(data)


def parse(message_class: Any, data: Bytes, size: int) -> Any:
    return proto.coerce(message_class, data.take(size))


def parse_buffer(message_class: Any, buffer: Buffer) -> Any:
    if not buffer:
        raise InvalidArgumentError(f"the buffer with the {message_class.DESCRIPTOR.name} is NULL")
    return parse(message_class, buffer.data, buffer.length)


def fill(buffer: Buffer, message: Any) -> None:
    if not buffer or buffer.data:
        raise InvalidArgumentError("the buffer for the result is NULL, or is not empty")
    data = _serialized(message)
    if not native.fill_buffer(buffer, data, len(data)):
        raise MemoryError


def new_buffer(message: Any) -> int:
    data = _serialized(message)
    return native.TF_NewBufferFromString(data, len(data))


def _serialized(message: Any) -> bytes:
    return message if isinstance(message, bytes) else message.SerializeToString(deterministic=True)


def shape_at(dims: Words, rank: int) -> Shape:
    return None if rank < 0 else tuple(None if dim < 0 else dim for dim in dims.read(rank))


def shapes_at(dims: Words, ranks: Ints, count: int) -> Iterator[Shape]:
    for address, rank in zip(dims.read(count), ranks.read(count)):
        yield shape_at(Words(address), rank)


def array_at(tensor: int) -> tuple[Array, DType]:
    """A view of a tensor's numbers, or a copy of its strings."""
    space = ctypes.create_string_buffer(Status.SIZE)
    status = Status(ctypes.addressof(space))
    address = native.array_of(tensor, status)
    if not address:
        message = text_at(status.message)
        native.report(status, 0, 0)
        raise InvalidArgumentError(message)
    array = ctypes.cast(address, ctypes.py_object).value
    ctypes.pythonapi.Py_DecRef(ctypes.c_void_p(address))
    return array, dtypes.as_dtype(Tensor(tensor).dtype)


def new_tensor(array: Array, dtype: DType) -> int:
    """It may share the array's memory."""
    return native.tensor_of(id(array), dtype.enum)


def numpy_parts(enum: int) -> tuple[int, Any]:
    """What the shim needs to make an array: the address of NumPy's C API, and the dtype."""
    capsule = importlib.import_module("numpy._core._multiarray_umath")._ARRAY_API
    prototype = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    table = prototype(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, None)
    return table, dtypes.as_dtype(enum).dtype
