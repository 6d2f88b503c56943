"""Turns tensors into NumPy arrays and back, with the GIL held. Numbers share their memory."""

from typing import Any

from tensorlet.capi.shim.embedding import python_function, with_python
from tensorlet.capi.shim.memory import WORD, Record, Words, intrinsic, libc, python, static
from tensorlet.capi.shim.status import Status, TF_SetStatus
from tensorlet.capi.shim.strings import (
    STRING_SIZE,
    TF_StringCopy,
    TF_StringDealloc,
    TF_StringGetDataPointer,
    TF_StringGetSize,
)
from tensorlet.capi.shim.tensors import (
    DTYPE_COUNT,
    RESOURCE,
    STRING,
    VARIANT,
    Storage,
    Tensor,
    TF_AllocateTensor,
    TF_DataTypeSize,
    TF_TensorElementCount,
    borrowed_storage,
    element_count,
    new_storage,
    new_tensor,
    release_storage,
    retain,
)
from tensorlet.core.errors import Code

_OBJECT_HEADER = object.__basicsize__
_ARRAY_TYPE, _FROM_ANY, _NEW_FROM_DESCR, _SET_BASE_OBJECT = 2, 69, 94, 282
"""Places in NumPy's table of functions."""
_DENSE, _WRITEABLE = 0x101, 0x400
COPIED_BYTES = 4096
"""A smaller result is copied, so that deleting it needs no GIL."""


class _ArrayFields(Record):
    data: int
    rank: int
    dims: Words


_NUMPY = static("numpy", Words, WORD)
_DESCRIPTORS = static("descriptors", Words, WORD * DTYPE_COUNT)
_DESCRIBE = static("describe", Words, WORD)


def _descriptor(dtype: int) -> int:
    """A new reference to NumPy's dtype."""
    if not _DESCRIPTORS[dtype]:
        describe = python_function(_DESCRIBE, b"values.numpy_parts")
        parts = describe and python.PyObject_CallFunction(describe, b"L", dtype)
        if not parts:
            return 0
        _NUMPY[0] = python.PyLong_AsLongLong(python.PyTuple_GetItem(parts, 0))
        _DESCRIPTORS[dtype] = python.PyTuple_GetItem(parts, 1)
    python.Py_IncRef(_DESCRIPTORS[dtype])
    return _DESCRIPTORS[dtype]


def _drop_view(capsule: int) -> None:
    release_storage(Storage(python.PyCapsule_GetPointer(capsule, 0)))


def _drop(array: int, status: Status) -> int:
    python.Py_DecRef(array)
    return 1


def _drop_array(data: int, size: int, array: int) -> None:
    with_python(_drop, array, Status(0))


def _drop_handles(data: int, size: int, array: int) -> None:
    """Like `_drop_array`. Its address marks the storage of resources and variants."""
    if array:
        _drop_array(data, size, array)


def _drop_strings(data: int, size: int, argument: int) -> None:
    for index in range(size // STRING_SIZE):
        TF_StringDealloc(data + STRING_SIZE * index)


def _is_handle(dtype: int) -> int:
    return (dtype == RESOURCE) | (dtype == VARIANT)


def _refuse(status: Status, message: Any) -> int:
    TF_SetStatus(status, Code.INVALID_ARGUMENT, message)
    return 0


def array_of(tensor: Tensor, status: Status) -> int:
    """A new reference. If it is NULL, the status or Python's exception tells why."""
    if not tensor or tensor.dtype <= 0 or tensor.dtype >= DTYPE_COUNT:
        return _refuse(status, b"a tensor is NULL, or has no valid dtype")
    storage = tensor.storage
    if _is_handle(tensor.dtype):
        if storage.deallocator != _drop_handles:
            return _refuse(status, b"a resource or a variant must come from an op")
        python.Py_IncRef(storage.argument)
        return storage.argument
    count = TF_TensorElementCount(tensor)
    is_text = tensor.dtype == STRING
    if count > storage.size // (STRING_SIZE if is_text else TF_DataTypeSize(tensor.dtype)):
        return _refuse(status, b"a tensor has too few bytes for its shape and dtype")
    descriptor = _descriptor(tensor.dtype)
    if not descriptor:
        return 0
    numpy = Words(_NUMPY[0])
    data = 0 if is_text or not count else storage.data
    array = intrinsic.call(
        numpy[_NEW_FROM_DESCR],
        numpy[_ARRAY_TYPE],
        descriptor,
        tensor.rank,
        tensor.dims,
        0,
        data,
        _WRITEABLE if data else 0,
        0,
    )
    if array and data:
        view = python.PyCapsule_New(retain(storage), 0, _drop_view)
        intrinsic.call(numpy[_SET_BASE_OBJECT], array, view)
    elif array:
        items = Words(_ArrayFields(array + _OBJECT_HEADER).data)
        for index in range(count):
            string = storage.data + STRING_SIZE * index
            text = TF_StringGetDataPointer(string)
            items[index] = python.PyBytes_FromStringAndSize(text, TF_StringGetSize(string))
            if not items[index]:
                python.Py_DecRef(array)
                return 0
    return array


def tensor_of(value: int, dtype: int) -> Tensor:
    """A new tensor, or NULL with an exception."""
    descriptor = _descriptor(dtype)
    array = descriptor and intrinsic.call(
        Words(_NUMPY[0])[_FROM_ANY], value, descriptor, 0, 0, _DENSE, 0
    )
    if not array:
        return Tensor(0)
    fields = _ArrayFields(array + _OBJECT_HEADER)
    rank = intrinsic.int32(fields.rank)
    count = element_count(fields.dims, rank)
    size = count * TF_DataTypeSize(dtype)
    if _is_handle(dtype):
        storage = borrowed_storage(fields.data, WORD * count, _drop_handles, array)
        return new_tensor(dtype, fields.dims, rank, storage)
    if size > COPIED_BYTES:
        storage = borrowed_storage(fields.data, size, _drop_array, array)
        return new_tensor(dtype, fields.dims, rank, storage)
    if dtype == STRING:
        tensor = TF_AllocateTensor(dtype, fields.dims, rank, STRING_SIZE * count)
        if tensor:
            tensor.storage.deallocator = _drop_strings
            _copy_strings(Words(fields.data), count, tensor.storage.data)
    else:
        tensor = new_tensor(dtype, fields.dims, rank, new_storage(size))
        if tensor:
            libc.memcpy(tensor.storage.data, fields.data, size)
    python.Py_DecRef(array)
    if not tensor:
        python.PyErr_NoMemory()
    return tensor


def _copy_strings(items: Words, count: int, strings: int) -> None:
    for index in range(count):
        text = python.PyBytes_AsString(items[index])
        if not text:
            return
        TF_StringCopy(strings + STRING_SIZE * index, text, python.PyBytes_Size(items[index]))
